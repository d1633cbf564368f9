"""Clustering runs into families with stable ids.

scikit-learn is imported on first use. That takes a second, and reading a catalog doesn't need it.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.spark import SparkRun
from phasecast.spark.descriptor import FloatArray, IndexArray
from phasecast.spark.explanations import describe_family
from phasecast.spark.vectorizer import Method, RunVectorizer, fit_vectorizer

Algorithm = Literal["average", "kmeans", "ward"]
Ranking = Literal["spec", "ndfs"]

DISTANCE_THRESHOLD = 0.4  # bounds the mean distance between one job's runs, by the default method
DRIFT_THRESHOLD = 0.35  # the paper's bound on a run's distance from its centroid, over the diameter
_MAX_RANKED_RUNS = 1_000  # the cost of a ranking is quadratic in the run count


class ClusteringConfig(Struct, kw_only=True, frozen=True):
    """The options of `spark cluster`.

    Attributes:
        method: The feature set.
        k: The number of families, or None to determine it from the data.
        algorithm: None selects average linkage for the default method, and otherwise k-means++.
        ranking: The feature selection algorithm, for the paper and base methods.
        feature_count: How many features `ranking` selects. The paper's optimum is 78.
    """

    method: Method = "default"
    k: int | None = None
    algorithm: Algorithm | None = None
    ranking: Ranking | None = None
    feature_count: int = field(default=78, name="features")


class FamilyCluster(Struct, kw_only=True, frozen=True):
    """One family: its `id`, `description`, `centroid`, and the ids of its runs (`members`)."""

    id: int
    description: str
    centroid: tuple[float, ...]
    members: tuple[str, ...]


class Clustering(Struct, kw_only=True, frozen=True):
    """A fitted clustering, as the catalog stores it.

    Attributes:
        config: The options that produced it.
        vectorizer: The transform into the space of the centroids.
        families: Largest first.
        diameter: The maximum distance between two runs.
        next_id: The lowest family id that has never been used.
    """

    config: ClusteringConfig = field(name="recipe")
    vectorizer: RunVectorizer = field(name="space")
    families: tuple[FamilyCluster, ...]
    diameter: float
    next_id: int

    @property
    def max_distance(self) -> float:
        """The distance from the centroid beyond which a run is an outlier."""
        is_default = self.config.method == "default"
        return DISTANCE_THRESHOLD if is_default else DRIFT_THRESHOLD * self.diameter

    def find_families(self, run_ids: Iterable[str]) -> dict[str, int]:
        """Return the family id of each of `run_ids` that is a member of a family."""
        selected_ids = set(run_ids)
        return {
            run_id: family.id
            for family in self.families
            for run_id in selected_ids.intersection(family.members)
        }


def cluster_runs(
    runs: Sequence[SparkRun],
    config: ClusteringConfig,
    previous_ids: Mapping[str, int] | None = None,
    next_id: int = 1,
) -> Clustering:
    """Fit a clustering.

    Args:
        runs: Runs that have tasks and distinct ids. Failed ones are left out.
        config: The method and its options.
        previous_ids: The family ids to inherit, by run id.
        next_id: The lowest family id that has never been used.
    """
    from phasecast.spark.grouping import cluster_points, compute_diameter

    all_runs, runs = runs, drop_failed_runs(runs)
    if config.k and config.k > len(runs):
        message = f"--k {config.k} exceeds the {len(runs)} run(s) that have tasks and did not fail"
        raise PhasecastError(message)
    if not runs:
        return Clustering(
            config=config,
            vectorizer=fit_vectorizer(all_runs, config.method),
            families=(),
            diameter=0,
            next_id=next_id,
        )
    vectorizer = fit_vectorizer(runs, config.method)
    points = vectorizer.transform(runs)
    algorithm = config.algorithm or ("average" if config.method == "default" else "kmeans")
    if config.ranking and config.method != "default" and len(runs) > 2:
        sample = points[:: -(-len(points) // _MAX_RANKED_RUNS)]
        k = config.k or int(cluster_points(sample, algorithm, None).max()) + 1
        columns = rank_features(sample, config.ranking, k)[: config.feature_count]
        vectorizer = replace(vectorizer, selected_columns=tuple(columns.tolist()))
        points = vectorizer.transform(runs)

    labels = cluster_points(points, algorithm, config.k)
    clusters = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    clusters.sort(key=lambda indices: (-len(indices), indices[0]))
    member_ids = [tuple(runs[index].id for index in indices) for indices in clusters]
    family_ids, next_id = _inherit_ids(member_ids, previous_ids or {}, next_id)
    family_counts = Counter(name for indices in clusters for name in runs[indices[0]].operators)
    families = tuple(
        FamilyCluster(
            id=family_id,
            description=describe_family([runs[index] for index in indices], family_counts),
            centroid=tuple(points[indices].mean(axis=0).tolist()),
            members=members,
        )
        for family_id, indices, members in zip(family_ids, clusters, member_ids, strict=True)
    )
    return Clustering(
        config=config,
        vectorizer=vectorizer,
        families=families,
        diameter=compute_diameter(points),
        next_id=next_id,
    )


def drop_failed_runs(runs: Sequence[SparkRun]) -> list[SparkRun]:
    """Keep those of `runs` that can form a family. A failed run shows only part of its program."""
    return [run for run in runs if run.outcome != "failed"]


def rank_features(points: FloatArray, ranking: Ranking, k: int) -> IndexArray:
    """Order the columns of `points` by `ranking`, best first. NDFS assumes `k` clusters."""
    from phasecast.spark.feature_selection import rank_by_ndfs, rank_by_spec

    return rank_by_spec(points) if ranking == "spec" else rank_by_ndfs(points, min(k, len(points)))


def _inherit_ids(
    member_ids: Sequence[Sequence[str]], previous_ids: Mapping[str, int], next_id: int
) -> tuple[list[int], int]:
    """Give each previous id to the cluster with the largest overlap. Ids are never reused."""
    overlaps = Counter(
        (index, previous_ids[run_id])
        for index, members in enumerate(member_ids)
        for run_id in members
        if run_id in previous_ids
    )
    id_by_index: dict[int, int] = {}
    used_ids = set()
    for (index, family_id), _ in overlaps.most_common():
        if index not in id_by_index and family_id not in used_ids:
            id_by_index[index] = family_id
            used_ids.add(family_id)
    for index in range(len(member_ids)):
        if index not in id_by_index:
            id_by_index[index], next_id = next_id, next_id + 1
    return [id_by_index[index] for index in range(len(member_ids))], next_id
