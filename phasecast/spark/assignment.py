"""Assigning a run to a family, and deciding whether it is an outlier."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from phasecast.readers.spark.events import to_epoch_ms
from phasecast.schemas.spark import Family, SparkRun
from phasecast.spark.clustering import Clustering, drop_failed_runs

_MIN_DOMINANT_RUNS = 3
_MIN_DOMINANT_SHARE = 0.75


def assign_families(
    runs: Sequence[SparkRun], clustering: Clustering, counts_by_app: Mapping[str, Counter[int]]
) -> list[Family]:
    """Return each run's family, and whether the run is an outlier.

    Args:
        runs: Members of `clustering` keep their family. Other runs get the nearest centroid's,
            unless they failed.
        clustering: The fitted families.
        counts_by_app: The result of `count_families_by_app`.
    """
    eligible = drop_failed_runs(runs) if clustering.families else []
    assignments = _assign_eligible_runs(eligible, clustering, counts_by_app) if eligible else []
    by_identity = dict(zip(map(id, eligible), assignments, strict=True))
    return [by_identity.get(id(run)) or build_unassigned_family(run) for run in runs]


def _assign_eligible_runs(
    runs: Sequence[SparkRun], clustering: Clustering, counts_by_app: Mapping[str, Counter[int]]
) -> list[Family]:
    points, families = clustering.vectorizer.transform(runs), clustering.families
    centroids = np.array([family.centroid for family in families])
    family_by_run = clustering.find_families(run.id for run in runs)
    index_by_family = {family.id: index for index, family in enumerate(families)}
    indices = np.array([index_by_family.get(family_by_run.get(run.id, 0), -1) for run in runs])
    if (new_mask := indices < 0).any():
        indices[new_mask] = [
            np.linalg.norm(centroids - point, axis=1).argmin() for point in points[new_mask]
        ]
    distances = np.linalg.norm(points - centroids[indices], axis=1).tolist()
    all_singletons = all(len(family.members) == 1 for family in families)

    assignments = []
    for run, index, distance, is_new in zip(runs, indices, distances, new_mask, strict=True):
        family, reason = families[index], None
        is_inlier = distance <= clustering.max_distance
        dominant_id = _get_dominant_family(counts_by_app.get(run.name or ""))
        if not is_inlier:
            target = "the nearest family" if is_new else "its family's centroid"
            reason = f"distance {distance:.2f} to {target} exceeds {clustering.max_distance:.2f}"
        elif dominant_id not in (None, family.id):
            reason = f"most runs of this application are in family {dominant_id}"
        elif not all_singletons and family.members == (run.id,):
            reason = "it is the only run in its family"
        assignment = replace(
            build_unassigned_family(run),
            distance=round(distance, 4),
            odd=bool(reason),
            reason=reason,
        )
        if is_inlier or not is_new:
            assignment = replace(assignment, family=family.id, description=family.description)
        assignments.append(assignment)
    return assignments


def build_unassigned_family(run: SparkRun) -> Family:
    """Return the message for a `run` that belongs to no family."""
    return Family(
        cluster=run.cluster,
        id=run.id,
        app_id=run.app_id,
        attempt=run.attempt,
        path=run.path,
        time_ms=to_epoch_ms(run.start_ms),
        family=None,
        description=None,
        distance=None,
        odd=False,
        outcome=run.outcome,
        findings=run.findings,
    )


def count_families_by_app(
    runs: Sequence[SparkRun], clustering: Clustering
) -> dict[str, Counter[int]]:
    """For each application name in `runs`, count its runs in each family of `clustering`."""
    family_by_run = clustering.find_families(run.id for run in runs)
    counts_by_app: dict[str, Counter[int]] = defaultdict(Counter)
    for run in runs:
        if run.name and run.id in family_by_run:
            counts_by_app[run.name][family_by_run[run.id]] += 1
    return counts_by_app


def _get_dominant_family(run_counts: Counter[int] | None) -> int | None:
    """A generic name such as "Spark shell" spans many families, and has no dominant one."""
    if not run_counts:
        return None
    [(family_id, count)] = run_counts.most_common(1)
    min_count = max(_MIN_DOMINANT_RUNS, _MIN_DOMINANT_SHARE * run_counts.total())
    return family_id if count >= min_count else None
