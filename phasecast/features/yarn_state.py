"""What is running on YARN, kept up to date from log events, REST polls, or both."""

import re
from collections import Counter
from collections.abc import Iterable

from phasecast.features.yarn_app import LOG_TIMEOUT_MS, AppState
from phasecast.schemas.metrics import AppEvent, ContainerEvent, YarnGauges, YarnMetric
from phasecast.schemas.state import StoredState

MAX_APPS = 20_000

_POLL_SKEW_MS = 2_000  # a poll and a log line this close may be in either order
_TOMBSTONE_TTL_MS = 120_000
_GAUGES_TTL_MS = 30_000
_APP_ID = re.compile(r"application_(\d{13})_")  # with the start time of its ResourceManager


class YarnState(StoredState, kw_only=True):
    """One cluster's applications.

    Attributes:
        apps: The live applications, by id.
        ended_apps: The applications that have ended since `pop_ended_apps` was last called.
        tombstones: When the log ended each recent application, which a poll may still list.
        gauges: The latest poll, unless it has expired.
        has_polls: Whether there has ever been a poll.
        last_log_ms: The time of the latest log event.
        unlogged_change_ms: When polls first showed a change after that event.
        unattributed_workers: The workers in the latest poll's total that `apps` lack.
        unattributed_since_ms: Since when there have been any.
        manager_started_ms: The latest ResourceManager start time in any application id.
        app_finished_ms: When an application last ended.
        worker_started_ms: When a worker last started.
        worker_finished_ms: When a worker last finished.
    """

    apps: dict[str, AppState] = {}
    ended_apps: dict[str, AppState] = {}
    tombstones: dict[str, int] = {}
    gauges: YarnGauges | None = None
    has_polls: bool = False
    last_log_ms: int | None = None
    unlogged_change_ms: int | None = None
    unattributed_workers: int = 0
    unattributed_since_ms: int | None = None
    manager_started_ms: int = 0
    app_finished_ms: int | None = None
    worker_started_ms: int | None = None
    worker_finished_ms: int | None = None

    def apply_events(self, events: Iterable[YarnMetric]) -> Counter[str]:
        """Apply `events` in order.

        Returns:
            The counts of `apps_started`, `apps_finished`, and containers `allocated` and
            `released` according to polls.
        """
        counts: Counter[str] = Counter()
        for event in events:
            if isinstance(event, YarnGauges):
                self._apply_poll(event, counts)
            else:
                self._apply_log_event(event, counts)
        return counts

    def apply_late_event(self, event: YarnMetric) -> None:
        """Apply an `event` whose window has closed, unless it is a poll that is superseded."""
        if not (
            isinstance(event, YarnGauges) and self.gauges and self.gauges.time_ms > event.time_ms
        ):
            self.apply_events([event])

    def is_ended_by(self, event: YarnMetric) -> bool:
        """Check whether `event` ends a live application, or one of its containers."""
        if isinstance(event, YarnGauges) or event.event == "started":
            return False
        return event.app in self.apps and self.apps[event.app].started_ms <= event.time_ms

    def pop_ended_apps(self) -> dict[str, AppState]:
        """Remove and return the applications that have ended since the previous call."""
        ended_apps, self.ended_apps = self.ended_apps, {}
        return ended_apps

    def has_current_log(self, time_ms: int) -> bool:
        """Check whether, at `time_ms`, the log is still reporting the changes that polls show."""
        silent_ms = time_ms - (self.unlogged_change_ms or time_ms)
        return self.last_log_ms is not None and silent_ms < LOG_TIMEOUT_MS

    def count_unattributed_workers(self, time_ms: int) -> int | None:
        """Count the workers of hidden applications at `time_ms`, or None without a total."""
        if not self.gauges or self.gauges.running_containers is None:
            return None
        # The total and the list come from separate requests, so a brief difference means nothing.
        is_persistent = time_ms - (self.unattributed_since_ms or time_ms) > _POLL_SKEW_MS
        return self.unattributed_workers if is_persistent else 0

    def evict_expired_state(self, start_ms: int, end_ms: int) -> None:
        """Remove what is too old to describe the window from `start_ms` to `end_ms`."""
        self.tombstones = {
            app_id: time_ms
            for app_id, time_ms in self.tombstones.items()
            if end_ms - time_ms < _TOMBSTONE_TTL_MS
        }
        if self.gauges and self.gauges.time_ms < start_ms - _GAUGES_TTL_MS:
            self.gauges = None
            for app_id, app in list(self.apps.items()):
                if app.relies_on_polls(end_ms):
                    del self.apps[app_id]
                app.clear_status()
        self.apps = {app_id: app for app_id, app in self.apps.items() if not app.is_expired(end_ms)}

    def _apply_log_event(self, event: ContainerEvent | AppEvent, counts: Counter[str]) -> None:
        self.last_log_ms, self.unlogged_change_ms = max(self.last_log_ms or 0, event.time_ms), None
        if event.event == "started":
            self._add_app(event.app, event.time_ms, event.time_ms, counts)
        elif isinstance(event, AppEvent):
            if app := self.apps.get(event.app):
                app.app_type = app.app_type or event.app_type
            self.tombstones[event.app] = event.time_ms
            self._end_app(event.app, event.time_ms, counts)
        if not (app := self.apps.get(event.app)):
            return
        if isinstance(event, AppEvent):
            app.has_log, app.app_type = True, event.app_type or app.app_type
        else:
            app.apply_container_event(event)
            self._update_worker_count(app, event.time_ms)

    def _apply_poll(self, gauges: YarnGauges, counts: Counter[str]) -> None:
        previous, self.gauges, self.has_polls = self.gauges or gauges, gauges, True
        time_ms = gauges.time_ms
        counts["allocated"] += _compute_increase(
            previous.containers_allocated_total, gauges.containers_allocated_total
        )
        counts["released"] += _compute_increase(
            previous.containers_released_total, gauges.containers_released_total
        )
        has_changed = gauges.running_containers != previous.running_containers
        if has_changed and time_ms - (self.last_log_ms or 0) > _POLL_SKEW_MS:
            self.unlogged_change_ms = self.unlogged_change_ms or time_ms
        if gauges.apps is not None:
            for status in gauges.apps:
                started_ms = min(status.started_ms or time_ms, time_ms)
                self._add_app(status.app, started_ms, time_ms, counts)
                if app := self.apps.get(status.app):
                    app.apply_status(status, time_ms)
                    self._update_worker_count(app, time_ms)
        for app_id in self._find_ended_apps(gauges):
            self._end_app(app_id, time_ms, counts)
        self._update_unattributed_workers(gauges)

    def _find_ended_apps(self, gauges: YarnGauges) -> list[str]:
        """Find the applications that `gauges` omits because they ended, not because of a filter."""
        time_ms, statuses = gauges.time_ms, gauges.apps or ()
        listed_ids = {status.app for status in statuses}
        omitted = {
            app_id: app
            for app_id, app in self.apps.items()
            if app_id not in listed_ids and time_ms - app.started_ms > _POLL_SKEW_MS
        }
        hidden_apps = (gauges.running_apps or 0) + (gauges.pending_apps or 0) - len(statuses)
        listed_containers = sum(status.containers or 0 for status in statuses)
        hidden_containers = (gauges.running_containers or 0) - listed_containers
        # A finishing application leaves the list while its master still counts in the totals.
        hides_only_masters = gauges.apps is not None and hidden_containers <= max(
            hidden_apps, len(omitted)
        )
        if hidden_apps <= 0 and (gauges.running_apps or hides_only_masters):
            return list(omitted)
        return [
            app_id
            for app_id, app in omitted.items()
            if app.relies_on_polls(time_ms)
            and (hides_only_masters or time_ms - app.last_seen_ms > _GAUGES_TTL_MS)
        ]

    def _update_unattributed_workers(self, gauges: YarnGauges) -> None:
        sizes = [max(len(a.containers), a.polled_containers or 0) for a in self.apps.values()]
        hidden_masters = max((gauges.running_apps or 0) - sum(map(bool, sizes)), 0)
        count = max((gauges.running_containers or 0) - sum(sizes) - hidden_masters, 0)
        self.unattributed_workers = count
        self.unattributed_since_ms = (
            (self.unattributed_since_ms or gauges.time_ms) if count else None
        )

    def _update_worker_count(self, app: AppState, time_ms: int) -> None:
        worker_count = max(app.count_containers(time_ms) - 1, 0)
        if worker_count == app.worker_count:
            return
        if worker_count > app.worker_count:
            self.worker_started_ms = max(self.worker_started_ms or 0, time_ms)
            app.first_worker_ms = app.first_worker_ms or time_ms
            app.launch_progress_pct = app.progress_pct
        else:
            self.worker_finished_ms = max(self.worker_finished_ms or 0, time_ms)
        app.worker_count, app.peak_workers = worker_count, max(worker_count, app.peak_workers)
        app.last_worker_ms = time_ms

    def _add_app(self, app_id: str, started_ms: int, time_ms: int, counts: Counter[str]) -> None:
        if app_id in self.apps or app_id in self.tombstones:
            return
        if (match := _APP_ID.match(app_id)) and int(match[1]) > self.manager_started_ms:
            self._evict_unrecovered_apps(int(match[1]), time_ms)
        if len(self.apps) == MAX_APPS:
            del self.apps[next(iter(self.apps))]
        self.apps[app_id] = AppState(started_ms=started_ms, last_seen_ms=time_ms)
        counts["apps_started"] += 1

    def _evict_unrecovered_apps(self, manager_started_ms: int, time_ms: int) -> None:
        """A ResourceManager that restarts without recovery logs no end for earlier applications."""
        self.manager_started_ms = manager_started_ms
        cutoff_ms = min(manager_started_ms, time_ms - LOG_TIMEOUT_MS)
        self.apps = {key: app for key, app in self.apps.items() if app.last_seen_ms >= cutoff_ms}

    def _end_app(self, app_id: str, time_ms: int, counts: Counter[str]) -> None:
        if app := self.apps.pop(app_id, None):
            if len(self.ended_apps) < MAX_APPS:
                self.ended_apps[app_id] = app
            self.app_finished_ms = max(self.app_finished_ms or 0, time_ms)
            counts["apps_finished"] += 1


def _compute_increase(previous_total: int | None, total: int | None) -> int:
    if previous_total is None or total is None:
        return 0
    return total - previous_total if total >= previous_total else total  # reset by a restart
