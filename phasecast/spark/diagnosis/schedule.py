"""A run's task attempts by stage, and replays of them with other durations or slot counts."""

from collections.abc import Iterable
from functools import cached_property
from heapq import heapreplace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from phasecast.readers.spark.application import Application
from phasecast.readers.spark.task_events import SUCCEEDED
from phasecast.spark.descriptor import FloatArray
from phasecast.spark.diagnosis.intervals import StepFunction
from phasecast.spark.timeline import count_slot_changes

type Mask = NDArray[np.bool_]


def replay_tasks(durations_ms: FloatArray, slot_count: int) -> float:
    """Return the time until tasks of `durations_ms` end, if each takes the first free slot."""
    if len(durations_ms) <= slot_count:
        return float(durations_ms.max(initial=0))
    free_at_ms: list[float] = sorted(durations_ms[:slot_count].tolist())
    for duration_ms in durations_ms[slot_count:].tolist():
        heapreplace(free_at_ms, free_at_ms[0] + duration_ms)
    return max(free_at_ms)


class Schedule:
    """The task attempts of `app`, ordered by stage and then by launch.

    Arrays are "by task" or "by stage". A stage's index is its position in `stage_ids`. Times are
    relative to the run's start.

    Attributes:
        duration_ms: The run's duration.
        stage_ids: By stage, Spark's id.
        stage_indices: By task, the index of its stage.
        launch_ms: By task.
        task_ms: By task, from launch to finish.
        succeeded: By task.
        task_counts: By stage, the number of successful attempts.
        submission_ms: By stage.
        start_ms: By stage, the first launch.
        end_ms: By stage, the last finish.
    """

    def __init__(self, app: Application) -> None:
        self.app = app
        stage_ids, launch_ms, finish_ms = map(
            app.tasks.get_attempts, ("stage_id", "launch_ms", "finish_ms")
        )
        order = np.lexsort((launch_ms, stage_ids))
        self._order = order[(launch_ms[order] > 0) & (finish_ms[order] >= launch_ms[order])]
        launch_ms, finish_ms = launch_ms[self._order], finish_ms[self._order]
        self.origin_ms = app.start_ms or (int(launch_ms.min()) if len(launch_ms) else 0)
        self.launch_ms = (launch_ms - float(self.origin_ms)).clip(0)
        self.task_ms = (finish_ms - launch_ms).astype(float)
        last_ms = (self.launch_ms + self.task_ms).max(initial=0)
        self.duration_ms = float(max(app.end_ms - self.origin_ms, 0) if app.end_ms else last_ms)
        self.stage_ids, self._first_rows, self.stage_indices = np.unique(
            stage_ids[self._order], return_index=True, return_inverse=True
        )
        self._bounds: list[int] = [*self._first_rows.tolist(), len(self._order)]
        self.succeeded: Mask = self.get_column("status") == SUCCEEDED
        self.task_counts = self.sum_by_stage(self.succeeded)
        self.start_ms = self.launch_ms[self._first_rows]
        self.end_ms = self.max_by_stage(self.launch_ms + self.task_ms)
        spans = map(app.stage_spans.get, self.stage_ids.tolist())
        submissions_ms = np.array([(span and span.submission_ms) or np.inf for span in spans])
        self.submission_ms = np.minimum(submissions_ms - self.origin_ms, self.start_ms).clip(0)
        self._replayed_ms: dict[int, float] = {}

    def get_column(self, *names: str) -> FloatArray:
        """Return by task the sum of the `TASK_COLUMNS` with `names`."""
        total = np.zeros(len(self._order))
        for name in names:
            total += self.app.tasks.get_attempts(name)[self._order].clip(0)
        return total

    def get_rows(self, stage_index: int) -> slice:
        """Return the tasks of the stage at `stage_index`."""
        return slice(self._bounds[stage_index], self._bounds[stage_index + 1])

    def find_stage(self, stage_id: int) -> int | None:
        """Return the index of the stage with `stage_id`, if it ran a task."""
        index = int(self.stage_ids.searchsorted(stage_id))
        return index if stage_id in self.stage_ids[index : index + 1] else None

    def select_stages(self, stage_ids: Iterable[int]) -> Mask:
        """Return by stage whether its id is among `stage_ids`."""
        return np.isin(self.stage_ids, list(stage_ids))

    def sum_by_stage(self, values: FloatArray | Mask) -> FloatArray:
        """Sum `values`, which are by task."""
        return np.bincount(self.stage_indices, values, len(self.stage_ids)).astype(float)

    def max_by_stage(self, values: FloatArray) -> FloatArray:
        """Return the maximum of `values`, which are by task."""
        return np.maximum.reduceat(values, self._first_rows)

    def compute_quantile(
        self, values: FloatArray, quantile: float = 0.5, selected: Mask | None = None
    ) -> FloatArray:
        """Return by stage the `quantile` (rounded down) of `values` over successful tasks.

        `selected` restricts the tasks further. A stage without any gives 0.
        """
        included = self.succeeded if selected is None else self.succeeded & selected
        ordered = np.where(included, values, np.inf)
        for start, end in pairwise(self._bounds):  # ten times faster than one `np.lexsort`
            ordered[start:end].sort()
        counts = self.sum_by_stage(included)
        offsets = ((counts - 1).clip(0) * quantile).astype(int)
        return np.asarray(np.where(counts > 0, ordered[self._first_rows + offsets], 0))

    @cached_property
    def read_bytes(self) -> FloatArray:
        """By task, the bytes from data sources, the cache and shuffles."""
        return self.get_column("input_bytes", "shuffle_local_bytes", "shuffle_remote_bytes")

    @cached_property
    def reads_shuffle(self) -> Mask:
        """By stage, whether most of its bytes came from a shuffle."""
        return self.sum_by_stage(self.read_bytes) > 2 * self.sum_by_stage(
            self.get_column("input_bytes")
        )

    @cached_property
    def slot_counts(self) -> NDArray[np.int64]:
        """By stage, the mean number of task slots that concurrent stages left to it."""
        changes = count_slot_changes(self.app)
        times_ms = np.array([*changes], float) - self.origin_ms
        slots = StepFunction(times_ms, np.array([*changes.values()], float))
        busy = StepFunction.count_intervals(self.launch_ms, self.launch_ms + self.task_ms)
        spans = self.start_ms, self.end_ms
        own_ms, spans_ms = self.sum_by_stage(self.task_ms), (self.end_ms - self.start_ms).clip(1)
        free_ms = slots.integrate(*spans) - busy.integrate(*spans)
        if not changes:  # Spark before 1.3 logs no executors
            free_ms += busy.levels.max(initial=0) * spans_ms
        counts = np.round((own_ms + free_ms.clip(0)) / spans_ms)
        return counts.clip(1, 2**31).astype(np.int64)

    @cached_property
    def active_stages(self) -> StepFunction:
        """The number of stages that are submitted and unfinished, over time."""
        return StepFunction.count_intervals(self.submission_ms, self.end_ms)

    @cached_property
    def wall_ms(self) -> FloatArray:
        """By stage, its share of the run's duration. Concurrent stages share time equally."""
        return self.apportion_savings(self.end_ms - self.submission_ms)

    def replay_stage(self, stage_index: int) -> float:
        """Return the duration of the stage at `stage_index`, by a replay of its actual tasks."""
        if stage_index not in self._replayed_ms:
            durations_ms = self.task_ms[self.get_rows(stage_index)]
            self._replayed_ms[stage_index] = replay_tasks(
                durations_ms, self.slot_counts[stage_index]
            )
        return self._replayed_ms[stage_index]

    def estimate_savings(self, excess_ms: FloatArray, is_moved: bool = False) -> FloatArray:
        """Return by stage how much sooner the run would end if its tasks were shorter.

        Args:
            excess_ms: By task, the time to take off.
            is_moved: Whether that work remains, and is spread over the stage's slots.
        """
        excess_ms = excess_ms.clip(0, self.task_ms)
        savings_ms = np.zeros(len(self.stage_ids))
        for index in np.flatnonzero(self.sum_by_stage(excess_ms)).tolist():
            rows, slot_count = self.get_rows(index), self.slot_counts[index]
            shortened_ms = replay_tasks(self.task_ms[rows] - excess_ms[rows], slot_count)
            floor_ms = self.task_ms[rows].sum() / slot_count if is_moved else 0
            savings_ms[index] = self.replay_stage(index) - max(shortened_ms, floor_ms)
        return self.apportion_savings(savings_ms)

    def apportion_savings(self, savings_ms: FloatArray) -> FloatArray:
        """Discount `savings_ms`, taken off each stage's end, by the stages that ran beside it."""
        from_ms = (self.end_ms - savings_ms).clip(self.submission_ms, self.end_ms)
        return self.active_stages.invert_levels().integrate(from_ms, self.end_ms)
