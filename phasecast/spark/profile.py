"""Features of a run's data flow that are stable across input sizes, settings and Spark versions."""

from collections.abc import Iterable, Mapping

import numpy as np

from phasecast.readers.spark.application import Application

_CANONICAL_NAMES = {
    **dict.fromkeys(("BroadcastHashJoin", "SortMergeJoin", "ShuffledHashJoin"), "Join"),
    **dict.fromkeys(("HashAggregate", "ObjectHashAggregate", "SortAggregate"), "Aggregate"),
    **dict.fromkeys(("FileScan", "BatchScan"), "Scan"),
    **dict.fromkeys(("ShuffleExchange", "TungstenExchange"), "Exchange"),
}
# These depend on adaptive execution, code generation and the Spark version.
_IGNORED_OPERATORS = {
    "AQEShuffleRead",
    "AdaptiveSparkPlan",
    "BroadcastExchange",
    "BroadcastQueryStage",
    "ColumnarToRow",
    "CustomShuffleReader",
    "InputAdapter",
    "Project",
    "ResultQueryStage",
    "ReusedExchange",
    "ShuffleQueryStage",
    "TableCacheQueryStage",
    "WholeStageCodegen",
    "WriteFiles",
    "mapPartitionsInternal",
    "action:run",
}
_METRICS_BY_ROLE = {
    "input": ("input_bytes", "input_records"),
    "shuffle_read": ("shuffle_local_bytes", "shuffle_remote_bytes"),
    "shuffle_write": ("shuffle_write_bytes",),
    "output": ("output_bytes", "output_records"),
}


def extract_operators(app: Application) -> tuple[str, ...]:
    """Return the sorted, canonical names of the operators in the plans and stages of `app`."""
    stages = map(_drop_sql_actions, {stage.operators for stage in app.stages.values()})
    plan_names = {name for plan in set(app.query_operators.values()) for name, _ in plan}
    return canonicalize_operators(plan_names.union(*stages))


def canonicalize_operators(raw_names: Iterable[str]) -> tuple[str, ...]:
    """Sort `raw_names`, merging or dropping those that depend on the settings or the version."""
    names = {_CANONICAL_NAMES.get(name, name) for name in raw_names} - _IGNORED_OPERATORS
    if "Join" in names:  # whether a join sorts depends on the settings
        names.discard("Sort")
    return tuple(sorted(names))


def _drop_sql_actions(operators: frozenset[str]) -> frozenset[str]:
    """A pure SQL stage is named after its action only while adaptive execution is disabled."""
    actions = {name for name in operators if name.startswith("action:")}
    has_rdd_code = any(name[0].islower() for name in operators - actions - _IGNORED_OPERATORS)
    return operators if has_rdd_code or operators == actions else operators - actions


def compute_profile(app: Application, totals: Mapping[str, int]) -> dict[str, float]:
    """Return the share of `app`'s stages in each role, and output-to-input ratios of `totals`."""
    _, stage_indices = np.unique(app.tasks["stage_id"], return_inverse=True)
    profile = {"stages": float(stage_indices.max() + 1)}
    for role, metrics in _METRICS_BY_ROLE.items():
        stage_totals = sum(np.bincount(stage_indices, app.tasks[metric]) for metric in metrics)
        profile[f"{role}_stages"] = float(np.mean(stage_totals > 0))
    for unit in ("bytes", "records"):
        read, shuffled = totals[f"input_{unit}"], totals[f"shuffle_write_{unit}"]
        written = totals[f"output_{unit}"]
        denominator = max(read or shuffled or written, 1)  # a job may generate its input
        profile[f"shuffled_{unit}"] = shuffled / denominator
        profile[f"written_{unit}"] = written / denominator
    profile["cpu_share"] = totals["executor_cpu_time"] / 1e6 / max(totals["executor_run_time"], 1)
    return profile
