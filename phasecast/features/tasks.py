"""An application's task time in each phase, estimated from its successive task reports."""

from collections import Counter
from collections.abc import Sequence

from phasecast.features import mapreduce_tasks
from phasecast.features.label_rules import find_dominant_phase
from phasecast.features.outlook import build_job_outlook, build_spark_outlook
from phasecast.features.spark_tasks import SparkState
from phasecast.schemas.labels import Tag
from phasecast.schemas.metrics import MAX_COUNT, AppOutcome, TaskReport
from phasecast.schemas.results import Outlook
from phasecast.schemas.state import StoredState

REPORT_TTL_MS = 30_000  # an older report does not describe a window

_MAX_CLOCK_SKEW_MS = 3_000  # of a driver's clock over its collector's, with the poll's duration
_MAX_STOP_DELAY_MS = 10_000  # from a Spark application's last task to its web UI's shutdown


class TaskState(StoredState, kw_only=True, omit_defaults=True, gc=False):
    """What an application's reports have shown. Its size does not depend on theirs.

    Attributes:
        report_ms: The time of the latest report that had task counts.
        running: The running tasks in that report, by phase.
        first_task_ms: When its first task started, or 0 if that was before its first report.
        last_task_ms: When it last ran a task.
        has_completed: Whether it has run its last task, or its driver appears to have shut down.
        progress_pct: The progress in the latest report.
        outcome: A MapReduce job's outcome, or `failed` while Spark's latest stage has failed.
        phase_ms: When a MapReduce job's current phase began.
        outlook: Its remaining work in the latest report.
        spark: What a Spark application's reports imply for its next one.
    """

    report_ms: int | None = None
    running: dict[Tag, int] = {}
    first_task_ms: int | None = None
    last_task_ms: int = 0
    has_completed: bool = False
    progress_pct: float | None = None
    outcome: AppOutcome | None = None
    phase_ms: int = 0
    outlook: Outlook | None = None
    spark: SparkState | None = None

    def aggregate_window(
        self, reports: Sequence[TaskReport], start_ms: int, end_ms: int
    ) -> dict[Tag, int] | None:
        """Advance through one window, and return its task time by phase, or None if that is stale.

        Args:
            reports: The window's reports, in time order.
            start_ms: The window's start.
            end_ms: The window's end.
        """
        task_ms: Counter[Tag] = Counter()
        for report in reports:
            if report.time_ms <= (self.report_ms or -1):
                continue
            from_ms = max(start_ms, self.report_ms or 0)
            # Counts change at an unknown time between two reports.
            change_ms = ((self.report_ms or start_ms) + report.time_ms) // 2
            if report.unavailable:
                if self._is_shutdown(report):
                    self._add_running_time(from_ms, change_ms, task_ms)
                    self.running, self.has_completed = {}, True
                continue
            if report.stages is not None:
                self._apply_stages(report, from_ms, end_ms, task_ms)
            elif report.maps:
                self._add_running_time(from_ms, change_ms, task_ms)
                self._apply_job(report, change_ms)
                self._add_running_time(max(change_ms, start_ms), report.time_ms, task_ms)
            else:
                continue
            self.report_ms = report.time_ms
        if self.report_ms is None or self.report_ms <= min(end_ms - REPORT_TTL_MS, start_ms):
            return None
        self._add_running_time(max(self.report_ms, start_ms), end_ms, task_ms)
        return {phase: min(total_ms, MAX_COUNT) for phase, total_ms in (+task_ms).items()}

    def _is_shutdown(self, report: TaskReport) -> bool:
        """A driver stops its web UI about a second before YARN ends its application."""
        if self.has_completed or self.report_ms is None:
            return False
        if report.unavailable == "error" and self.spark and self.spark.is_in_last_wave:
            return report.time_ms - self.last_task_ms <= _MAX_STOP_DELAY_MS
        return report.unavailable == "finished"

    def _add_running_time(self, from_ms: int, to_ms: int, task_ms: Counter[Tag]) -> None:
        for phase, task_count in self.running.items():
            self._add_task_time(phase, task_count, (from_ms, to_ms), task_ms)

    def _add_task_time(
        self, phase: Tag, task_count: int, span_ms: tuple[int, int], task_ms: Counter[Tag]
    ) -> None:
        from_ms, to_ms = span_ms
        if task_count:
            task_ms[phase] += task_count * max(to_ms - from_ms, 0)
            self.last_task_ms = max(self.last_task_ms, to_ms)

    def _apply_job(self, report: TaskReport, change_ms: int) -> None:
        if self.first_task_ms is None and mapreduce_tasks.has_started_tasks(report):
            self.first_task_ms = self.last_task_ms = change_ms
        previous_phase = find_dominant_phase(self.running)
        self.running = mapreduce_tasks.count_running_tasks(report)
        if find_dominant_phase(self.running) != previous_phase:
            self.phase_ms = change_ms
        self.outlook = build_job_outlook(report, report.time_ms - self.phase_ms)
        self.has_completed = bool(report.outcome) or mapreduce_tasks.has_completed_tasks(report)
        self.progress_pct = mapreduce_tasks.compute_job_progress_pct(report)
        self.outcome = report.outcome

    def _apply_stages(
        self, report: TaskReport, from_ms: int, end_ms: int, task_ms: Counter[Tag]
    ) -> None:
        spark = self.spark = self.spark or SparkState()
        stage_ids = {stage.stage_id for stage in report.stages or () if stage.status != "pending"}
        if self.first_task_ms is None and stage_ids and 0 not in stage_ids:
            self.first_task_ms = 0
        runs = spark.apply_report(report, has_run_tasks=self.first_task_ms is not None)
        self.running = {}
        for run in runs:
            start_ms = run.start_ms
            if start_ms is None or start_ms > report.time_ms + _MAX_CLOCK_SKEW_MS:
                start_ms = from_ms + 1
            if self.first_task_ms is None or start_ms < self.first_task_ms:
                self.first_task_ms = start_ms
            span_ms = max(start_ms, from_ms), min(run.end_ms or report.time_ms, end_ms)
            self._add_task_time(run.phase, run.task_count, span_ms, task_ms)
            if run.end_ms is None:
                self.running[run.phase] = self.running.get(run.phase, 0) + run.task_count
        self.has_completed, self.outlook = False, build_spark_outlook(report, spark.pending_count)
        self.progress_pct, self.outcome = spark.progress_pct, "failed" if spark.has_failed else None
