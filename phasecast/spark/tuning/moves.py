"""Small changes to a configuration, each with the run time that it should save."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import ceil
from statistics import median
from typing import NamedTuple

import numpy as np

from phasecast.schemas.findings import Performance
from phasecast.schemas.spark import SparkRun
from phasecast.schemas.units import format_bytes, format_duration
from phasecast.spark.diagnosis.partitioning import PARTITION_BYTES, TASKS_PER_SLOT
from phasecast.spark.properties import MIB, get_quantity
from phasecast.spark.tuning.configuration import (
    PROPERTY_BY_FIELD,
    RESOURCE_FIELDS,
    Changes,
    Configuration,
    Limits,
)
from phasecast.spark.tuning.trials import Trial

MAX_RESOURCE_STEP, MAX_LAYOUT_STEP = 2, 8
_MIN_MEMORY = 1024 * MIB
_MEMORY_STEP = 0.7
_MAX_PEAK_SHARE, _MAX_GC_SHARE = 0.25, 0.05  # below these, a smaller heap is safe
_MIN_SHUFFLE_BLOCK_BYTES = 256_000
# Spark times only the writing of shuffle blocks. Opening and fetching them takes longer than that.
_SHUFFLE_BLOCK_COST_FACTOR, _MAX_SHUFFLE_BLOCK_GAIN = 4, 0.2
_SHARED_JVM_GAIN, _JVM_WARM_UP_MS = 0.1, 5_000
_MAX_CORES = 5  # per executor; more lengthen its garbage collection pauses


class Move(NamedTuple):
    """`changes` to a configuration, the `saving_ms` that they should bring, and the `reason`."""

    changes: Changes
    saving_ms: float
    reason: str


def propose_moves(run: SparkRun, limits: Limits) -> Iterator[Move]:
    """Yield the moves that the findings and replays of a successful `run` support."""
    if performance := run.performance:
        current = Configuration.from_run(run)
        yield from _apply_findings(run, performance, current)
        yield from _resize_shuffle(run, performance, current)
        yield from _scale_cores(performance, current, limits)
        yield from _merge_executors(run, current, limits)
        yield from _shrink_memory(run, performance, current)


def transfer_moves(
    current: Trial, family_trials: Sequence[Sequence[Trial]], noise: float
) -> Iterator[Move]:
    """Yield the changes that made other jobs faster, given their `family_trials` by job.

    A change counts where it was the only difference between two trials, and where its median gain
    exceeds `noise`. Resources are left out, since a replay of the job itself predicts those.
    """
    gains = defaultdict(list)
    for trials in family_trials:
        measured = [trial for trial in trials if np.isfinite(trial.score)]
        for before in measured:
            for after in measured:
                changes = after.configuration.find_changes(before.configuration)
                if len(changes) == 1 and not changes.keys() & RESOURCE_FIELDS:
                    [(field, value)] = changes.items()
                    is_increase = value > getattr(before.configuration, field)
                    gains[field, is_increase].append((1 - after.score / before.score, value))
    for (field, is_increase), results in sorted(gains.items()):
        gain, (_, value) = median(gain for gain, _ in results), max(results)
        present = getattr(current.configuration, field)
        if gain > noise and value != present and (value > present) == is_increase:
            reason = f"This change made other jobs of its family {gain:.0%} faster."
            step = limit_step(field, present, value)
            yield Move({field: step}, gain * current.duration_ms, reason)


def limit_step(field: str, present: int, target: int) -> int:
    """Return the value nearest `target` that is one step from the `present` value of `field`."""
    if field == "broadcast_threshold":  # any value below the table's size has no effect
        return target
    factor = MAX_RESOURCE_STEP if field in RESOURCE_FIELDS else MAX_LAYOUT_STEP
    return min(max(target, ceil(present / factor)), present * factor)


def _apply_findings(
    run: SparkRun, performance: Performance, current: Configuration
) -> Iterator[Move]:
    for finding in (*(run.findings or ()), *performance.minor_findings):
        for field, name in PROPERTY_BY_FIELD.items():
            if name in finding.settings and field != "cores":
                present, target = getattr(current, field), get_quantity(finding.settings, name)
                if field == "partitions" and target < present:  # other stages share the setting
                    target = min(max(target, _count_partitions(performance, current)), present)
                step = limit_step(field, present, target)
                covered_share = (step - present) / (target - present) if step != target else 1
                yield Move({field: step}, finding.cost_ms * covered_share, finding.summary)


def _count_partitions(performance: Performance, current: Configuration) -> int:
    """Leave room for a shuffle's data to be four times larger in memory."""
    task_bytes = min(PARTITION_BYTES, current.memory / current.cores / 16)
    wave_count = ceil((performance.shuffle_bytes or 0) / task_bytes / current.slot_count)
    return max(wave_count, TASKS_PER_SLOT) * current.slot_count


