import gzip
import re
from datetime import datetime, timedelta
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from phasecast.readers.nmon.reader import NmonReader
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import HostSample
from tests.support import encodings
from tests.support.factories import T0
from tests.support.metric_files import make_nmon_file, make_nmon_header, make_nmon_snapshot
from tests.support.public_data import DATA, EXPECTED, parametrize_public_files

CLEAN = make_nmon_file().encode()


def convert_to_semicolons(content):
    return re.sub(rb"(?<=\d)\.(?=\d)", b",", content.replace(b",", b";"))


def sort_by_section(content):
    return b"\n".join(sorted(content.splitlines())) + b"\n"


def append_truncated_line(content):
    return content.rstrip(b"\r\n") + b"\nZZZZ,T9999,12:0"


@pytest.fixture
def read_samples(tmp_path):
    def read_samples(content, **options):
        (tmp_path / "x.nmon").write_bytes(content)
        return [
            m
            for m in encodings.read_metrics(tmp_path / "x.nmon", **options)
            if isinstance(m, HostSample)
        ]

    return read_samples


def parse_blocks(*blocks):
    reader = NmonReader("c", None, None, "x.nmon")
    return [sample for block in blocks for sample in reader.feed(block)] + reader.finish()


@parametrize_public_files("nmon/")
@pytest.mark.parametrize(
    "transform",
    [*encodings.ANY_TEXT, convert_to_semicolons, sort_by_section, append_truncated_line],
)
def test_public_files_match_expected_means(name, transform, read_samples):
    content = (DATA / name).read_bytes()
    samples = read_samples(transform(gzip.decompress(content) if name.endswith(".gz") else content))
    actual = {"samples": len(samples)}
    for field in EXPECTED[name].keys() - {"samples"}:
        actual[field] = fmean(v for s in samples if (v := getattr(s, field)) is not None)
    assert actual == pytest.approx(EXPECTED[name])


def test_each_byte_is_counted_once_and_the_first_snapshot_is_dropped(read_samples):
    assert read_samples(CLEAN)[0] == HostSample(
        cluster="c",
        host="node1",
        time_ms=T0 + 2000,
        interval_ms=1000,
        cpu_pct=3.5,
        iowait_pct=2.5,
        mem_active_bytes=250 * 2**20,
        mem_total_bytes=1000 * 2**20,
        net_read_bytes_per_s=10 * 1024,
        net_write_bytes_per_s=20 * 1024,
        disk_read_bytes_per_s=3 * 1024,
        disk_write_bytes_per_s=34 * 1024,
    )


def test_interface_patterns_override_the_default_selection(read_samples):
    assert read_samples(CLEAN, interfaces=("lo", "eth*"))[0].net_read_bytes_per_s == 510 * 1024
    with pytest.raises(PhasecastError, match="lo, eth0, bond0"):
        read_samples(CLEAN, interfaces=("ib0",))


def test_disks_in_continuation_sections_are_summed(read_samples):
    content = CLEAN.replace(b"ZZZZ,T0001", b"DISKREAD1,Disk Read KB/s,sdz,sda2\nZZZZ,T0001")
    content = content.replace(b"UARG,T0002", b"DISKREAD1,T0002,7.0,1.0\nUARG,T0002")
    assert read_samples(content)[0].disk_read_bytes_per_s == 10 * 1024


def test_a_nan_cell_is_unmeasured(read_samples):
    first = read_samples(CLEAN.replace(b"T0002,2.0,1.5", b"T0002,-nan,-nan"))[0]
    assert (first.cpu_pct, first.iowait_pct) == (None, 2.5)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"CPU_ALL,CPU", b"ERROR,no such device\nBBBP,1,caf\xe9\nCPU_ALL,CPU"),
        (b"UARG,T0003", b"MEM,T0003,1000.0,100.0,250.0,50.0\nUARG,T0003"),
        (b",4.0,4.0\n", b",4.0,4.0,0.0\n"),
        (b",14-NOV-2023\nCPU_ALL,T", b"\nCPU_ALL,T"),
    ],
    ids=["unknown rows", "a repeated section", "rows longer than headers", "no dates"],
)
def test_format_variations_yield_identical_samples(read_samples, old, new):
    assert read_samples(CLEAN.replace(old, new)) == read_samples(CLEAN)


def test_row_with_interleaved_output_is_skipped_and_counted(read_samples, caplog):
    samples = read_samples(CLEAN.replace(b"NET,T0002,500.0,1", b"NET,T0002,500.0,1backup done\n"))
    assert (samples[0].net_read_bytes_per_s, samples[0].cpu_pct) == (None, 3.5)
    assert "malformed rows: 1" in caplog.text


def test_timestamps_increase_across_the_end_of_daylight_saving_time(read_samples):
    minutes = [-30, 0, 30, 0, 30, 60]  # from 02:00 on the night that Madrid's clocks go back
    times = (datetime(2023, 10, 29, 2) + timedelta(minutes=m) for m in minutes)
    content = make_nmon_header() + "".join(make_nmon_snapshot(n, t) for n, t in enumerate(times, 2))
    actual = [s.time_ms for s in read_samples(content.encode(), timezone="Europe/Madrid")]
    assert actual == [1_698_535_800_000 + n * 1_800_000 for n in range(6)]


def test_many_hosts_merge_in_time_order(tmp_path):
    for host in "abc":
        (tmp_path / f"{host}.nmon").write_text(make_nmon_file(host=host))
    samples = [
        (m.time_ms, m.host) for m in encodings.read_metrics(tmp_path) if isinstance(m, HostSample)
    ]
    assert samples == [(T0 + 1000 * n, host) for n in range(2, 7) for host in "abc"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "is empty"),
        (b"a,b\n1,2\n", "not recognised"),
        (make_nmon_file().encode("utf-16"), "UTF-16"),
    ],
)
def test_unsupported_file_raises_with_its_name_and_the_cause(read_samples, content, reason):
    with pytest.raises(PhasecastError, match=f"x.nmon.*{reason}"):
        read_samples(content)


@given(st.integers(0, len(CLEAN)))
def test_samples_are_independent_of_block_boundaries(offset):
    assert parse_blocks(CLEAN[:offset], CLEAN[offset:]) == parse_blocks(CLEAN)


def assert_values_are_correct_or_null(samples):
    expected = {sample.time_ms: astuple(sample) for sample in parse_blocks(CLEAN)}
    for sample in samples:
        assert all(
            v in (None, w) for v, w in zip(astuple(sample), expected[sample.time_ms], strict=True)
        )


def test_truncation_yields_no_spurious_value():
    for offset in range(len(CLEAN)):
        assert_values_are_correct_or_null(parse_blocks(CLEAN[:offset]))


@given(st.integers(len(make_nmon_header()), len(CLEAN)), st.integers(1, 200))
def test_nul_bytes_yield_no_spurious_value(offset, length):
    assert_values_are_correct_or_null(
        parse_blocks(CLEAN[:offset] + bytes(length) + CLEAN[offset + length :])
    )


@given(st.integers(0, len(CLEAN)), st.binary(max_size=8))
def test_corruption_keeps_most_samples_or_raises_with_the_file_name(offset, random_bytes):
    try:
        is_acceptable = (
            len(parse_blocks(CLEAN[:offset] + random_bytes + CLEAN[offset + len(random_bytes) :]))
            >= 3
        )
    except PhasecastError as error:
        is_acceptable = "x.nmon" in str(error)
    assert is_acceptable


def test_trailing_whitespace_is_ignored(read_samples):
    content = make_nmon_file().encode()
    assert read_samples(content.replace(b"\n", b"  \n")) == read_samples(content) != []
