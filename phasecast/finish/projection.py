"""If a running application goes on like one past run, when does it end?

The past run's times are first converted to the application's task counts and slots. The *pace* is
then its observed time over the converted time so far. That absorbs whatever else differs, such as
the input's size or the hosts' speed, and it scales the stages that remain.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phasecast.finish.pairs import Pairs, divide_known, select_milestones
from phasecast.finish.rows import MILESTONE_COUNT, Floats, Indices

_INPUT_EXPONENT = 0.9  # time grows a little more slowly than input
# The evidence that a prior counts as, in shares of the past run's or the past stage's time
_RUN_PRIOR_SHARE, _STAGE_PRIOR_SHARE = 0.2, 0.4
_OVERRUN_SHARE = 0.3  # an overdue step lasts this much longer than it has
_GAP_EXPONENT = 0.5  # how much of the pace between stages persists
_SLOT_WEIGHT, _RESIDUAL_WEIGHT, _EXCESS_WEIGHT = 1.5, 4, 3  # in the distance; others are 1
_MIN_S = 1e-3


class Projections(NamedTuple):
    """One projection for each pair of a running application and a past run.

    Attributes:
        remaining_s: The time until the application's end.
        phase_remaining_s: The time until the end of its phase.
        next_label: The index of the transition that ends that phase.
        distance: How unlike the two runs are so far. It is 0 if they are the same.
        input_ratio: The application's input over the past run's.
        is_exhausted: Whether the application has started more stages than the past run had.
    """

    remaining_s: Floats
    phase_remaining_s: Floats
    next_label: Indices
    distance: Floats
    input_ratio: Floats
    is_exhausted: NDArray[np.bool_]


def project_runs(pairs: Pairs) -> Projections:
    """Project the past run of each of `pairs` onto its running application."""
    past, own, pair, counts = pairs.past, pairs.own, pairs.pair, pairs.reached_counts
    slots_so_far = divide_known(own["mean_slots"], past["mean_slots"])
    slots_from_now = pairs.slot_ratios[pair]
    total_s = pairs.convert_times(np.full(len(past), MILESTONE_COUNT), slots_from_now, slice(None))
    observed_s = select_milestones(own["milestones_s"], counts)
    expected_s = pairs.convert_times(counts, slots_so_far, slice(None))
    input_ratios = _estimate_input_ratios(pairs)
    prior_s = _RUN_PRIOR_SHARE * pairs.sum_rows(total_s) + _MIN_S
    running = np.flatnonzero(pairs.is_running)

    def compute_paces() -> tuple[Floats, Floats]:
        """Return the pace of each run, and that of each running stage."""
        paces = (pairs.sum_rows(observed_s) + prior_s * input_ratios**_INPUT_EXPONENT) / (
            pairs.sum_rows(expected_s) + prior_s
        )
        weights_s = _STAGE_PRIOR_SHARE * total_s[running] + _MIN_S
        stage_paces = observed_s[running] + weights_s * paces[pair[running]]
        return paces, stage_paces / (expected_s[running] + weights_s)

    # A running stage that is overdue for its next milestone is evidence too.
    age_s = np.maximum(
        pairs.elapsed_s[pair[running]] - own["start_s"][running], observed_s[running]
    )
    waited_s = age_s - observed_s[running]
    next_s = pairs.convert_times(counts[running] + 1, slots_so_far[running], running)
    is_overdue = age_s > compute_paces()[1] * next_s
    observed_s[running[is_overdue]], expected_s[running[is_overdue]] = (
        age_s[is_overdue],
        next_s[is_overdue],
    )
    paces, stage_paces = compute_paces()

    done_s, due_s = (
        pairs.convert_times(counts[running] + step, slots_from_now[running], running)
        for step in (0, 1)
    )
    step_s = np.maximum(stage_paces * (due_s - done_s) - waited_s, _OVERRUN_SHARE * waited_s)
    running_s = np.zeros(len(paces))
    np.maximum.at(
        running_s, pair[running], step_s + stage_paces * (total_s[running] - due_s).clip(0)
    )
    gaps_s = _project_gaps(pairs)
    later_s = gaps_s + total_s * paces[pair] * past["exclusive_share"] * ~pairs.is_started

    # A phase includes the gap before the next one, but not that before the run's end.
    segments = past["segment"] - past["segment"][pairs.current_rows][pair]
    is_next_start = (segments == 1) & (np.roll(segments, 1) == 0) & (past["reached_count"] > 0)
    phase_s = later_s * (segments == 0) + gaps_s * is_next_start
    residuals_s = pairs.sum_rows(abs(observed_s - paces[pair] * expected_s))
    return Projections(
        running_s + pairs.sum_rows(later_s),
        running_s + pairs.sum_rows(phase_s),
        past["next_label"][pairs.current_rows].astype(np.intp),
        _compute_distances(pairs, paces, input_ratios, residuals_s),
        input_ratios,
        pairs.excess_counts > 0,
    )


def _estimate_input_ratios(pairs: Pairs) -> Floats:
    """Until a task has read any, more tasks mean more input, unless the slots grew with them."""
    has_bytes = (pairs.own["input_bytes"] > 0) & (pairs.past["input_bytes"] > 0)
    own_bytes, past_bytes = (
        pairs.sum_rows(rows["input_bytes"] * has_bytes) for rows in (pairs.own, pairs.past)
    )
    task_ratios = pairs.task_ratios[pairs.first_rows]
    task_ratios[np.isclose(task_ratios, pairs.slot_ratios, rtol=0.05)] = 1
    return np.where(own_bytes > 0, divide_known(own_bytes, past_bytes), task_ratios)


def _project_gaps(pairs: Pairs) -> Floats:
    """Return the time that remains before each row's start in which no stage runs."""
    past_s, own = pairs.past["gap_s"], pairs.own
    # The first gap is mostly time in a queue, which says nothing of the later ones.
    is_evidence = (
        pairs.is_started & (pairs.order > 0) & (past_s > 0) & ~np.roll(pairs.is_running, 1)
    )
    own_s = (own["start_s"] - np.roll(own["start_s"] + own["milestones_s"][:, -1], 1)).clip(0)
    prior_s = _RUN_PRIOR_SHARE * pairs.sum_rows(past_s) + _MIN_S
    observed_s, expected_s = (pairs.sum_rows(s * is_evidence) + prior_s for s in (own_s, past_s))
    paces = (observed_s / expected_s) ** _GAP_EXPONENT
    gaps_s: Floats = past_s * paces[pairs.pair] * ~pairs.is_started
    next_s, paused_s = gaps_s[pairs.next_rows], pairs.paused_s
    gaps_s[pairs.next_rows] = np.maximum(
        next_s - paused_s, _OVERRUN_SHARE * (paused_s - next_s / 2)
    )
    return gaps_s


def _compute_distances(
    pairs: Pairs, paces: Floats, input_ratios: Floats, residuals_s: Floats
) -> Floats:
    weights = (pairs.past["milestones_s"][:, -1] + _MIN_S) * pairs.is_started
    task_distances = pairs.sum_rows(weights * abs(np.log(pairs.task_ratios)))
    overdue_s = (pairs.paused_s - pairs.past["gap_s"][pairs.next_rows]).clip(0)
    distances: Floats = (
        task_distances / np.maximum(pairs.sum_rows(weights), _MIN_S)
        + abs(np.log(paces))
        + abs(np.log(input_ratios))
        + _SLOT_WEIGHT * abs(np.log(pairs.slot_ratios))
        + (_RESIDUAL_WEIGHT * residuals_s + overdue_s) / (pairs.elapsed_s + _MIN_S)
        + _EXCESS_WEIGHT * np.log1p(pairs.excess_counts)
    )
    return distances
