"""Fitting of the forecaster.

Its training inputs are observed labels and out-of-fold predictions, which have the error rates that
its inputs have at run time. Its targets are the true labels.
"""

from collections.abc import Callable, Sequence
from itertools import compress, pairwise, zip_longest
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from phasecast.features.model_inputs import MISSING, PORTABLE_FEATURES, get_feature_indices
from phasecast.features.task_inputs import TASK_INPUT_COUNT, encode_tasks
from phasecast.models.bundle import build_file_name
from phasecast.models.forecaster import ForecasterInputEncoder, PhaseTracker
from phasecast.processors.observed import compute_phase_shares
from phasecast.schemas.labels import TAGS, Tag, index_by_tag
from phasecast.schemas.manifest import ForecasterConfig
from phasecast.training import lstm
from phasecast.training.classifier import OutOfFoldPredictions
from phasecast.training.lstm import NO_TARGET, Example
from phasecast.training.lstm_export import export_lstm
from phasecast.training.observed import list_observed_labels
from phasecast.training.scoring import Labels, flag_forecast_origins
from phasecast.training.sequence import LabeledSequence
from phasecast.training.views import View

DURATION_BINS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 72, 120, 240, 480)


class Observation(NamedTuple):
    """A window's observed `label`, its `confidence`, and its `task_inputs`."""

    label: Tag
    confidence: float
    task_inputs: list[float]


def fit_forecaster(
    predictions: Sequence[OutOfFoldPredictions],
    horizon: int,
    labels_only: bool,
    step_count: int,
    seed: int,
    on_progress: Callable[[], None],
) -> tuple[ForecasterConfig, bytes]:
    """Return the forecaster's manifest entry and the content of its ONNX file.

    Args:
        predictions: The phase classifiers' predictions for each training sequence.
        horizon: The number of windows to forecast.
        labels_only: Whether the input is only the one-hot label, as in the paper.
        step_count: The number of optimizer steps.
        seed: The random seed.
        on_progress: Called after each optimizer step.
    """
    config = _fit_input_scaling([p.sequence for p in predictions], horizon, labels_only)
    examples = [build_example(config, prediction) for prediction in predictions]
    examples += (
        build_example(config, prediction, _list_observations(prediction.sequence))
        for prediction in predictions
        if not labels_only and prediction.sequence.view != View.HOSTS
    )
    noisy_inputs = range(
        len(TAGS), examples[0].inputs.shape[1] - config.sees_tasks * TASK_INPUT_COUNT
    )
    weights = lstm.fit_lstm(
        examples, noisy_inputs, len(DURATION_BINS), step_count, seed, on_progress
    )
    content = export_lstm(weights)
    changed = [
        previous != label
        for p in predictions
        for previous, label in compress(pairwise(p.labels), p.sequence.is_labeled[1:])
    ]
    file_name, miss_rate = build_file_name("forecaster", content), round(float(np.mean(changed)), 3)
    return replace(config, file=file_name, miss_rate=miss_rate), content


def build_example(
    config: ForecasterConfig,
    predictions: OutOfFoldPredictions,
    observations: Sequence[Observation | None] = (),
) -> Example:
    """Encode one sequence's inputs and true labels.

    Args:
        config: The LSTM's configuration.
        predictions: The sequence, and its inferred labels.
        observations: What replaces those labels, where they are not None.
    """
    sequence = predictions.sequence
    encoder, phase_tracker, inputs = ForecasterInputEncoder(config), PhaseTracker(), []
    encoded = encoder.encode_features([window.features for window in sequence.windows])
    rows = zip_longest(encoded, predictions.posteriors, predictions.labels, observations)
    for feature_inputs, posterior, label, observation in rows:
        if observation:
            label, confidence, tasks = observation
            probabilities = {label: confidence}
        else:
            probabilities = index_by_tag(posterior.round(4).tolist())
            tasks = encode_tasks(None, None)
        phase_tracker.observe_label(label)
        inputs.append(
            encoder.encode_window(label, probabilities, feature_inputs, phase_tracker, tasks)
        )
    labels = np.full((len(inputs), config.horizon), NO_TARGET)
    for step in range(1, config.horizon + 1):
        origins = np.flatnonzero(flag_forecast_origins(sequence.targets, step))
        labels[origins, step - 1] = sequence.targets[origins + step]
    remaining = count_remaining_windows(sequence.true_labels)
    bins = np.searchsorted(DURATION_BINS, remaining, "right") - 1
    return Example(np.array(inputs), labels, np.where(remaining < 0, NO_TARGET, bins))


def _list_observations(sequence: LabeledSequence) -> list[Observation | None]:
    """Without task reports, the true labels stand in for observed ones. They have no outlook."""
    if not any(labels := list_observed_labels(sequence.windows)):
        return [
            None if tag == Tag.UNKNOWN else Observation(tag, 1, encode_tasks({tag.phase: 1}, None))
            for tag in sequence.true_labels
        ]
    return [
        Observation(
            label,
            activity.observed_share,
            encode_tasks(compute_phase_shares(activity), activity.outlook),
        )
        if label and activity
        else None
        for label, activity in zip(labels, (w.activity for w in sequence.windows), strict=True)
    ]


def count_remaining_windows(labels: Sequence[Tag]) -> Labels:
    """Return the windows that remain in the phase of each of `labels`, or -1 if it is censored."""
    remaining = np.full(len(labels), -1)
    for index in reversed(range(len(labels) - 1)):
        if Tag.UNKNOWN in (labels[index], labels[index + 1]):
            continue
        if labels[index].phase != labels[index + 1].phase:
            remaining[index] = 0
        elif remaining[index + 1] >= 0:
            remaining[index] = remaining[index + 1] + 1
    return remaining


def _fit_input_scaling(
    sequences: Sequence[LabeledSequence], horizon: int, labels_only: bool
) -> ForecasterConfig:
    features = np.concatenate([s.features[s.is_labeled] for s in sequences])
    values = np.ma.masked_equal(
        features[:, get_feature_indices(PORTABLE_FEATURES)].astype(float), MISSING
    )
    is_selected = (values.std(axis=0).filled(0) > 1e-3) & (not labels_only)
    return ForecasterConfig(
        file="",
        horizon=horizon,
        units=lstm.UNITS,
        labels_only=labels_only,
        feature_names=tuple(compress(PORTABLE_FEATURES, is_selected)),
        means=tuple(values.mean(axis=0)[is_selected].round(4).tolist()),
        scales=tuple(values.std(axis=0)[is_selected].round(4).tolist()),
        sees_tasks=not labels_only,
        duration_bins=DURATION_BINS,
        miss_rate=0,
    )
