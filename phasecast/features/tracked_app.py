"""One running application, as YARN and its own master describe it together."""

from msgspec import field

from phasecast.features.tasks import TaskState
from phasecast.features.yarn_app import AppState
from phasecast.schemas.labels import Tag
from phasecast.schemas.metrics import AppOutcome, TaskReport, UnavailableReason
from phasecast.schemas.state import StoredState


class TrackedApp(StoredState, kw_only=True, omit_defaults=True, gc=False):
    """One application. `name`, `user`, `queue` and `app_type` are the latest known.

    Attributes:
        started_ms: The earliest start time that YARN or its master gave.
        first_seen_ms: The end of its first window.
        last_seen_ms: When YARN's data last covered it, or its master was last polled.
        allocated_ms: The end of the latest window in which it gained a container.
        ended_ms: The end of the window in which YARN or its driver ended it.
        active_ms: When a log event or a poll last showed it running.
        ended_phase_count: How many of a MapReduce job's phases have ended.
        containers: Its running containers, if YARN shows them.
        is_on_yarn: Whether YARN's data has ever covered it.
        is_waiting: Whether it was seen before its first task, and has run none since.
        unavailable: Why its latest poll gave no report, if it did not.
        outcome: Its final status in YARN.
        boundary: The job start or job end that marked its previous window.
        phase: The phase with the most task time in its previous window.
        tasks: What its reports have shown.
    """

    started_ms: int
    first_seen_ms: int
    last_seen_ms: int = 0
    allocated_ms: int = 0
    ended_ms: int | None = None
    active_ms: int = 0
    ended_phase_count: int = 0
    name: str | None = None
    user: str | None = None
    queue: str | None = None
    app_type: str | None = None
    containers: int | None = None
    is_on_yarn: bool = False
    is_waiting: bool = False
    unavailable: UnavailableReason | None = None
    outcome: AppOutcome | None = None
    boundary: Tag | None = None
    phase: Tag | None = None
    tasks: TaskState = field(default_factory=TaskState)

    @property
    def framework(self) -> str:
        """Its type in upper case, or an empty string if that is not known."""
        return (self.app_type or "").upper()

    @property
    def worker_count(self) -> int:
        """Its containers other than the master's."""
        return max((self.containers or 0) - 1, 0)

    def apply_report(self, report: TaskReport) -> None:
        """Take the names and the availability in `report`."""
        self._apply_metadata(report)
        self.unavailable = report.unavailable
        self.last_seen_ms = max(self.last_seen_ms, report.time_ms)
        if not report.unavailable:
            self.active_ms = max(self.active_ms, report.time_ms)

    def apply_yarn_state(self, yarn: AppState, end_ms: int) -> None:
        """Take the names and the containers that `yarn` has at the window end `end_ms`."""
        self._apply_metadata(yarn)
        has_count = yarn.polled_containers or not yarn.relies_on_polls(end_ms)
        containers = yarn.count_containers(end_ms) if has_count else None
        if self.is_on_yarn and (containers or 0) > (self.containers or 0):
            self.allocated_ms = end_ms
        self.queue, self.containers = yarn.queue or self.queue, containers
        self.active_ms = max(self.active_ms, yarn.last_seen_ms)
        self.last_seen_ms, self.is_on_yarn = end_ms, True

    def _apply_metadata(self, source: AppState | TaskReport) -> None:
        self.name, self.user = source.name or self.name, source.user or self.user
        self.app_type = source.app_type or self.app_type
        self.started_ms = min(self.started_ms, source.started_ms or self.started_ms)
