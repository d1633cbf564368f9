"""The settings that were in effect for a stage, and those that would repartition it."""

from math import ceil, floor, log2

from phasecast.readers.spark.application import Application
from phasecast.spark import properties
from phasecast.spark.diagnosis.schedule import Schedule
from phasecast.spark.properties import MIB, format_assignments, format_size, get_quantity

_MAX_PARTITION_COUNT = 100_000
_MIN_SPLIT_BYTES, _MAX_SPLIT_BYTES = MIB, 1024 * MIB


def get_stage_settings(app: Application, stage_id: int) -> dict[str, str]:
    """Return the settings of `app`, as the query of the stage with `stage_id` overrode them."""
    return app.settings | app.query_settings.get(app.query_by_stage.get(stage_id, -1), {})


def is_adaptive(app: Application, stage_id: int) -> bool:
    """Return whether adaptive execution, the default since Spark 3.2, applied to `stage_id`."""
    default = "true" if (app.spark_version or "") >= "3.2" else "false"
    value = get_stage_settings(app, stage_id).get("spark.sql.adaptive.enabled", default)
    return value.lower() == "true"


def recommend_more_memory(app: Application) -> dict[str, str]:
    """Return the setting that doubles the heap in which the tasks of `app` run."""
    name = properties.DRIVER_MEMORY if app.manager == "local" else properties.EXECUTOR_MEMORY
    return {name: format_size(2 * get_quantity(app.settings, name))}


def recommend_task_count(
    schedule: Schedule, stage_index: int, task_count: float
) -> tuple[str, dict[str, str]]:
    """Return how to run the stage at `stage_index` as about `task_count` tasks.

    The result is a sentence, and the settings in it. There are none if the program fixes the count.
    """
    slot_count = int(schedule.slot_counts[stage_index])
    target_count = min(ceil(max(task_count, 1) / slot_count) * slot_count, _MAX_PARTITION_COUNT)
    if settings := _find_partition_settings(schedule, stage_index, target_count):
        return f"Set {format_assignments(settings)}.", settings
    if target_count < schedule.task_counts[stage_index]:
        return f"Use {target_count:,} partitions, for example with coalesce({target_count}).", {}
    return (
        f"Call repartition({target_count}) before this stage's work, and check it for coalesce(), "
        "an unsplittable input such as gzip, or a window without partitionBy()."
    ), {}


def _find_partition_settings(
    schedule: Schedule, stage_index: int, target_count: int
) -> dict[str, str]:
    app, stage_id = schedule.app, int(schedule.stage_ids[stage_index])
    stage, settings = app.stages.get(stage_id), get_stage_settings(app, stage_id)
    if stage_id not in app.query_by_stage or not stage or "Coalesce" in stage.operators:
        return {}
    count, read_bytes = schedule.task_counts[stage_index], schedule.read_bytes
    total_bytes = read_bytes[schedule.get_rows(stage_index)].sum()
    if schedule.reads_shuffle[stage_index]:
        configured_count = get_quantity(settings, properties.PARTITIONS)
        if count == configured_count:
            return {properties.PARTITIONS: str(target_count)}
        # Adaptive execution merges partitions up to the advisory size, and splits none of these.
        advisory_bytes = get_quantity(settings, properties.ADVISORY_SIZE)
        target_bytes = _round_size(total_bytes / target_count)
        is_merged = is_adaptive(app, stage_id) and total_bytes <= 2 * advisory_bytes * count
        if is_merged and 1 < count < configured_count and target_bytes < advisory_bytes:
            return (
                {properties.ADVISORY_SIZE: format_size(target_bytes)}
                if count < target_count
                else {}
            )
        return {}
    scans = [scan for scan in app.plans.scans if scan.stage_id == stage_id]
    file_bytes = sum(scan.byte_count or total_bytes for scan in scans)
    split_bytes = get_quantity(settings, properties.SPLIT_SIZE)
    target_bytes = _round_size(file_bytes / target_count)
    if target_count < count:
        is_effective = target_bytes > split_bytes
    else:  # one task for each file, although files exceed the split size: they can't be split
        is_unsplittable = count <= sum(scan.file_count for scan in scans) and (
            count < schedule.slot_counts[stage_index] or file_bytes / max(count, 1) > split_bytes
        )
        is_effective = target_bytes < split_bytes and not is_unsplittable
    return {properties.SPLIT_SIZE: format_size(target_bytes)} if scans and is_effective else {}


def _round_size(byte_count: float) -> int:
    return int(2 ** floor(log2(min(max(byte_count, _MIN_SPLIT_BYTES), _MAX_SPLIT_BYTES))))
