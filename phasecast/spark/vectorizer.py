"""Runs as feature vectors. Names, ids, users and paths are never features."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Literal

import numpy as np
from msgspec import Struct, field

from phasecast.schemas.spark import SparkRun
from phasecast.spark.descriptor import SERIES_NAMES, FloatArray
from phasecast.spark.task_behavior import transform_task_behavior

Method = Literal["default", "paper", "base"]

MAX_OPERATORS = 400
PROFILE_WEIGHTS = {
    "stages": 0.25,
    "input_stages": 0.3,
    "shuffle_read_stages": 0.3,
    "shuffle_write_stages": 0.3,
    "output_stages": 0.3,
    "shuffled_bytes": 0.5,
    "shuffled_records": 0.5,
    "written_bytes": 0.5,
    "written_records": 0.5,
    "cpu_share": 0.2,
}
_IS_RATIO = np.array([name.startswith(("shuffled", "written")) for name in PROFILE_WEIGHTS])
_OPERATORS_WEIGHT = 1.0
_DESCRIPTOR_WEIGHT = 0.01
_MAX_SCALED_VALUE = 1e12  # keeps distances finite for a run far outside the fitted range


class RunVectorizer(Struct, kw_only=True, frozen=True):
    """A fitted transform from runs to feature vectors.

    The default method has a fixed scale, so one distance threshold applies to any set of runs.

    Attributes:
        method: The feature set.
        idf: Each operator's inverse document frequency, for the default method.
        minimums: Each feature's minimum, for min-max scaling in the other methods.
        ranges: Each feature's maximum less its minimum.
        task_weight: The weight of the task behavior of simple RDD programs, in the default method.
        selected_columns: The result of feature selection, or None for all columns.
    """

    method: Method
    idf: dict[str, float] = field(default={}, name="rarity")
    minimums: tuple[float, ...] = field(default=(), name="lows")
    ranges: tuple[float, ...] = field(default=(), name="spans")
    selected_columns: tuple[int, ...] | None = field(default=None, name="kept")
    task_weight: float = 0

    def transform(self, runs: Sequence[SparkRun]) -> FloatArray:
        """Return the feature vectors of `runs`, with shape (runs, features)."""
        if self.method == "default":
            blocks = [
                _transform_profiles(runs),
                _OPERATORS_WEIGHT * self._transform_operators(runs),
                _DESCRIPTOR_WEIGHT * _stack_series(runs, "paper"),
            ]
            if self.task_weight:
                blocks.append(self.task_weight * transform_task_behavior(runs))
            return np.concatenate(blocks, axis=1)
        with np.errstate(over="ignore"):
            points: FloatArray = (_stack_series(runs, self.method) - self.minimums) / self.ranges
        points.clip(-_MAX_SCALED_VALUE, _MAX_SCALED_VALUE, out=points)
        return points if self.selected_columns is None else points[:, self.selected_columns]

    def _transform_operators(self, runs: Sequence[SparkRun]) -> FloatArray:
        """Binary TF-IDF. Out-of-vocabulary operators share the last column."""
        column_by_name = {name: column for column, name in enumerate(self.idf)}
        max_idf = max(self.idf.values(), default=1)
        row_by_plan: dict[tuple[str, ...], int] = {}
        row_indices = [row_by_plan.setdefault(run.operators, len(row_by_plan)) for run in runs]
        squares = np.zeros((len(row_by_plan), len(column_by_name) + 1))
        for row, names in zip(squares, row_by_plan, strict=True):
            for name in names:
                row[column_by_name.get(name, -1)] += self.idf.get(name, max_idf) ** 2
        vectors: FloatArray = np.sqrt(squares / np.maximum(squares.sum(axis=1, keepdims=True), 1))
        return vectors[row_indices]


def fit_vectorizer(runs: Sequence[SparkRun], method: Method) -> RunVectorizer:
    """Fit the scaling or the operator vocabulary of `method` to `runs`."""
    if method != "default":
        table = _stack_series(runs, method)
        ranges = np.where(np.ptp(table, axis=0) > 0, np.ptp(table, axis=0), 1)
        return RunVectorizer(
            method=method, minimums=tuple(table.min(axis=0).tolist()), ranges=tuple(ranges.tolist())
        )
    # A document is a distinct plan, not a run, so that an hourly job doesn't lower its own IDF.
    plans = sorted({run.operators for run in runs})
    counts = Counter(chain.from_iterable(plans)).most_common(MAX_OPERATORS)
    idf = {name: float(np.log((1 + len(plans)) / (1 + count)) + 1) for name, count in counts}
    return RunVectorizer(method=method, idf=idf, task_weight=1)


def _transform_profiles(runs: Sequence[SparkRun]) -> FloatArray:
    """Weight the profiles. Ratios are compressed, since small ones shrink as the input grows."""
    rows = [[run.profile.get(name, 0) for name in PROFILE_WEIGHTS] for run in runs]
    table = np.array(rows).clip(0, None)
    table[:, 0] = np.log1p(table[:, 0])
    table[:, _IS_RATIO] = 2 * np.tanh(table[:, _IS_RATIO] ** (1 / 3) / 2)
    table[:, -1] = table[:, -1].clip(0, 1)
    table *= list(PROFILE_WEIGHTS.values())
    return table


def _stack_series(runs: Sequence[SparkRun], method: Method) -> FloatArray:
    tables = ((run.statistics if method == "base" else run.descriptor) or {} for run in runs)
    values = chain.from_iterable(table[name] for table in tables for name in SERIES_NAMES)
    return np.fromiter(values, float).reshape(len(runs), -1)
