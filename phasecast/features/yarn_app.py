"""One live YARN application, as the log and the polls each describe it."""

from phasecast.schemas.metrics import AppStatus, ContainerEvent
from phasecast.schemas.state import StoredState

MAX_CONTAINERS_PER_APP = 200_000
FRAMEWORKS = {None: "untyped", "MAPREDUCE": "mapreduce", "SPARK": "spark"}  # by YARN's type
OTHER_FRAMEWORK = "other"
MAP_END_PCT = 50  # MapReduce's progress is 5% setup, 45% maps, 45% reduces and 5% commit
LOG_TIMEOUT_MS = 5_000  # polls replace the log once it has disagreed with them for this long

_DORMANT_AFTER_MS = 60_000
_MASTER_RESTART_TIMEOUT_MS = 10_000
_APP_TTL_MS = 24 * 3_600_000


class AppState(StoredState, kw_only=True):
    """One application. A worker is any container except the application master.

    Attributes:
        started_ms: When it was submitted.
        last_seen_ms: When a log event or a poll last mentioned it.
        app_type: YARN's type for it, if known.
        name: Its name in the latest poll, as are `user` and `queue`.
        has_log: Whether the log has mentioned it.
        containers: The ids of its running containers in the log, as an ordered set.
        has_exited: Whether its last running container in the log has finished.
        is_listed: Whether polls have listed it.
        polled_containers: Its container count in the latest poll, if that gave one.
        mismatch_since_ms: Since when `polled_containers` has differed from `containers`.
        progress_pct: Its progress in the latest poll.
        progress_ms: When that last changed.
        has_paused_at_half: Whether it has been `MAP_END_PCT`, as it is before late reducers start.
        launch_progress_pct: Its progress when `worker_count` last increased.
        first_worker_ms: When its first worker started.
        last_worker_ms: When `worker_count` last changed.
        worker_count: Its running workers.
        peak_workers: The maximum of `worker_count`.
        transferred_bytes: The integral of each host rate since `first_worker_ms`.
    """

    started_ms: int
    last_seen_ms: int = 0
    app_type: str | None = None
    name: str | None = None
    user: str | None = None
    queue: str | None = None
    has_log: bool = False
    containers: dict[str, None] = {}
    has_exited: bool = False
    is_listed: bool = False
    polled_containers: int | None = None
    mismatch_since_ms: int | None = None
    progress_pct: float | None = None
    progress_ms: int | None = None
    has_paused_at_half: bool = False
    launch_progress_pct: float | None = None
    first_worker_ms: int | None = None
    last_worker_ms: int | None = None
    worker_count: int = 0
    peak_workers: int = 0
    transferred_bytes: dict[str, float] = {}

    def apply_container_event(self, event: ContainerEvent) -> None:
        """Add or remove the container of `event`."""
        if event.event == "finished":
            self.containers.pop(event.container, None)
        elif len(self.containers) < MAX_CONTAINERS_PER_APP:
            self.containers[event.container] = None
        self.has_log, self.has_exited = True, not self.containers
        self.last_seen_ms = max(self.last_seen_ms, event.time_ms)

    def apply_status(self, status: AppStatus, time_ms: int) -> None:
        """Apply the `status` from a poll at `time_ms`."""
        self.is_listed, self.last_seen_ms = True, max(self.last_seen_ms, time_ms)
        if status.progress_pct != self.progress_pct:
            self.progress_ms = time_ms
        self.has_paused_at_half |= abs((status.progress_pct or 0) - MAP_END_PCT) < 0.001
        self.app_type, self.progress_pct = status.app_type or self.app_type, status.progress_pct
        self.name, self.user, self.queue = status.name, status.user, status.queue
        self.polled_containers = status.containers or None  # YARN reports 0 without view rights
        if self.polled_containers in (None, len(self.containers)):
            self.mismatch_since_ms = None
        else:
            self.mismatch_since_ms = self.mismatch_since_ms or time_ms

    def clear_status(self) -> None:
        """Discard what polls reported, because they have stopped."""
        self.is_listed = False
        self.progress_pct = self.polled_containers = self.mismatch_since_ms = None

    def relies_on_polls(self, time_ms: int) -> bool:
        """Check whether, at `time_ms`, the log is absent or has fallen behind the polls."""
        return not self.has_log or time_ms - (self.mismatch_since_ms or time_ms) >= LOG_TIMEOUT_MS

    def count_containers(self, time_ms: int) -> int:
        """Count the running containers at `time_ms`, from whichever source is reliable then."""
        if self.polled_containers and self.relies_on_polls(time_ms):
            return self.polled_containers
        return len(self.containers)

    def get_framework(self, time_ms: int) -> str:
        """Get one of `FRAMEWORKS` or `OTHER_FRAMEWORK`, as of `time_ms`.

        A dormant application may be an idle session, or one whose end was not logged. Unless a
        poll confirms its type, it must not look like a job that is starting.
        """
        is_dormant = not self.worker_count and (
            time_ms - (self.last_worker_ms or self.started_ms) > _DORMANT_AFTER_MS
        )
        if is_dormant and not (self.is_listed and self.app_type):
            return OTHER_FRAMEWORK
        return FRAMEWORKS.get(self.app_type and self.app_type.upper(), OTHER_FRAMEWORK)

    def is_expired(self, time_ms: int) -> bool:
        """Check whether the application must have ended by `time_ms`, without a reported end."""
        timeout_ms = _MASTER_RESTART_TIMEOUT_MS if self.has_exited else _APP_TTL_MS
        return time_ms - self.last_seen_ms > timeout_ms
