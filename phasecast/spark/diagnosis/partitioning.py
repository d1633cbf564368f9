"""Stages with too few tasks, too many tasks, or too many files."""

from collections.abc import Iterator

import numpy as np

from phasecast.schemas.findings import Finding, FindingKind
from phasecast.schemas.units import format_bytes, format_duration
from phasecast.spark.descriptor import FloatArray
from phasecast.spark.diagnosis.schedule import Mask, Schedule
from phasecast.spark.diagnosis.stage_costs import StageCosts
from phasecast.spark.diagnosis.stage_settings import recommend_task_count
from phasecast.spark.properties import MIB

TASKS_PER_SLOT = 2
PARTITION_BYTES = 64 * MIB
_LARGE_PARTITION_BYTES = 256 * MIB
_MIN_SPLITTABLE_MS = 3_000  # shorter tasks gain little from being split
_MAX_BUSY_SHARE = 0.7
_MAX_TINY_TASK_MS = 500
_MAX_TASK_SETUP_MS = 50  # the part of a task's run time that doesn't depend on its data
_TASK_TARGET_MS = 2_000
_SMALL_FILE_BYTES, _MIN_FILE_COUNT = 3 * MIB, 100
_FILE_CPU_MS, _MAX_FILE_WAIT_MS = 20, 200  # to open one file; the wait is an object store's
_SCANNED_BYTES_PER_MS = 10_000


def find_long_tasks(schedule: Schedule) -> Iterator[Finding]:
    """Yield the `idle_executors` and `large_partitions` findings of `schedule`."""
    median_bytes = schedule.compute_quantile(schedule.read_bytes)
    is_large = median_bytes >= _LARGE_PARTITION_BYTES
    is_narrow = (schedule.task_counts < schedule.slot_counts) & ~is_large
    # What exceeds the median task is skew or a straggler.
    median_ms = schedule.compute_quantile(schedule.task_ms)[schedule.stage_indices]
    splittable_ms = (np.minimum(schedule.task_ms, 2 * median_ms) - _MIN_SPLITTABLE_MS).clip(0)
    kinds: tuple[FindingKind, ...] = ("large_partitions", "idle_executors")
    for kind, selected in zip(kinds, (is_large, is_narrow), strict=True):
        excess_ms = splittable_ms * selected[schedule.stage_indices] * schedule.succeeded
        if costs := StageCosts(schedule, schedule.estimate_savings(excess_ms, is_moved=True)):
            count, slot_count = schedule.task_counts[costs.index], schedule.slot_counts[costs.index]
            total_bytes = schedule.read_bytes[costs.rows].sum()
            target_count = max(TASKS_PER_SLOT * slot_count, total_bytes / PARTITION_BYTES / 2)
            yield costs.build_finding(
                kind,
                f"{count:,.0f} task(s) of {format_bytes(median_bytes[costs.index])} and "
                f"{format_duration(median_ms[costs.rows.start])} each ran on {slot_count:,} cores",
                {
                    "task_count": round(count),
                    "slot_count": int(slot_count),
                    "median_task_bytes": round(median_bytes[costs.index]),
                    "median_task_ms": round(median_ms[costs.rows.start]),
                },
                *recommend_task_count(schedule, costs.index, target_count),
            )


def find_unused_slots(schedule: Schedule) -> Iterator[Finding]:
    """Yield `idle_executors` for tasks of `schedule` that waited although slots were free."""
    spans_ms = schedule.end_ms - schedule.start_ms
    busy_shares = schedule.sum_by_stage(schedule.task_ms) / (schedule.slot_counts * spans_ms).clip(
        1
    )
    selected = (busy_shares < _MAX_BUSY_SHARE) & (spans_ms > _MIN_SPLITTABLE_MS)
    selected &= schedule.compute_quantile(schedule.task_ms) > _MAX_TASK_SETUP_MS
    selected &= ~schedule.select_stages(stage_id for stage_id, _ in schedule.app.tasks.errors)
    waits_ms = np.zeros(len(spans_ms))
    for index in np.flatnonzero(selected).tolist():
        waits_ms[index] = spans_ms[index] - schedule.replay_stage(index)
    costs = StageCosts(schedule, schedule.apportion_savings(waits_ms))
    if costs and len(schedule.app.executors) > 1:
        busy_share, slot_count = busy_shares[costs.index], int(schedule.slot_counts[costs.index])
        yield costs.build_finding(
            "idle_executors",
            f"tasks waited although its {slot_count:,} cores were only {busy_share:.0%} busy",
            {"slot_count": slot_count, "busy_share": round(busy_share.item(), 3)},
            "Set spark.locality.wait=0, so that tasks don't wait for the executor with their data.",
            {"spark.locality.wait": "0"},
        )


