"""How much of its current phase an application has left, according to one task report."""

from phasecast.features import mapreduce_tasks
from phasecast.features.label_rules import find_dominant_phase
from phasecast.schemas.labels import Tag
from phasecast.schemas.metrics import TaskCounts, TaskReport
from phasecast.schemas.results import Outlook


def build_job_outlook(report: TaskReport, elapsed_ms: int) -> Outlook | None:
    """Describe the MapReduce job in `report`, whose phase has lasted `elapsed_ms`."""
    phase = find_dominant_phase(mapreduce_tasks.count_running_tasks(report))
    tasks = report.maps if phase == Tag.HDMAP else report.reduces
    if not (phase and tasks):
        return None
    done_share = mapreduce_tasks.get_progress_pct(tasks) / 100
    pending_count = 2 * bool(report.reduces and report.reduces.total)
    if phase == Tag.HDSHUF:
        done_share, pending_count = 3 * done_share, 1
    elif phase == Tag.HDRED:  # the merge, which is the second third, is brief
        done_share, pending_count = 3 * done_share - 2, 0
    return _build_outlook(tasks, done_share, elapsed_ms, pending_count, not pending_count)


def build_spark_outlook(report: TaskReport, pending_count: int) -> Outlook | None:
    """Describe the largest active stage in `report`, which `pending_count` stages follow."""
    active = [stage for stage in report.stages or () if stage.status == "active"]
    if not active:
        return None
    stage = max(active, key=lambda stage: stage.tasks.total - stage.tasks.completed)
    tasks = TaskCounts(
        total=stage.tasks.total,
        completed=stage.tasks.completed,
        running=report.task_slots or stage.tasks.running,
    )
    elapsed_ms = report.time_ms - (stage.first_task_ms or stage.submitted_ms or report.time_ms)
    # Adaptive execution submits the reader of a shuffle only once that has been written.
    pending_count = max(pending_count + len(active) - 1, 1 if stage.shuffle_write_bytes else 0)
    done_share = tasks.completed / max(tasks.total, 1)
    return _build_outlook(tasks, done_share, elapsed_ms, pending_count, bool(stage.output_bytes))


def _build_outlook(
    tasks: TaskCounts, done_share: float, elapsed_ms: int, pending_count: int, writes_output: bool
) -> Outlook:
    done_share, elapsed_s = min(max(done_share, 0), 1), max(elapsed_ms, 0) / 1000
    remaining_s = elapsed_s * (1 - done_share) / done_share if done_share > 0.001 else None
    return Outlook(
        done_share=round(done_share, 3),
        elapsed_s=round(elapsed_s, 1),
        remaining_s=remaining_s and round(remaining_s, 1),
        remaining_waves=round(max(tasks.total - tasks.completed, 0) / (tasks.running or 1), 1),
        pending_stages=pending_count,
        writes_output=writes_output,
    )
