"""Container and application events from a ResourceManager's log (Hadoop 2.6 to 3.5)."""

import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import Literal

from phasecast.readers.local_time import LocalClock
from phasecast.readers.yarn.activity import detect_activity
from phasecast.readers.yarn.timestamps import convert_timestamp, find_timestamp
from phasecast.schemas.metrics import AppEvent, ContainerEvent

Event = ContainerEvent | AppEvent

_ID_PAIR = r"\d{1,20}_\d{1,20}"
_CONTAINER_ID = rf"(container_(?:e\d{{1,20}}_)?({_ID_PAIR})_{_ID_PAIR})"
_CONTAINER = re.compile(_CONTAINER_ID + r" Container Transitioned from (\w+) to (\w+)")
_APP = re.compile(rf"(application_{_ID_PAIR}) State change from \w+ to (\w+)")
_LAUNCH = re.compile("Command to launch container " + _CONTAINER_ID)
_SUMMARY = re.compile(
    rf"ApplicationSummary\b.{{0,200}}?appId=(application_{_ID_PAIR})"
    r"(?:.*,applicationType=([^,\"\\]{1,255}))?"
)
_APP_TYPE_BY_MASTER_CLASS = {
    "mapreduce.v2.app.MRAppMaster": "MAPREDUCE",
    "org.apache.spark.deploy.yarn": "SPARK",
}
_FINAL_CONTAINER_STATES = {"COMPLETED", "RELEASED", "KILLED", "EXPIRED"}
_FINAL_APP_STATES = {"FINISHED", "FAILED", "KILLED"}
_SUMMARY_TIMEOUT_MS = 250
_JITTER_MS = 5_000  # threads log slightly out of order; a larger decrease is a clock step
_DEDUPLICATION_WINDOW = 50_000  # transitions
_MENTION = re.compile(r"resourcemanager|RM(?:Container|App|AppAttempt|Node)Impl", re.IGNORECASE)
_LEVEL = re.compile(r"\b(?:DEBUG|INFO|WARN|ERROR|FATAL)\b")


