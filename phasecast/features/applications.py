"""Each application's aggregate for a window, from YARN's data and its task reports."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from phasecast.features.app_activity import LOST_ACTIVITY, compute_app_activity
from phasecast.features.cluster_activity import AppStep, compute_cluster_activity
from phasecast.features.label_rules import find_dominant_phase
from phasecast.features.run_samples import sample_run
from phasecast.features.tracked_app import TrackedApp
from phasecast.features.yarn_app import AppState
from phasecast.features.yarn_state import MAX_APPS, YarnState
from phasecast.schemas.applications import AppAggregate
from phasecast.schemas.metrics import AppOutcome, Metric, Progress, TaskReport, YarnGauges
from phasecast.schemas.results import ClusterActivity
from phasecast.schemas.state import StoredState

APP_TIMEOUT_MS = 60_000  # an application with no YARN data and no report for this long is lost
_POLLING_TTL_MS = 3_600_000  # how long one report shows that a cluster's masters are polled


class _WindowInput(NamedTuple):
    """What one window shows of the applications. The dictionaries are by application id."""

    span_ms: tuple[int, int]
    live_apps: dict[str, AppState]
    ended_apps: dict[str, AppState]
    listed_ids: set[str]  # in the latest poll
    outcomes: dict[str, AppOutcome | None]
    reports: dict[str, list[TaskReport]]
    is_last: bool  # whether task reports have ended

    def get_yarn_app(self, app_id: str) -> AppState | None:
        return self.live_apps.get(app_id) or self.ended_apps.get(app_id)


class ApplicationTracker(StoredState, kw_only=True):
    """One cluster's applications, whether YARN or only their drivers report them.

    Attributes:
        apps: The running applications, by id.
        tombstones: When each recent application ended, so that a delayed report cannot revive it.
        last_observed_ms: The end of the latest window in which any application was observed.
    """

    apps: dict[str, TrackedApp] = {}
    tombstones: dict[str, int] = {}
    last_observed_ms: int = 0

    def has_capacity_for(self, app_id: str) -> bool:
        """Check whether `app_id` is tracked already, or there are fewer than `MAX_APPS`."""
        return len(self.apps) < MAX_APPS or app_id in self.apps

    def aggregate_window(
        self, yarn: YarnState, has_yarn: bool, events: Sequence[Metric], span_ms: tuple[int, int]
    ) -> tuple[list[AppAggregate], ClusterActivity | None]:
        """Advance through one window. Return each application's aggregate, and their sum if any.

        Args:
            yarn: YARN's state at the window's end. Its ended applications are removed.
            has_yarn: Whether YARN's data covers the window.
            events: The window's messages other than host samples. A `Progress` ends the reports.
            span_ms: The window's start and end.
        """
        if not (self.apps or yarn.apps or yarn.ended_apps or events):
            return [], None
        start_ms, end_ms = span_ms
        self.tombstones = {
            app_id: ms for app_id, ms in self.tombstones.items() if end_ms - ms < APP_TIMEOUT_MS
        }
        window = _WindowInput(
            span_ms,
            live_apps=yarn.apps if has_yarn else {},
            ended_apps=yarn.pop_ended_apps(),
            listed_ids={status.app for status in (yarn.gauges and yarn.gauges.apps) or ()},
            outcomes=_get_outcomes(events),
            reports=self._group_reports(events),
            is_last=any(isinstance(event, Progress) for event in events),
        )
        steps = [
            self._advance_app(app_id, app, window)
            for app_id in self.apps | window.ended_apps | window.live_apps | window.reports
            if (app := self._update_app(app_id, window))
        ]
        if not steps:
            return [], None
        # YARN's total counts an ended application's containers for a few seconds more.
        hidden_count = (has_yarn and yarn.count_unattributed_workers(end_ms)) or 0
        hidden_count -= sum(app.peak_workers + 1 for app in window.ended_apps.values())
        has_reports = end_ms - self.last_observed_ms < _POLLING_TTL_MS
        activity = compute_cluster_activity(
            steps, max(hidden_count, 0), end_ms - start_ms, has_reports
        )
        return [step.aggregate for step in steps], activity

    def _group_reports(self, events: Iterable[Metric]) -> dict[str, list[TaskReport]]:
        groups: defaultdict[str, list[TaskReport]] = defaultdict(list)
        reports = (event for event in events if isinstance(event, TaskReport))
        for report in sorted(reports, key=attrgetter("time_ms")):
            if report.app in self.apps or report.app not in self.tombstones:
                groups[report.app].append(report)
        return groups

    def _update_app(self, app_id: str, window: _WindowInput) -> TrackedApp | None:
        """Apply `window` to the state of `app_id`, unless all that is known of it is its end."""
        yarn_app, reports = window.get_yarn_app(app_id), window.reports.get(app_id, [])
        end_ms = window.span_ms[1]
        if not (app := self.apps.get(app_id)):
            if not yarn_app and reports[0].unavailable == "finished":
                return None
            started_ms = yarn_app.started_ms if yarn_app else reports[0].time_ms
            app = self.apps[app_id] = TrackedApp(started_ms=started_ms, first_seen_ms=end_ms)
        for report in reports:
            app.apply_report(report)
        if yarn_app:
            app.apply_yarn_state(yarn_app, end_ms)
        app.outcome = window.outcomes.get(app_id, app.outcome)
        if app_id in window.live_apps:
            app.ended_ms = None
        elif not app.ended_ms and (yarn_app or app.unavailable == "finished"):
            app.ended_ms = end_ms
        return app

    def _advance_app(self, app_id: str, app: TrackedApp, window: _WindowInput) -> AppStep:
        """Aggregate `app` in `window`, and stop tracking it if that is its last."""
        (start_ms, end_ms), yarn_app = window.span_ms, window.get_yarn_app(app_id)
        is_lost = not (yarn_app or app.ended_ms) and (
            (window.is_last and not app.is_on_yarn)
            or start_ms - app.last_seen_ms >= APP_TIMEOUT_MS
            or len(self.apps) > 2 * MAX_APPS
        )
        # The log can end an application up to a second before a poll gives its outcome.
        awaits_outcome = app.ended_ms == end_ms and app_id in window.listed_ids
        has_ended = bool(app.ended_ms) and (window.is_last or not awaits_outcome)
        reports = window.reports.get(app_id, [])
        task_ms = app.tasks.aggregate_window(reports, start_ms, end_ms)
        yarn_pct = yarn_app.progress_pct if yarn_app and task_ms is None else None
        is_stale = task_ms is None and app.tasks.report_ms is not None
        activity = (
            LOST_ACTIVITY
            if is_lost
            else compute_app_activity(app, task_ms, yarn_app, window.span_ms)
        )
        aggregate = AppAggregate(
            app=app_id,
            name=app.name,
            user=app.user,
            queue=app.queue,
            app_type=app.app_type,
            started_ms=app.started_ms,
            activity=activity,
            progress_pct=_compute_progress_pct(app, yarn_app, is_reported=task_ms is not None),
            containers=app.containers if app_id in window.live_apps else None,
            unavailable=app.unavailable or ("stale" if is_stale else None),
            final=has_ended or is_lost,
            outcome=_select_outcome(app) if has_ended else None,
            sample=sample_run(app, reports, yarn_pct, end_ms),
            ended_ms=(app.active_ms or app.ended_ms) if has_ended else None,
        )
        step = AppStep(aggregate, None if is_stale else app.tasks.outlook, app.boundary, app.phase)
        app.boundary, app.phase = activity.boundary, find_dominant_phase(activity.task_ms)
        if activity.basis == "observed":
            self.last_observed_ms = end_ms
        if aggregate.final:
            del self.apps[app_id]
        if has_ended and len(self.tombstones) < MAX_APPS:
            self.tombstones[app_id] = end_ms
        return step


def _get_outcomes(events: Iterable[Metric]) -> dict[str, AppOutcome | None]:
    polls = (event for event in events if isinstance(event, YarnGauges))
    return {ended.app: ended.outcome for poll in polls for ended in poll.ended_apps}


def _select_outcome(app: TrackedApp) -> AppOutcome | None:
    """YARN calls a Spark application in client mode successful whatever its driver did."""
    if app.framework == "SPARK" and app.outcome == "succeeded":
        return app.tasks.outcome or app.outcome if app.tasks.spark else None
    return app.outcome or app.tasks.outcome


def _compute_progress_pct(
    app: TrackedApp, yarn: AppState | None, is_reported: bool
) -> float | None:
    """Get the progress from the tasks, or else from YARN, where Spark's is a constant."""
    if app.ended_ms and _select_outcome(app) == "succeeded":
        return 100
    progress_pct = app.tasks.progress_pct if is_reported else None
    if progress_pct is None and yarn and app.framework != "SPARK":
        progress_pct = yarn.progress_pct
    return None if progress_pct is None else round(min(progress_pct, 100), 1)
