"""Detection of windows outside the training distribution."""

import numpy as np

from phasecast.features.model_inputs import MISSING, FeatureMatrix, get_feature_indices
from phasecast.schemas.manifest import NoveltyConfig


class NoveltyDetector:
    """Compares a window's distance from the nearest centroid in `config` with its radius."""

    def __init__(self, config: NoveltyConfig) -> None:
        self._config = config
        self._feature_indices = get_feature_indices(config.feature_names)
        self._scales = np.array(config.scales)
        self._centroids = np.array(config.centroids) / self._scales

    def find_outlier_features(self, features: FeatureMatrix) -> list[str | None]:
        """Name each outlier's largest contributor to its distance in `features`, and else None."""
        values = features.take(self._feature_indices, axis=1)[:, None]
        squared_errors = (self._centroids - values / self._scales) ** 2 * (values != MISSING)
        nearest = squared_errors[np.arange(len(values)), squared_errors.sum(axis=2).argmin(axis=1)]
        is_outlier = nearest.sum(axis=1) > self._config.radius**2
        return [
            self._config.feature_names[index] if flag else None
            for flag, index in zip(
                is_outlier.tolist(), nearest.argmax(axis=1).tolist(), strict=True
            )
        ]
