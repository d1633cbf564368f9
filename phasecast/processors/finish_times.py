"""Each running application's finish time, and the history that its ended runs add to."""

from collections.abc import Sequence
from math import exp
from typing import Any

from msgspec import field

from phasecast.finish.estimator import Estimate, Query, estimate_finishes
from phasecast.finish.history import QueryBuilder, RunHistory, build_job_key
from phasecast.finish.progress import RunProgress
from phasecast.schemas.applications import AppAggregate, AppWindow
from phasecast.schemas.labels import ENTRY_TRANSITIONS, MAX_PAUSE_MS, Tag
from phasecast.schemas.runs import RunProfile
from phasecast.schemas.state import StoredState

_NEXT_JOB_LABELS = {Tag.HDMAP: Tag.HDMAPSHUFL, Tag.HDSHUF: Tag.HDSHUFRED}
_MISS_SHARE, _CALIBRATION_RATE, _MIN_WIDTH_SCALE, _MAX_WIDTH_SCALE = 0.2, 0.15, 0.5, 3
_UNOBSERVED_AFTER_MS = 35_000  # longer than a task report counts


class WatchedRun(StoredState, kw_only=True, omit_defaults=True):
    """One running application.

    Attributes:
        progress: Its stages so far.
        is_whole: Whether it has been watched from its start, so that it can join the history.
        is_late: Whether it has been late. That is never withdrawn.
        intervals: Its last two estimates at a doubling of its age, as (time, low, high).
        phase: The phase of its latest label.
        has_retuned: Whether `retune` has been true in that phase.
    """

    progress: RunProgress
    is_whole: bool = False
    is_late: bool = False
    intervals: list[tuple[int, int, int]] = []
    phase: Tag | None = None
    has_retuned: bool = False

    def record_interval(self, estimate: Estimate, now_ms: int) -> None:
        """Keep the interval of `estimate` if the run's age has doubled by `now_ms`."""
        start_ms = self.progress.start_ms
        if not self.intervals or now_ms - start_ms >= 2 * (self.intervals[-1][0] - start_ms):
            interval = now_ms, estimate.finish_low_ms, estimate.finish_high_ms
            self.intervals = [*self.intervals[-1:], interval]


class FinishTracker(StoredState, kw_only=True):
    """One cluster's past and running applications.

    Attributes:
        history: The past runs.
        runs: The running ones, by id.
        width_scale: What has made 80% of recent intervals hold the true end.
    """

    history: RunHistory = field(default_factory=RunHistory)
    runs: dict[str, WatchedRun] = {}
    width_scale: float = 1

    def estimate_window(
        self, window: AppWindow, labels: Sequence[Tag], search_s: float
    ) -> list[dict[str, Any]]:
        """Advance through `window`. Return the estimated fields of each application's result.

        Args:
            window: The applications' aggregates.
            labels: Their labels.
            search_s: How long a phase must last for `retune` to be true.
        """
        runs = [self._advance_run(window, app) for app in window.apps]
        builder, now_ms = QueryBuilder(self.history, window.end_ms), window.end_ms
        queries = {
            index: query
            for index, (app, run) in enumerate(zip(window.apps, runs, strict=True))
            if (query := _build_query(builder, app, run, now_ms))
            and (query.of_same_job or labels[index] != Tag.IDLE)
        }
        results = estimate_finishes(list(queries.values()), now_ms, self.width_scale)
        estimates = dict(zip(queries, results, strict=True))
        for index, estimate in estimates.items():
            if queries[index].of_same_job:
                runs[index].record_interval(estimate, now_ms)
        return [
            _build_fields(estimates.get(index), run, label, window, search_s)
            for index, (run, label) in enumerate(zip(runs, labels, strict=True))
        ]

    def _advance_run(self, window: AppWindow, app: AppAggregate) -> WatchedRun:
        if not (run := self.runs.get(app.app)):
            run = self.runs[app.app] = WatchedRun(
                progress=RunProgress(start_ms=app.started_ms),
                is_whole=window.start_ms - app.started_ms < MAX_PAUSE_MS,
            )
        progress = run.progress
        if app.sample:
            progress.apply_sample(app.sample, window.end_ms)
            progress.end_unlisted_stages(app.sample, window.end_ms)
        if app.final:
            del self.runs[app.app]
        if app.ended_ms and app.app_type and run.is_whole and app.outcome != "failed":
            progress.end_stages(app.ended_ms)
            profile = RunProfile(
                cluster=window.cluster,
                app=app.app,
                name=app.name,
                app_type=app.app_type,
                start_ms=progress.start_ms,
                duration_ms=max(app.ended_ms - progress.start_ms, 0),
                stages=progress.stages,
            )
            self.history.add_profile(profile)
            for _, low_ms, high_ms in run.intervals:
                self._calibrate_width(is_miss=not low_ms <= app.ended_ms <= high_ms)
        return run

    def _calibrate_width(self, is_miss: bool) -> None:
        """Widen after a miss and narrow after a hit, by steps that balance at `_MISS_SHARE`."""
        scale = self.width_scale * exp(_CALIBRATION_RATE * (is_miss - _MISS_SHARE))
        self.width_scale = min(max(scale, _MIN_WIDTH_SCALE), _MAX_WIDTH_SCALE)


