"""A run's nearest neighbours, and the settings of its job's best runs."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from phasecast.schemas.spark import Family, Outcome, SparkRun
from phasecast.spark.assignment import assign_families, count_families_by_app
from phasecast.spark.clustering import Clustering
from phasecast.spark.explanations import explain_similarity
from phasecast.spark.jobs import MAX_SIZE_RATIO, find_job_runs


class Neighbour(Struct, frozen=True):
    """A similar run: its identity, `family`, `distance`, shared features (`why`) and `outcome`."""

    app_id: str | None
    name: str | None
    path: str
    family: int | None
    distance: float
    why: str
    outcome: Outcome


class BestRun(Struct, kw_only=True, frozen=True):
    """A run to take settings from. `input_bytes` is its `source_bytes`; the rest is as in it."""

    id: str
    app_id: str | None
    attempt: str | None
    name: str | None
    path: str
    start_ms: int | None
    input_bytes: int
    duration_ms: int | None
    core_s: float | None
    executors: int | None
    cores: int | None
    settings: dict[str, str]


class Recommendation(Struct, frozen=True):
    """The result of `spark similar`.

    Attributes:
        run: The family of the given run.
        nearest: Its neighbours among all runs.
        fastest: Of its job's successful runs on input of comparable size, the shortest.
        cheapest: Of the same runs, the one with the fewest core-seconds.
        reason: Why there is neither, if so.
    """

    run: Family
    nearest: list[Neighbour]
    fastest: BestRun | None
    cheapest: BestRun | None
    reason: str | None


def recommend_settings(
    run: SparkRun, runs: Sequence[SparkRun], clustering: Clustering, count: int
) -> Recommendation:
    """Compare one run with a catalog.

    Args:
        run: A run that has tasks. It need not be among `runs`.
        runs: The catalog's runs, or at least the namesakes and nearest neighbours of `run`.
        clustering: The catalog's clustering.
        count: The number of neighbours to return.
    """
    [assignment] = assign_families([run], clustering, count_families_by_app(runs, clustering))
    others = [other for other in runs if other.id != run.id]
    job_runs = find_job_runs(run, runs)
    fastest, cheapest = select_best_runs(job_runs, run.source_bytes or 0)
    reason = None if fastest or cheapest else _explain_missing_advice(run, job_runs, others)
    nearest = _find_neighbours(run, others, clustering, count)
    return Recommendation(assignment, nearest, fastest, cheapest, reason)


def select_best_runs(
    job_runs: Sequence[SparkRun], source_bytes: int
) -> tuple[BestRun | None, BestRun | None]:
    """Return the fastest and the cheapest of `job_runs` with an input size near `source_bytes`.

    Zero is no size: it means that a job generates its data, or that its source reports no bytes.
    """
    min_bytes, max_bytes = max(source_bytes / MAX_SIZE_RATIO, 1), source_bytes * MAX_SIZE_RATIO
    runs = [run for run in job_runs if min_bytes <= (run.source_bytes or 0) <= max_bytes]
    return _select_minimum(runs, "duration_ms"), _select_minimum(runs, "core_s")


def _select_minimum(runs: Sequence[SparkRun], field_name: str) -> BestRun | None:
    measured_runs = [run for run in runs if (getattr(run, field_name) or 0) > 0]
    if not measured_runs:
        return None
    best = min(measured_runs, key=lambda run: getattr(run, field_name))
    fields = {
        name: getattr(best, name) for name in BestRun.__struct_fields__ if name != "input_bytes"
    }
    return BestRun(**fields, input_bytes=best.source_bytes or 0)


def _explain_missing_advice(
    run: SparkRun, job_runs: Sequence[SparkRun], others: Sequence[SparkRun]
) -> str:
    if not run.source_bytes:
        return "the run read 0 bytes of input, so its size can't be compared"
    if job_runs:
        return (
            f"none of its job's {len(job_runs)} successful run(s) has an input size within "
            f"a factor of {MAX_SIZE_RATIO} of {run.source_bytes:,} bytes"
        )
    reason = "the catalog has no successful run with the same name and stage structure"
    if count := sum(other.source_bytes is None for other in others):
        return f"{reason} ({count} run(s) from version 0.1.0 count once their logs are added again)"
    return reason


def _find_neighbours(
    run: SparkRun, others: Sequence[SparkRun], clustering: Clustering, count: int
) -> list[Neighbour]:
    points = clustering.vectorizer.transform([run, *others])
    distances = np.linalg.norm(points[1:] - points[0], axis=1)
    indices = np.argsort(distances, kind="stable")[:count]
    family_by_run = clustering.find_families(others[index].id for index in indices)
    return [
        Neighbour(
            other.app_id,
            other.name,
            other.path,
            family_by_run.get(other.id),
            round(distance, 4),
            explain_similarity(run, other, clustering.vectorizer.idf),
            other.outcome,
        )
        for other, distance in ((others[index], float(distances[index])) for index in indices)
    ]
