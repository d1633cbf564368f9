"""Training on a cluster's own metrics topic, with its observed labels as the ground truth."""

from collections.abc import Sequence
from functools import partial
from random import Random
from statistics import fmean
from typing import NamedTuple

import numpy as np

from phasecast.kafka.consumer import compute_start_ms, read_key_forward
from phasecast.models.bundle import Bundle
from phasecast.processors.window import WindowProcessor
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.labels import Tag
from phasecast.schemas.metrics import Metric
from phasecast.schemas.serialization import MessageDecoder
from phasecast.schemas.settings import Settings
from phasecast.training import evaluation, scoring
from phasecast.training.augmentation import Augmentation
from phasecast.training.gaps import Gaps
from phasecast.training.observed import compute_observed_truth
from phasecast.training.sequence import LabeledSequence, Recording
from phasecast.training.train import ProgressFactory, TrainingConfig, TrainingResult, fit_bundle
from phasecast.training.windows import (
    Records,
    VariantWindows,
    check_window_length,
    compute_windows,
    count_variants,
    plan_augmentations,
)

HELD_OUT_SHARE = 0.2
MIN_WORKING_WINDOW_COUNT = 60  # with an observed label other than IDLE


class HeldOutScore(NamedTuple):
    """A model's scores on the held-out windows.

    Attributes:
        label_accuracy: That of its inferred labels.
        label_brier: The Brier score of their probabilities.
        forecast_brier: The mean Brier score of its forecasts from observed labels.
    """

    label_accuracy: float
    label_brier: float
    forecast_brier: float

    def is_better_than(self, other: HeldOutScore) -> bool:
        """Check for a lower sum of Brier scores than `other`, and no lower accuracy."""
        loss, other_loss = (s.label_brier + s.forecast_brier for s in (self, other))
        return loss < other_loss and self.label_accuracy >= other.label_accuracy


class Candidate(NamedTuple):
    """A model that was fitted to all but a cluster's latest windows.

    Attributes:
        result: The model.
        held_out: The latest windows.
    """

    result: TrainingResult
    held_out: LabeledSequence


def train_candidate(
    cluster: str,
    since_s: float,
    config: TrainingConfig,
    settings: Settings,
    start_progress: ProgressFactory,
) -> Candidate:
    """Fit a model to a cluster's recent metrics.

    Args:
        cluster: The cluster's name.
        since_s: How many seconds before now its first record may have arrived.
        config: The training options.
        settings: The connection settings, and the processors'.
        start_progress: Called at the start of each long task.
    """
    reader = _TopicReader(cluster, compute_start_ms(since_s), config.window_ms, settings)
    on_progress = start_progress("Reading the metrics topic", 2)
    [original], variants = reader.read_variants([Augmentation(has_reports=True)])
    _check_sequence(original, config.window_ms)
    on_progress()
    count = count_variants(len(original.windows), variants.message_counts.total())
    augmentations = plan_augmentations(
        original.windows, variants.views, count * (config.method != "paper"), Random(config.seed)
    )
    sequences = [original, *(reader.read_variants(augmentations)[0] if augmentations else ())]
    on_progress()
    # The split is by working windows, so that an idle night is not all that is held out.
    is_working = ~np.isin(original.true_labels, (Tag.IDLE, Tag.UNKNOWN))
    split_ms = int(np.quantile(original.spans[is_working, 1], 1 - HELD_OUT_SHARE))
    training_set = [sequence.split_at(split_ms)[0] for sequence in sequences]
    result = fit_bundle(training_set[:1], training_set[1:], config, settings, start_progress)
    return Candidate(result, original.split_at(split_ms)[1])


def score_bundle(bundle: Bundle, sequence: LabeledSequence, settings: Settings) -> HeldOutScore:
    """Score `bundle` on `sequence`, which has task reports, with the processors' `settings`."""
    inferred = evaluation.run_pipeline(sequence.remove_reports(), bundle, settings)
    forecasts = evaluation.run_pipeline(sequence, bundle, settings).forecast_probabilities
    targets, is_labeled = sequence.targets, sequence.is_labeled
    return HeldOutScore(
        float((inferred.predicted_labels == targets)[is_labeled].mean()),
        scoring.compute_brier_score(targets[is_labeled], inferred.label_probabilities[is_labeled]),
        fmean(
            [
                scoring.score_forecasts([(targets, forecasts)], step).brier
                for step in evaluation.list_forecast_steps([targets], settings.horizon)
            ]
            or [0]
        ),
    )


class _TopicReader:
    def __init__(self, cluster: str, since_ms: int, window_ms: int, settings: Settings) -> None:
        self._cluster, self._since_ms, self._settings = cluster, since_ms, settings
        self._create_processor = partial(WindowProcessor, window_ms, round(settings.grace_s * 1000))
        self._recording = Recording(cluster, None, [], Gaps(np.zeros((0, 2), np.int64), [], False))

    def read_variants(
        self, augmentations: Sequence[Augmentation]
    ) -> tuple[list[LabeledSequence], VariantWindows]:
        variants = compute_windows(self._read_records(), augmentations, self._create_processor)
        return [
            LabeledSequence(self._recording, augmentation, windows, compute_observed_truth(windows))
            for augmentation, windows in zip(augmentations, variants.windows, strict=True)
        ], variants

    def _read_records(self) -> Records:
        """Workers have already published the invalid messages as dead letters."""
        decoder: MessageDecoder[Metric] = MessageDecoder(Metric)
        for topic in self._settings.metric_topics:
            for record in read_key_forward(self._settings, topic, self._cluster, self._since_ms):
                messages, _ = decoder.decode(record.value())
                yield record.timestamp()[1], [m for m in messages if m.cluster == self._cluster]


def _check_sequence(sequence: LabeledSequence, window_ms: int) -> None:
    cluster, windows = sequence.recording.name, sequence.windows
    if not windows:
        raise PhasecastError(
            f"no host samples of cluster {cluster!r} arrived in that period",
            "check --cluster and --since, and run `phasecast collect nmon --follow` on each host",
        )
    check_window_length(windows, window_ms, f"cluster {cluster!r}")
    count = sum(tag not in (Tag.IDLE, Tag.UNKNOWN) for tag in sequence.true_labels)
    if count < MIN_WORKING_WINDOW_COUNT:
        raise PhasecastError(
            f"training needs {MIN_WORKING_WINDOW_COUNT} windows with observed tasks, "
            f"but cluster {cluster!r} has {count}",
            "give a longer --since, and check with `phasecast doctor` that masters report tasks",
        )
