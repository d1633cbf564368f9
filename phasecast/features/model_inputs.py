"""The feature vector of the models, computed by the same code in training and inference.

Bundles select inputs by name, so the definition of a name must never change.
"""

from collections.abc import Container, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from phasecast.features.window_history import (
    COLUMN_INDEX,
    COLUMNS,
    Floats,
    count_padding_rows,
    stack_histories,
)
from phasecast.schemas.features import AGGREGATIONS, HOST_FEATURES

FeatureMatrix = NDArray[np.float32]  # (windows, MODEL_INPUTS)

LOOKBACK = 6  # windows
MISSING = -99.0  # below every measured value, so that one tree split isolates it
QUIET_SCALE_S = 5
_FRAMEWORKS = ("mapreduce", "spark", "untyped")

_PEAK_RATIOS = (
    "net_of_peak",
    "last_net_of_peak",
    "disk_read_of_peak",
    "disk_write_of_peak",
    "last_disk_write_of_peak",
)
_TASK_WORKER_COLUMNS = ("map_workers", "shuffle_workers", "reduce_workers", "spark_task_workers")

_LINEAR_FEATURES = (
    "cpu_pct",
    *(f"{aggregation}_cpu_pct" for aggregation in AGGREGATIONS),
    "cpu_imbalance_pct",
    "mem_active_pct",
    "last_mem_active_pct",
    "mapreduce_progress_pct",
    "start_delay_rsd",
    "run_time_rsd",
    "working_cpu_pct",
    "working_first_cpu_pct",
    "working_last_cpu_pct",
    "working_lowest_cpu_pct",
    "cpu_of_peak",
    "mapreduce_lead_of_peak",
    "mapreduce_paused_at_half",
    "mapreduce_launch_pct",
)
_LOG_SCALES = {  # each feature is transformed to log1p(value / scale)
    "iowait_pct": 1,
    "net_read_bytes_per_s": 1e4,
    "net_write_bytes_per_s": 1e4,
    **{f"{aggregation}_net_read_bytes_per_s": 1e4 for aggregation in AGGREGATIONS},
    "disk_read_bytes_per_s": 1e5,
    "disk_write_bytes_per_s": 1e5,
    **{f"{aggregation}_disk_write_bytes_per_s": 1e5 for aggregation in AGGREGATIONS},
    "newest_net_read_bytes": 1e6,
    "newest_disk_write_bytes": 1e6,
    "spark_net_read_bytes": 1e6,
    "spark_disk_write_bytes": 1e6,
    "cpu_pct.variance": 1,
    "net_read_bytes_per_s.variance": 1e8,
    "disk_write_bytes_per_s.variance": 1e10,
    "working_iowait_pct": 1,
    **dict.fromkeys(_PEAK_RATIOS, 0.01),
    "quiet_s": QUIET_SCALE_S,
    **{f"{app}_{rate}_peak_s": 1 for app in ("newest", "spark") for rate in ("net", "disk_write")},
    "working_apps": 1,
    "spark_mean_working_s": 1,
    "mapreduce_stalled_s": 1,
    "start_delay_ms": 100,
    "run_time_ms": 1000,
    "apps_started": 1,
    "apps_finished": 1,
    "since_app_finished_s": 1,
    "since_worker_started_s": 1,
    "since_worker_finished_s": 1,
    **{
        f"{framework}_{suffix}": 1
        for framework in _FRAMEWORKS[:2]
        for suffix in ("apps", "age_s", "working_s")
    },
}
_WORKER_COLUMNS = tuple(f"{framework}_workers" for framework in _FRAMEWORKS)
# Container counts enter only as ratios, which are independent of the cluster's size.
_RATIOS = {  # name: (numerator columns, denominator columns)
    "started_share": (["containers_started"], ["containers_started", "running_containers"]),
    "finished_share": (["containers_finished"], ["containers_finished", "running_containers"]),
    "pending_share": (["pending_containers"], ["pending_containers", "running_containers"]),
    "mapreduce_share": (["mapreduce_workers"], _WORKER_COLUMNS),
    "spark_share": (["spark_workers"], _WORKER_COLUMNS),
    "mapreduce_of_peak": (["mapreduce_workers"], ["mapreduce_peak_workers"]),
    "spark_of_peak": (["spark_workers"], ["spark_peak_workers"]),
    "workers_of_peak": (
        _WORKER_COLUMNS,
        [f"{framework}_peak_workers" for framework in _FRAMEWORKS],
    ),
    **{f"{name}_share": ([name], _TASK_WORKER_COLUMNS) for name in _TASK_WORKER_COLUMNS},
    "started_per_host": (["containers_started"], ["hosts"]),
    "finished_per_host": (["containers_finished"], ["hosts"]),
}

BASE_FEATURES = (*_LINEAR_FEATURES, *_LOG_SCALES, *_RATIOS, "apps", "age_s", "working_s")
_LOAD_FEATURES = (
    "cpu_pct",
    "lowest_cpu_pct",
    "iowait_pct",
    "net_read_bytes_per_s",
    "disk_read_bytes_per_s",
    "disk_write_bytes_per_s",
    "working_cpu_pct",
    "working_lowest_cpu_pct",
    "net_of_peak",
    "disk_read_of_peak",
    "disk_write_of_peak",
)
MODEL_INPUTS = (
    # Each base feature, its last two differences, and its deviation from the previous 3 windows
    *(
        f"{name}{suffix}"
        for suffix in ("", ".diff", ".diff_lag1", ".delta_from_mean")
        for name in BASE_FEATURES
    ),
    # The mean, minimum and maximum of each load feature over `LOOKBACK` windows
    *(f"{name}.{suffix}" for suffix in ("mean", "low", "high") for name in _LOAD_FEATURES),
)

