"""An application as it was at one moment, from the events that its log had by then."""

from collections.abc import Callable
from typing import Any

from phasecast.readers.spark import events
from phasecast.readers.spark.application import Application, StageSpan
from phasecast.readers.spark.events import Event, to_epoch_ms
from phasecast.readers.spark.layouts import EventLog
from phasecast.readers.spark.log import ApplicationBuilder
from phasecast.readers.spark.parser import Handlers, parse_events
from phasecast.schemas.spark import Long


class _Launch(Event, frozen=True):
    launch_time: Long


class _TaskStart(Event, frozen=True):
    stage_id: Long
    task_info: _Launch


_TIME_GETTERS: dict[type, Callable[[Any], int | None]] = {
    events.ApplicationEnd: lambda event: event.timestamp,
    events.ExecutorChange: lambda event: event.timestamp,
    events.JobStart: lambda event: event.submission_time,
    events.StageCompleted: lambda event: event.stage_info.completion_time,
    _TaskStart: lambda event: event.task_info.launch_time,
}


def read_application_until(log: EventLog, until_ms: int) -> tuple[Application, int]:
    """Read `log` as of `until_ms`. Return it, and how many stages wait for the running ones.

    Its stages, executors and end are as they were then. Its `tasks` include later ones, and its
    outcome is unknown.
    """
    builder = _UnfinishedBuilder(log.path, until_ms)
    parse_events(log, builder.app.tasks, builder.get_handlers())
    return builder.app, builder.count_pending_stages()


class _UnfinishedBuilder(ApplicationBuilder):
    def __init__(self, path: str, until_ms: int) -> None:
        super().__init__(path)
        self._until_ms = until_ms
        self._task_counts: dict[int, int] = {}  # by the id of each submitted stage
        self._job_stage_ids: set[int] = set()

    def get_handlers(self) -> Handlers:
        handlers = {
            **super().get_handlers(),
            b"SparkListenerTaskStart": (_TaskStart, self._on_task_start),
        }
        return {
            name: (schema, self._skip_later_events(schema, handler))
            for name, (schema, handler) in handlers.items()
        } | {b"SparkListenerStageSubmitted": (events.StageCompleted, self._on_stage_submitted)}

    def count_pending_stages(self) -> int:
        """A job's stages that precede all of its running ones are skipped."""
        spans = self.app.stage_spans
        running_ids = [stage_id for stage_id, span in spans.items() if span.end_ms is None]
        waiting_ids = self._job_stage_ids - spans.keys()
        return sum(each > min(running_ids) for each in waiting_ids) if running_ids else 0

    def _skip_later_events(
        self, schema: type, handler: Callable[[Any], None]
    ) -> Callable[[Any], None]:
        def handle_event(event: Any) -> None:
            if (to_epoch_ms(_TIME_GETTERS[schema](event)) or 0) <= self._until_ms:
                handler(event)

        return handle_event if schema in _TIME_GETTERS else handler

    def _on_job_start(self, event: events.JobStart) -> None:
        super()._on_job_start(event)
        self._job_stage_ids.update(event.stage_ids)

    def _on_stage_submitted(self, event: events.StageCompleted) -> None:
        self._task_counts.setdefault(event.stage_info.stage_id, event.stage_info.task_count)

    def _on_task_start(self, event: _TaskStart) -> None:
        launch_ms = to_epoch_ms(event.task_info.launch_time)
        if not (span := self.app.stage_spans.get(event.stage_id)):
            task_count = self._task_counts.get(event.stage_id, 0)
            self.app.stage_spans[event.stage_id] = StageSpan(task_count, launch_ms)
        elif span.end_ms and (launch_ms or 0) > span.end_ms:  # the stage is being retried
            span.end_ms = None
