"""Fitting of the novelty detector."""

from itertools import compress

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin_min

from phasecast.features.model_inputs import MISSING, FeatureMatrix, get_feature_indices
from phasecast.schemas.manifest import NoveltyConfig

_MIN_SCALES = {  # the candidate features, each with a lower bound on its standard deviation
    "working_cpu_pct": 30,
    "working_iowait_pct": 2,
    # On the log scale these admit any hardware, but not a counter that is sent as a rate.
    "net_read_bytes_per_s": 3,
    "net_write_bytes_per_s": 3,
    "disk_read_bytes_per_s": 3,
    "disk_write_bytes_per_s": 3,
}
_MIN_PRESENT_SHARE = 0.6
_CENTROID_COUNT = 64
_RADIUS_MARGIN = 1.25
_MIN_RADIUS = 2.5


def fit_novelty_detector(features: FeatureMatrix, seed: int) -> NoveltyConfig:
    """Cluster the training `features` with k-means, seeded with `seed`, and fit the radius."""
    present_shares = (features[:, get_feature_indices(_MIN_SCALES)] != MISSING).mean(axis=0)
    names = tuple(compress(_MIN_SCALES, present_shares > _MIN_PRESENT_SHARE))
    points = features[:, get_feature_indices(names)].astype(float)
    points = points[(points != MISSING).all(axis=1)]
    scales = np.maximum(points.std(axis=0), [_MIN_SCALES[name] for name in names]).round(3)
    k_means = MiniBatchKMeans(min(_CENTROID_COUNT, len(points)), random_state=seed)
    centroids = k_means.fit(points / scales).cluster_centers_
    _, distances = pairwise_distances_argmin_min(points / scales, centroids)
    return NoveltyConfig(
        feature_names=names,
        scales=tuple(scales.tolist()),
        centroids=tuple(map(tuple, (centroids * scales).round(3).tolist())),
        radius=round(max(_RADIUS_MARGIN * float(np.quantile(distances, 0.999)), _MIN_RADIUS), 3),
    )
