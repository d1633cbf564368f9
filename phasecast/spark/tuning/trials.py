"""What a job's runs show about each configuration that they used."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf, log
from statistics import median

from phasecast.schemas.spark import SparkRun
from phasecast.spark.jobs import compute_size_ratio
from phasecast.spark.tuning.configuration import (
    Configuration,
    Objective,
    has_dynamic_allocation,
)

_MIN_NOISE, _PRIOR_NOISE = 0.02, 0.05
_MAX_RUNS_PER_TRIAL = 5


@dataclass(frozen=True)
class Trial:
    """A `configuration`, its `runs` in order, and their median `duration_ms` and `score`.

    A configuration that never succeeded has the score infinity. Lower is better.
    """

    configuration: Configuration
    runs: Sequence[SparkRun]
    duration_ms: float
    score: float

    def get_latest_success(self) -> SparkRun:
        """Return the latest run that did not fail, or else the latest."""
        return max(self.runs, key=lambda run: (run.outcome != "failed", run.start_ms or 0))


def build_trials(runs: Sequence[SparkRun], objective: Objective) -> tuple[list[Trial], float]:
    """Group `runs`, which are in order, by configuration. Also return their relative noise.

    Durations are scaled to the input size of the last successful run. A failure that more memory
    would fix disqualifies its configuration. Any other does so only if it has no success.
    """
    successes = [run for run in runs if run.outcome == "succeeded"]
    runs_by_configuration = defaultdict(list)
    for run in runs:
        runs_by_configuration[Configuration.from_run(run)].append(run)
    trials, differences = [], list[float]()
    for configuration, group in runs_by_configuration.items():
        measured = [run for run in group if run.outcome == "succeeded"][-_MAX_RUNS_PER_TRIAL:]
        durations_ms = [_scale_duration(run, successes[-1]) for run in measured]
        if not measured or get_failure_settings(group[-1]):
            trials.append(Trial(configuration, group, inf, inf))
            continue
        differences += [abs(log(first / second)) for first, second in pairwise(durations_ms)]
        prices = [
            _compute_price(run, configuration) if objective == "cost" else 1 for run in measured
        ]
        score = median(ms * price for ms, price in zip(durations_ms, prices, strict=True))
        trials.append(Trial(configuration, group, median(durations_ms), score))
    # For normal noise, the median difference of two runs is 0.95 standard deviations.
    return trials, max(median([*differences, _PRIOR_NOISE, _PRIOR_NOISE]), _MIN_NOISE)


def get_failure_settings(run: SparkRun) -> dict[str, str]:
    """Return the settings that would fix the failure of `run`, if it has one that they can."""
    return next((each.settings for each in run.findings or () if each.kind == "failure"), {})


def _scale_duration(run: SparkRun, reference: SparkRun) -> float:
    """Stages grow with the input, and the driver's time does not."""
    duration_ms = max(run.duration_ms or 0, 1)
    driver_ms = min(run.performance.driver_ms, duration_ms) if run.performance else 0
    return driver_ms + (duration_ms - driver_ms) * compute_size_ratio(reference, run)


def _compute_price(run: SparkRun, configuration: Configuration) -> float:
    """Under dynamic allocation a run holds fewer executors than its peak."""
    held_share = (
        (run.core_s or 0) * 1000 / max((run.duration_ms or 0) * configuration.slot_count, 1)
    )
    is_dynamic = has_dynamic_allocation(run)
    return configuration.price * (held_share if is_dynamic and held_share > 0 else 1)