def _resize_shuffle(
    run: SparkRun, performance: Performance, current: Configuration
) -> Iterator[Move]:
    """Adaptive execution merges small partitions only after each was written separately."""
    target = _count_partitions(performance, current)
    if not performance.shuffle_bytes or 2 * target > current.partitions or _has_spilled(run):
        return
    block_bytes = performance.shuffle_bytes / current.partitions / current.slot_count
    if block_bytes < _MIN_SHUFFLE_BLOCK_BYTES or current.partitions > 4 * target:
        step = limit_step("partitions", current.partitions, target)
        write_ms = run.totals.get("shuffle_write_time", 0) / 1e6 / current.slot_count
        blocks_ms = _SHUFFLE_BLOCK_COST_FACTOR * write_ms * (1 - step / current.partitions)
        yield Move(
            {"partitions": step},
            min(blocks_ms, _MAX_SHUFFLE_BLOCK_GAIN * (run.duration_ms or 0)),
            f"Its largest shuffle has {format_bytes(performance.shuffle_bytes)} in "
            f"{current.partitions:,} partitions. Writing took {format_duration(write_ms)}.",
        )


def _scale_cores(
    performance: Performance, current: Configuration, limits: Limits
) -> Iterator[Move]:
    factors, changes_ms = zip(*sorted({*performance.scaling, (1.0, 0.0)}), strict=True)
    for factor in factors:
        slot_count = min(int(current.slot_count * factor), limits.cores or current.slot_count)
        changes = _arrange_executors(slot_count, current, limits)
        slot_count = changes["executors"] * changes["cores"]
        ratio = slot_count / current.slot_count
        if ratio != 1 and factors[0] <= ratio <= factors[-1]:
            # One core less can add a whole wave of tasks, so a reduction is not interpolated.
            replayed = max(each for each in factors if int(current.slot_count * each) <= slot_count)
            change_ms = float(np.interp(ratio if ratio > 1 else replayed, factors, changes_ms))
            effect = f"{format_duration(abs(change_ms))} {'longer' if change_ms > 0 else 'less'}"
            yield Move(
                changes,
                -change_ms,
                f"A replay of its tasks on {slot_count:,} core(s), in place of "
                f"{current.slot_count:,}, takes {effect}.",
            )


def _merge_executors(run: SparkRun, current: Configuration, limits: Limits) -> Iterator[Move]:
    cores, memory = 2 * current.cores, 2 * current.memory
    if current.executors % 2 == 0 and _fits_executor(cores, memory, limits):
        yield Move(
            {"executors": current.executors // 2, "cores": cores, "memory": memory},
            min(_SHARED_JVM_GAIN * (run.duration_ms or 0), _JVM_WARM_UP_MS),
            "Fewer, larger executors share their warm-up, broadcasts and memory.",
        )


def _arrange_executors(slot_count: int, current: Configuration, limits: Limits) -> Changes:
    """Change the executor count. A lone executor changes size, and keeps its memory per core."""
    memory = current.memory * max(slot_count, current.cores) // current.cores // MIB * MIB
    if current.executors == 1 and _fits_executor(slot_count, memory, limits):
        return {"executors": 1, "cores": slot_count, "memory": memory}
    return {"executors": slot_count // current.cores, "cores": current.cores}


def _fits_executor(cores: int, memory: int, limits: Limits) -> bool:
    max_memory = min(limits.executor_memory or memory, limits.memory or memory)
    return cores <= min(limits.executor_cores or cores, _MAX_CORES) and memory <= max_memory


def _shrink_memory(
    run: SparkRun, performance: Performance, current: Configuration
) -> Iterator[Move]:
    """Only execution memory is logged, so the run must also show no other sign of pressure."""
    peaks = (run.statistics or {}).get("peak_execution_memory", ())
    gc_share = run.totals.get("gc_time", 0) / max(run.totals.get("executor_run_time", 0), 1)
    memory = max(int(current.memory * _MEMORY_STEP) // (256 * MIB) * 256 * MIB, _MIN_MEMORY)
    if performance.uses_cache or _has_spilled(run) or gc_share > _MAX_GC_SHARE or len(peaks) < 3:
        return
    if memory < current.memory and peaks[2] * current.cores < _MAX_PEAK_SHARE * memory:
        yield Move(
            {"memory": memory},
            0,
            f"No task used over {format_bytes(peaks[2])} of execution memory, nothing spilled or "
            f"was cached, and garbage collection took {gc_share:.0%} of task time.",
        )


def _has_spilled(run: SparkRun) -> bool:
    return run.totals.get("memory_bytes_spilled", 0) > 0