def find_overheads(schedule: Schedule) -> Iterator[Finding]:
    """Yield the `small_files` and `tiny_tasks` findings of `schedule`."""
    app, stages, counts = schedule.app, schedule.stage_indices, schedule.task_counts.clip(1)
    stage_bytes, stage_ms = map(schedule.sum_by_stage, (schedule.read_bytes, schedule.task_ms))
    median_ms = schedule.compute_quantile(schedule.task_ms)
    run_ms = schedule.get_column("executor_run_time")
    setup_ms = schedule.compute_quantile(run_ms, 0.25).clip(0, _MAX_TASK_SETUP_MS)
    overhead_ms = (schedule.task_ms - run_ms).clip(0) + setup_ms[stages]
    overhead_ms = np.minimum(overhead_ms, schedule.task_ms)
    work_ms = stage_ms - schedule.sum_by_stage(overhead_ms)
    target_counts = np.maximum(
        TASKS_PER_SLOT * schedule.slot_counts,
        np.maximum(stage_bytes / PARTITION_BYTES, work_ms / _TASK_TARGET_MS),
    )
    is_tiny = (median_ms <= _MAX_TINY_TASK_MS) & (counts >= 2 * target_counts)
    overhead_ms *= ((1 - target_counts / counts) * is_tiny)[stages]

    file_counts, file_bytes = _count_files(schedule, stage_bytes)
    has_small_files = (file_counts >= _MIN_FILE_COUNT) & (
        file_bytes < _SMALL_FILE_BYTES * file_counts
    )
    waiting_ms = schedule.sum_by_stage(run_ms - schedule.get_column("executor_cpu_time") / 1e6)
    opening_ms = np.minimum(
        stage_ms - file_bytes / _SCANNED_BYTES_PER_MS,
        file_counts * _FILE_CPU_MS + waiting_ms.clip(0, file_counts * _MAX_FILE_WAIT_MS),
    )
    opening_shares = (opening_ms / stage_ms.clip(1)).clip(0, 0.9)
    file_ms = np.maximum(schedule.task_ms * opening_shares[stages], overhead_ms)
    savings_ms = schedule.estimate_savings(file_ms * has_small_files[stages])
    if costs := StageCosts(schedule, savings_ms):
        is_listing = schedule.select_stages(app.listing_stages)
        costs = StageCosts(
            schedule, savings_ms + _reassign_costs(costs, schedule.wall_ms, is_listing)
        )
        count, byte_count = file_counts[costs.index], file_bytes[costs.index]
        yield costs.build_finding(
            "small_files",
            f"{count:,.0f} files of {format_bytes(byte_count / count)} on average were read",
            {"file_count": round(count), "mean_file_bytes": round(byte_count / count)},
            f"Compact the input into about {target_counts[costs.index]:,.0f} files.",
        )

    excluded = has_small_files | schedule.select_stages(app.listing_stages)
    if costs := StageCosts(schedule, schedule.estimate_savings(overhead_ms * ~excluded[stages])):
        index = costs.index
        yield costs.build_finding(
            "tiny_tasks",
            f"{counts[index]:,.0f} tasks took a median of {format_duration(median_ms[index])} "
            f"for {format_bytes(stage_bytes[index] / counts[index])} each",
            {
                "task_count": round(counts[index]),
                "median_task_ms": round(median_ms[index]),
                "mean_task_bytes": round(stage_bytes[index] / counts[index]),
            },
            *recommend_task_count(schedule, index, target_counts[index]),
        )


def _reassign_costs(costs: StageCosts, values_ms: FloatArray, selected: Mask) -> FloatArray:
    """Move the sum of the `selected` stages' `values_ms` to the costliest stage."""
    return (np.arange(len(values_ms)) == costs.index) * values_ms[selected].sum()


def _count_files(schedule: Schedule, stage_bytes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return by stage the number and size of its files. An RDD has one task for each small file."""
    app = schedule.app
    reads_rdd_files = ~schedule.reads_shuffle & (stage_bytes > 0)
    reads_rdd_files &= ~schedule.select_stages([*app.query_by_stage, *app.cached_shares])
    file_counts = schedule.task_counts * reads_rdd_files
    file_bytes = stage_bytes * reads_rdd_files
    for scan in app.plans.scans:
        if (index := schedule.find_stage(scan.stage_id)) is not None:
            file_counts[index] += scan.file_count
            file_bytes[index] += scan.byte_count or stage_bytes[index]
    return file_counts, file_bytes
