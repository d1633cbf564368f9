"""Only the time in which a log is the active ResourceManager's is covered."""

from datetime import datetime, timedelta

import pytest

from phasecast.readers.yarn.log import YarnLogParser
from phasecast.schemas.metrics import Progress
from tests.support.encodings import read_metrics
from tests.support.factories import T0
from tests.support.metric_files import make_nmon_file

ACTIVE = "resourcemanager.ResourceManager: Transitioned to active state"
STANDBY = "resourcemanager.ResourceManager: Transitioned to standby state"
STARTUP = "resourcemanager.ResourceManager: STARTUP_MSG: "
SHUTDOWN = "resourcemanager.ResourceManager (LogAdapter.java:info(51)) - SHUTDOWN_MSG: "
EVENT = "rmnode.RMNodeImpl: worker1:45454 Node Transitioned from NEW to RUNNING"
OTHER = "resourcemanager.AdminService: Reloading the configuration"
NODE_MANAGER = {
    0: "client.RMProxy: Connecting to ResourceManager at resourcemanager.example.com:8031",
    3: "container.ContainerImpl: Container container_1_0001_01_000002 transitioned from A to B",
    900: "application.ApplicationImpl: Application application_1_0001 transitioned from A to B",
}
CLIENT = {
    0: "client.RMProxy: Connecting to ResourceManager at master/10.0.0.1:8032",
    900: "impl.TaskAttemptImpl: attempt_1_0001_m_000000_0 TaskAttempt Transitioned from A to B",
}


def format_log(texts_by_second):
    start = datetime(2023, 11, 14, 22, 13, 20)
    return "".join(
        f"{start + timedelta(seconds=second)},000 INFO {text}\n"
        for second, text in texts_by_second.items()
    )


def get_covered_ranges(messages):
    ranges, start_s = [], None
    for message in messages:
        if type(message) is Progress and not message.host:
            second = round((message.time_ms - T0) / 1000)
            if message.final and start_s is not None:
                ranges.append((start_s, second))
            start_s = None if message.final else second if start_s is None else start_s
    return ranges


@pytest.mark.parametrize(
    ("logs", "expected"),
    [
        ([NODE_MANAGER], []),
        ([CLIENT], []),
        ([{0: STARTUP, 1: STANDBY, 900: OTHER}], []),
        ([{0: OTHER, 900: OTHER}], []),
        ([{0: STARTUP, 5: ACTIVE, 900: OTHER}], [(5, 900)]),
        ([{0: OTHER, 500: ACTIVE, 900: OTHER}], [(500, 900)]),
        ([{0: OTHER, 500: EVENT, 900: OTHER}], [(0, 900)]),
        ([{0: EVENT, 90: STANDBY, 95: OTHER, 800: ACTIVE, 900: OTHER}], [(0, 90), (800, 900)]),
        ([{0: EVENT, 90: SHUTDOWN, 795: STARTUP, 800: ACTIVE, 900: OTHER}], [(0, 90), (800, 900)]),
        ([{0: EVENT, 90: OTHER, 795: STARTUP, 800: ACTIVE, 900: OTHER}], [(0, 90), (800, 900)]),
        ([{0: EVENT, 90: STANDBY}, {0: OTHER, 95: ACTIVE, 900: OTHER}], [(0, 90), (95, 900)]),
        ([{0: EVENT, 95: STANDBY}, {0: OTHER, 90: ACTIVE, 900: OTHER}], [(0, 900)]),
        ([{0: EVENT, 90: OTHER}, {100: OTHER, 900: EVENT}], [(0, 900)]),
        ([{0: EVENT, 90: OTHER}, {800: OTHER, 900: EVENT}], [(0, 90), (800, 900)]),
        ([{100: EVENT, 200: OTHER}, NODE_MANAGER], [(100, 200)]),
        ([{0: EVENT, 90: OTHER + "\n23/11/15 09:00:00 ERROR quoted from a container"}], [(0, 90)]),
    ],
    ids=[
        "NodeManager",
        "client",
        "standby",
        "no evidence",
        "startup",
        "rotated standby is activated",
        "rotated active",
        "standby interval",
        "restart",
        "crash",
        "failover",
        "overlapping failover",
        "rotation",
        "missing rotated file",
        "NodeManager beside the active",
        "timestamp in diagnostics",
    ],
)
def test_coverage_is_the_time_in_which_a_log_is_active(logs, expected, tmp_path):
    (tmp_path / "host.nmon").write_text(make_nmon_file(1200))  # more than one batch
    for index, texts_by_second in enumerate(logs):
        (tmp_path / f"{index}.log").write_text(format_log(texts_by_second))
    assert get_covered_ranges(read_metrics(tmp_path)) == expected


def test_parser_is_active_only_between_evidence_and_standby():
    parser, states = YarnLogParser("c"), []
    for text in (OTHER, NODE_MANAGER[3], EVENT, OTHER, STANDBY, OTHER, ACTIVE, STARTUP):
        assert not list(parser.parse_line(T0, format_log({0: text})))
        states.append(parser.is_active)
    assert states == [False, False, True, True, False, False, True, False]
