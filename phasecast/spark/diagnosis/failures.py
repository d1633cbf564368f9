"""The root cause of a failed run, and the time that failed tasks cost any run."""

import re
from collections.abc import Iterator

import numpy as np

from phasecast.readers.spark.application import Application
from phasecast.readers.spark.errors import TaskError
from phasecast.readers.spark.task_events import FAILED
from phasecast.schemas.findings import Finding
from phasecast.spark import properties
from phasecast.spark.diagnosis.schedule import Schedule
from phasecast.spark.diagnosis.stage_costs import StageCosts
from phasecast.spark.diagnosis.stage_settings import recommend_more_memory
from phasecast.spark.properties import MIB, format_assignments, format_size, get_quantity

_OVERHEAD = "spark.executor.memoryOverhead"
_HEAP_ERROR = re.compile(r"OutOfMemoryError|GC overhead limit|(?:code|status):? 52\b")
_CONTAINER_ERROR = re.compile(r"exceeding .{0,20}memory limits|OOMKilled|(?:code|status):? 137\b")


def find_failure(app: Application, duration_ms: float) -> Iterator[Finding]:
    """Yield the `failure` finding of `app`, which cost its whole `duration_ms`."""
    if app.outcome != "failed":
        return
    stage_id = app.results.get_failed_stage()
    task_error = _find_root_error(app, stage_id)
    message = task_error.message if task_error else app.results.get_error()
    recommendation, settings = _recommend_remedy(app, message, in_task=bool(task_error))
    stage = None if stage_id is None else app.stages.get(stage_id)
    yield Finding(
        kind="failure",
        stage=stage_id,
        cost_ms=round(duration_ms),
        summary=f"{'The run' if stage_id is None else f'Stage {stage_id}'} failed: {message}",
        evidence={"error": message, "call_site": stage and stage.call_site},
        recommendation=recommendation,
        settings=settings,
    )


def find_retries(schedule: Schedule) -> Iterator[Finding]:
    """Yield the `retries` finding of `schedule`: failed attempts, and lost output."""
    app, stages = schedule.app, schedule.stage_indices
    if not app.tasks.errors:
        return
    is_failed = schedule.get_column("status") == FAILED
    spans = map(app.stage_spans.get, schedule.stage_ids.tolist())
    required_counts = np.array([(span and span.task_count) or np.inf for span in spans])
    earlier_counts = schedule.task_counts.cumsum() - schedule.task_counts
    ranks = schedule.succeeded.cumsum() - earlier_counts[stages]
    is_recomputed = schedule.succeeded & (ranks > required_counts[stages])
    wasted_ms = schedule.task_ms * (is_failed | is_recomputed)
    # The attempts of one task run one after another, however many slots are free.
    indices = schedule.get_column("index")
    _, chains = np.unique(stages * (indices.max() + 1) + indices, return_inverse=True)
    chain_ms = np.bincount(chains, schedule.task_ms * is_failed)[chains] + schedule.task_ms
    useful_ms = schedule.task_ms - wasted_ms
    delays_ms = schedule.max_by_stage(chain_ms * schedule.succeeded) - np.maximum(
        schedule.max_by_stage(useful_ms), schedule.sum_by_stage(useful_ms) / schedule.slot_counts
    )
    costs_ms = np.maximum(
        schedule.estimate_savings(wasted_ms), schedule.apportion_savings(delays_ms)
    )
    costs_ms *= schedule.stage_ids != app.results.get_failed_stage()
    if costs := StageCosts(schedule, costs_ms):
        error = _find_root_error(app, costs.stage_id) or min(app.tasks.errors.values())
        failed_count, lost_count = is_failed[costs.rows].sum(), is_recomputed[costs.rows].sum()
        yield costs.build_finding(
            "retries",
            f"{failed_count:,} task attempt(s) failed, and {lost_count:,} task(s) ran again for "
            f"lost output. The first error was: {error.message.rstrip('.')}",
            {"failed_attempts": int(failed_count), "recomputed_tasks": int(lost_count)}
            | {"error": error.message},
            *_recommend_remedy(app, error.message, in_task=True),
        )


def _find_root_error(app: Application, stage_id: int | None) -> TaskError | None:
    """A fetch failure is a symptom, so the last executor loss before it is reported instead."""
    errors = sorted(app.tasks.errors.values())
    stage_errors = [error for error in errors if error.stage_id == stage_id]
    if causes := [error for error in stage_errors if error.reason != "FetchFailed"]:
        return causes[0]
    if not stage_errors:
        return None
    losses = [each for each in errors if each.reason == "ExecutorLostFailure"]
    return max((each for each in losses if each < stage_errors[0]), default=stage_errors[0])


def _recommend_remedy(app: Application, message: str, in_task: bool) -> tuple[str, dict[str, str]]:
    if _HEAP_ERROR.search(message):
        driver_bytes = get_quantity(app.settings, properties.DRIVER_MEMORY)
        driver_settings = {properties.DRIVER_MEMORY: format_size(2 * driver_bytes)}
        settings = recommend_more_memory(app) if in_task else driver_settings
    elif _CONTAINER_ERROR.search(message):
        default_bytes = max(get_quantity(app.settings, properties.EXECUTOR_MEMORY) // 10, 384 * MIB)
        overhead_bytes = properties.parse_quantity(app.settings.get(_OVERHEAD, ""), MIB)
        settings = {_OVERHEAD: format_size(2 * (overhead_bytes or default_bytes) // MIB * MIB)}
    elif message.startswith("executor lost") or "FetchFailed" in message:
        return "Find in the cluster manager's log why the executor was lost.", {}
    else:
        return f"Fix this error. The {'executor' if in_task else 'driver'}'s log has its trace.", {}
    return f"Set {format_assignments(settings)}.", settings
