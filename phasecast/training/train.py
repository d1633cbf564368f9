"""The training pipeline, from recordings to a model bundle."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from phasecast.features.model_inputs import HOST_INPUTS, YARN_INPUTS
from phasecast.models.bundle import Bundle
from phasecast.models.change_detector import WelchDetector
from phasecast.processors.evidence import has_low_cpu_load
from phasecast.readers.recording import RecordingMetadata
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.features import CHANGE_DETECTION_FEATURES, PAPER_FEATURES
from phasecast.schemas.labels import TAGS, Tag
from phasecast.schemas.manifest import Manifest
from phasecast.schemas.settings import Settings
from phasecast.training import lstm
from phasecast.training.change_detector import compute_welch_votes, tune_vote_threshold
from phasecast.training.classifier import (
    FittedClassifier,
    OutOfFoldPredictions,
    TrainingSet,
    fit_default_classifier,
    fit_paper_classifier,
)
from phasecast.training.dataset import RecordingReader
from phasecast.training.forecaster import fit_forecaster
from phasecast.training.parallel import map_in_processes
from phasecast.training.sequence import LabeledSequence
from phasecast.training.views import View
from phasecast.training.windows import count_variants

MIN_WINDOW_COUNT = 40
_HOST_VARIANT_STEP = 3  # the host-only classifier needs no variant for each YARN source

# Takes a task's description and step count, and returns the callback for each completed step.
ProgressFactory = Callable[[str, int], Callable[[], None]]


@dataclass(frozen=True)
class TrainingConfig:
    """The options of a training run.

    Attributes:
        window_ms: The window length.
        method: The default models, or those of Genkin and Dehne (2019).
        needs_yarn: Whether to omit the host-only classifier, which is specific to one cluster.
        seed: The random seed.
    """

    window_ms: int = 5000
    method: Literal["default", "paper"] = "default"
    needs_yarn: bool = False
    seed: int = 0


@dataclass(frozen=True)
class TrainingResult:
    """The trained `bundle`, and its out-of-fold `fold_accuracies` by view."""

    bundle: Bundle
    fold_accuracies: dict[View, list[float]]


def train_model(
    directories: Sequence[Path],
    metadata: RecordingMetadata,
    config: TrainingConfig,
    settings: Settings,
    start_progress: ProgressFactory = lambda description, step_count: lambda: None,
) -> TrainingResult:
    """Read recordings, augment them, and fit a bundle.

    Args:
        directories: The recordings' directories.
        metadata: Overrides of each recording's `recording.json`.
        config: The training options.
        settings: The source of the forecast horizon and the change detector's parameters.
        start_progress: Called at the start of each long task.
    """
    directories = list({directory.resolve(): directory for directory in directories}.values())
    on_progress = start_progress("Reading recordings", 2 * len(directories))
    readers = []
    for directory in directories:
        readers.append(RecordingReader(directory, metadata, config.window_ms))
        on_progress()
    window_count = sum(int(reader.original.is_labeled.sum()) for reader in readers)
    if window_count < MIN_WINDOW_COUNT:
        raise PhasecastError(
            f"training needs {MIN_WINDOW_COUNT} labeled windows, but there are {window_count}",
            "record at least 20 minutes, with the job logs of every application",
        )
    count = count_variants(window_count, sum(reader.message_count for reader in readers))
    seed = None if config.method == "paper" else config.seed
    arguments = ((reader, count, seed, len(readers) > 1) for reader in readers)
    sequences = map_in_processes(RecordingReader.read_training_set, arguments, on_progress)
    originals = [each[0] for each in sequences]
    variants = [variant for each in sequences for variant in each[1:]]
    return fit_bundle(originals, variants, config, settings, start_progress)


def fit_bundle(
    originals: Sequence[LabeledSequence],
    variants: Sequence[LabeledSequence],
    config: TrainingConfig,
    settings: Settings,
    start_progress: ProgressFactory,
) -> TrainingResult:
    """Fit the change detector's threshold, the phase classifiers and the forecaster.

    Args:
        originals: The unchanged sequence of each recording.
        variants: Their augmented sequences.
        config: The training options.
        settings: The source of the forecast horizon and the change detector's parameters.
        start_progress: Called at the start of each long task.
    """
    sequences = [*originals, *variants]
    yarn_sequences = list(filter(_has_yarn_data, sequences))
    host_sequences = [sequence.remove_yarn_data() for sequence in originals]
    if config.needs_yarn and not yarn_sequences:
        raise PhasecastError(
            "--needs-yarn is set, but no recording has YARN data",
            "add the ResourceManager's log or the output of `phasecast collect yarn`",
        )

    is_paper = config.method == "paper"
    weights = {n: 0.0 for n in CHANGE_DETECTION_FEATURES if is_paper and n not in PAPER_FEATURES}
    detector = WelchDetector(
        settings.analytic_width, settings.welch_alpha, weights | settings.welch_weights
    )
    tuning_set = originals if is_paper else host_sequences
    threshold = settings.welch_votes or tune_vote_threshold(detector, tuning_set, config.window_ms)

    def fit_classifier(
        name: str, subset: list[LabeledSequence], inputs: Sequence[str]
    ) -> FittedClassifier:
        data = TrainingSet(subset)
        on_progress = start_progress(f"Fitting the classifier ({name})", len(data.fold_ids) + 1)
        if is_paper:
            votes = np.concatenate([compute_welch_votes(detector, s) for s in subset])
            return fit_paper_classifier(name, data, votes >= threshold, config.seed, on_progress)
        return fit_default_classifier(name, data, inputs, config.seed, on_progress)

    yarn = host_only = None
    if yarn_sequences:
        yarn = fit_classifier("with-yarn", yarn_sequences, YARN_INPUTS)
    if not config.needs_yarn:
        host_sequences += (each.remove_yarn_data() for each in variants[::_HOST_VARIANT_STEP])
        host_only = fit_classifier("hosts-alone", host_sequences, HOST_INPUTS)
    classifiers = [classifier for classifier in (yarn, host_only) if classifier]
    predictions = [p for classifier in classifiers for p in classifier.predictions]
    label_counts = Counter(tag for sequence in originals for tag in sequence.true_labels)
    del label_counts[Tag.UNKNOWN]
    step_count = lstm.compute_step_count(label_counts.total())
    on_progress = start_progress("Fitting the forecaster", step_count)
    forecaster, forecaster_content = fit_forecaster(
        predictions, settings.horizon, is_paper, step_count, config.seed, on_progress
    )

    fold_accuracies = _compute_fold_accuracies(predictions)
    manifest = Manifest(
        version="",
        method=config.method,
        window_ms=config.window_ms,
        seed=config.seed,
        recordings=tuple(sequence.recording.name for sequence in originals),
        windows_per_label={tag: label_counts[tag] for tag in TAGS if label_counts[tag]},
        held_out_accuracy=round(float(np.mean(next(iter(fold_accuracies.values())))), 4),
        welch_votes=threshold,
        welch_weights=weights,
        idle_confidence=_estimate_idle_confidence(originals),
        yarn_classifier=yarn.config if yarn else None,
        host_only_classifier=host_only.config if host_only else None,
        forecaster=forecaster,
    )
    files = {name: data for classifier in classifiers for name, data in classifier.files.items()}
    files[forecaster.file] = forecaster_content
    digest = hashlib.sha256(msgspec.msgpack.encode((manifest, files))).hexdigest()
    bundle = Bundle(msgspec.structs.replace(manifest, version=digest[:12]), files)
    return TrainingResult(bundle, fold_accuracies)


def _has_yarn_data(sequence: LabeledSequence) -> bool:
    return any(window.features.running_containers is not None for window in sequence.windows)


def _compute_fold_accuracies(
    predictions: Sequence[OutOfFoldPredictions],
) -> dict[View, list[float]]:
    """Score a single recording on its last fold only: the other folds' models saw later data."""
    accuracies = {}
    for view in View:
        by_recording = {  # the first of each recording's sequences with unchanged hosts
            id(p.sequence.recording): p
            for p in reversed(predictions)
            if p.sequence.view == view and not p.sequence.augmentation.hosts
        }
        if not (selected := list(reversed(by_recording.values()))):
            continue
        folds = np.concatenate([p.folds for p in selected])
        is_correct = np.concatenate([np.equal(p.labels, p.sequence.true_labels) for p in selected])
        is_labeled = np.concatenate([p.sequence.is_labeled for p in selected])
        folds, is_correct = folds[is_labeled], is_correct[is_labeled]
        fold_ids = np.unique(folds) if len(selected) > 1 else [folds.max()]
        accuracies[view] = [float(is_correct[folds == fold_id].mean()) for fold_id in fold_ids]
    return accuracies


def _estimate_idle_confidence(sequences: Sequence[LabeledSequence]) -> float:
    """Return the Laplace estimate of P(IDLE | low CPU load), and at least 0.51."""
    is_idle = [
        tag == Tag.IDLE
        for sequence in sequences
        for window, tag in zip(sequence.windows, sequence.true_labels, strict=True)
        if tag != Tag.UNKNOWN and has_low_cpu_load(window.features)
    ]
    return round(max((sum(is_idle) + 1) / (len(is_idle) + 2), 0.51), 3)
