"""Unsupervised feature selection. Each function returns column indices, best first."""

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import kneighbors_graph

from phasecast.spark.descriptor import FloatArray

_NEIGHBOUR_COUNT = 5
_ITERATION_COUNT = 100
_ORTHOGONALITY_WEIGHT = 1e8
_EPSILON = 1e-10


def rank_by_spec(points: FloatArray) -> NDArray[np.intp]:
    """Rank the columns of `points` by the second score of SPEC (Zhao and Liu, 2007).

    The score measures how smooth a feature is on the similarity graph of the rows.
    """
    similarity = _compute_similarity(points)
    sqrt_degrees = np.sqrt(similarity.sum(axis=1))
    has_variance = np.ptp(points, axis=0) > 0
    signals = sqrt_degrees[:, None] * points
    signals /= np.maximum(np.linalg.norm(signals, axis=0), _EPSILON)
    roughness = (signals * (_compute_laplacian(similarity) @ signals)).sum(axis=0)
    trivial_component = (sqrt_degrees / np.linalg.norm(sqrt_degrees)) @ signals
    scores = roughness / np.maximum(1 - trivial_component**2, _EPSILON)
    return np.argsort(np.where(has_variance, scores, np.inf), kind="stable")


def rank_by_ndfs(
    points: FloatArray, cluster_count: int, alpha: float = 1, beta: float = 1
) -> NDArray[np.intp]:
    """Rank columns by NDFS (Li et al., 2012): a sparse regression onto soft cluster memberships.

    Args:
        points: Shape (runs, features).
        cluster_count: The number of soft clusters.
        alpha: The weight of the regression error.
        beta: The weight of the sparsity penalty.
    """
    adjacency = kneighbors_graph(points, min(_NEIGHBOUR_COUNT, len(points) - 1)).toarray()
    laplacian = _compute_laplacian(np.maximum(adjacency, adjacency.T) * _compute_similarity(points))
    labels = KMeans(cluster_count, n_init=10, random_state=0).fit_predict(points)
    memberships = np.eye(cluster_count)[labels]
    memberships = memberships / np.sqrt(np.maximum(memberships.sum(axis=0), 1)) + 0.02
    gram, penalty = points.T @ points, np.ones(points.shape[1])
    for _ in range(_ITERATION_COUNT):
        weights = np.linalg.solve(gram + beta * np.diag(penalty), points.T) @ memberships
        weight_norms = np.linalg.norm(weights, axis=1)
        penalty = 0.5 / np.maximum(weight_norms, _EPSILON)
        gradient = laplacian @ memberships + alpha * (memberships - points @ weights)
        denominator = gradient + _ORTHOGONALITY_WEIGHT * memberships @ (memberships.T @ memberships)
        memberships *= _ORTHOGONALITY_WEIGHT * memberships / np.maximum(denominator, _EPSILON)
        memberships /= np.maximum(np.linalg.norm(memberships, axis=0), _EPSILON)
    return np.argsort(-weight_norms, kind="stable")


def _compute_similarity(points: FloatArray) -> FloatArray:
    squared_distances = euclidean_distances(points, squared=True)
    similarity: FloatArray = np.exp(-squared_distances / max(squared_distances.mean(), _EPSILON))
    return similarity


def _compute_laplacian(similarity: FloatArray) -> FloatArray:
    sqrt_degrees = np.sqrt(np.maximum(similarity.sum(axis=1), _EPSILON))
    normalized = similarity / sqrt_degrees / sqrt_degrees[:, None]
    laplacian: FloatArray = np.eye(len(similarity)) - normalized
    return laplacian
