"""An application's stages in one window, in the form that finish times are estimated from."""

from collections.abc import Sequence

from phasecast.features.mapreduce_tasks import get_progress_pct, get_task_counts, has_started_tasks
from phasecast.features.tracked_app import TrackedApp
from phasecast.schemas.labels import MAX_PAUSE_MS, Tag
from phasecast.schemas.metrics import MAX_COUNT, StageReport, TaskCounts, TaskReport
from phasecast.schemas.runs import RunSample, StageSample

_JOB_PHASES = (Tag.HDMAP, Tag.HDSHUF, Tag.HDRED)


def sample_run(
    app: TrackedApp, reports: Sequence[TaskReport], yarn_pct: float | None, end_ms: int
) -> RunSample | None:
    """Sample an application, and update its `ended_phase_count`. None means that nothing is new.

    Args:
        app: Its state at the window's end.
        reports: The window's task reports, in time order.
        yarn_pct: YARN's progress, if that must stand in for task reports.
        end_ms: The window's end.
    """
    if spark_reports := [report for report in reports if report.stages is not None]:
        return _sample_stages(
            spark_reports, app.tasks.spark.pending_count if app.tasks.spark else 0
        )
    stages: dict[int, StageSample] = {}
    if job_reports := [report for report in reports if report.maps]:
        for report in filter(has_started_tasks, job_reports):
            maps, reduces = get_task_counts(report)
            map_share = min(
                get_progress_pct(maps) / 100, 1 if maps.completed >= maps.total else 0.99
            )
            shares = map_share if maps.total else 1, get_progress_pct(reduces) / 100
            stages |= _sample_phases(app, shares, (maps.total, reduces.total), report.time_ms)
        maps, reduces = get_task_counts(job_reports[-1])
        slot_count = _count_slots([reduces if app.ended_phase_count else maps])
        pending_count = max(2 - app.ended_phase_count, 0) if reduces.total else 0
        return RunSample(tuple(stages.values()), slot_count, pending_count)
    if yarn_pct is None or app.framework != "MAPREDUCE":
        return None
    if yarn_pct > 5:  # setup and commit are 5% each
        stages = _sample_phases(app, ((yarn_pct - 5) / 45, (yarn_pct - 50) / 45), None, end_ms)
    return RunSample(tuple(stages.values()), 0, max(2 - app.ended_phase_count, 0))


def _sample_phases(
    app: TrackedApp, shares: tuple[float, float], task_counts: tuple[int, int] | None, time_ms: int
) -> dict[int, StageSample]:
    """Sample a job's phases, given the completed `shares` and `task_counts` of maps and reduces."""
    (map_share, reduce_share), (map_count, reduce_count) = shares, task_counts or (0, 0)
    phases = [(map_count, map_share)]
    if reduce_count or not task_counts:  # copying is the first third of a reducer's progress
        phases += (reduce_count, 3 * reduce_share), (reduce_count, (3 * reduce_share - 1) / 2)
    stages, is_start_seen = {}, app.first_seen_ms - app.started_ms < MAX_PAUSE_MS
    for index, (task_count, share) in list(enumerate(phases))[app.ended_phase_count :]:
        start_ms = app.tasks.first_task_ms if is_start_seen and not index else None
        done_share = min(max(round(share, 4), 0), 1)
        stages[index] = StageSample(
            index, _JOB_PHASES[index], task_count, start_ms, time_ms, done_share
        )
        if done_share < 1:
            break
        app.ended_phase_count += 1
    return stages


def _sample_stages(reports: Sequence[TaskReport], pending_count: int) -> RunSample:
    latest = reports[-1]
    active = [stage for stage in latest.stages or () if stage.status == "active"]
    samples = {
        stage.stage_id: _sample_stage(stage, report.time_ms)
        for report in reports
        for stage in report.stages or ()
        if stage.status in ("complete", "failed") and stage.first_task_ms
    } | {
        stage.stage_id: _sample_stage(stage, latest.time_ms)
        for stage in active
        if stage.first_task_ms or stage.tasks.running
    }
    return RunSample(
        tuple(sorted(samples.values(), key=lambda each: (each.start_ms or 0, each.stage_id))),
        latest.task_slots or _count_slots([stage.tasks for stage in active]),
        pending_count,
        any(report.streaming for report in reports),
    )


def _sample_stage(stage: StageReport, time_ms: int) -> StageSample:
    tasks, is_active = stage.tasks, stage.status == "active"
    return StageSample(
        stage.stage_id,
        Tag.SPSHUF if stage.shuffle_read_bytes else Tag.SPSTAGE,
        tasks.total,
        stage.first_task_ms or stage.submitted_ms,
        time_ms if is_active else min(stage.completed_ms or time_ms, time_ms),
        max(min(tasks.completed, tasks.total - 1), 0) / (tasks.total or 1) if is_active else 1,
        stage.input_bytes or 0,
    )


def _count_slots(stages: Sequence[TaskCounts]) -> int:
    """The running tasks show the slots only while other tasks wait for one."""
    running_count = min(sum(tasks.running or 0 for tasks in stages), MAX_COUNT)
    has_backlog = running_count < sum(tasks.total - tasks.completed for tasks in stages)
    return running_count if has_backlog else 0
