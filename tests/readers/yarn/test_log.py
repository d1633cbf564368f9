from collections import Counter
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasecast.schemas.metrics import AppEvent, ContainerEvent
from tests.support import encodings
from tests.support.factories import T0
from tests.support.metric_files import make_container_transition, make_yarn_line
from tests.support.public_data import DATA, EXPECTED, parametrize_public_files


def make_time(second):
    return datetime(2023, 11, 14, 22, 13, 20) + timedelta(seconds=second)


LOG = "".join(
    [
        make_yarn_line(make_time(0), "application_1_0001 State change from NEW to NEW_SAVING"),
        make_container_transition(make_time(1), 1, "NEW", "ALLOCATED", "e17_"),
        make_container_transition(make_time(1), 2, "NEW", "ALLOCATED", "e17_"),
        "\tat some.stack.Frame(Frame.java:1)\n",
        make_container_transition(make_time(3), 1, "ACQUIRED", "RUNNING", "e17_"),
        make_container_transition(make_time(4), 2, "ACQUIRED", "RELEASED", "e17_"),
        make_container_transition(make_time(10), 1, "RUNNING", "COMPLETED", "e17_"),
        make_yarn_line(make_time(11), "application_1_0001 State change from FINISHING to FINISHED"),
        make_yarn_line(
            make_time(11), "ApplicationSummary: appId=application_1_0001,applicationType=TEZ,a=b"
        ),
    ]
).encode()


@pytest.fixture(scope="module")
def read_events(tmp_path_factory):
    path = tmp_path_factory.mktemp("yarn") / "rm.log"

    def read_events(content, kind=ContainerEvent):
        path.write_bytes(content)
        return [message for message in encodings.read_metrics(path) if isinstance(message, kind)]

    return read_events


def append_truncated_line(content):
    return content + content.splitlines()[-1][:40]


@parametrize_public_files("yarn/")
@pytest.mark.parametrize("transform", [*encodings.ANY_TEXT, append_truncated_line])
def test_public_logs_match_expected_event_counts(name, transform, read_events):
    events = read_events(transform((DATA / name).read_bytes()))
    assert Counter(event.event for event in events) == EXPECTED[name]


def test_only_containers_that_reach_running_emit_events(read_events):
    assert [(e.app, e.event, e.time_ms - T0, e.duration_ms) for e in read_events(LOG)] == [
        ("application_1_0001", "started", 3000, 2000),
        ("application_1_0001", "finished", 10_000, 7000),
    ]


def test_app_type_is_null_until_it_is_logged(read_events):
    events = read_events(LOG, AppEvent)
    assert [(e.event, e.app_type) for e in events] == [("started", None), ("finished", "TEZ")]


def test_rotated_files_are_parsed_as_one_log(tmp_path, read_events):
    lines = LOG.splitlines(keepends=True)
    (tmp_path / "rm.log.1").write_bytes(b"".join(lines[:5]))
    (tmp_path / "rm.log").write_bytes(b"".join(lines[5:]))
    assert [
        m for m in encodings.read_metrics(tmp_path) if isinstance(m, ContainerEvent)
    ] == read_events(LOG)


@given(offset=st.integers(150, len(LOG)), length=st.integers(1, 200), truncate=st.booleans())
def test_truncation_and_nul_bytes_yield_no_spurious_event(offset, length, truncate, read_events):
    expected_durations = {
        (e.container, e.event, e.time_ms): e.duration_ms for e in read_events(LOG)
    }
    for e in read_events(
        LOG[:offset] if truncate else LOG[:offset] + bytes(length) + LOG[offset + length :]
    ):
        assert e.duration_ms in (None, expected_durations[e.container, e.event, e.time_ms])


@pytest.mark.parametrize(
    "layout",
    [
        "{utc:%y/%m/%d %H:%M:%S} INFO rmapp.RMAppImpl: {text}",
        "{utc:%Y-%m-%d %H:%M:%S} INFO  RMAppImpl:73 - {text}",
        "[{utc:%Y/%m/%d %H:%M:%S}.000] [INFO] {text}",
        "INFO [main] {utc:%d %b %Y %H:%M:%S},000 {text}",
        "{utc:%Y-%m-%dT%H:%M:%S}.000Z INFO {text}",
        "{india:%Y-%m-%dT%H:%M:%S},000+0530 INFO {text}",
        "{india:%Y-%m-%d %H:%M:%S},000 +05:30 INFO {text}",
        "{india:%Y-%m-%dT%H:%M:%S}.000000000+05:30 stdout F {utc:%Y-%m-%d %H:%M:%S},000 {text}",
        "{utc:%Y-%m-%d\xa0%H:%M:%S},000\xa0INFO {text}",
        "resourcemanager-1  | {utc:%Y-%m-%d %H:%M:%S},000 INFO {text}",
        "{utc:%b %d %H:%M:%S} master yarn[7]: {utc:%Y-%m-%d %H:%M:%S},000 INFO {text}",
        '{{"log":"{utc:%Y-%m-%d %H:%M:%S},000 INFO {text}\\n","stream":"stderr"}}',
    ],
)
def test_log_layouts_yield_the_same_messages(layout, read_events):
    lines = []
    for line in LOG.decode().splitlines():
        if line[0].isdigit():
            utc, text = datetime.fromisoformat(line[:19]), line.partition("Impl: ")[2]
            india = utc + timedelta(hours=5, minutes=30)
            line = layout.format(utc=utc, india=india, text=text.removesuffix(",a=b"))
        lines.append(line)
    assert read_events("\n".join(lines).encode(), object) == read_events(LOG, object)


def test_copied_and_overlapping_files_add_no_message(tmp_path, read_events):
    (tmp_path / "rm.log").write_bytes(LOG)
    (tmp_path / "rm.log.gz").write_bytes(encodings.compress_with_gzip(LOG))
    (tmp_path / "tail.log").write_bytes(b"".join(LOG.splitlines(keepends=True)[4:]))
    assert encodings.read_metrics(tmp_path) == read_events(LOG, object)


def test_repeated_lines_add_no_message(read_events):
    doubled = b"".join(line * 2 for line in LOG.splitlines(keepends=True))
    assert read_events(doubled, object) == read_events(LOG, object)


def test_application_summary_in_its_own_file_names_the_type(tmp_path):
    *lines, summary = LOG.splitlines(keepends=True)
    lines.append(make_yarn_line(make_time(12), "another line").encode())
    (tmp_path / "rm.log").write_bytes(b"".join(lines))
    (tmp_path / "summary.log").write_bytes(summary)
    events = [m for m in encodings.read_metrics(tmp_path) if isinstance(m, AppEvent)]
    assert [event.app_type for event in events] == [None, "TEZ"]
