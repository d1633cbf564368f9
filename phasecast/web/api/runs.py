"""The endpoints for finished Spark runs, recurring jobs and families."""

from typing import Annotated

from msgspec import Meta, Struct

from phasecast.schemas.findings import Finding, Performance
from phasecast.spark.tuning.advice import Advice, recommend_next_run
from phasecast.web.api.endpoint import Page, Paging, Parameters, Search, require_item
from phasecast.web.families import FamilyRow, MapPoint
from phasecast.web.result_store import ResultStore
from phasecast.web.runs import JobRow, RunRow

_MAX_JOB_RUNS, _MAX_TUNED_RUNS, _MAX_REGRESSIONS = 500, 60, 20


class RunSearch(Search, kw_only=True, frozen=True):
    """The filters of the list of runs."""

    family: Annotated[int | None, Meta(description="Only the members of this family.")] = None
    job: Annotated[str | None, Meta(description="Only the runs of this job.")] = None


class IdParameters(Parameters, kw_only=True, frozen=True):
    """One run or job."""

    id: Annotated[str, Meta(description="The id from the list.")]


class FamilyParameters(Parameters, kw_only=True, frozen=True):
    """One family."""

    id: Annotated[int, Meta(description="The id from the list.")]


class RunDetail(Struct, frozen=True):
    """One `run`. The other fields are as in its `spark_run` message, with any regression added."""

    run: RunRow
    findings: tuple[Finding, ...] | None
    performance: Performance | None
    settings: dict[str, str]


class Regression(Struct, frozen=True):
    """A `run` that was much slower than its job's others, and that `finding`."""

    run: RunRow
    finding: Finding


class JobDetail(Struct, frozen=True):
    """One `job`, its latest 500 `runs` and 20 `regressions`, and `advice` for each objective."""

    job: JobRow
    runs: list[RunRow]
    regressions: list[Regression]
    advice: list[Advice]


def list_runs(store: ResultStore, parameters: RunSearch) -> Page[RunRow]:
    """The latest 10,000 finished Spark runs, newest first."""
    return parameters.select_page(
        [
            row
            for row in reversed(store.runs.get_snapshot().index.rows.values())
            if parameters.family in (None, row.family)
            and parameters.job in (None, row.job)
            and parameters.matches_any(row.name, row.app_id, row.path)
        ]
    )


def get_run(store: ResultStore, parameters: IdParameters) -> RunDetail:
    """One run's findings, longest stages and settings."""
    index = store.runs.get_snapshot().index
    run = require_item(index.runs, parameters.id, "run")
    return RunDetail(index.rows[run.id], run.findings, run.performance, run.settings)


def list_jobs(store: ResultStore, parameters: Search) -> Page[JobRow]:
    """The recurring Spark jobs, the one that ran last first."""
    index = store.runs.get_snapshot().index
    jobs = [job for job in map(index.summarize_job, index.jobs) if parameters.matches_any(job.name)]
    return parameters.select_page(sorted(jobs, key=lambda job: -(job.last_start_ms or 0)))


def get_job(store: ResultStore, parameters: IdParameters) -> JobDetail:
    """One job's runs and regressions, and the settings for its next run."""
    index = store.runs.get_snapshot().index
    runs = [index.runs[run_id] for run_id in require_item(index.jobs, parameters.id, "job")]
    regressions = [
        Regression(index.rows[run.id], finding)
        for run in reversed(runs)
        for finding in run.findings or ()
        if finding.kind == "regression"
    ]
    ended = [run for run in runs if run.outcome != "unknown"][-_MAX_TUNED_RUNS:]
    return JobDetail(
        index.summarize_job(parameters.id),
        [index.rows[run.id] for run in runs[-_MAX_JOB_RUNS:]],
        regressions[:_MAX_REGRESSIONS],
        [recommend_next_run(ended, "time"), recommend_next_run(ended, "cost")] if ended else [],
    )


def list_families(store: ResultStore, parameters: Paging) -> Page[FamilyRow]:
    """The families of Spark runs, the largest first."""
    return parameters.select_page(store.runs.get_snapshot().families)


def get_family(store: ResultStore, parameters: FamilyParameters) -> FamilyRow:
    """One family. `/runs?family=` lists its members."""
    families = {family.id: family for family in store.runs.get_snapshot().families}
    return require_item(families, parameters.id, "family")


def list_map_points(store: ResultStore, parameters: Paging) -> Page[MapPoint]:
    """A sample of up to 1,700 runs in two dimensions, where similar runs are close together."""
    return parameters.select_page(store.runs.get_snapshot().map)
