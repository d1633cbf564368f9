"""Finish times on event logs. Each run is estimated only from those that ended before."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from phasecast.features.job_names import mask_name
from phasecast.finish.scoring import SCORED_SHARES, Trial
from phasecast.readers.spark.application import Application
from phasecast.readers.spark.layouts import find_logs_at
from phasecast.readers.spark.unfinished import read_application_until
from phasecast.schemas.spark import SparkRun
from phasecast.spark.catalog import Catalog, open_catalog
from phasecast.spark.prediction import predict_finish


def run_finish_trials(runs: Sequence[SparkRun]) -> Iterator[Trial]:
    """Estimate each successful one of `runs` from its log and the others."""
    runs = sorted((run for run in runs if run.timeline), key=lambda run: run.start_ms or 0)
    with open_catalog(Path(":memory:")) as catalog:
        catalog.add_runs(runs)
        yield from _run_trials(runs, catalog)


def _run_trials(runs: Sequence[SparkRun], catalog: Catalog) -> Iterator[Trial]:
    for run in runs:
        if not (run.start_ms and run.duration_ms and (logs := find_logs_at(run.path))):
            continue
        name = mask_name(run.name or "")
        for share in SCORED_SHARES:
            at_ms = run.start_ms + int(share * run.duration_ms)
            app, pending_count = read_application_until(logs[0], at_ms)
            result = predict_finish(app, pending_count, at_ms, catalog)
            finish_ms, low_ms, high_ms = (
                result.finish_ms,
                result.finish_low_ms,
                result.finish_high_ms,
            )
            yield Trial(
                share,
                at_ms,
                run.start_ms,
                run.start_ms + run.duration_ms,
                (finish_ms, low_ms, high_ms) if finish_ms and low_ms and high_ms else None,
                bool(result.late),
                _compute_task_share(app, at_ms),
                [
                    other.duration_ms
                    for other in runs
                    if other.duration_ms
                    and mask_name(other.name or "") == name
                    and (other.start_ms or 0) + other.duration_ms <= at_ms
                ],
            )


def _compute_task_share(app: Application, at_ms: int) -> float | None:
    total_count = sum(span.task_count for span in app.stage_spans.values())
    return (
        min(int((app.tasks["finish_ms"] <= at_ms).sum()) / total_count, 1) if total_count else None
    )
