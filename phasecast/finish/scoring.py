"""Scores of finish times, beside those of simple baselines."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from msgspec import Struct

SCORED_SHARES = (0.25, 0.5, 0.75)  # of a run's duration, at which its end is estimated
_MAX_NORMAL_RATIO = 1.5


class Trial(NamedTuple):
    """One estimate of one successful run. Times are epoch milliseconds.

    Attributes:
        share: Which of `SCORED_SHARES` it was made at.
        at_ms: When it was made.
        start_ms: The run's start.
        end_ms: Its true end.
        estimate_ms: The estimated end and its interval, or None if there was no estimate.
        late: Whether the run was called late.
        progress_share: The completed share of its tasks, if known.
        past_durations_ms: The durations of its job's earlier runs, the latest last.
    """

    share: float
    at_ms: int
    start_ms: int
    end_ms: int
    estimate_ms: tuple[int, int, int] | None
    late: bool
    progress_share: float | None
    past_durations_ms: Sequence[int]


class FinishScore(Struct, frozen=True):
    """The scores of one method. An error is |estimate - true end| / duration.

    Attributes:
        estimates: Their number. A missing one counts as an error of 1.
        median_error: Their median error.
        mean_error: Their mean error.
        median_errors: The median error at each of `SCORED_SHARES`.
        coverage: The share of intervals that hold the true end.
        late_share: The share of normal runs that were called late. A normal run takes at most
            1.5 times its job's median duration.
    """

    estimates: int
    median_error: float
    mean_error: float
    median_errors: list[float | None]
    coverage: float | None = None
    late_share: float | None = None


def score_trials(trials: Sequence[Trial]) -> dict[str, FinishScore]:
    """Score each method on the `trials` whose job has earlier runs, and apart on the others."""
    scores = {}
    if recurring := [trial for trial in trials if trial.past_durations_ms]:
        scores["estimator"] = _score_estimator(recurring)
        scores["median duration"] = _score_ends(
            recurring, [t.start_ms + median(t.past_durations_ms) for t in recurring]
        )
        scores["last duration"] = _score_ends(
            recurring, [t.start_ms + t.past_durations_ms[-1] for t in recurring]
        )
        scores["progress bar"] = _score_ends(recurring, list(map(_extrapolate_progress, recurring)))
    if first := [trial for trial in trials if not trial.past_durations_ms]:
        scores["estimator, no history"] = _score_estimator(first)
        scores["progress bar, no history"] = _score_ends(
            first, list(map(_extrapolate_progress, first))
        )
    return scores


def _extrapolate_progress(trial: Trial) -> float | None:
    if not trial.progress_share:
        return None
    return trial.start_ms + (trial.at_ms - trial.start_ms) / trial.progress_share


def _score_estimator(trials: Sequence[Trial]) -> FinishScore:
    score = _score_ends(trials, [trial.estimate_ms and trial.estimate_ms[0] for trial in trials])
    is_late: defaultdict[tuple[int, int], bool] = defaultdict(bool)
    for trial in trials:
        usual_ms = median(trial.past_durations_ms or [0])
        if trial.end_ms - trial.start_ms <= _MAX_NORMAL_RATIO * usual_ms:
            is_late[trial.start_ms, trial.end_ms] |= trial.late
    return FinishScore(
        score.estimates,
        score.median_error,
        score.mean_error,
        score.median_errors,
        fmean(
            bool(t.estimate_ms and t.estimate_ms[1] <= t.end_ms <= t.estimate_ms[2]) for t in trials
        ),
        fmean(is_late.values()) if is_late else None,
    )


def _score_ends(trials: Sequence[Trial], ends_ms: Sequence[float | None]) -> FinishScore:
    """No baseline is charged for an end in the past."""
    errors = [
        abs(max(end_ms, trial.at_ms) - trial.end_ms) / (trial.end_ms - trial.start_ms)
        if end_ms
        else 1
        for trial, end_ms in zip(trials, ends_ms, strict=True)
    ]
    by_share = (
        [error for trial, error in zip(trials, errors, strict=True) if trial.share == share]
        for share in SCORED_SHARES
    )
    medians = [median(each) if each else None for each in by_share]
    return FinishScore(len(errors), median(errors), fmean(errors), medians)
