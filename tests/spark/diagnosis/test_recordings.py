"""The rules on real runs with built-in problems, and on other people's logs."""

import pytest

from tests.support.commands import RECORDINGS
from tests.support.public_data import DATA
from tests.support.spark_logs import describe_logs

PROBLEMS = RECORDINGS / "problems"
# docs/measurements.md explains the other runs, and tests/cli covers regressions.
KINDS = [
    "cross_join",
    "driver_time",
    "failure",
    "idle_executors",
    "missed_broadcast",
    "retries",
    "small_files",
]
KINDS += ["spill", "straggler", "tiny_tasks"]
FOUND = [f"{split}/{kind}" for split in ("development", "test") for kind in KINDS]
FOUND += ["development/skew", "development/slow_host", "retest/skew"]
RECOVERED = [
    f"{split}/{kind}"
    for split in ("development", "repeat", "test")
    for kind in ("missed_broadcast", "tiny_tasks")
]
RECOVERED += ["repeat/spill", "repeat/straggler"]


@pytest.mark.parametrize("name", FOUND)
def test_the_built_in_problem_is_the_first_finding(name):
    [run] = describe_logs(PROBLEMS / name / "problem.zstd")
    assert run.findings[0].kind == name.partition("/")[2]


def test_healthy_twins_have_no_findings():
    runs = describe_logs(*PROBLEMS.glob("*/*/healthy.zstd"))
    assert len(runs) > 30
    assert [run.path for run in runs if run.findings] == []


@pytest.mark.parametrize("name", RECOVERED)
def test_the_recommended_setting_recovers_the_cost_within_a_factor_of_two(name):
    problem, fixed = describe_logs(*(PROBLEMS / name / f"{n}.zstd" for n in ("problem", "fixed")))
    [finding] = problem.findings
    assert fixed.settings.items() >= finding.settings.items()
    assert 0.5 < (problem.duration_ms - fixed.duration_ms) / finding.cost_ms < 2


def test_a_failed_run_is_not_charged_for_tasks_that_never_ended():
    [run] = describe_logs(PROBLEMS / "retest/gc/problem.zstd")
    assert "driver_time" not in [finding.kind for finding in run.findings]


@pytest.mark.skipif(not DATA.exists(), reason="needs the public data")
@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("application_1713000000000_0001_1.zstd", "Exception: deliberate permanent failure"),
        ("local-1422981780767", "java.lang.RuntimeException: got a 3, failing"),
        ("tasks_executors_fail_compressed_eventlog.zstd", "executor lost: Executor Process Lost"),
    ],
)
def test_public_failures_give_their_root_error(name, error):
    [run] = describe_logs(DATA / "spark/formats" / name)
    assert run.findings[0].evidence["error"] == error
