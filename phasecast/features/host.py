"""A window's host features, from its raw samples."""

from collections.abc import Sequence
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phasecast.features.packed_samples import (
    FIRST_METRIC_COLUMN,
    HOST_COLUMN,
    METRICS,
    ROW_BYTES,
    unpack_samples,
)
from phasecast.schemas.features import AGGREGATIONS, SAMPLED_FEATURES
from phasecast.schemas.results import SampleStatistics

# The memory total is replaced in place by the active percentage.
_MEAN_FEATURES = tuple(name.replace("mem_total_bytes", "mem_active_pct") for name in METRICS)
_CPU, _IOWAIT, _MEM_ACTIVE, _MEM_PCT = range(4)
_SAMPLED_INDICES = np.array([_MEAN_FEATURES.index(name) for name in SAMPLED_FEATURES])
_AGGREGATED_FEATURES = [f"{prefix}_{name}" for prefix in AGGREGATIONS for name in SAMPLED_FEATURES]
_WORKING_FEATURES = (*_MEAN_FEATURES, *_AGGREGATED_FEATURES)
_VALUE_FEATURES = (
    *_WORKING_FEATURES,
    "last_mem_active_pct",
    "cpu_imbalance_pct",
    "busiest_host_pct",
)
_MIN_WORKING_PCT = 20
_Floats = NDArray[np.float64]


class HostFeatures(NamedTuple):
    """One window's aggregates.

    Attributes:
        host_count: The number of hosts that reported.
        values: The features, which are means over all hosts.
        statistics: The statistics of each mean.
        working: The means over the working hosts: those whose CPU plus I/O wait is at least
            `_MIN_WORKING_PCT`, or half of the busiest host's.
    """

    host_count: int
    values: dict[str, float]
    statistics: dict[str, SampleStatistics]
    working: dict[str, float]


def compute_host_features(windows: Sequence[bytes]) -> list[HostFeatures]:
    """Aggregate the packed rows of each of `windows`.

    Every host has the same weight, whatever its sampling interval.
    """
    row_counts = [len(rows) // ROW_BYTES for rows in windows if rows]
    with np.errstate(all="ignore"):  # a metric that a host lacks becomes 0 / 0, and is ignored
        tables = _aggregate_windows(b"".join(windows), row_counts) if row_counts else ()
    features = (
        map(_name_aggregates, *(table.T.tolist() for table in tables)) if tables else iter(())
    )
    return [next(features) if rows else HostFeatures(0, {}, {}, {}) for rows in windows]


def _aggregate_windows(rows: bytes, row_counts: list[int]) -> tuple[NDArray[Any], ...]:
    """Return the arguments of `_name_aggregates`, with the windows on the last axis."""
    samples = unpack_samples(rows)
    window_indices, hosts = (
        np.repeat(np.arange(len(row_counts)), row_counts),
        samples[:, HOST_COLUMN],
    )
    keys = window_indices * (hosts.max() + 1) + hosts
    order = keys.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))  # of each host in each window
    host_counts = np.bincount(window_indices[starts])
    first_hosts = host_counts.cumsum() - host_counts
    metrics = samples.T[FIRST_METRIC_COLUMN:].take(order, axis=1)
    values, counts, variances = _aggregate_hosts(metrics, starts)

    def average_hosts(table: _Floats) -> _Floats:
        return _compute_segment_means(table, first_hosts)[0]

    means, cpu_pct = average_hosts(values), values[_CPU]
    cpu_variance = average_hosts((cpu_pct - means[_CPU].repeat(host_counts)) ** 2)
    loads = cpu_pct + np.fmax(values[_IOWAIT], 0)
    busiest_pct = np.fmax.reduceat(loads, first_hosts)
    is_working = loads >= np.minimum(busiest_pct / 2, _MIN_WORKING_PCT).repeat(host_counts)
    return (
        host_counts,
        np.vstack((means, np.sqrt(cpu_variance), busiest_pct)),
        average_hosts(counts),
        average_hosts(variances),
        average_hosts(np.where(is_working, values[: len(_WORKING_FEATURES)], nan)),
    )


def _aggregate_hosts(
    metrics: _Floats, starts: NDArray[np.intp]
) -> tuple[_Floats, _Floats, _Floats]:
    """Reduce `metrics`, whose columns are samples, to one column for each of the hosts' `starts`.

    Returns:
        `_WORKING_FEATURES` and the last memory percentage, then the count and the variance of each
        of `_MEAN_FEATURES`. All are NaN where a host lacks the metric.
    """
    sample_counts = np.diff(starts, append=metrics.shape[1])
    last_indices = starts + sample_counts - 1
    mem_pct = metrics[_MEM_PCT]
    np.divide(100 * metrics[_MEM_ACTIVE], mem_pct, out=mem_pct)
    mem_pct[mem_pct > 1e3] = nan
    means, counts = _compute_segment_means(metrics, starts)
    squares = np.fmax((metrics - means.repeat(sample_counts, axis=1)) ** 2, 0)
    variances = np.add.reduceat(squares, starts, axis=1) / np.maximum(counts - 1, 1)
    sampled = metrics.take(_SAMPLED_INDICES, axis=0)
    values = (
        means,
        sampled.take(starts, axis=1),
        sampled.take(last_indices, axis=1),
        np.fmin.reduceat(sampled, starts, axis=1),
        np.fmax.reduceat(sampled, starts, axis=1),
        mem_pct.take(last_indices),
    )
    return np.vstack(values), counts + 0 * means, variances + 0 * means


def _compute_segment_means(values: _Floats, starts: NDArray[np.intp]) -> tuple[_Floats, _Floats]:
    """Return the mean and the count of the measured `values` from each of `starts` to the next."""
    is_measured = values == values
    counts = np.add.reduceat(is_measured, starts, axis=-1, dtype=float)
    return np.add.reduceat(np.where(is_measured, values, 0), starts, axis=-1) / counts, counts


def _name_aggregates(
    host_count: int,
    values: list[float],
    counts: list[float],
    variances: list[float],
    working_values: list[float],
) -> HostFeatures:
    """Name the measured values. The working hosts' network reads and writes are also summed."""
    working = _name_values(_WORKING_FEATURES, working_values)
    rates = [working[n] for n in ("net_read_bytes_per_s", "net_write_bytes_per_s") if n in working]
    if rates:
        working["net_bytes_per_s"] = sum(rates)
    statistics = {
        name: SampleStatistics(count, variance)
        for name, count, variance in zip(_MEAN_FEATURES, counts, variances, strict=True)
        if count > 0
    }
    return HostFeatures(host_count, _name_values(_VALUE_FEATURES, values), statistics, working)


def _name_values(names: Sequence[str], values: list[float]) -> dict[str, float]:
    return {name: value for name, value in zip(names, values, strict=True) if value == value}
