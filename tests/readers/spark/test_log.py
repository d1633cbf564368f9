import json
import re
import tarfile
import time
from compression import zstd

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasecast.readers.spark.layouts import find_logs
from phasecast.readers.spark.log import read_application
from phasecast.schemas.errors import NotAnEventLogError, PhasecastError
from tests.support import encodings
from tests.support.factories import T0
from tests.support.spark_logs import make_spark_events, make_spark_log

LOG, RUN_TIMES = make_spark_log(), [10, 30, 20, 60]
FIRST_LINE = LOG.splitlines(keepends=True)[0]


def read_content(content, directory):
    (directory / "log").write_bytes(content)
    [log] = find_logs(str(directory / "log"))
    return read_application(log)


def get_run_times(app):
    return app.tasks["executor_run_time"].tolist()


def encode_with_whitespace(_):
    return "\n".join(json.dumps(event, sort_keys=True) for event in make_spark_events()).encode()


def repeat_content(content):
    return content * 2


def add_blank_lines(content):
    return b"\n" + content.replace(b"\n", b"\n\n")


def encode_name_as_gbk(content):
    return content.replace(b'"job"', '"日报"'.encode("gbk"))


def write_times_as_floats(content):
    return content.replace(b"%d" % T0, b"%d.0" % T0)


@pytest.mark.parametrize(
    "encode",
    [
        *encodings.ANY_TEXT,
        *(zstd.compress, encode_with_whitespace, repeat_content, add_blank_lines),
        *(encode_name_as_gbk, write_times_as_floats),
    ],
)
def test_every_encoding_gives_the_same_application(encode, tmp_path):
    app = read_content(encode(LOG), tmp_path)
    assert (app.app_id, app.complete, get_run_times(app)) == ("app-1", True, RUN_TIMES)


@given(size=st.integers(len(FIRST_LINE), len(LOG) - 2))
def test_truncated_log_gives_its_whole_events_and_is_incomplete(size, tmp_path_factory):
    app = read_content(LOG[:size], tmp_path_factory.getbasetemp())
    task_count = sum(b"TaskEnd" in line for line in LOG[: size + 1].split(b"\n")[:-1])
    assert (get_run_times(app), app.complete, app.outcome) == (
        RUN_TIMES[:task_count],
        False,
        "unknown",
    )


@pytest.mark.parametrize("zeros", [b"000", b"000000"])
def test_microseconds_and_nanoseconds_are_converted(zeros, tmp_path):
    content = re.sub(rb"\d{13}", lambda match: match[0] + zeros, LOG)
    app = read_content(content, tmp_path)
    assert (app.start_ms, app.end_ms, app.executors["1"].start_ms) == (T0, T0 + 4000, T0)
    assert app.tasks["finish_ms"].tolist() == [T0 + 10, T0 + 1030, T0 + 2020, T0 + 3060]


def test_only_allow_listed_scalar_settings_are_kept(tmp_path):
    properties = {
        "spark.executor.memory": "4g",
        "spark.hadoop.fs.s3a.secret.key": "hunter2",
        "spark.serializer": "jdbc://user:hunter2@db",
    }
    app = read_content(make_spark_log(properties=properties), tmp_path)
    assert app.settings == {"spark.executor.memory": "4g"}


@pytest.mark.parametrize("content", [b"", b"24/01/01 INFO SparkContext: Running\n", b'{"a":1}\n'])
def test_other_file_is_rejected_by_name(content, tmp_path):
    with pytest.raises(NotAnEventLogError, match="/log is"):
        read_content(content, tmp_path)


def test_concatenated_applications_are_rejected_with_both_ids(tmp_path):
    with pytest.raises(PhasecastError, match="app-1 and app-2"):
        read_content(LOG + make_spark_log(app_id="app-2"), tmp_path)


def test_tar_archive_is_named_as_one(tmp_path):
    (tmp_path / "app").write_bytes(LOG)
    with tarfile.open(tmp_path / "logs.tgz", "w:gz") as archive:
        archive.add(tmp_path / "app", "app")
    with pytest.raises(PhasecastError, match="is a tar archive"):
        read_content((tmp_path / "logs.tgz").read_bytes(), tmp_path)


@pytest.mark.parametrize(
    ("head", "unit", "limit"),
    [
        (FIRST_LINE + b'{"Event":"SparkListenerTaskEnd","x":"', b"x", "64 MiB in one line"),
        (b"", b"\n", "100,000 empty or short lines"),
        (FIRST_LINE, b" \r\n", "100,000 empty or short lines"),
        (FIRST_LINE, b'{"Event":"x"}\n', "100,000 empty or short lines"),
        (FIRST_LINE, b"x" * 50 + b"\n", "10,000 malformed lines"),
    ],
)
def test_input_past_a_limit_is_rejected_quickly(head, unit, limit, tmp_path):
    two_gigabytes = zstd.compress(head) + zstd.compress(unit * ((1 << 20) // len(unit))) * 2048
    started_s = time.process_time()
    with pytest.raises(PhasecastError, match=limit):
        read_content(two_gigabytes, tmp_path)
    assert time.process_time() - started_s < 2
