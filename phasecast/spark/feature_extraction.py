"""From event logs to `SparkRun` messages."""

import hashlib
from collections import Counter
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from phasecast.readers.spark.application import Application
from phasecast.readers.spark.task_events import METRICS
from phasecast.schemas.findings import MAX_LONG
from phasecast.schemas.spark import SparkRun
from phasecast.spark.descriptor import (
    SERIES_NAMES,
    CurveFitter,
    DescriptorConfig,
    compute_statistics,
    iterate_series,
)
from phasecast.spark.diagnosis.findings import find_problems, is_significant
from phasecast.spark.diagnosis.performance import summarize_performance
from phasecast.spark.diagnosis.schedule import Schedule
from phasecast.spark.jobs import compute_structure
from phasecast.spark.profile import compute_profile, extract_operators
from phasecast.spark.timeline import build_timeline
from phasecast.spark.vectorizer import PROFILE_WEIGHTS


def describe_run(app: Application, config: DescriptorConfig, cluster: str = "spark") -> SparkRun:
    """Extract the features and the findings of one application attempt.

    Args:
        app: The parsed event log.
        config: The polynomials to fit.
        cluster: The cluster's name in the message.
    """
    totals, descriptor, statistics = dict.fromkeys(METRICS, 0), {}, {}
    start_ms, end_ms, fitter = app.start_ms, app.end_ms, CurveFitter(config)
    if task_count := len(app.tasks):
        for name, values in iterate_series(app.tasks):
            descriptor[name], statistics[name] = fitter.fit(values), compute_statistics(values)
            if name in totals:
                totals[name] = int(values.sum())
        start_ms = start_ms or int(app.tasks["launch_ms"].min())
        end_ms = end_ms or int(app.tasks["finish_ms"].max())
    profile = compute_profile(app, totals) if task_count else {}
    # A log can be moved, so one without an application id is identified by its content.
    app_key = app.app_id or hashlib.sha256(repr(totals).encode()).hexdigest()[:16]
    schedule = Schedule(app)
    problems = find_problems(schedule)
    findings = [each for each in problems if is_significant(each, schedule.duration_ms)]
    minor_findings = [each for each in problems if each not in findings]
    return SparkRun(
        cluster=cluster,
        id=f"{app_key}/{app.attempt or 1}/{app.start_timestamp or start_ms}",
        path=app.path,
        app_id=app.app_id,
        attempt=app.attempt,
        name=app.name,
        spark_version=app.spark_version,
        start_ms=start_ms,
        duration_ms=end_ms - start_ms if start_ms and end_ms and 0 < start_ms <= end_ms else None,
        core_s=_compute_core_seconds(app, end_ms),
        complete=app.complete,
        settings=app.settings | _select_query_settings(app),
        tasks=task_count,
        stages=int(profile.get("stages", 0)),
        totals=totals,
        descriptor=descriptor or None,
        statistics=statistics or None,
        profile=profile,
        operators=extract_operators(app),
        outcome=app.outcome,
        source_bytes=_subtract_cache_reads(app, totals["input_bytes"]),
        executors=_compute_peak(app, lambda cores: 1),
        cores=_compute_peak(app, lambda cores: cores),
        structure=compute_structure(app),
        timeline=build_timeline(app) if app.outcome == "succeeded" else [],
        findings=tuple(findings),
        performance=summarize_performance(schedule, minor_findings) if task_count else None,
    )


def has_required_fields(run: SparkRun) -> bool:
    """Return whether `run`, which may come from any producer, has all that clustering reads."""
    tables = (run.descriptor or {}, run.statistics or {})
    has_series = all(len(table.get(name, ())) == 4 for table in tables for name in SERIES_NAMES)
    return not run.tasks or (
        has_series and run.profile.keys() == PROFILE_WEIGHTS.keys() and "input_bytes" in run.totals
    )


def _sum_by_stage(app: Application, metric: str) -> dict[int, float]:
    stage_ids, indices = np.unique(app.tasks["stage_id"], return_inverse=True)
    sums = np.bincount(indices, app.tasks[metric])
    return dict(zip(stage_ids.tolist(), sums.tolist(), strict=True))


def _subtract_cache_reads(app: Application, input_bytes: int) -> int:
    stage_bytes = _sum_by_stage(app, "input_bytes") if app.cached_shares else {}
    cached = sum(
        share * stage_bytes.get(stage_id, 0) for stage_id, share in app.cached_shares.items()
    )
    return min(max(input_bytes - round(cached), 0), MAX_LONG)


def _select_query_settings(app: Application) -> dict[str, str]:
    """Of the values that a setting was given at run time, select the one with most task time."""
    if not app.query_settings:
        return {}
    time_by_query: Counter[int | None] = Counter()
    for stage_id, time_ms in _sum_by_stage(app, "executor_run_time").items():
        time_by_query[app.query_by_stage.get(stage_id)] += round(time_ms)
    time_by_setting: Counter[tuple[str, str]] = Counter()
    for query_id, settings in app.query_settings.items():
        time_by_setting.update(dict.fromkeys(settings.items(), time_by_query[query_id]))
    return dict(sorted(time_by_setting, key=time_by_setting.__getitem__))


def _compute_core_seconds(app: Application, end_ms: int | None) -> float | None:
    if not (app.executors and end_ms):
        return None
    core_ms = (
        executor.cores * max((executor.end_ms or end_ms) - executor.start_ms, 0)
        for executor in app.executors.values()
    )
    return sum(core_ms) / 1000


def _compute_peak(app: Application, get_weight: Callable[[int], int]) -> int | None:
    """Return the maximum over time of the sum of `get_weight(cores)` over live executors."""
    changes = []
    for executor in app.executors.values():
        changes.append((executor.start_ms, get_weight(executor.cores)))
        if executor.end_ms is not None:
            changes.append((executor.end_ms, -get_weight(executor.cores)))
    peak = max(accumulate(change for _, change in sorted(changes)), default=None)
    return peak and min(peak, MAX_LONG)
