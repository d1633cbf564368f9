"""Fitting of tree ensembles, and their export to ONNX."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

from phasecast.features.model_inputs import FeatureMatrix, get_feature_indices
from phasecast.models.bundle import build_file_name
from phasecast.models.phase_classifier import TREES_GRAPH_NAME
from phasecast.schemas.labels import TAG_INDEX, TAGS, Tag
from phasecast.schemas.manifest import ClassifierConfig
from phasecast.training.scoring import Floats, Labels

# skl2onnx 1.21 imports a scikit-learn module that warns that it is obsolete.
with warnings.catch_warnings(action="ignore", category=UserWarning):
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType

_OPSETS = {"": 17, "ai.onnx.ml": 3}


def create_random_forest(tree_count: int, seed: int) -> Any:
    """Return an unfitted random forest of `tree_count` trees, seeded with `seed`."""
    return RandomForestClassifier(tree_count, min_samples_leaf=2, random_state=seed)


def create_boosted_trees(seed: int) -> Any:
    """Return an unfitted gradient boosting classifier, seeded with `seed`."""
    return HistGradientBoostingClassifier(
        max_iter=50,
        learning_rate=0.18,
        max_leaf_nodes=12,
        max_features=0.25,
        max_bins=63,
        l2_regularization=5,
        min_samples_leaf=10,
        early_stopping=False,
        random_state=seed,
    )


@dataclass(frozen=True)
class TreeEnsemble:
    """A fitted scikit-learn `estimator`, and the `feature_names` of its input columns."""

    estimator: Any
    feature_names: tuple[str, ...]

    def predict_proba(self, features: FeatureMatrix) -> Floats:
        """Return the probabilities for `features`, shaped (windows, TAGS)."""
        probabilities = np.zeros((len(features), len(TAGS)))
        probabilities[:, self.estimator.classes_] = self.estimator.predict_proba(
            features[:, get_feature_indices(self.feature_names)]
        )
        return probabilities

    def export_onnx(self, stem: str) -> tuple[ClassifierConfig, bytes]:
        """Return the manifest entry and the content of the ONNX file that is named after `stem`."""
        model = convert_sklearn(
            self.estimator,
            name=TREES_GRAPH_NAME,  # the default is random, which would change the version
            initial_types=[("inputs", FloatTensorType([None, len(self.feature_names)]))],
            target_opset=_OPSETS,
            options={"zipmap": False},
        )
        tags = tuple(TAGS[index] for index in self.estimator.classes_)
        file_name = build_file_name(stem, content := model.SerializeToString())
        return ClassifierConfig(
            file=file_name, feature_names=self.feature_names, tags=tags
        ), content


def fit_trees(
    estimator: Any, feature_names: Sequence[str], features: FeatureMatrix, targets: Labels
) -> TreeEnsemble:
    """Fit a tree ensemble.

    Args:
        estimator: The unfitted scikit-learn classifier.
        feature_names: The model inputs to use. Constant ones are dropped.
        features: Their values in each training window.
        targets: The true label of each training window.
    """
    has_variance = np.ptp(features, axis=0) > 0
    has_variance[0] |= not has_variance.any()
    if len(set(targets)) == 1:
        # scikit-learn requires two classes, so append one synthetic UNKNOWN sample.
        targets = np.append(targets, TAG_INDEX[Tag.UNKNOWN])
        features = np.vstack((features, features[:1]))
    fitted = clone(estimator).fit(features[:, has_variance], targets)
    return TreeEnsemble(fitted, tuple(compress(feature_names, has_variance)))
