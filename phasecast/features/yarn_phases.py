"""The phases that YARN's data implies for its applications, without task reports."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from phasecast.features.yarn_app import MAP_END_PCT, AppState
from phasecast.schemas.labels import Tag

EXECUTOR_STARTUP_MS = 10_000  # from a Spark application's first worker to its first task
_SHUFFLE_END_PCT = 65  # a third of the reducers' 45%
_WORKER_FEATURES = {
    Tag.HDMAP: "map_workers",
    Tag.HDSHUF: "shuffle_workers",
    Tag.HDRED: "reduce_workers",
}


def infer_mapreduce_phase(app: AppState) -> Tag:
    """Infer the phase of the MapReduce job `app` from its progress.

    Progress passes 50% during the maps if reducers start early, or if there are none. So the job
    is shuffling only once its progress has stopped at 50%, or most of its workers have finished.
    """
    progress_pct = app.progress_pct or 0
    if progress_pct > _SHUFFLE_END_PCT + 0.01:
        return Tag.HDRED
    has_finished_maps = app.has_paused_at_half or 2 * app.worker_count <= app.peak_workers
    is_past_half = progress_pct > MAP_END_PCT + (-0.01 if app.worker_count else 0.01)
    return Tag.HDSHUF if is_past_half and has_finished_maps else Tag.HDMAP


def summarize_phases(
    jobs: Sequence[AppState], spark_apps: Sequence[AppState], end_ms: int
) -> dict[str, float | None]:
    """Compute the features of the MapReduce `jobs` and the `spark_apps` that run at `end_ms`."""
    workers = Counter[Tag]()
    for job in jobs:
        workers[infer_mapreduce_phase(job)] += job.worker_count
    values: dict[str, float | None] = {name: workers[tag] for tag, name in _WORKER_FEATURES.items()}
    running = [
        app
        for app in spark_apps
        if app.worker_count and end_ms - (app.first_worker_ms or end_ms) > EXECUTOR_STARTUP_MS
    ]
    executor_count = values["spark_task_workers"] = sum(app.worker_count for app in running)
    values["working_apps"] = len(running) + sum(job.worker_count > 0 for job in jobs)
    if running:
        total_ms = sum(a.worker_count * (end_ms - (a.first_worker_ms or end_ms)) for a in running)
        values["spark_mean_working_s"] = total_ms / executor_count / 1000
    if jobs and (job := max(jobs, key=attrgetter("worker_count"))).first_worker_ms:
        values["mapreduce_lead_of_peak"] = job.worker_count / max(job.peak_workers, 1)
        if job.progress_pct is not None:
            values["mapreduce_stalled_s"] = (end_ms - (job.progress_ms or end_ms)) / 1000
            values["mapreduce_paused_at_half"] = float(job.has_paused_at_half)
            values["mapreduce_launch_pct"] = job.launch_progress_pct
    return values
