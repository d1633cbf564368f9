"""A run's progress so far, accumulated from samples in bounded space."""

from bisect import bisect_right
from math import ceil

from phasecast.schemas.metrics import MAX_COUNT
from phasecast.schemas.runs import (
    MAX_TIMED_STAGES,
    MILESTONE_SHARES,
    RunSample,
    StageSample,
    StageTiming,
)
from phasecast.schemas.state import StoredState

_SCALING_MS, _STARTUP_MS = 10_000, 120_000
SINGLE_STAGE_COUNT, _BLOCKS_PER_DOUBLING = 32, 4
_MAX_OPEN_STAGES = 400


def _list_row_starts() -> list[int]:
    starts = list(range(SINGLE_STAGE_COUNT + 1))
    while len(starts) <= MAX_TIMED_STAGES:
        starts.append(starts[-1] + 2 ** (starts[-1].bit_length() - 1) // _BLOCKS_PER_DOUBLING)
    return starts


# After the first 32 stages, a row of the timeline is a block of consecutive ones, and its
# milestones count stages. Blocks grow alike in every run, so rows of the same index correspond.
_ROW_STARTS = _list_row_starts()


class OpenStage(StoredState, array_like=True, gc=False):
    """A running stage's `row_index`, the run's `slot_ms` at its start, and its latest sample."""

    row_index: int
    slot_ms: int
    time_ms: int
    done_share: float = 0


class RunProgress(StoredState, kw_only=True, omit_defaults=True):
    """All that the estimator knows of a running application. Times are epoch milliseconds.

    Attributes:
        start_ms: Its start.
        stages: Its timeline so far.
        stage_count: The stages that it has started.
        open_stages: Those that are running, by id.
        ended_counts: How many of each unfinished block's stages have ended, by row index.
        last_end_ms: When a stage last ended.
        longest_pause_ms: The longest time between two stages.
        slot_count: How many tasks it can run at once, or 0 if that is not known.
        slot_ms: The integral of `slot_count` up to `time_ms`, the time of its latest sample.
        scaled_ms: When `slot_count` last increased.
        pending_count: The stages that are known to follow the running ones.
        is_streaming: Whether it has run a streaming query.
    """

    start_ms: int
    stages: list[StageTiming] = []
    stage_count: int = 0
    open_stages: dict[int, OpenStage] = {}
    ended_counts: dict[int, int] = {}
    last_end_ms: int = 0
    longest_pause_ms: int = 0
    slot_count: int = 0
    slot_ms: int = 0
    time_ms: int = 0
    scaled_ms: int = 0
    pending_count: int = 0
    is_streaming: bool = False

    def apply_sample(self, sample: RunSample, time_ms: int) -> None:
        """Advance to `time_ms`, at which the run is as `sample` shows."""
        interval_ms = max(time_ms - (self.time_ms or self.start_ms), 0)
        self.slot_ms = min(
            self.slot_ms + (self.slot_count or sample.slot_count) * interval_ms, 2**62
        )
        self.time_ms = time_ms
        if sample.slot_count > self.slot_count:
            self.scaled_ms = time_ms
        self.slot_count = sample.slot_count or self.slot_count
        self.pending_count = sample.pending_count
        self.is_streaming |= sample.is_streaming
        previous_end_ms = self.last_end_ms
        for stage in sample.stages:
            # A restarted collector reports the latest ends again.
            is_repeated = stage.done_share == 1 and stage.time_ms <= previous_end_ms
            if stage.stage_id in self.open_stages or (not is_repeated and self._open_stage(stage)):
                self._advance_stage(stage)

    def end_unlisted_stages(self, sample: RunSample, time_ms: int) -> None:
        """End at `time_ms` the running stages that `sample` omits, whose ends were missed."""
        for stage_id in sorted(self.open_stages.keys() - {each.stage_id for each in sample.stages}):
            row = self.stages[min(self.open_stages[stage_id].row_index, len(self.stages) - 1)]
            self._advance_stage(
                StageSample(stage_id, row.phase, 0, None, time_ms, 1, row.input_bytes)
            )

    def is_scaling_up(self, now_ms: int) -> bool:
        """Check whether its first executors may still be arriving at `now_ms`."""
        has_just_grown = now_ms - self.scaled_ms < _SCALING_MS
        return has_just_grown and self.stage_count < 2 and now_ms - self.start_ms < _STARTUP_MS

    def get_pause_ms(self, now_ms: int) -> int:
        """Get the time from the end of its last stage to `now_ms`, or 0 while one runs."""
        return max(now_ms - self.last_end_ms, 0) if self.last_end_ms and not self.open_stages else 0

    def _open_stage(self, stage: StageSample) -> bool:
        if len(self.open_stages) >= _MAX_OPEN_STAGES:
            return False
        start_ms = max(min(stage.start_ms or self.last_end_ms, stage.time_ms), self.start_ms)
        self.longest_pause_ms = max(self.longest_pause_ms, self.get_pause_ms(start_ms))
        index = bisect_right(_ROW_STARTS, self.stage_count) - 1
        if index == len(self.stages) < MAX_TIMED_STAGES:
            task_count = stage.task_count if index < SINGLE_STAGE_COUNT else 0
            self.stages.append(StageTiming(stage.phase, task_count, start_ms - self.start_ms))
        self.open_stages[stage.stage_id] = OpenStage(index, self._get_slot_ms(start_ms), start_ms)
        self.stage_count += 1
        return True

    def _get_slot_ms(self, time_ms: int) -> int:
        return min(max(self.slot_ms + self.slot_count * (time_ms - self.time_ms), 0), 2**62)

    def _advance_stage(self, stage: StageSample) -> None:
        previous = self.open_stages[stage.stage_id]
        index, time_ms = previous.row_index, max(stage.time_ms, previous.time_ms)
        if index < SINGLE_STAGE_COUNT:
            self._update_row(self.stages[index], previous, stage, time_ms)
        elif index < MAX_TIMED_STAGES and stage.done_share == 1:
            self._update_block(index, time_ms)
        previous.time_ms, previous.done_share = time_ms, max(stage.done_share, previous.done_share)
        if stage.done_share == 1:
            del self.open_stages[stage.stage_id]
            self.last_end_ms = max(self.last_end_ms, time_ms)

    def _update_row(
        self, row: StageTiming, previous: OpenStage, stage: StageSample, time_ms: int
    ) -> None:
        start_ms, interval_ms = self.start_ms + row.start_ms, time_ms - previous.time_ms
        row.phase, row.task_count = stage.phase, stage.task_count or row.task_count
        row.peak_slots = max(row.peak_slots, self.slot_count)
        mean_slots = (self._get_slot_ms(time_ms) - previous.slot_ms) / max(time_ms - start_ms, 1)
        row.mean_slots = (
            round(min(mean_slots, row.peak_slots), 1) if mean_slots > 0 else row.peak_slots
        )
        if (gain := stage.done_share - previous.done_share) <= 0:
            return
        row.input_bytes = min(round(stage.input_bytes / max(stage.done_share, 1e-9)), MAX_COUNT)
        for share in MILESTONE_SHARES[len(row.milestones_ms) :]:
            if share > stage.done_share:
                break
            # Tasks complete one at a time, at unknown times between the two samples.
            whole_share = ceil(share * row.task_count) / (row.task_count or 1)
            fraction = min((max(share, whole_share) - previous.done_share) / gain, 1)
            row.milestones_ms.append(previous.time_ms + round(fraction * interval_ms) - start_ms)

    def _update_block(self, index: int, time_ms: int) -> None:
        row, size = self.stages[index], _ROW_STARTS[index + 1] - _ROW_STARTS[index]
        ended_count = self.ended_counts.pop(index, 0) + 1
        if ended_count < size:
            self.ended_counts[index] = ended_count
        reached_count = bisect_right(MILESTONE_SHARES, ended_count / size)
        elapsed_ms = max(time_ms - self.start_ms - row.start_ms, *row.milestones_ms[-1:], 0)
        row.milestones_ms += [elapsed_ms] * (reached_count - len(row.milestones_ms))

    def end_stages(self, end_ms: int) -> None:
        """End every row of the timeline, given that the run succeeded at `end_ms`."""
        open_indices = {stage.row_index for stage in self.open_stages.values()}
        for index, row in enumerate(self.stages):
            time_ms = end_ms if index in open_indices else self.last_end_ms
            elapsed_ms = max(time_ms - self.start_ms - row.start_ms, *row.milestones_ms[-1:], 0)
            row.milestones_ms += [elapsed_ms] * (len(MILESTONE_SHARES) - len(row.milestones_ms))
        self.open_stages, self.ended_counts = {}, {}
