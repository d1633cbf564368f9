"""What an application did in one window: observed in its task reports, or inferred from YARN."""

from phasecast.features.tracked_app import TrackedApp
from phasecast.features.yarn_app import AppState
from phasecast.features.yarn_phases import EXECUTOR_STARTUP_MS, infer_mapreduce_phase
from phasecast.schemas.applications import AppActivity
from phasecast.schemas.labels import END_TAGS, MAX_PAUSE_MS, Basis, Tag
from phasecast.schemas.metrics import MAX_COUNT

_SETUP_END_PCT, _REDUCE_END_PCT = 5.01, 94.99  # of MapReduce's progress
_LISTING_DELAY_MS = 2_000  # from an application's start to the poll that first lists it
_START_TAGS = {"MAPREDUCE": Tag.HDJSTART, "SPARK": Tag.SPJSTART}
_UNAVAILABLE_REASONS = {
    None: "no recent task report; collect them with `collect yarn --url` or `collect driver`",
    "starting": "its master does not serve task reports yet",
    "forbidden": "its master denies access to task reports; poll as a user who may view it",
    "timeout": "its master did not answer the request for a task report",
    "error": "its master answered the request for a task report with an error",
    "no_ui": "its master has no web UI to report tasks; set spark.ui.enabled=true",
    "finished": "its master has stopped reporting tasks",
}
LOST_ACTIVITY = AppActivity(reason="its data stopped before its end was reported")

type _Span = tuple[int, int]


def compute_app_activity(
    app: TrackedApp, task_ms: dict[Tag, int] | None, yarn: AppState | None, span_ms: _Span
) -> AppActivity:
    """Decide what an application did in one window, and update its `is_waiting`.

    Args:
        app: Its state at the window's end.
        task_ms: Its task time by phase, or None without a recent task report.
        yarn: YARN's state of it, if YARN's data covers it.
        span_ms: The window's start and end.
    """
    start_ms, end_ms = span_ms
    app.is_waiting |= app.first_seen_ms == end_ms and start_ms - app.started_ms < _LISTING_DELAY_MS
    if task_ms is not None and app.framework in _START_TAGS:
        return _observe_activity(app, task_ms, span_ms)
    if app.ended_ms:
        return _build_end(app, "inferred", {}, is_over=False)
    if yarn:
        return _infer_activity(app, yarn, span_ms)
    if app.unavailable == "starting":
        return _build_wait(app, "inferred", span_ms)
    return _build_unknown(app)


def _observe_activity(app: TrackedApp, task_ms: dict[Tag, int], span_ms: _Span) -> AppActivity:
    start_ms, tasks = span_ms[0], app.tasks
    if tasks.first_task_ms is None and not (app.ended_ms or tasks.has_completed):
        return _build_wait(app, "observed", span_ms)
    was_waiting, app.is_waiting = app.is_waiting, False
    if was_waiting and (tasks.first_task_ms or 0) > start_ms and not app.ended_ms:
        return AppActivity(basis="observed", boundary=_START_TAGS[app.framework], task_ms=task_ms)
    if app.ended_ms or tasks.has_completed:
        is_over = 0 < tasks.last_task_ms <= start_ms - MAX_PAUSE_MS
        return _build_end(app, "observed", task_ms, is_over)
    return AppActivity(basis="observed", task_ms=task_ms)


def _infer_activity(app: TrackedApp, yarn: AppState, span_ms: _Span) -> AppActivity:
    start_ms, end_ms = span_ms
    # A MapReduce job's progress also shows the tasks that its master runs itself.
    progress_pct = yarn.progress_pct if app.framework == "MAPREDUCE" else None
    has_progress = (progress_pct or 0) > _SETUP_END_PCT
    has_no_worker = app.containers is not None and not app.worker_count
    if yarn.first_worker_ms is None and not has_progress:
        is_queued = app.containers is None and not yarn.progress_pct  # YARN counts 0 containers
        if has_no_worker or is_queued or progress_pct is not None:
            return _build_wait(app, "inferred", span_ms)
    if has_no_worker and end_ms - (yarn.last_worker_ms or end_ms) > MAX_PAUSE_MS:
        return AppActivity(is_live=False)
    if app.framework == "SPARK" and app.tasks.first_task_ms is None:
        is_launching = start_ms < (yarn.first_worker_ms or 0) + EXECUTOR_STARTUP_MS
        if (is_launching or app.unavailable in ("starting", "timeout")) and app.is_waiting:
            return _build_wait(app, "inferred", span_ms)
    if progress_pct is None:
        return _build_unknown(app)

    was_waiting, app.is_waiting = app.is_waiting, False
    if progress_pct > _REDUCE_END_PCT:
        return AppActivity(boundary=Tag.HDJEND)
    phase = infer_mapreduce_phase(yarn)
    task_ms = {phase: min((app.worker_count or 1) * (end_ms - start_ms), MAX_COUNT)}
    return AppActivity(boundary=Tag.HDJSTART if was_waiting else None, task_ms=task_ms)


def _build_wait(app: TrackedApp, basis: Basis, span_ms: _Span) -> AppActivity:
    """It is starting while its tasks wait, or for `MAX_PAUSE_MS` after it gains a container."""
    app.is_waiting = True
    has_waiting_tasks = basis == "observed" and app.tasks.progress_pct is not None
    # An application that was already old when it was first seen may have run tasks before that.
    is_seen_from_start = app.first_seen_ms - app.started_ms <= MAX_PAUSE_MS
    step_ms = max(app.started_ms, app.allocated_ms if is_seen_from_start else 0)
    if has_waiting_tasks or span_ms[1] - step_ms <= MAX_PAUSE_MS:
        tag = _START_TAGS.get(app.framework)
        return AppActivity(basis=basis, boundary=tag) if tag else _build_unknown(app)
    if basis == "inferred" and (app.worker_count or app.containers is None):
        return _build_unknown(app)
    return AppActivity(basis=basis, is_live=False)


def _build_end(
    app: TrackedApp, basis: Basis, task_ms: dict[Tag, int], is_over: bool
) -> AppActivity:
    """YARN ends an application a second or two after its job, so often one window later."""
    if is_over or (app.ended_ms and app.boundary in END_TAGS.values()):
        return AppActivity(basis=basis, is_live=False)
    tag = END_TAGS.get(app.framework)
    return AppActivity(basis=basis, boundary=tag, task_ms=task_ms) if tag else _build_unknown(app)


def _build_unknown(app: TrackedApp) -> AppActivity:
    if app.framework in _START_TAGS:
        return AppActivity(reason=_UNAVAILABLE_REASONS[app.unavailable])
    if app.framework:
        return AppActivity(reason="phases are defined only for MapReduce and Spark applications")
    return AppActivity(reason="its type is not known; poll YARN with `collect yarn --url`")
