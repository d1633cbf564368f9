"""What a Spark driver's reports show: when each stage ran how many tasks, and in which phase."""

from collections.abc import Sequence
from typing import NamedTuple

from phasecast.schemas.labels import Tag
from phasecast.schemas.metrics import MAX_COUNT, StageReport, TaskReport
from phasecast.schemas.state import StoredState

_HEARTBEAT_MS = 12_000  # a running stage's byte counts can be zero for this long
_PROGRESS_RESET_MS = 10_000  # a job that follows a longer pause starts from 0%


class StageRun(NamedTuple):
    """A stage's `task_count` tasks of `phase` at a time, from `start_ms` to `end_ms` if known."""

    phase: Tag
    task_count: int
    start_ms: int | None
    end_ms: int | None


class SparkState(StoredState, kw_only=True, omit_defaults=True, gc=False):
    """What an application's earlier reports imply for its next one.

    Attributes:
        slot_count: How many tasks it last could run at once, or else did.
        shuffle_written_ms: When its latest stage to end did so, if that stage wrote a shuffle.
        last_stage_ms: When it last had an active or pending stage.
        ended_task_count: The tasks of its stages that have ended since its last long pause.
        progress_pct: Their share, with the completed ones, of all tasks submitted since then.
        is_in_last_wave: Whether it has no task that is waiting to run.
        pending_count: Its stages that are waiting for their parents.
        has_failed: Whether its latest stage to end failed.
    """

    slot_count: int = 0
    shuffle_written_ms: int | None = None
    last_stage_ms: int = 0
    ended_task_count: int = 0
    progress_pct: float | None = None
    is_in_last_wave: bool = True
    pending_count: int = 0
    has_failed: bool = False

    def apply_report(self, report: TaskReport, has_run_tasks: bool) -> list[StageRun]:
        """Advance to `report`, and list the stages that have run tasks since the previous one.

        Args:
            report: A report with `stages`.
            has_run_tasks: Whether an earlier report showed a task.
        """
        stages = sorted(report.stages or (), key=lambda stage: stage.stage_id)
        ended = [stage for stage in stages if stage.status in ("complete", "failed")]
        active = [stage for stage in stages if stage.status == "active"]
        skipped_ids = _find_skipped_ids(stages)
        listed_count = sum(stage.tasks.running or 0 for stage in active)
        self.slot_count = min(report.task_slots or listed_count or self.slot_count, MAX_COUNT)

        runs = []
        for stage in sorted(ended, key=lambda stage: stage.completed_ms or 0):
            end_ms = stage.completed_ms or report.time_ms
            if stage.first_task_ms:
                phase = self._select_phase(stage, skipped_ids, report.time_ms)
                task_count = min(stage.tasks.total, self.slot_count or 1)
                runs.append(StageRun(phase, task_count, stage.first_task_ms, end_ms))
            self.shuffle_written_ms = end_ms if stage.shuffle_write_bytes else None
            self.has_failed = stage.status == "failed"
        free_count = report.task_slots or 0
        for stage in active:
            # A driver can omit launched tasks until its next heartbeat. Stages fill slots by id.
            if report.task_slots:
                task_count = min(_count_remaining_tasks(stage), free_count)
                free_count -= task_count
            else:
                is_unlisted = report.task_slots is None and has_run_tasks and not listed_count
                task_count = stage.tasks.running or int(is_unlisted)
            if task_count or stage.first_task_ms:
                phase = self._select_phase(stage, skipped_ids, report.time_ms)
                start_ms = stage.first_task_ms or stage.submitted_ms
                runs.append(StageRun(phase, task_count, start_ms, None))

        pending = [s for s in stages if s.status == "pending" and s.stage_id not in skipped_ids]
        self._update_progress(ended, active + pending, report.time_ms)
        remaining_count = sum(map(_count_remaining_tasks, active))
        self.pending_count = len(pending)
        self.is_in_last_wave = not pending and remaining_count <= 2 * self.slot_count
        return runs

    def _select_phase(self, stage: StageReport, skipped_ids: set[int], time_ms: int) -> Tag:
        """Decide from the byte counts of `stage`, or from its parent while it has none."""
        if stage.shuffle_read_bytes:
            return Tag.SPSHUF
        age_ms = time_ms - (stage.first_task_ms or time_ms)
        if stage.input_bytes or stage.tasks.completed or age_ms > _HEARTBEAT_MS:
            return Tag.SPSTAGE
        written_ms = self.shuffle_written_ms
        follows_shuffle = written_ms is not None and written_ms <= (stage.submitted_ms or time_ms)
        return Tag.SPSHUF if follows_shuffle or stage.stage_id - 1 in skipped_ids else Tag.SPSTAGE

    def _update_progress(
        self, ended: Sequence[StageReport], live: Sequence[StageReport], time_ms: int
    ) -> None:
        if not (live or ended):
            if time_ms - self.last_stage_ms > _PROGRESS_RESET_MS:
                self.progress_pct, self.ended_task_count = None, 0
            return
        self.last_stage_ms = time_ms
        ended_count = min(self.ended_task_count + sum(s.tasks.total for s in ended), MAX_COUNT)
        self.ended_task_count = ended_count
        if total_count := sum(stage.tasks.total for stage in live):
            remaining_count = sum(map(_count_remaining_tasks, live))
            self.progress_pct = 100 * (1 - remaining_count / (ended_count + total_count))


def _find_skipped_ids(stages: Sequence[StageReport]) -> set[int]:
    """Find the pending `stages` that precede every active one: their shuffle output exists."""
    first_active_id = next((s.stage_id for s in stages if s.status == "active"), 0)
    return {s.stage_id for s in stages if s.status == "pending" and s.stage_id < first_active_id}


def _count_remaining_tasks(stage: StageReport) -> int:
    return max(stage.tasks.total - stage.tasks.completed, 0)
