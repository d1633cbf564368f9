"""Running applications beside past runs, stage by stage, as flat arrays.

Stages correspond by their order. An array has one element for each pair of runs, or one for each
row: a stage of a pair's past run, or that run's end.
"""

from collections.abc import Sequence

import numpy as np

from phasecast.finish.progress import RunProgress
from phasecast.finish.rows import (
    MILESTONE_COUNT,
    PAST_ROW,
    STAGE_ROW,
    Floats,
    Indices,
    PastRun,
    pack_stages,
)
from phasecast.schemas.runs import MILESTONE_SHARES

_FIXED_S = 0.1  # of a stage's time, which is scheduling and scales with nothing
_SHARES = np.array(MILESTONE_SHARES)


def divide_known(numerator: Floats, denominator: Floats) -> Floats:
    """Divide `numerator` by `denominator`. The result is 1 where either is 0, or unknown."""
    is_known = (numerator > 0) & (denominator > 0)
    ratio: Floats = np.divide(numerator, denominator, np.ones(len(numerator)), where=is_known)
    return ratio


def select_milestones(milestones_s: Floats, counts: Indices) -> Floats:
    """Select from each row of `milestones_s` the last of its first `counts`, or else 0."""
    selected: Floats = milestones_s[np.arange(len(counts)), counts - 1] * (counts > 0)
    return selected


class Pairs:
    """Each of `past_runs`, beside the application `runs[run_indices]` as it is at `now_ms`.

    Attributes:
        past: Each row, as a `PAST_ROW`.
        own: The application's stage in each row, as a `STAGE_ROW`. It is zero until it starts.
        pair: Each row's pair.
        order: Each row's index in its pair.
        is_started: Whether the application has started each row's stage.
        is_running: Whether it has not also ended it.
        reached_counts: The milestones that it has reached in each row.
        first_rows: Each pair's first row.
        current_rows: The row of the stage that the application started last, or else the first.
        next_rows: The first row that it has not started.
        excess_counts: The stages that it has started beyond the past run's last.
        elapsed_s: The time since its start.
        paused_s: The time for which it has had no running stage.
        slot_ratios: Its task slots over those of the past run at this point.
        task_ratios: Its known or expected task count in each row, over the past one.
    """

    def __init__(
        self,
        runs: Sequence[RunProgress],
        run_indices: Indices,
        past_runs: Sequence[PastRun],
        now_ms: int,
    ) -> None:
        self.past = np.frombuffer(b"".join([past.rows for past in past_runs]), PAST_ROW)
        row_counts = np.array([len(past.rows) for past in past_runs]) // PAST_ROW.itemsize
        self.first_rows = np.cumsum(row_counts) - row_counts
        self.pair = np.repeat(np.arange(len(past_runs)), row_counts)
        self.order = np.arange(len(self.past)) - self.first_rows[self.pair]

        stage_counts = np.array([len(run.stages) for run in runs])
        first_stages = (np.cumsum(stage_counts) - stage_counts)[run_indices]
        stages = np.append(
            pack_stages(s for run in runs for s in run.stages), np.zeros(1, STAGE_ROW)
        )
        started_counts = np.minimum(stage_counts[run_indices], row_counts - 1)
        self.excess_counts = stage_counts[run_indices] - started_counts
        self.next_rows = self.first_rows + started_counts
        self.current_rows = np.maximum(self.next_rows - 1, self.first_rows)
        self.is_started = self.order < started_counts[self.pair]
        self.own = stages.take(np.where(self.is_started, first_stages[self.pair] + self.order, -1))
        self.reached_counts = self.own["reached_count"].astype(np.intp)
        self.is_running = self.is_started & (self.reached_counts < MILESTONE_COUNT)

        states = np.array([_describe_run(run, now_ms) for run in runs])
        self.elapsed_s, self.paused_s, slot_counts, is_scaling_up = states[run_indices].T
        past_slots = self.past["peak_slots"][self.current_rows]
        self.slot_ratios = divide_known(
            np.maximum(slot_counts, is_scaling_up * past_slots), past_slots
        )
        self.task_ratios = self._predict_task_ratios()

    def _predict_task_ratios(self) -> Floats:
        """A stage inherits its partitions from an earlier one, or may have one for each slot."""
        past = self.past
        ratios = divide_known(self.own["task_count"], past["task_count"])
        sources = self.first_rows[self.pair] + past["source_index"].astype(np.intp)
        has_task_per_slot = (past["task_count"] == past["peak_slots"]) & (past["task_count"] > 2)
        unseen = np.where(has_task_per_slot, self.slot_ratios[self.pair], 1)
        return np.where(
            self.is_started, ratios, np.where(self.is_started[sources], ratios[sources], unseen)
        )

    def sum_rows(self, values: Floats) -> Floats:
        """Sum `values` within each pair."""
        sums: Floats = np.add.reduceat(values, self.first_rows, dtype=float)
        return sums

    def convert_times(self, counts: Indices, slot_ratios: Floats, rows: Indices | slice) -> Floats:
        """Return how long the application would need for the same work as some past stages.

        Args:
            counts: How many milestones of each stage to include.
            slot_ratios: Its task slots over the past run's, in each stage.
            rows: The stages.
        """
        past, task_ratios = self.past[rows], self.task_ratios[rows]
        past_s = select_milestones(past["milestones_s"], counts)
        task_counts = np.maximum(past["task_count"], 1)
        slot_counts = np.where(
            past["mean_slots"] > 0, np.maximum(past["mean_slots"], 1), task_counts
        )
        done_counts = _SHARES[counts - 1] * task_counts
        own_waves = _count_waves(
            done_counts * task_ratios, np.maximum(slot_counts * slot_ratios, 1)
        )
        ratios = own_waves / _count_waves(done_counts, slot_counts) / task_ratios
        converted_s: Floats = past_s + np.maximum(past_s - _FIXED_S, 0) * (ratios - 1)
        return converted_s


def _describe_run(run: RunProgress, now_ms: int) -> tuple[float, float, int, bool]:
    idle_since_ms = now_ms if run.open_stages else max(run.last_end_ms, run.start_ms)
    elapsed_ms, paused_ms = max(now_ms - run.start_ms, 0), max(now_ms - idle_since_ms, 0)
    return elapsed_ms / 1000, paused_ms / 1000, run.slot_count, run.is_scaling_up(now_ms)


def _count_waves(task_counts: Floats, slot_counts: Floats) -> Floats:
    """Equal tasks need whole waves, and very unequal ones fill every slot. Take the mean."""
    ratios = np.maximum(np.ceil(task_counts - 1e-6) / slot_counts, 1)
    waves: Floats = (ratios + np.ceil(ratios - 0.05)) / 2
    return waves