def _build_query(
    builder: QueryBuilder, app: AppAggregate, run: WatchedRun, now_ms: int
) -> Query | None:
    if app.final or not (job_key := build_job_key(app.app_type, app.name)):
        return None
    is_stale = now_ms - (run.progress.time_ms or now_ms) > _UNOBSERVED_AFTER_MS
    is_observed = not (app.activity.reason or is_stale)
    return builder.build_query(job_key, run.progress, is_observed, run.is_whole)


def _build_fields(
    estimate: Estimate | None, run: WatchedRun, label: Tag, window: AppWindow, search_s: float
) -> dict[str, Any]:
    if label.phase != run.phase and label != Tag.UNKNOWN:
        run.phase, run.has_retuned = label.phase, False
    if not estimate:
        return {"late": run.is_late or None}
    run.is_late |= bool(estimate.late)
    fields: dict[str, Any] = {
        "finish_ms": estimate.finish_ms,
        "finish_low_ms": estimate.finish_low_ms,
        "finish_high_ms": estimate.finish_high_ms,
        "family": estimate.family,
        "late": run.is_late or estimate.late,
    }
    if label.phase not in ENTRY_TRANSITIONS:
        return fields
    if phase := _find_unlabeled_phase(label, run.progress, window.start_ms):
        next_label: Tag | None = ENTRY_TRANSITIONS[phase]
        phase_end_ms = window.end_ms + 1
    elif estimate.phase_end_ms:
        next_label = estimate.next_label or _get_next_job_label(label.phase, run.progress)
        phase_end_ms = estimate.phase_end_ms
    else:
        return fields
    retune = not run.has_retuned and phase_end_ms - window.end_ms >= 1000 * search_s
    run.has_retuned |= retune
    return fields | {"next_label": next_label, "phase_end_ms": phase_end_ms, "retune": retune}


def _find_unlabeled_phase(label: Tag, progress: RunProgress, window_start_ms: int) -> Tag | None:
    """Find a phase that began too late in the window to give it its label."""
    if not progress.stages or progress.start_ms + progress.stages[-1].start_ms < window_start_ms:
        return None
    phase = progress.stages[-1].phase  # a new stage is SPSTAGE until it reports shuffle bytes
    return phase if phase in ENTRY_TRANSITIONS and phase not in (label.phase, Tag.SPSTAGE) else None


def _get_next_job_label(phase: Tag, progress: RunProgress) -> Tag | None:
    """A MapReduce job's phases come in a fixed order, so they need no history."""
    if not phase.startswith("HD"):
        return None
    return _NEXT_JOB_LABELS.get(phase, Tag.HDJEND) if progress.pending_count else Tag.HDJEND
