"""Classification of a window's feature vector into a posterior over tags.

Probability arrays have the tags on their last axis, in `TAGS` order.
"""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phasecast.features.model_inputs import (
    MISSING,
    QUIET_SCALE_S,
    FeatureMatrix,
    build_feature_matrix,
    get_feature_indices,
)
from phasecast.features.window_history import Floats
from phasecast.models.bundle import Bundle
from phasecast.models.novelty_detector import NoveltyDetector
from phasecast.schemas.labels import ENTRY_TRANSITIONS, MAX_PAUSE_MS, TAG_INDEX, TAGS, Tag
from phasecast.schemas.manifest import ClassifierConfig, PhaseClassifierConfig

IS_TRANSITION = np.array([tag.kind == "transition" for tag in TAGS])
TREES_GRAPH_NAME = "trees"  # of the ONNX graphs that `train` exports
_PROBABILITY_FLOOR = 1e-3  # tree ensembles are overconfident near 0
_WORKING_APPS_INDICES = get_feature_indices(["working_apps"])
_MASK_INDICES = get_feature_indices(
    ["apps_finished", "apps", "mapreduce_apps", "spark_apps", "workers_of_peak", "quiet_s"]
)
_MAX_PAUSE = np.float32(np.log1p(MAX_PAUSE_MS / 1000 / QUIET_SCALE_S))  # as the input `quiet_s`
_IS_MAPREDUCE, _IS_SPARK, _IS_IDLE = (np.char.startswith(TAGS, p) for p in ("HD", "SP", "IDLE"))


class Classification(NamedTuple):
    """What a window's features show, apart from the previous window's result.

    Attributes:
        outlier_feature: If the window is outside the training data, the feature that deviates most.
        probabilities: The classifier's, weighted and tempered.
        transition_probabilities: The transition classifier's, if there is one.
    """

    outlier_feature: str | None
    probabilities: Floats
    transition_probabilities: Floats | None


class OnnxClassifier:
    """Runs the ONNX file of `bundle` that `config` describes."""

    def __init__(self, bundle: Bundle, config: ClassifierConfig) -> None:
        self._session = bundle.get_session(config.file)
        self._feature_indices = get_feature_indices(config.feature_names)
        self._tag_indices = np.array([TAG_INDEX[tag] for tag in config.tags])
        # Another graph may take only one row, or round differently for several.
        self._takes_batches = self._session.get_modelmeta().graph_name == TREES_GRAPH_NAME

    def predict_proba(self, features: FeatureMatrix) -> Floats:
        """Return the probability of every tag for each row of `features`."""
        inputs = features.take(self._feature_indices, axis=1)
        batches = [inputs] if self._takes_batches else inputs[:, None]
        outputs = [self._session.run(["probabilities"], {"inputs": each})[0] for each in batches]
        probabilities = np.zeros((len(features), len(TAGS)))
        probabilities[:, self._tag_indices] = np.maximum(np.concatenate(outputs), 0)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities


class PhaseClassifier:
    """The classifiers, novelty detector and smoothing of `bundle` that `config` describes."""

    def __init__(self, bundle: Bundle, config: PhaseClassifierConfig) -> None:
        self.config = config
        self._novelty_detector = NoveltyDetector(config.novelty)
        self._classifier = OnnxClassifier(bundle, config.classifier)
        self._transition_classifier = (
            OnnxClassifier(bundle, config.transition_classifier)
            if config.transition_classifier
            else None
        )
        self._requires_app = np.array([tag in config.tags_requiring_app for tag in TAGS])
        self._transition_matrix = np.array(
            config.smoothing.transition_matrix if config.smoothing else ()
        )

    def classify_histories(self, histories: Sequence[bytes]) -> list[Classification]:
        """Classify the last window of each of the packed `histories`."""
        features, config = build_feature_matrix(histories), self.config
        weighted = apply_class_weights(
            self._classifier.predict_proba(features),
            self._requires_app & mask_excluded_tags(features),
            config.transition_weight,
        )
        transitions = self._transition_classifier
        return list(
            map(
                Classification,
                self._novelty_detector.find_outlier_features(features),
                temper_by_concurrency(weighted, features, config.concurrency_temperature),
                transitions.predict_proba(features) if transitions else repeat(None),
                strict=False,
            )
        )

    def compute_posterior(
        self, classification: Classification, previous_posterior: Floats | None, welch_fired: bool
    ) -> Floats:
        """Return one window's posterior.

        Args:
            classification: The window's result from `classify_histories`.
            previous_posterior: The result for the previous window, or None if there is none.
            welch_fired: Whether the change detector fired, which selects the transition classifier.
        """
        _, probabilities, transition_probabilities = classification
        if welch_fired and transition_probabilities is not None:
            return transition_probabilities
        if not (smoothing := self.config.smoothing):
            return probabilities
        return smooth_posterior(
            probabilities,
            previous_posterior,
            self._transition_matrix,
            smoothing.likelihood_exponent,
            smoothing.prior_exponent,
        )


