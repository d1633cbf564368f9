"""The application processor: each application's label, progress and finish time."""

from collections.abc import Sequence
from typing import Any

from msgspec import field

from phasecast.features.label_rules import PhaseState
from phasecast.processors.base import PendingOutput, Processor
from phasecast.processors.finish_times import FinishTracker
from phasecast.processors.keyed_state import SequenceState
from phasecast.processors.snapshots import Columns, SnapshotSchema
from phasecast.schemas.applications import AppAggregate, AppWindow
from phasecast.schemas.labels import Tag
from phasecast.schemas.results import Application, build_result_id
from phasecast.schemas.runs import RunProfile
from phasecast.schemas.settings import Settings

HISTORY_TTL_MS = 100 * 24 * 3_600_000  # so that a cluster that runs only a quarterly job keeps it


class ApplicationState(SequenceState, kw_only=True):
    """One cluster's state.

    Attributes:
        chunk_index: The latest message of the window that ends at `end_ms`.
        apps: The running applications in that window's messages so far.
        previous_apps: Those in the window before, which the remaining messages may still have.
        finishes: Their progress, and the cluster's past runs.
    """

    chunk_index: int = -1
    apps: dict[str, PhaseState] = {}
    previous_apps: dict[str, PhaseState] = {}
    finishes: FinishTracker = field(default_factory=FinishTracker)


class ApplicationProcessor(Processor[AppWindow | RunProfile, ApplicationState]):
    """Labels each application by the ground-truth rules. `settings` has `search_s`."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(SnapshotSchema(ApplicationState, []))
        self._search_s = settings.search_s

    def submit_messages(
        self, messages: Sequence[AppWindow | RunProfile], arrival_ms: int
    ) -> list[PendingOutput]:
        """Process those `messages`, received at `arrival_ms`, that are not duplicates."""
        outputs: list[PendingOutput] = []
        state = self._store.states.setdefault(messages[0].cluster, ApplicationState())
        state.last_arrival_ms = arrival_ms
        for message in messages:
            if isinstance(message, RunProfile):
                state.finishes.history.add_profile(message)
            elif (message.end_ms, message.chunk_index) <= (state.end_ms, state.chunk_index):
                self.counts["repeated"] += 1
            else:
                outputs += self._process_window(message, state)
        self._store.evict_expired_keys(arrival_ms, HISTORY_TTL_MS)
        return outputs

    def _process_window(self, window: AppWindow, state: ApplicationState) -> list[Application]:
        if window.end_ms > state.end_ms:
            for app_id in state.previous_apps:  # these were dropped without a last result
                state.finishes.runs.pop(app_id, None)
            state.previous_apps, state.apps = state.apps, {}
        state.end_ms, state.chunk_index = window.end_ms, window.chunk_index
        labels = []
        for app in window.apps:
            phase_state = state.previous_apps.pop(app.app, None) or PhaseState()
            labels.append(_select_label(app, phase_state, window.end_ms))
            if not app.final:
                state.apps[app.app] = phase_state
        estimates = state.finishes.estimate_window(window, labels, self._search_s)
        return [
            _build_result(window, *each)
            for each in zip(window.apps, labels, estimates, strict=True)
        ]

    def _adapt_state(self, state: ApplicationState, stored_columns: Columns) -> None:
        """The state's packed rows have one layout, and depend on no setting."""


def _select_label(app: AppAggregate, state: PhaseState, end_ms: int) -> Tag:
    if (activity := app.activity).reason:
        return Tag.UNKNOWN
    return state.select_label(activity.boundary, activity.task_ms, activity.is_live, end_ms)


def _build_result(
    window: AppWindow, app: AppAggregate, label: Tag, estimates: dict[str, Any]
) -> Application:
    return Application(
        cluster=window.cluster,
        id=f"{build_result_id(window.cluster, 'application', window.end_ms)}/{app.app}",
        start_ms=window.start_ms,
        end_ms=window.end_ms,
        app=app.app,
        name=app.name,
        user=app.user,
        queue=app.queue,
        app_type=app.app_type,
        label=label,
        basis=app.activity.basis,
        reason=app.activity.reason,
        progress_pct=app.progress_pct,
        containers=app.containers,
        final=app.final,
        outcome=app.outcome,
        **estimates,
    )
