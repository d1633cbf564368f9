import gzip
import os
import shutil
import subprocess
import zipfile
from compression import zstd

import fsspec
import pytest

from phasecast.readers.spark.layouts import find_logs
from tests.support.commands import parse_json_lines
from tests.support.spark_logs import (
    describe_logs,
    encode_events,
    get_unprivileged_program,
    make_spark_events,
    make_spark_log,
)

LINES = make_spark_log().splitlines(keepends=True)  # 13 lines; the tasks are lines 6 to 9


def write_rolled_log(directory, app_id="app-1"):
    """Write one part per line, and return their paths."""
    directory.mkdir(exist_ok=True)
    (directory / f"appstatus_{app_id}").touch()
    paths = [directory / f"events_{number}_{app_id}.zstd" for number in range(1, len(LINES) + 1)]
    for path, line in zip(paths, make_spark_log(app_id=app_id).splitlines(True), strict=True):
        path.write_bytes(zstd.compress(line))
    return paths


def summarize_logs(*urls):
    return [
        (run.app_id, run.totals["executor_run_time"], run.complete) for run in describe_logs(*urls)
    ]


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "eventlog_v2_app-1"


def test_rolled_log_is_one_run_from_a_directory_its_parts_a_zip_or_a_url(directory, tmp_path):
    parts = write_rolled_log(directory)
    fsspec.filesystem("memory").put(str(directory), f"/history/{directory.name}", recursive=True)
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, directory.name)
    unnamed = shutil.copy(archive, tmp_path / "download")
    for urls in (
        [directory],
        sorted(directory.iterdir()),
        [archive],
        [unnamed],
        ["memory://history"],
    ):
        assert summarize_logs(*urls) == [("app-1", 120, True)]
    [log] = find_logs(*map(str, sorted(parts)))
    assert (log.path, [part.url for part in log.parts]) == (str(directory), list(map(str, parts)))


@pytest.mark.parametrize("content", [None, b"", "truncated", "corrupt"])
def test_lost_part_makes_the_log_incomplete_and_hides_no_other(content, directory):
    part = write_rolled_log(directory)[6]
    frame = part.read_bytes()
    part.unlink()
    if content is not None:
        damaged = {"truncated": frame[:20], "corrupt": frame[:4] + b"\xff" * 50}
        part.write_bytes(damaged.get(content, content))
    assert summarize_logs(directory) == [("app-1", 90, False)]


def test_compacted_log_is_incomplete_unless_the_original_parts_remain(directory):
    parts = write_rolled_log(directory)
    (directory / f"{parts[6].name}.compact").write_bytes(b"".join(LINES[:4]))
    assert summarize_logs(directory) == [("app-1", 120, True)]
    for part in parts[:7]:
        part.unlink()
    assert summarize_logs(directory) == [("app-1", 80, False)]


@pytest.mark.parametrize("suffix", ["", " (1).zstd", ".zstd.bak"])
def test_copy_of_a_part_is_read_once(suffix, directory):
    write_rolled_log(directory)
    (directory / f"events_7_app-1{suffix}").write_bytes(LINES[6])
    assert len(find_logs(str(directory))[0].parts) == len(LINES)
    assert summarize_logs(directory) == [("app-1", 120, True)]


def test_rolled_logs_in_one_directory_are_separate_and_have_resolvable_paths(tmp_path):
    for app_id in ("app-1", "app-10"):
        write_rolled_log(tmp_path, app_id)
    expected = [("app-1", 120, True), ("app-10", 120, True)]
    assert sorted(summarize_logs(tmp_path)) == expected
    assert sorted(summarize_logs(log.path)[0] for log in find_logs(str(tmp_path))) == expected


def test_zip_of_several_logs_names_each_member(tmp_path):
    with zipfile.ZipFile(tmp_path / "logs", "w") as archive:
        archive.writestr("a", make_spark_log())
        archive.writestr("b", make_spark_log(app_id="app-2"))
        archive.writestr("__MACOSX/._a", b"\0")
    assert [run.path for run in describe_logs(tmp_path)] == [
        f"{tmp_path}/logs!{name}" for name in "ab"
    ]


@pytest.mark.parametrize(
    ("last_event", "last_number", "expected"),
    [(-1, 1, (True, "succeeded")), (-2, 1, (False, "unknown")), (-1, 2, (False, "unknown"))],
    ids=["whole", "job running", "part missing"],
)
def test_databricks_log_is_complete_when_no_job_runs(last_event, last_number, expected, tmp_path):
    def encode_part(number, events):
        metadata = {"Event": "DBCEventLoggingListenerMetadata", "Rollover Number": number}
        return encode_events([metadata, *events])

    events = list(make_spark_events())
    (tmp_path / "eventlog-2025-03-04--10-00.gz").write_bytes(
        gzip.compress(encode_part(0, events[1:7]))
    )
    (tmp_path / "eventlog-2025-03-04--10-00").write_bytes(encode_part(0, events[1:7]))
    (tmp_path / "eventlog").write_bytes(encode_part(last_number, events[7:last_event]))
    [run] = describe_logs(tmp_path)
    assert (run.tasks, run.complete, run.outcome) == (4, *expected)


def test_non_utf8_file_name_gives_a_valid_path_that_resolves(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9")).write_bytes(make_spark_log())
    [run] = describe_logs(tmp_path)
    assert run.path == f"{tmp_path}/caf\\xe9"
    assert describe_logs(run.path) == [run]


def test_unreadable_entries_are_reported_and_the_listing_continues(directory, tmp_path):
    write_rolled_log(directory)
    (tmp_path / "link").symlink_to(directory / "events_1_app-1.zstd")
    (tmp_path / "valid").write_bytes(make_spark_log(app_id="app-2"))
    directory.chmod(0)
    command = [*get_unprivileged_program(), "spark", "describe", tmp_path, "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    directory.chmod(0o700)
    assert [run["app_id"] for run in parse_json_lines(result)] == ["app-2"]
    for path in (directory, tmp_path / "link"):
        assert f"cannot read {path}: Permission denied" in result.stderr


def test_link_cycles_and_fifos_are_skipped(tmp_path):
    for name in "abc":
        (tmp_path / name).symlink_to(tmp_path)
    (tmp_path / "self").symlink_to(tmp_path / "self")
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "valid").write_bytes(make_spark_log())
    assert summarize_logs(tmp_path) == [("app-1", 120, True)]