def is_yarn_log(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, may be from a ResourceManager's log.

    Other Hadoop logs can pass too. Only `detect_activity` is evidence.
    """
    return any(
        (has_event_marker(line) and detect_activity(line))
        or (find_timestamp(line) and _LEVEL.search(line, 0, 300) and _MENTION.search(line))
        for line in filter(None, head.decode(errors="replace").splitlines())
    )


def decode_line(line: bytes) -> str:
    """Decode `line` from after its last NUL byte, which a crash or copytruncate leaves."""
    text = line.rpartition(b"\0")[2].decode(errors="replace")
    # A log that was copied from a web page has no-break spaces.
    return text if text.isascii() else text.removeprefix("\ufeff").replace("\xa0", " ")


def has_event_marker(line: str) -> bool:
    """Return whether `line` may hold an event or a state change. Most lines don't."""
    return (
        "Transition" in line
        or "State change from" in line
        or "Command to launch" in line
        or "ApplicationSummary" in line
        or "new applicationId" in line
        or "_MSG" in line
        or "signal handlers" in line
    )


def parse_timestamp(line: str, clock: LocalClock) -> int | None:
    """Return the epoch milliseconds of `line` by `clock`, or None if it has no timestamp."""
    match = find_timestamp(line)
    return convert_timestamp(match, clock) if match else None


class YarnLogParser:
    """An incremental parser of time-ordered log lines into the events of `cluster`.

    An event depends only on earlier lines, so an application's type is usually unknown
    at its start. A repeated line, as in a copy of the log, yields nothing.

    Attributes:
        time_ms: The time of the latest line or watermark.
        is_active: Whether the lines so far show that their writer is the active ResourceManager.
    """

    def __init__(self, cluster: str) -> None:
        self.cluster = cluster
        self.time_ms = 0
        self.is_active = False
        self._recent_transitions: OrderedDict[str, None] = OrderedDict()
        self._allocated_ms: dict[str, int] = {}
        self._running_ms: dict[str, int] = {}
        self._app_types: dict[str, str | None] = {}
        # The line that names an application's type comes just after its end, unless
        # log4j sends it to another file.
        self._ended_ms: dict[str, int] = {}

    def parse_line(self, time_ms: int, line: str) -> Iterator[Event]:
        """Yield the events that are complete after `line`, which was logged at `time_ms`."""
        transition = _CONTAINER.search(line) or _APP.search(line)
        if transition:
            self.is_active = True
            if self._is_duplicate(transition[0]):
                return
        elif activity := detect_activity(line):
            self.is_active = activity.is_active
        yield from self.advance_time(time_ms)
        if transition and transition.re is _CONTAINER:
            yield from self._process_container_transition(*transition.groups())
        elif transition:
            yield from self._process_app_transition(*transition.groups())
        elif match := _LAUNCH.search(line):
            for master_class, app_type in _APP_TYPE_BY_MASTER_CLASS.items():
                if master_class in line:
                    self._app_types[f"application_{match[2]}"] = app_type
        elif (match := _SUMMARY.search(line)) and match[1] in self._ended_ms:
            if match[2]:
                self._app_types[match[1]] = match[2].strip() or None
            yield self._finish_app(match[1])

    def advance_time(self, time_ms: int) -> Iterator[Event]:
        """Advance the watermark to `time_ms`, and yield the events whose wait has timed out."""
        for app, ended_ms in list(self._ended_ms.items()):
            if time_ms > ended_ms + _SUMMARY_TIMEOUT_MS:
                yield self._finish_app(app)
        if not 0 < self.time_ms - time_ms < _JITTER_MS:
            self.time_ms = time_ms

    def flush(self) -> Iterator[Event]:
        """Yield the events that are still waiting for an ApplicationSummary line."""
        yield from map(self._finish_app, list(self._ended_ms))

    def _is_duplicate(self, transition: str) -> bool:
        if transition in self._recent_transitions:
            return True
        self._recent_transitions[transition] = None
        if len(self._recent_transitions) > _DEDUPLICATION_WINDOW:
            self._recent_transitions.popitem(last=False)
        return False

    def _process_container_transition(
        self, container: str, app: str, old_state: str, new_state: str
    ) -> Iterator[Event]:
        event: Literal["started", "finished"]
        if new_state == "ALLOCATED":
            self._allocated_ms[container] = self.time_ms
            return
        if new_state == "RUNNING" and container not in self._running_ms:
            event, since_ms = "started", self._allocated_ms.pop(container, None)
            self._running_ms[container] = self.time_ms
        elif new_state in _FINAL_CONTAINER_STATES and old_state == "RUNNING":
            event, since_ms = "finished", self._running_ms.pop(container, None)
        else:
            if (
                new_state in _FINAL_CONTAINER_STATES
            ):  # it never ran, so it neither started nor finished
                self._allocated_ms.pop(container, None)
            return
        yield ContainerEvent(
            cluster=self.cluster,
            container=container,
            app=f"application_{app}",
            time_ms=self.time_ms,
            event=event,
            duration_ms=None if since_ms is None else self.time_ms - since_ms,
        )

    def _process_app_transition(self, app: str, state: str) -> Iterator[Event]:
        if state == "NEW_SAVING":
            yield self._build_app_event(app, "started")
        elif state == "FINAL_SAVING":
            yield self._build_app_event(app, "finishing")
        elif state in _FINAL_APP_STATES:
            self._ended_ms[app] = self.time_ms

    def _finish_app(self, app: str) -> AppEvent:
        event = self._build_app_event(app, "finished")
        del self._ended_ms[app]
        self._app_types.pop(app, None)
        return event

    def _build_app_event(
        self, app: str, event: Literal["started", "finishing", "finished"]
    ) -> AppEvent:
        return AppEvent(
            cluster=self.cluster,
            app=app,
            time_ms=self.time_ms,
            event=event,
            app_type=self._app_types.get(app),
        )
