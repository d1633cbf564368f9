"""The estimator: a pure function of a run's progress so far and the past runs that it may resemble.

Each past run gives one projection of the remaining time. The estimate is their median, weighted by
similarity. The interval widens as they disagree, are few, or differ from the running application.
"""

from collections.abc import Sequence
from itertools import batched
from math import exp
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from phasecast.finish.extrapolation import extrapolate_run, extrapolate_stages
from phasecast.finish.pairs import Pairs
from phasecast.finish.progress import RunProgress
from phasecast.finish.projection import project_runs
from phasecast.finish.rows import Floats, PastRun
from phasecast.schemas.labels import TAGS, Tag
from phasecast.schemas.metrics import MAX_EPOCH_MS

_WEIGHT_DECAY = 2  # a past run's weight is exp(-_WEIGHT_DECAY x distance)
_MAX_OTHER_JOB_DISTANCE = 0.7

# The terms of the 80% interval's half width, in the logarithm of the remaining time
_SPREAD_WIDTH, _DISTANCE_WIDTH, _FEW_RUNS_WIDTH, _MAX_WIDTH = 1.4, 0.35, 0.15, 2
_OTHER_JOB_WIDTH, _NO_HISTORY_WIDTH = 0.5, 1.2
_MARGIN_SHARE = 0.01  # of the elapsed time, on each side

_MIN_COMPARABLE_COUNT, _MAX_INPUT_RATIO = 2, 2
_LATE_MEDIAN_RATIO, _LATE_UPPER_RATIO, _MIN_LATE_S = 1.5, 1.25, 10

_BATCH_SIZE = 128  # queries, so that their arrays stay in the processor's cache


class Query(NamedTuple):
    """A running application's `progress`, its `candidates`, and whether those are `of_same_job`."""

    progress: RunProgress
    candidates: Sequence[PastRun]
    of_same_job: bool = True


class Estimate(NamedTuple):
    """A run's fields in an `Application` result, and the `run_count` of past runs behind them."""

    finish_ms: int
    finish_low_ms: int
    finish_high_ms: int
    phase_end_ms: int | None
    next_label: Tag | None = None
    family: int | None = None
    late: bool | None = None
    run_count: int = 0


def estimate_finishes(
    queries: Sequence[Query], now_ms: int, width_scale: float = 1
) -> list[Estimate]:
    """Estimate the future of several runs. No estimate depends on another query.

    Args:
        queries: The runs.
        now_ms: The current time. Every estimated time is later.
        width_scale: Widens the intervals that rest on past runs.
    """
    batches = batched((query for query in queries if query.candidates), _BATCH_SIZE, strict=False)
    estimates = (
        each for batch in batches for each in _estimate_from_history(batch, now_ms, width_scale)
    )
    return [
        (next(estimates) if query.candidates else None) or _extrapolate(query.progress, now_ms)
        for query in queries
    ]


def _extrapolate(run: RunProgress, now_ms: int) -> Estimate:
    remaining_s, stages_s = extrapolate_run(run, now_ms), extrapolate_stages(run, now_ms)
    return Estimate(
        _add_seconds(now_ms, remaining_s),
        _add_seconds(now_ms, remaining_s / exp(_NO_HISTORY_WIDTH)),
        _add_seconds(now_ms, remaining_s * exp(_NO_HISTORY_WIDTH)),
        _add_seconds(now_ms, stages_s) if stages_s else None,
    )


def _add_seconds(time_ms: int, seconds: float) -> int:
    return min(time_ms + 1 + int(1000 * seconds), MAX_EPOCH_MS)


