"""The non-Spark inputs in ../shared/cases, each checked against what its case.json expects."""

import json
from collections import Counter

import pytest

from tests.support.commands import parse_json_lines, run_phasecast
from tests.support.public_data import DATA

CASES = DATA.parent / "cases"
START_MS = 1_741_082_400_000  # 2025-03-04 10:00:00 UTC
WORKER1 = [("worker1", second, 30, 102_400, 204_800) for second in range(1, 13)]
WORKER2 = [("worker2", second, 80, 716_800, 1_843_200) for second in range(1, 13)]

pytestmark = pytest.mark.skipif(not CASES.exists(), reason="needs ../shared/cases")


def run_case(name, fails=False):
    case = json.loads((CASES / name / "case.json").read_text())
    path = CASES / name / case["file"]
    return run_phasecast(*(path if a == "FILE" else a for a in case["command"]), fails=fails)


def select_messages(process, message_type):
    return [message for message in parse_json_lines(process) if message["type"] == message_type]


def summarize_samples(process):
    return sorted(
        (
            sample["host"],
            (sample["time_ms"] - START_MS) / 1000,
            sample["cpu_pct"],
            sample["net_read_bytes_per_s"],
            sample["disk_read_bytes_per_s"],
        )
        for sample in select_messages(process, "host")
    )


@pytest.mark.parametrize(
    "name",
    ["devices-change-veth-gone", "double-azure-vf", "double-nvme-multipath", "sheet-date-us"],
)
def test_nmon_file_yields_the_expected_samples(name):
    assert summarize_samples(run_case(name)) == WORKER1


@pytest.mark.parametrize("name", ["archive-nmon-tgz", "archive-nmon-zip-in-folder"])
def test_archive_yields_both_hosts(name):
    assert summarize_samples(run_case(name)) == WORKER1 + WORKER2


def test_new_interface_nulls_only_the_snapshot_of_the_change():
    process = run_case("devices-change-veth-new")
    rates = [sample["net_read_bytes_per_s"] for sample in select_messages(process, "host")]
    assert rates == [102_400] * 5 + [None] + [102_400] * 6
    assert "interfaces changed" in process.stderr


@pytest.mark.parametrize(
    ("name", "host_count", "cpu_pct"),
    [("msg-float-times", 1, 30), ("msg-indented-array", 1, 30), ("same-host-name", 2, 50)],
)
def test_replay_yields_the_expected_windows(name, host_count, cpu_pct):
    windows = select_messages(run_case(name), "window")
    assert [(w["hosts"], w["features"]["cpu_pct"]) for w in windows] == [(host_count, cpu_pct)] * 4


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("msg-epoch-seconds", "January 1970 and looks like seconds"),
        ("other-log-named", "not a ResourceManager's log"),
    ],
)
def test_unusable_input_exits_non_zero_with_the_cause(name, cause):
    assert cause in run_case(name, fails=True).stderr


def test_node_manager_log_is_no_evidence_of_an_idle_cluster():
    labels = select_messages(run_case("other-log-nodemanager"), "label")
    assert [label["label"] for label in labels] == ["UNKNOWN"] * 12


@pytest.mark.parametrize("name", ["rm-copy", "rm-layout-console", "rm-offset"])
def test_resource_manager_log_yields_the_expected_events(name):
    events = [message for message in parse_json_lines(run_case(name)) if "event" in message]
    assert events[0]["time_ms"] == START_MS
    assert Counter((event["type"], event["event"]) for event in events) == {
        ("container", "started"): 3,
        ("container", "finished"): 3,
        ("app", "started"): 1,
        ("app", "finishing"): 1,
        ("app", "finished"): 1,
    }