def mask_excluded_tags(features: FeatureMatrix) -> NDArray[np.bool_]:
    """Return, per tag, whether `features` rule it out.

    A framework's tags need one of its applications in YARN. IDLE needs that there is no worker, or
    that the hosts have been quiet for longer than a pause between tasks.
    """
    finished, total, mapreduce, spark, workers, quiet = features.T[_MASK_INDICES, :, None]
    only_other_framework = (total == spark) & _IS_MAPREDUCE | (total == mapreduce) & _IS_SPARK
    is_absent = only_other_framework & (finished == 0) & (total != MISSING)
    is_excluded: NDArray[np.bool_] = is_absent | _IS_IDLE & (workers > 0) & (quiet <= _MAX_PAUSE)
    return is_excluded


def apply_class_weights(
    probabilities: Floats, is_excluded: NDArray[np.bool_], transition_weight: float
) -> Floats:
    """Correct for cases that are rare in training data: transitions, and load outside YARN.

    Args:
        probabilities: The classifier's output.
        is_excluded: Which tags get probability 0.
        transition_weight: The multiplier of the odds of transition tags.
    """
    weighted: Floats = (probabilities + 1e-12) * ~is_excluded * transition_weight**IS_TRANSITION
    weighted /= weighted.sum(axis=-1, keepdims=True)
    return weighted


def temper_by_concurrency(
    probabilities: Floats, features: FeatureMatrix, temperature: float
) -> Floats:
    """Flatten `probabilities` by `temperature` per e-fold of working applications in `features`.

    Trees are overconfident when many applications share the hosts, which few recordings show.
    """
    excess = np.maximum(features[:, _WORKING_APPS_INDICES] - np.log(2), 0)  # it is log1p(count)
    tempered: Floats = probabilities ** (1 / (1 + temperature * excess))
    tempered /= tempered.sum(axis=-1, keepdims=True)
    return tempered


def smooth_posterior(
    probabilities: Floats,
    previous_posterior: Floats | None,
    transition_matrix: Floats,
    likelihood_exponent: float,
    prior_exponent: float,
) -> Floats:
    """Run one step of the forward filter that `SmoothingConfig` defines.

    Args:
        probabilities: The classifier's output for the current window.
        previous_posterior: The result for the previous window, or None for a uniform prior.
        transition_matrix: P(next tag | current tag). A tag with a zero column gets probability 0.
        likelihood_exponent: The exponent of `probabilities`.
        prior_exponent: The exponent of the prior.
    """
    is_reachable = transition_matrix.any(axis=0)
    posterior: Floats = (probabilities + _PROBABILITY_FLOOR) ** likelihood_exponent * is_reachable
    if previous_posterior is not None:
        posterior *= (previous_posterior @ transition_matrix) ** prior_exponent
    posterior /= posterior.sum(axis=-1, keepdims=True)
    return posterior


def insert_transition_label(label: Tag, previous_label: Tag | None) -> Tag:
    """Replace `label` with its entry transition if it follows another phase's `previous_label`."""
    if previous_label is None or previous_label in (label, Tag.UNKNOWN):
        return label
    return label if previous_label.kind == "transition" else ENTRY_TRANSITIONS.get(label, label)


def select_label(
    config: PhaseClassifierConfig, posterior: Floats, previous_label: Tag | None
) -> Tag:
    """Return the most probable tag, or the transition into it.

    Args:
        config: The classifier's configuration, which enables the insertion of transitions.
        posterior: The current window's posterior.
        previous_label: The previous window's label, or None if there is none.
    """
    label = TAGS[posterior.argmax()]
    return insert_transition_label(label, previous_label) if config.insert_transitions else label