def _estimate_from_history(
    queries: Sequence[Query], now_ms: int, width_scale: float
) -> list[Estimate | None]:
    """Tables have a row for each query and a column for each candidate. Padding has no weight."""
    counts = np.array([len(query.candidates) for query in queries])
    is_present = np.arange(counts.max()) < counts[:, None]
    runs, past_runs = (
        [q.progress for q in queries],
        [past for q in queries for past in q.candidates],
    )
    projections = project_runs(Pairs(runs, is_present.nonzero()[0], past_runs, now_ms))

    def build_table(values: ArrayLike, padding: float = 0) -> Floats:
        table = np.full(is_present.shape, float(padding))
        table[is_present] = values
        return table

    projected_s, is_exhausted = (
        build_table(projections.remaining_s),
        build_table(projections.is_exhausted),
    )
    for index in np.flatnonzero(is_exhausted.any(axis=1)):
        projected_s[index] += is_exhausted[index] * extrapolate_stages(runs[index], now_ms)
    distances = build_table(projections.distance, np.inf)
    nearest = np.cumsum(counts) - counts + distances.argmin(axis=1)
    min_distances = projections.distance[nearest]
    weights = np.exp(_WEIGHT_DECAY * (min_distances[:, None] - distances))
    remaining_s = _compute_quantile(projected_s, weights, 0.5)

    of_same_job = np.array([query.of_same_job for query in queries])
    elapsed_s = np.array([max(now_ms - run.start_ms, 0) / 1000 for run in runs])
    deviations = abs(np.log((projected_s + 0.1) / (remaining_s[:, None] + 0.1)))
    widths = width_scale * (
        _SPREAD_WIDTH * _sum_columns(weights * deviations) / _sum_columns(weights)
        + _DISTANCE_WIDTH * min_distances
        + _FEW_RUNS_WIDTH / _sum_columns(weights)
        + _OTHER_JOB_WIDTH * ~of_same_job
    )
    widths = np.minimum(widths, _MAX_WIDTH)
    low_s = (remaining_s / np.exp(widths) - _MARGIN_SHARE * elapsed_s).clip(0)
    high_s = remaining_s * np.exp(widths) + _MARGIN_SHARE * elapsed_s
    phase_shares = projections.phase_remaining_s / np.maximum(projections.remaining_s, 1e-9)
    limits_s = _compute_late_limits(
        build_table([past.duration_ms / 1000 for past in past_runs]),
        build_table(projections.input_ratio),
    )

    times_s = np.column_stack((remaining_s, low_s, high_s, remaining_s * phase_shares[nearest]))
    is_usable = of_same_job | (min_distances <= _MAX_OTHER_JOB_DISTANCE)
    has_limit, is_late = of_same_job & (limits_s < np.inf), elapsed_s + low_s > limits_s
    return [
        Estimate(
            _add_seconds(now_ms, finish_s),
            _add_seconds(now_ms, earliest_s),
            _add_seconds(now_ms, latest_s),
            _add_seconds(now_ms, phase_s),
            TAGS[projections.next_label[nearest[index]]],
            _select_family(queries[index], past_runs[nearest[index]]),
            bool(is_late[index]) if has_limit[index] else None,
            len(queries[index].candidates),
        )
        if is_usable[index]
        else None
        for index, (finish_s, earliest_s, latest_s, phase_s) in enumerate(times_s.tolist())
    ]


def _select_family(query: Query, nearest: PastRun) -> int | None:
    """Only runs from a catalog have a family, so any run of the same job may supply it."""
    past_runs = (nearest, *query.candidates) if query.of_same_job else (nearest,)
    return next((past.family for past in past_runs if past.family is not None), None)


def _compute_late_limits(durations_s: Floats, input_ratios: Floats) -> Floats:
    """Return the duration above which each run is late, or infinity without comparable runs."""
    is_comparable = (input_ratios >= 1 / _MAX_INPUT_RATIO) & (input_ratios <= _MAX_INPUT_RATIO)
    has_enough = is_comparable.sum(axis=1) >= _MIN_COMPARABLE_COUNT
    scaled_s = (durations_s * np.maximum(input_ratios, 1))[has_enough]
    median_s, upper_s = (
        _compute_quantile(scaled_s, 1.0 * is_comparable[has_enough], level) for level in (0.5, 0.8)
    )
    limits_s = np.full(len(durations_s), np.inf)
    limits_s[has_enough] = np.maximum.reduce(
        (_LATE_MEDIAN_RATIO * median_s, _LATE_UPPER_RATIO * upper_s, median_s + _MIN_LATE_S)
    )
    return limits_s


def _compute_quantile(values: Floats, weights: Floats, level: float) -> Floats:
    """Return a smooth weighted quantile of each row: the mean from `level` - 0.15 to + 0.15."""
    order = values.argsort(axis=1, kind="stable")
    values, weights = (np.take_along_axis(each, order, axis=1) for each in (values, weights))
    ends = weights.cumsum(axis=1)
    ends, weights = ends / ends[:, -1:], weights / ends[:, -1:]
    overlaps = (np.minimum(ends, level + 0.15) - np.maximum(ends - weights, level - 0.15)).clip(0)
    return _sum_columns(overlaps * values) / _sum_columns(overlaps)


def _sum_columns(table: Floats) -> Floats:
    """Sum each row from left to right, so that its padding cannot change the rounding."""
    return table.cumsum(axis=1)[:, -1]
