"""What the tasks of a simple RDD program do to each record, where its operators say little."""

from collections.abc import Sequence

import numpy as np

from phasecast.schemas.spark import SparkRun
from phasecast.spark.descriptor import FloatArray

MAX_SIMPLE_STAGES = 3
# Each feature is weight x log10(1 + numerator / denominator / unit), of the run's totals. Record
# sizes are the most stable: an aggregation's output ratio shrinks as its input grows.
_FEATURES = (
    ("input_bytes", "input_records", 1, 0.8),
    ("output_bytes", "output_records", 1, 1.2),
    ("executor_cpu_time", "input_bytes", 10, 0.2),  # nanoseconds
    ("executor_cpu_time", "executor_run_time", 1e5, 0.5),  # over milliseconds
)


def transform_task_behavior(runs: Sequence[SparkRun]) -> FloatArray:
    """Return each of `runs`' features, which are zero unless it is a simple RDD program."""
    table = np.zeros((len(runs), len(_FEATURES)))
    for row, run in zip(table, runs, strict=True):
        if _is_simple_program(run):
            totals = run.totals
            row[:] = [
                max(totals.get(numerator, 0), 0) / totals[denominator] / unit
                if totals.get(denominator, 0) > 0
                else 0
                for numerator, denominator, unit, _ in _FEATURES
            ]
    weighted: FloatArray = np.log10(1 + table) * [weight for *_, weight in _FEATURES]
    return weighted


def _is_simple_program(run: SparkRun) -> bool:
    """SQL operators are capitalized, and RDD operators are not."""
    return run.stages <= MAX_SIMPLE_STAGES and not any(name[:1].isupper() for name in run.operators)
