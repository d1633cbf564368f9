"""The fields that are read from task-end events. Metrics that Spark 1.x lacks default to 0."""

import struct
from typing import Any

from phasecast.readers.spark.events import Event
from phasecast.schemas.spark import Long


class Input(Event, frozen=True):
    """A task's reads from data sources and from cached RDDs."""

    bytes_read: Long = 0
    records_read: Long = 0


class Output(Event, frozen=True):
    """A task's writes to data sinks."""

    bytes_written: Long = 0
    records_written: Long = 0


class ShuffleRead(Event, frozen=True):
    """A task's shuffle reads."""

    remote_blocks_fetched: Long = 0
    local_blocks_fetched: Long = 0
    fetch_wait_time: Long = 0
    remote_bytes_read: Long = 0
    remote_bytes_read_to_disk: Long = 0
    local_bytes_read: Long = 0
    total_records_read: Long = 0


class ShuffleWrite(Event, frozen=True):
    """A task's shuffle writes."""

    shuffle_bytes_written: Long = 0
    shuffle_write_time: Long = 0
    shuffle_records_written: Long = 0


class Metrics(Event, frozen=True):
    """The "Task Metrics" object. Fields are in Spark's order, which msgspec decodes fastest."""

    executor_deserialize_time: Long = 0
    executor_deserialize_cpu_time: Long = 0
    executor_run_time: Long = 0
    executor_cpu_time: Long = 0
    peak_execution_memory: Long = -1  # before Spark 3 it is only among the accumulables
    result_size: Long = 0
    jvm_gc_time: Long = 0
    result_serialization_time: Long = 0
    memory_bytes_spilled: Long = 0
    disk_bytes_spilled: Long = 0
    shuffle_read_metrics: ShuffleRead = ShuffleRead()
    shuffle_write_metrics: ShuffleWrite = ShuffleWrite()
    input_metrics: Input = Input()
    output_metrics: Output = Output()


class TaskInfo(Event, frozen=True, kw_only=True):
    """A task attempt's id, its `index` in its stage, where it ran, and its timestamps."""

    task_id: Long
    index: Long = -1
    launch_time: Long
    executor_id: str = ""
    host: str = ""
    finish_time: Long


class TaskEndReason(Event, frozen=True):
    """Why a task attempt ended. Which of the texts is present depends on `reason`."""

    reason: str = "Success"
    class_name: str | None = None
    description: str | None = None
    full_stack_trace: str | None = None
    message: str | None = None
    loss_reason: str | None = None


class TaskEnd(Event, frozen=True, kw_only=True):
    """SparkListenerTaskEnd. A resubmitted task, or one of a lost executor, has no metrics."""

    stage_id: Long
    task_end_reason: TaskEndReason = TaskEndReason()
    task_info: TaskInfo
    task_metrics: Metrics | None = None


SUCCEEDED, KILLED, FAILED = range(3)
STATUS_BY_REASON = {"Success": SUCCEEDED, "TaskKilled": KILLED, "TaskCommitDenied": KILLED}
METRICS = (  # the paper's table 1
    "executor_run_time",
    "executor_cpu_time",
    "deserialize_time",
    "deserialize_cpu_time",
    "result_size",
    "gc_time",
    "result_serialization_time",
    "memory_bytes_spilled",
    "disk_bytes_spilled",
    "peak_execution_memory",
    "input_bytes",
    "input_records",
    "output_bytes",
    "output_records",
    "shuffle_read_records",
    "shuffle_remote_blocks",
    "shuffle_local_blocks",
    "shuffle_remote_bytes",
    "shuffle_local_bytes",
    "shuffle_remote_bytes_to_disk",
    "shuffle_fetch_wait_time",
    "shuffle_write_bytes",
    "shuffle_write_records",
    "shuffle_write_time",
)
TASK_COLUMNS = (
    *("task_id", "launch_ms", "finish_ms", "stage_id", "index"),
    *("executor_index", "status", "has_metrics"),
    *METRICS,
)
_NO_METRICS = Metrics()
_pack_row = struct.Struct(f"={len(TASK_COLUMNS)}q").pack


def pack_task_row(task: TaskEnd, executor_index: int, status: int, peak_bytes: int) -> bytes:
    """Pack `task`, its `executor_index`, `status` and `peak_bytes` as int64 `TASK_COLUMNS`."""
    metrics = task.task_metrics or _NO_METRICS
    info, inputs, outputs = task.task_info, metrics.input_metrics, metrics.output_metrics
    reads, writes = metrics.shuffle_read_metrics, metrics.shuffle_write_metrics
    return _pack_row(
        info.task_id,
        info.launch_time,
        info.finish_time,
        task.stage_id,
        info.index,
        executor_index,
        status,
        metrics is not _NO_METRICS,
        metrics.executor_run_time,
        metrics.executor_cpu_time,
        metrics.executor_deserialize_time,
        metrics.executor_deserialize_cpu_time,
        metrics.result_size,
        metrics.jvm_gc_time,
        metrics.result_serialization_time,
        metrics.memory_bytes_spilled,
        metrics.disk_bytes_spilled,
        peak_bytes,
        inputs.bytes_read,
        inputs.records_read,
        outputs.bytes_written,
        outputs.records_written,
        reads.total_records_read,
        reads.remote_blocks_fetched,
        reads.local_blocks_fetched,
        reads.remote_bytes_read,
        reads.local_bytes_read,
        reads.remote_bytes_read_to_disk,
        reads.fetch_wait_time,
        writes.shuffle_bytes_written,
        writes.shuffle_records_written,
        writes.shuffle_write_time,
    )


class Accumulable(Event, frozen=True):
    """One accumulator's `name` and `update`, either of which can be any JSON."""

    name: Any = None
    update: Any = None


class Accumulables(Event, frozen=True):
    """The accumulators of a "Task Info" object."""

    accumulables: list[Accumulable] | None = None


class TaskAccumulables(Event, frozen=True):
    """SparkListenerTaskEnd, reduced to its accumulators."""

    task_info: Accumulables