# The base features that depend on neither the hardware nor the number of hosts.
PORTABLE_HOST_FEATURES = (
    *(name for name in HOST_FEATURES if name.startswith("working_")),
    "cpu_of_peak",
    *_PEAK_RATIOS,
    "quiet_s",
)
PORTABLE_FEATURES = (
    *PORTABLE_HOST_FEATURES,
    *(
        name
        for name in BASE_FEATURES
        if name not in HOST_FEATURES and not name.endswith((".variance", "_bytes", "_per_host"))
    ),
)


def _select_inputs(base_features: Container[str]) -> tuple[str, ...]:
    """Times and durations get no differences, and YARN's features only the latest one."""

    def is_selected(base: str, suffix: str) -> bool:
        if base.endswith(("_s", "_rsd", "_ms", "_half", "launch_pct")):
            return not suffix
        return suffix != "diff_lag1" if base in HOST_FEATURES else suffix in ("", "diff")

    parts = ((name, *name.partition(".")[::2]) for name in MODEL_INPUTS)
    return tuple(
        name for name, base, suffix in parts if base in base_features and is_selected(base, suffix)
    )


HOST_INPUTS = _select_inputs(PORTABLE_HOST_FEATURES)
# Caches and object stores make disk rates the least portable metric, so YARN's data replaces them.
YARN_INPUTS = tuple(name for name in _select_inputs(PORTABLE_FEATURES) if "disk" not in name)


def _get_column_indices(names: Iterable[str]) -> NDArray[np.intp]:
    return np.array([COLUMN_INDEX[name] for name in names])


def _build_sum_matrix(groups: Iterable[Sequence[str]]) -> Floats:
    """Return the (COLUMNS, groups) matrix that sums the columns named in each of `groups`."""
    return np.column_stack([np.isin(COLUMNS, group) for group in groups]).astype(float)


_INPUT_INDEX = {name: index for index, name in enumerate(MODEL_INPUTS)}
_LINEAR_INDICES = _get_column_indices(_LINEAR_FEATURES)
_LOG_INDICES = _get_column_indices(_LOG_SCALES)
_LOG_DIVISORS = np.array(list(_LOG_SCALES.values()), dtype=float)
_LOAD_INDICES = np.array([BASE_FEATURES.index(name) for name in _LOAD_FEATURES])
_NUMERATORS, _DENOMINATORS = map(_build_sum_matrix, zip(*_RATIOS.values(), strict=True))
_NUMERATOR_INDICES = _get_column_indices(numerator[0] for numerator, _ in _RATIOS.values())
_APP_COUNT_INDICES, _AGE_INDICES, _WORKING_TIME_INDICES = (
    _get_column_indices(f"{framework}_{suffix}" for framework in _FRAMEWORKS)
    for suffix in ("apps", "age_s", "working_s")
)


def transform_features(rows: Floats) -> Floats:
    """Map `rows` (windows, COLUMNS) to (windows, BASE_FEATURES), with NaN for missing values."""
    rows = np.clip(rows, 0, 1e30)
    zero_filled = np.where(rows == rows, rows, 0)
    ratios = (zero_filled @ _NUMERATORS) / np.maximum(zero_filled @ _DENOMINATORS, 1)
    all_frameworks = (
        rows[:, _APP_COUNT_INDICES].sum(axis=1),
        np.fmin.reduce(rows[:, _AGE_INDICES], axis=1),
        np.fmin.reduce(rows[:, _WORKING_TIME_INDICES], axis=1),
    )
    blocks = (
        rows[:, _LINEAR_INDICES],
        np.log1p(rows[:, _LOG_INDICES] / _LOG_DIVISORS),
        ratios + 0 * rows[:, _NUMERATOR_INDICES],  # NaN where the numerator is missing
        np.log1p(all_frameworks).T,
    )
    return np.concatenate(blocks, axis=1)


def build_feature_matrix(histories: Sequence[bytes]) -> FeatureMatrix:
    """Return the `MODEL_INPUTS` of each of `histories`' last window, with `MISSING` for NaN."""
    rows = stack_histories(histories, LOOKBACK)
    steps = np.maximum(np.arange(LOOKBACK)[:, None], count_padding_rows(rows))  # pad with the first
    rows = rows[np.arange(len(rows)), steps].reshape(-1, len(COLUMNS))
    history = transform_features(rows).reshape(LOOKBACK, len(histories), -1)
    current, loads = history[-1], history.take(_LOAD_INDICES, axis=2)
    differences = (
        current - history[-2],
        history[-2] - history[-3],
        current - (history[-4] + history[-3] + history[-2]) / 3,
    )
    aggregates = (loads.sum(axis=0) / LOOKBACK, np.fmin.reduce(loads), np.fmax.reduce(loads))
    values = np.concatenate((current, *differences, *aggregates), axis=1)
    return np.where(values == values, values, MISSING).astype(np.float32)


def get_feature_indices(names: Iterable[str]) -> NDArray[np.intp]:
    """Return the indices of `names` in `MODEL_INPUTS`, of which `BASE_FEATURES` is a prefix."""
    return np.array([_INPUT_INDEX[name] for name in names], dtype=np.intp)
