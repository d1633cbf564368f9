"""Task time by phase, from single applications' reports."""

import pytest
from msgspec.structs import replace

from phasecast.features.tasks import TaskState
from phasecast.schemas.metrics import StageReport, TaskCounts
from tests.support.applications import make_report, make_stage
from tests.support.factories import T0


def aggregate_reports(*reports, state=None):
    """Aggregate the window from 10 s to 15 s."""
    return (state or TaskState()).aggregate_window(reports, T0 + 10_000, T0 + 15_000)


def make_unlisted_stage(stage_id, submitted_second, status="active", total=10):
    """Build a stage whose launched tasks and bytes the driver has not listed yet."""
    tasks = TaskCounts(total=total, completed=0, running=0)
    submitted_ms = T0 + submitted_second * 1000 if status == "active" else None
    return StageReport(stage_id=stage_id, status=status, tasks=tasks, submitted_ms=submitted_ms)


SHUFFLE_WRITER = make_stage(0, 1, 11, input_bytes=1, shuffle_write_bytes=1)


@pytest.mark.parametrize(
    ("stages", "expected"),
    [
        ((SHUFFLE_WRITER, make_unlisted_stage(1, 11)), {"SPSTAGE": 2000, "SPSHUF": 8000}),
        ((SHUFFLE_WRITER, make_unlisted_stage(1, 1)), {"SPSTAGE": 12_000}),
        ((make_unlisted_stage(4, 0, "pending"), make_unlisted_stage(5, 11)), {"SPSHUF": 8000}),
        ((make_unlisted_stage(4, 11), make_unlisted_stage(5, 0, "pending")), {"SPSTAGE": 8000}),
    ],
    ids=["after its parent", "beside another scan", "after a skipped parent", "before its child"],
)
def test_stage_without_byte_counts_is_a_shuffle_only_if_it_has_a_parent(stages, expected):
    assert aggregate_reports(make_report(12, stages=stages, task_slots=2)) == expected


def test_stages_fill_the_task_slots_in_order_of_id():
    scan = replace(make_unlisted_stage(3, 1, total=1), input_bytes=1)
    shuffle = replace(make_unlisted_stage(4, 1), shuffle_read_bytes=1)
    report = make_report(12, stages=(shuffle, scan), task_slots=4)
    assert aggregate_reports(report) == {"SPSTAGE": 5000, "SPSHUF": 15_000}


def test_stage_that_waits_for_executors_runs_no_task():
    state, report = TaskState(), make_report(12, stages=(make_unlisted_stage(0, 1),), task_slots=0)
    assert (aggregate_reports(report, state=state), state.first_task_ms) == ({}, None)


@pytest.mark.parametrize("first_task_ms", [None, T0 + 600_000])
def test_stage_with_no_start_time_or_a_future_one_ran_since_the_previous_report(first_task_ms):
    stage = replace(make_stage(3, 0, input_bytes=1), first_task_ms=first_task_ms)
    assert aggregate_reports(make_report(15, stages=(stage,))) == {"SPSTAGE": 2 * 4999}


def test_skipped_stages_do_not_count_toward_progress():
    state = TaskState()
    stages = make_unlisted_stage(0, 0, "pending", total=990), make_stage(1, 1, completed=5)
    aggregate_reports(make_report(12, stages=stages), state=state)
    assert state.progress_pct == 50


@pytest.mark.parametrize(
    ("shuffling_reduces", "expected"),
    [(None, {"HDSHUF": 15_000}), (1, {"HDSHUF": 5000, "HDRED": 10_000})],
)
def test_reported_shuffle_ends_take_precedence_over_stale_progress(shuffling_reduces, expected):
    report = make_report(
        10,
        app_type="MAPREDUCE",
        maps=TaskCounts(total=2, completed=2),
        reduces=TaskCounts(total=3, completed=0, running=3, progress_pct=20),
        shuffling_reduces=shuffling_reduces,
    )
    assert aggregate_reports(report) == expected


@pytest.mark.parametrize(("completed", "is_shutdown"), [(9, True), (1, False)])
def test_driver_error_is_a_shutdown_only_in_the_last_wave_of_tasks(completed, is_shutdown):
    state, report = TaskState(), make_report(12, stages=(make_stage(0, 1, completed=completed),))
    aggregate_reports(report, make_report(13, unavailable="error"), state=state)
    assert state.has_completed == is_shutdown
