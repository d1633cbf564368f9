"""The paper's experiment (tables 4 to 7) on any labelled runs, including the default method."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress, product

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from phasecast.readers.spark.application import Application
from phasecast.schemas.spark import SparkRun
from phasecast.spark import metrics
from phasecast.spark.clustering import DRIFT_THRESHOLD, Algorithm, Ranking, rank_features
from phasecast.spark.descriptor import DescriptorConfig, FloatArray, IndexArray
from phasecast.spark.feature_extraction import describe_run
from phasecast.spark.grouping import cluster_points, compute_diameter
from phasecast.spark.metrics import ClusteringScores
from phasecast.spark.vectorizer import Method, fit_vectorizer

_CONFIGS = tuple(DescriptorConfig(order, cusum) for cusum in (False, True) for order in (1, 2, 3))
_SIZES = ("small", "medium", "large")
_ALGORITHMS: tuple[Algorithm, ...] = ("kmeans", "ward")
_METHODS: tuple[Method, ...] = ("paper", "base")
_RANKINGS: tuple[Ranking, ...] = ("spec", "ndfs")
_SCORE_NAMES = ClusteringScores.__struct_fields__
_FEATURE_COUNTS = range(10, 100, 4)

RunVariants = dict[DescriptorConfig, SparkRun]


class ResultTable(Struct, frozen=True):
    """One table of results: its `name` in the paper, its `title`, `columns` and `rows`."""

    name: str
    title: str
    columns: tuple[str, ...]
    rows: list[tuple[object, ...]]


def describe_variants(app: Application) -> RunVariants:
    """Describe `app` with each descriptor configuration of table 4."""
    return {config: describe_run(app, config) for config in _CONFIGS}


class Experiment:
    """Scores every method on the `variants` of each run, against the workloads in `labels`."""

    def __init__(self, variants: Sequence[RunVariants], labels: Sequence[str]) -> None:
        self._variants = variants
        self._runs = [run_by_config[DescriptorConfig()] for run_by_config in variants]
        self._labels = np.array(labels)
        self._k = len(set(labels))
        methods: tuple[Method, ...] = ("default", *_METHODS)
        self._points = {method: _fit_transform(self._runs, method) for method in methods}
        self._size_classes = self._compute_size_terciles()

    def build_tables(self) -> list[ResultTable]:
        """Return a summary, then tables 4 to 7."""
        return [
            self._build_summary(),
            self._compare_descriptors(),
            self._measure_dispersion(),
            self._compare_sizes(),
            self._compare_rankings(),
        ]

    def _build_summary(self) -> ResultTable:
        rows: list[tuple[object, ...]] = []
        configurations: list[tuple[Method, Algorithm, int | None]] = [
            ("default", "average", self._k),
            ("default", "average", None),
            *product(_METHODS, _ALGORITHMS, [self._k]),
        ]
        for method, algorithm, k in configurations:
            points = self._points[method]
            density = metrics.compute_neighbour_density(points)
            rows.append(
                (
                    *(method, algorithm, bool(k)),
                    *astuple(self._score_points(points, algorithm, k)),
                    metrics.compute_neighbour_accuracy(points, self._labels),
                    *(float(density.mean()), float(density.std())),
                )
            )
        neighbour_columns = ("nearest_is_same", "density_mean", "density_deviation")
        columns = ("method", "algorithm", "k_given", *_SCORE_NAMES, *neighbour_columns)
        title = f"{len(self._runs)} runs of {self._k} workloads"
        return ResultTable("summary", title, columns, rows)

    def _compare_descriptors(self) -> ResultTable:
        rows: list[tuple[object, ...]] = []
        for algorithm, config in product(_ALGORITHMS, _CONFIGS):
            points = _fit_transform([variants[config] for variants in self._variants], "paper")
            scores = self._score_points(points, algorithm, self._k)
            rows.append((algorithm, config.cusum, config.order, *astuple(scores)))
        title = "Table 4: the cumulative sum and the polynomial's order"
        return ResultTable("4", title, ("algorithm", "cusum", "order", *_SCORE_NAMES), rows)

    def _measure_dispersion(self) -> ResultTable:
        points = self._points["paper"]
        diameter = compute_diameter(points) or 1
        rows: list[tuple[object, ...]] = []
        for label in sorted(set(self._labels.tolist())):
            has_label = self._labels == label
            masks = [has_label & (self._size_classes == index) for index in range(len(_SIZES))]
            means = [metrics.compute_mean_distance(points[mask]) for mask in (*masks, has_label)]
            ratios = [None if mean is None else mean / diameter for mean in means]
            rows.append((label, *means, *ratios, (ratios[-1] or 0) > DRIFT_THRESHOLD))
        sizes = (*_SIZES, "all")
        columns = ("workload", *sizes, *(f"{size}_ratio" for size in sizes), "over_threshold")
        title = f"Table 5: mean distance within a workload, and over the diameter of {diameter:.2f}"
        return ResultTable("5", title, columns, rows)

    def _compare_sizes(self) -> ResultTable:
        mask_by_size = {size: self._size_classes == index for index, size in enumerate(_SIZES)}
        mask_by_size["all"] = self._size_classes >= 0
        rows: list[tuple[object, ...]] = []
        for algorithm, size, method in product(_ALGORITHMS, mask_by_size, _METHODS):
            if (mask := mask_by_size[size]).sum() > 1:
                points = _fit_transform(list(compress(self._runs, mask)), method)
                true_labels = self._labels[mask]
                labels = cluster_points(points, algorithm, len(set(true_labels)))
                scores = metrics.score_clustering(points, labels, true_labels)
                rows.append((algorithm, size, method, *astuple(scores)))
        columns = ("algorithm", "size", "method", *_SCORE_NAMES)
        return ResultTable("6", "Table 6: by input size", columns, rows)

    def _compare_rankings(self) -> ResultTable:
        rows: list[tuple[object, ...]] = []
        ranked_columns = {
            (method, ranking): rank_features(self._points[method], ranking, self._k)
            for method, ranking in product(_METHODS, _RANKINGS)
        }
        for algorithm, method in product(_ALGORITHMS, _METHODS):
            points = self._points[method]
            scorer = partial(self._score_points, algorithm=algorithm, k=self._k)
            rows.append((algorithm, method, "none", points.shape[1], *astuple(scorer(points))))
            for ranking in _RANKINGS:
                count, scores = _tune_feature_count(points, ranked_columns[method, ranking], scorer)
                rows.append((algorithm, method, ranking, count, *astuple(scores)))
        title = "Table 7: feature selection (as in the paper, the count is tuned on the labels)"
        columns = ("algorithm", "method", "ranking", "features", *_SCORE_NAMES)
        return ResultTable("7", title, columns, rows)

    def _score_points(
        self, points: FloatArray, algorithm: Algorithm, k: int | None
    ) -> ClusteringScores:
        return metrics.score_clustering(points, cluster_points(points, algorithm, k), self._labels)

    def _compute_size_terciles(self) -> IndexArray:
        """Return each run's tercile of input size, within its workload."""
        sizes = np.array([(run.totals["input_bytes"], run.tasks) for run in self._runs])
        terciles = np.zeros(len(sizes), np.intp)
        for label in set(self._labels.tolist()):
            indices = np.flatnonzero(self._labels == label)
            by_size = indices[np.lexsort(sizes[indices].T[::-1])]
            terciles[by_size] = np.arange(len(indices)) * 3 // len(indices)
        return terciles


def _fit_transform(runs: Sequence[SparkRun], method: Method) -> FloatArray:
    return fit_vectorizer(runs, method).transform(runs)


def _tune_feature_count(
    points: FloatArray, ranked_columns: IndexArray, scorer: Callable[[FloatArray], ClusteringScores]
) -> tuple[int, ClusteringScores]:
    trials = ((count, scorer(points[:, ranked_columns[:count]])) for count in _FEATURE_COUNTS)
    return max(trials, key=lambda trial: trial[1].f_measure)
