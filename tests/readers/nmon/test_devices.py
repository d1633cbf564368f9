"""Device selection, and devices that appear or disappear after the header."""

import random

import pytest

from phasecast.readers.nmon.reader import NmonReader


def read_rates(section, names, rows):
    """Return the KB/s read in each of `rows`, and the warnings. The first row is written twice."""
    names = names.split()
    if section == "NET":
        names = [f"{name}-{direction}-KB/s" for direction in ("read", "write") for name in names]
    lines = ["AAA,host,a", "CPU_ALL,CPU,User%,Sys%,Wait%,Idle%", ",".join([section, "I/O", *names])]
    for number, row in enumerate([rows[0], *rows], 1):
        cells = ",".join(f"{rate:.1f}" for rate in row * (2 if section == "NET" else 1))
        lines += [
            f"ZZZZ,T{number:04},10:00:{number:02},04-MAR-2025",
            f"CPU_ALL,T{number:04},1.0,1.0,0.0,98.0",
            f"{section},T{number:04},{cells}",
        ]
    warnings = []
    reader = NmonReader("c", None, None, "a.nmon", warnings.append)
    samples = reader.feed("\n".join([*lines, ""]).encode()) + reader.finish()
    field = "net_read_bytes_per_s" if section == "NET" else "disk_read_bytes_per_s"
    return [(rate := getattr(sample, field)) and rate / 1024 for sample in samples], warnings


@pytest.mark.parametrize(
    ("section", "names", "expected_names"),
    [
        ("NET", "lo eth0 enP4711s1 eth1 enP30832p0s0 enP9s2np0", "eth0 eth1"),
        ("NET", "lo enP1p1s0f0 enP2s1", "enP1p1s0f0 enP2s1"),
        ("NET", "ens3 ens3nsby ens1f0 ens1f0v0 ens1f0npf0vf0", "ens3 ens1f0 ens1f0v0"),
        ("NET", "eno1 eno2 nm-bond bond0.100 eno1:1 macvlan0 ipvlan0 ib0", "eno1 eno2 ib0"),
        ("NET", "eth0 eni0123456789a cbr0 genev_sys_6081 gre0 ip6tnl0 weave", "eth0"),
        ("NET", "lo bond0 bond0.100", "bond0"),
        ("DISKREAD", "nvme0c0n1 nvme0c1n1 nvme0n1 nvme0n1p1 nvme0n11", "nvme0n1 nvme0n11"),
        ("DISKREAD", "nvme0c0n1 nvme0c1n1", "nvme0c0n1 nvme0c1n1"),
        ("DISKREAD", "sdb sdc dm-0 sddlmaa VxDMP1 VxVM1000 zd0 asm/acfs-1", "sdb sdc"),
    ],
)
def test_stacked_devices_are_counted_once(section, names, expected_names):
    rates = {name: 2**index for index, name in enumerate(names.split())}
    expected = sum(rates[name] for name in expected_names.split())
    assert read_rates(section, names, [list(rates.values())]) == ([expected], [])


def test_network_rate_is_null_without_a_physical_interface():
    assert read_rates("NET", "lo tap0", [[5, 7]])[0] == [None]


@pytest.mark.parametrize(
    ("section", "names", "rows", "expected"),
    [
        ("NET", "lo eth0 veth1", [[5, 900, 3], [5, 3], [5, 40]], [900, 3, 40]),
        # nmon subtracts counters by index, so the first shifted row holds 0 or a lifetime total.
        ("NET", "veth1 eth0 lo", [[3, 900, 40], [9e6, 0], [800, 45], [7, 4]], [900, None, 800, 7]),
        ("NET", "eth0 lo", [[900, 40], [0, 9e6, 9e5], [3, 800, 45]], [900, None, 800]),
        ("NET", "lo eth0", [[5, 900], [5, 800, 0], [5, 90, 1], [5, 70]], [900, 800, 90, 70]),
        ("NET", "lo eth0", [[50, 900], [3, 50, 900], [3, 50, 900]], [900, None, None]),
        ("NET", "eth0 lo", [[9, 0], [0, 9e6, 0], [8, 8, 0], [8, 700, 0]], [9, None, None, None]),
        ("NET", "lo eth0 eth1", [[5, 90, 10], [5, 90], [5, 90]], [100, None, None]),
        ("DISKREAD", "sda sda1", [[70, 70], [70, 70, 0], [60, 60, 0]], [70, 70, 60]),
        ("DISKREAD", "sda sda1", [[70, 70], [70, 70, 9], [70, 70, 9]], [70, None, None]),
        ("DISKREAD", "sda sda1", [[70, 70], [0, 70, 70], [0, 70, 70]], [70, None, None]),
        ("DISKREAD", "loop0 sda sdb", [[0, 70, 900], [70, 900], [70, 900]], [970, None, 970]),
        ("DISKREAD", "sda sdb dm-0", [[70, 900, 5], [70, 5], [70, 5]], [970, None, 70]),
        ("DISKREAD", "sda sdb dm-0", [[0, 0, 0], [0, 0], [0, 0], [9, 9]], [0, None, None, None]),
    ],
    ids=[
        "last interface removed",
        "first interface removed",
        "interface inserted first",
        "interface appended and removed",
        "rates contradict the usual order",
        "two layouts match",
        "physical interface removed",
        "idle disk appended",
        "busy disk appended",
        "disk inserted first",
        "first disk removed",
        "summed disk removed",
        "idle disks match any layout",
    ],
)
def test_device_change_yields_the_attributed_rate_or_null(section, names, rows, expected):
    rates, warnings = read_rates(section, names, rows)
    assert rates == expected
    assert len(warnings) == 1
    assert f"a.nmon: the {'interfaces' if section == 'NET' else 'disks'} changed" in warnings[0]


@pytest.mark.parametrize("seed", range(50))
def test_container_churn_never_attributes_another_interfaces_rate(seed):
    generator = random.Random(seed)
    base_rates = {"lo": 200, "eth0": 9000, "docker0": 4, "veth0": 4}
    names = generator.sample(sorted(base_rates), 4)
    header, rows, expected = " ".join(names), [], []
    for step in range(40):
        if step % 4 == 3:
            veths = [name for name in names if name.startswith("veth")]
            if veths and generator.random() < 0.5:
                names.remove(generator.choice(veths))
            else:
                names.insert(generator.randint(0, len(names)), f"veth{step}")
        rows.append([round(base_rates.get(name, 4) * generator.uniform(1, 1.4)) for name in names])
        expected.append(rows[-1][names.index("eth0")])
    rates, _ = read_rates("NET", header, rows)
    assert all(rate in (None, value) for rate, value in zip(rates, expected, strict=True))
