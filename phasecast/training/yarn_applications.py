"""The applications in a recording's YARN data, and when each of them may have run tasks."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from phasecast.schemas.metrics import AppEvent, ContainerEvent, Metric, YarnGauges

Span = tuple[int, int]  # start and end, in epoch milliseconds

_MASTER_CONTAINER_SUFFIX = "_000001"
_MAX_SHUTDOWN_MS = 60_000  # polls omit an application while its master is shutting down


@dataclass
class YarnApplication:
    """What YARN reported about one application.

    Attributes:
        start_ms: Its start, or the time of the previous report if its start was not reported.
        end_ms: Its end, or the time of the first poll without it. None if neither was reported.
        app_type: YARN's application type, if it was reported.
        worker_spans: The closed intervals in which it may have had worker containers.
        open_spans: The start of each open interval, by container id. That of polls has key None.
    """

    start_ms: int
    end_ms: int | None = None
    app_type: str | None = None
    worker_spans: list[Span] = field(default_factory=list)
    open_spans: dict[str | None, int] = field(default_factory=dict)


class YarnApplicationIndex:
    """Collects applications from metrics in time order.

    Attributes:
        applications: The applications by id.
    """

    def __init__(self) -> None:
        self.applications: dict[str, YarnApplication] = {}
        self._first_ms = self._last_ms = self._last_poll_ms = 0
        self._polled_ids: set[str] = set()

    def add_messages(self, messages: Iterable[Metric]) -> None:
        """Apply the YARN events and polls among `messages`."""
        for message in messages:
            if not isinstance(message, AppEvent | ContainerEvent | YarnGauges):
                continue
            self._first_ms = self._first_ms or message.time_ms
            self._last_ms = max(self._last_ms, message.time_ms)
            if isinstance(message, AppEvent):
                self._add_app_event(message)
            elif isinstance(message, ContainerEvent):
                self._add_container_event(message)
            else:
                self._add_poll(message)

    def get_lifetime(self, app_id: str) -> Span:
        """Return the span of `app_id`, up to the end of the YARN data if it did not end."""
        application = self.applications[app_id]
        return application.start_ms, application.end_ms or self._last_ms

    def get_worker_spans(self, app_id: str) -> list[Span]:
        """Return the intervals in which `app_id` may have had worker containers."""
        application, (_, end_ms) = self.applications[app_id], self.get_lifetime(app_id)
        unfinished = [(start_ms, end_ms) for start_ms in application.open_spans.values()]
        return application.worker_spans + unfinished

    def _get_previous_report_ms(self) -> int:
        """Return the earliest start of an application that has not been reported so far."""
        return self._last_poll_ms or self._first_ms

    def _get_or_add_application(self, app_id: str, start_ms: int) -> YarnApplication:
        return self.applications.setdefault(app_id, YarnApplication(start_ms))

    def _add_app_event(self, event: AppEvent) -> None:
        start_ms = self._get_previous_report_ms() if event.event == "finishing" else event.time_ms
        application = self._get_or_add_application(event.app, start_ms)
        application.app_type = event.app_type or application.app_type
        # A restarted ResourceManager logs the end of each past application again.
        is_replayed = event.time_ms > (application.end_ms or event.time_ms) + _MAX_SHUTDOWN_MS
        if event.event == "finished" and not is_replayed:
            application.end_ms = event.time_ms

    def _add_container_event(self, event: ContainerEvent) -> None:
        application = self._get_or_add_application(event.app, self._get_previous_report_ms())
        if event.container.endswith(_MASTER_CONTAINER_SUFFIX):
            return
        if event.event == "started":
            application.open_spans.setdefault(event.container, event.time_ms)
        else:
            start_ms = application.open_spans.pop(event.container, application.start_ms)
            application.worker_spans.append((start_ms, event.time_ms))

    def _add_poll(self, poll: YarnGauges) -> None:
        if poll.apps is None:
            return
        previous_ms = self._get_previous_report_ms()
        for status in poll.apps:
            application = self._get_or_add_application(status.app, status.started_ms or previous_ms)
            application.start_ms = min(application.start_ms, status.started_ms or poll.time_ms)
            application.app_type = status.app_type or application.app_type
            application.end_ms = None
            # Only a count of 1 shows that the master is alone: YARN reports 0 without view rights.
            if status.containers != 1:
                application.open_spans.setdefault(None, max(previous_ms, application.start_ms))
            elif (start_ms := application.open_spans.pop(None, None)) is not None:
                application.worker_spans.append((start_ms, poll.time_ms))
        polled_ids = {status.app for status in poll.apps}
        for app_id in self._polled_ids - polled_ids:
            application = self.applications[app_id]
            application.end_ms = application.end_ms or poll.time_ms
        self._polled_ids, self._last_poll_ms = polled_ids, poll.time_ms
