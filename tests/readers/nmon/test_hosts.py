import gzip
from collections import defaultdict
from datetime import datetime, timedelta

import pytest

from tests.support.encodings import read_samples
from tests.support.metric_files import make_nmon_file, make_nmon_header, make_nmon_snapshot


def write_file(path, total_mb, start_minute=0, boot_time=None):
    """Write an hour of `localhost`, sampled every minute. `total_mb` identifies the machine."""
    start = datetime(2025, 3, 4) + timedelta(minutes=start_minute)
    text = make_nmon_header("localhost", 60) + (f"AAA,boottime,{boot_time}\n" if boot_time else "")
    text += "".join(make_nmon_snapshot(n + 1, start + timedelta(minutes=n)) for n in range(61))
    path.parent.mkdir(exist_ok=True)
    path.write_text(text.replace("1000.0", f"{total_mb}.0"))


def summarize_hosts(directory):
    """Return each host's sample count and its distinct values of `total_mb`."""
    totals = defaultdict(list)
    for sample in read_samples(directory):
        totals[sample.host].append(sample.mem_total_bytes / 2**20)
    return {host: (len(values), *set(values)) for host, values in totals.items()}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("m1/x.nmon", 1), ("m2/x.nmon", 2)),
        (("m1/x.nmon", 1), ("m2/x.nmon", 2, 20)),
        (("a.nmon", 1, 0, "9:00"), ("b.nmon", 2, 1, "9:00")),
        (("a.nmon", 1, 0, "9:00"), ("b.nmon", 2, 20, "9:05")),
    ],
)
def test_simultaneous_machines_with_one_name_are_separate_hosts(first, second, tmp_path, caplog):
    for name, *arguments in (first, second):
        write_file(tmp_path / name, *arguments)
    assert summarize_hosts(tmp_path) == {"localhost": (60, 1), "localhost#2": (60, 2)}
    assert "2 machines have the same host name 'localhost'" in caplog.text


def test_each_machine_keeps_its_alias_across_consecutive_files(tmp_path):
    for directory, total_mb, start_minutes in [("m1", 1, (0, 62)), ("m2", 2, (1, 61))]:
        for minute in start_minutes:
            write_file(tmp_path / directory / f"{minute}.nmon", total_mb, minute)
    assert summarize_hosts(tmp_path) == {"localhost": (120, 1), "localhost#2": (120, 2)}


@pytest.mark.parametrize(
    ("first", "second", "expected_count"),
    [
        (("monday/x.nmon", 1), ("tuesday/x.nmon", 1, 58), 118),
        (("a.nmon", 1, 0, "9:00"), ("b.nmon", 1, 70, "10:05"), 120),
        (("a.nmon", 1, 0, "9:00"), ("b.nmon", 1, 20, "9:00"), 80),
    ],
    ids=["next file starts early", "reboot", "second nmon process"],
)
def test_files_of_one_machine_are_one_host(first, second, expected_count, tmp_path):
    for name, *arguments in (first, second):
        write_file(tmp_path / name, *arguments)
    assert summarize_hosts(tmp_path) == {"localhost": (expected_count, 1)}


def test_copy_of_a_file_adds_no_sample(tmp_path):
    write_file(tmp_path / "x.nmon", 1)
    (tmp_path / "x.nmon.gz").write_bytes(gzip.compress((tmp_path / "x.nmon").read_bytes()))
    assert summarize_hosts(tmp_path) == {"localhost": (60, 1)}


def test_concatenated_files_are_merged_by_time(tmp_path):
    contents = {host: make_nmon_file(host=host) for host in "abc"}
    contents["b"] += "ZZZZ,T0007,22:1"  # truncated, so that the next header is inside a line
    for host, content in contents.items():
        (tmp_path / f"{host}.nmon").write_text(content)
    expected = read_samples(tmp_path)
    (tmp_path / "merged.nmon").write_text("".join(contents.values()))
    assert read_samples(tmp_path / "merged.nmon") == expected
