"""Fitting of phase classifiers, by the default method and by the paper's."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from phasecast.features.model_inputs import get_feature_indices
from phasecast.models.phase_classifier import (
    IS_TRANSITION,
    apply_class_weights,
    mask_excluded_tags,
    select_label,
    temper_by_concurrency,
)
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.labels import TAG_INDEX, TAGS, Tag
from phasecast.schemas.manifest import PhaseClassifierConfig
from phasecast.training.folds import assign_folds
from phasecast.training.novelty import fit_novelty_detector
from phasecast.training.parallel import map_in_processes
from phasecast.training.scoring import Flags, Floats, Labels
from phasecast.training.sequence import LabeledSequence
from phasecast.training.smoothing import fit_smoothing, smooth_sequences
from phasecast.training.trees import (
    TreeEnsemble,
    create_boosted_trees,
    create_random_forest,
    fit_trees,
)

PAPER_INPUTS = (
    "started_per_host",
    "start_delay_ms",
    "start_delay_rsd",
    "finished_per_host",
    "run_time_ms",
    "run_time_rsd",
    "cpu_pct",
    "mem_active_pct",
    "net_read_bytes_per_s",
    "net_write_bytes_per_s",
)
_PAPER_TRANSITION_INPUTS = tuple(
    f"{name}.{suffix}" for name in PAPER_INPUTS for suffix in ("diff", "diff_lag1")
)
_MIN_FITTED_WINDOW_COUNT = 12_000
_MAX_OUTSIDE_SHARE = 0.005  # of all windows; a driver can outlive its application briefly
_TRANSITION_WEIGHT = 3  # raises out-of-fold change recall, and costs under a point of accuracy
_TAG_FRAMEWORKS = np.array([tag[:2] for tag in TAGS])


@dataclass(frozen=True)
class OutOfFoldPredictions:
    """Predictions for each window by a model that was fitted without the window's fold.

    Attributes:
        sequence: The windows.
        posteriors: The posterior of each window, shaped (windows, tags).
        labels: The predicted label of each window.
        folds: The fold of each window.
    """

    sequence: LabeledSequence
    posteriors: Floats
    labels: list[Tag]
    folds: Labels


@dataclass(frozen=True)
class FittedClassifier:
    """A phase classifier that was fitted on all folds.

    Attributes:
        config: Its manifest entry.
        files: The content of its ONNX files, by file name.
        predictions: The cross-validation predictions for each training sequence.
    """

    config: PhaseClassifierConfig
    files: dict[str, bytes]
    predictions: list[OutOfFoldPredictions]


class TrainingSet:
    """The windows of `sequences`, concatenated, with their targets and cross-validation folds.

    Unlabeled windows get predictions, as at run time, but no model is fitted on them.
    """

    def __init__(self, sequences: Sequence[LabeledSequence]) -> None:
        self.sequences = sequences
        self.features = np.concatenate([sequence.features for sequence in sequences])
        self.targets = np.concatenate([sequence.targets for sequence in sequences])
        self.folds = np.concatenate(assign_folds(sequences))
        self.is_labeled = np.concatenate([sequence.is_labeled for sequence in sequences])
        self.fold_ids = np.unique(self.folds)
        if len(np.unique(self.folds[self.is_labeled])) < 2:
            raise PhasecastError(
                f"too few labeled windows in {sequences[0].recording.name} to cross-validate",
                "record at least 20 minutes, with the job logs of every application",
            )

    def cross_validate(
        self,
        estimator: Any,
        feature_names: Sequence[str],
        on_progress: Callable[[], None],
        is_eligible: Flags | None = None,
    ) -> tuple[TreeEnsemble, Floats]:
        """Return the model fitted on all folds, and each window's out-of-fold probabilities.

        Args:
            estimator: The unfitted scikit-learn classifier.
            feature_names: Its inputs.
            on_progress: Called after each fit.
            is_eligible: The windows to fit on, where a fold has any. The default is all.
        """
        masks = [self.is_labeled, *(self.is_labeled & (self.folds != n) for n in self.fold_ids)]
        if is_eligible is not None:
            masks = [mask & is_eligible if (mask & is_eligible).any() else mask for mask in masks]
        # The variants of a window are alike, so a sample of them fits as well as all do.
        sampled_share = max(_MIN_FITTED_WINDOW_COUNT / self.is_labeled.sum(), 0.5)
        is_sampled = np.random.default_rng(0).random(len(self.targets)) < sampled_share
        masks = [mask & is_sampled for mask in masks]
        features = self.features[:, get_feature_indices(feature_names)]
        arguments = ((estimator, feature_names, features[m], self.targets[m]) for m in masks)
        models = map_in_processes(fit_trees, arguments, on_progress)
        probabilities = np.zeros((len(self.targets), len(TAGS)))
        for fold_id, model in zip(self.fold_ids, models[1:], strict=True):
            is_held_out = self.folds == fold_id
            probabilities[is_held_out] = model.predict_proba(self.features[is_held_out])
        return models[0], probabilities

    def split_by_sequence[T: np.generic](self, values: NDArray[T]) -> list[NDArray[T]]:
        """Split `values`, which has one row per window, into one array per sequence."""
        lengths = [len(sequence.windows) for sequence in self.sequences]
        return np.split(values, np.cumsum(lengths)[:-1])


def fit_default_classifier(
    name: str,
    data: TrainingSet,
    feature_names: Sequence[str],
    seed: int,
    on_progress: Callable[[], None],
) -> FittedClassifier:
    """Fit one classifier for both phases and transitions, so a missed change costs one window.

    Args:
        name: The stem of the ONNX file's name.
        data: The training windows.
        feature_names: The model inputs.
        seed: The random seed.
        on_progress: Called after each fold and after the final fit.
    """
    features, targets = data.features, data.targets

    # A framework whose phases occur while YARN has no application runs outside YARN. Transitions
    # are not evidence of that, because a job's start can precede its application.
    is_absent = mask_excluded_tags(features)
    is_empty = is_absent[:, TAG_INDEX[Tag.HDMAP]] & is_absent[:, TAG_INDEX[Tag.SPSTAGE]]
    outside_yarn = targets[is_empty & ~IS_TRANSITION[targets] & (targets != TAG_INDEX[Tag.IDLE])]
    outside_counts = Counter(_TAG_FRAMEWORKS[outside_yarn].tolist())
    requires_app = np.array(
        [outside_counts[name] <= _MAX_OUTSIDE_SHARE * len(targets) for name in _TAG_FRAMEWORKS]
    )

    model, unweighted = data.cross_validate(create_boosted_trees(seed), feature_names, on_progress)
    weighted = apply_class_weights(unweighted, requires_app & is_absent, _TRANSITION_WEIGHT)

    def compute_log_loss(temperature: float) -> float:
        tempered = temper_by_concurrency(weighted, features, temperature)
        return -float(
            np.log(tempered[np.arange(len(targets)), targets][data.is_labeled] + 1e-9).mean()
        )

    temperature = round(float(minimize_scalar(compute_log_loss, bounds=(0, 3)).x), 2)
    probabilities = data.split_by_sequence(temper_by_concurrency(weighted, features, temperature))
    smoothing = fit_smoothing(probabilities, [sequence.targets for sequence in data.sequences])
    classifier, content = model.export_onnx(name)
    config = PhaseClassifierConfig(
        classifier=classifier,
        smoothing=smoothing,
        tags_requiring_app=tuple(compress(TAGS, requires_app & is_absent.any(axis=0))),
        transition_weight=_TRANSITION_WEIGHT,
        concurrency_temperature=temperature,
        insert_transitions=True,
        novelty=fit_novelty_detector(features[data.is_labeled], seed),
    )
    predictions = _select_labels(config, data, smooth_sequences(probabilities, smoothing))
    return FittedClassifier(config, {classifier.file: content}, predictions)


def fit_paper_classifier(
    name: str, data: TrainingSet, welch_fired: Flags, seed: int, on_progress: Callable[[], None]
) -> FittedClassifier:
    """Fit the paper's two random forests, the WorkloadClassifier and the TransitionClassifier.

    Args:
        name: The prefix of the ONNX files' names.
        data: The training windows.
        welch_fired: Whether the change detector fired in each window.
        seed: The random seed.
        on_progress: Called after each fold and after the final fit.
    """
    is_transition = IS_TRANSITION[data.targets]
    transition_model, transition_probabilities = data.cross_validate(
        create_random_forest(200, seed), _PAPER_TRANSITION_INPUTS, lambda: None, is_transition
    )
    workload_model, workload_probabilities = data.cross_validate(
        create_random_forest(100, seed), PAPER_INPUTS, on_progress, ~is_transition
    )
    workloads, workloads_content = workload_model.export_onnx(f"{name}-workloads")
    transitions, transitions_content = transition_model.export_onnx(f"{name}-transitions")
    config = PhaseClassifierConfig(
        classifier=workloads,
        transition_classifier=transitions,
        novelty=fit_novelty_detector(data.features[data.is_labeled], seed),
    )
    files = {workloads.file: workloads_content, transitions.file: transitions_content}
    posteriors = np.where(welch_fired[:, None], transition_probabilities, workload_probabilities)
    predictions = _select_labels(config, data, data.split_by_sequence(posteriors))
    return FittedClassifier(config, files, predictions)


def _select_labels(
    config: PhaseClassifierConfig, data: TrainingSet, posteriors: Sequence[Floats]
) -> list[OutOfFoldPredictions]:
    predictions = []
    rows = zip(data.sequences, posteriors, data.split_by_sequence(data.folds), strict=True)
    for sequence, sequence_posteriors, folds in rows:
        labels: list[Tag] = []
        for posterior in sequence_posteriors:
            labels.append(select_label(config, posterior, labels[-1] if labels else None))
        predictions.append(OutOfFoldPredictions(sequence, sequence_posteriors, labels, folds))
    return predictions
