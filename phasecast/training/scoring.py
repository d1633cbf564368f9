"""Evaluation metrics. A label array has one index into `TAGS` per window.

A true label of UNKNOWN marks a window without ground truth. The metrics over sequences skip those
windows themselves, and the per-window metrics expect the caller to have removed them.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray
from sklearn import metrics

from phasecast.models.phase_classifier import IS_TRANSITION
from phasecast.schemas.labels import TAG_INDEX, TAGS, Tag

Labels = NDArray[np.intp]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]

_MAX_LEAD, _MAX_LAG = 1, 2  # the windows by which an alarm may precede or follow a true change
_CALIBRATION_BIN_COUNT = 10
_PAPER_CLASS_COUNT = 13
_TAG_INDICES = np.arange(len(TAGS))


class ChangeScore(Struct, frozen=True):
    """Change detection metrics.

    Attributes:
        precision: The share of alarms that match a true change.
        recall: The share of true changes that an alarm matches.
        f1: The harmonic mean of `precision` and `recall`.
        median_delay_windows: The median delay of the matched alarms, or None without any.
        false_alarms_per_hour: The rate of unmatched alarms.
        window_accuracy: The paper's metric: the accuracy of the per-window transition flag.
    """

    precision: float
    recall: float
    f1: float
    median_delay_windows: float | None
    false_alarms_per_hour: float
    window_accuracy: float


class TagScore(Struct, frozen=True):
    """One tag's support in `windows`, and its `precision`, `recall` and `f1`."""

    windows: int
    precision: float
    recall: float
    f1: float


class LabelScore(Struct, frozen=True):
    """Label `accuracy`, `macro_f1`, and the paper's mean `one_versus_rest` accuracy."""

    accuracy: float
    macro_f1: float
    one_versus_rest: float


class ForecastScore(Struct, frozen=True):
    """Forecast `accuracy`, `brier` score, and the paper's mean `one_versus_rest` accuracy."""

    accuracy: float
    brier: float
    one_versus_rest: float


def flag_labeled(targets: Labels) -> Flags:
    """Return whether each of `targets` is a true label, as opposed to UNKNOWN."""
    is_labeled: Flags = targets != TAG_INDEX[Tag.UNKNOWN]
    return is_labeled


def flag_forecast_origins(targets: Labels, step: int) -> Flags:
    """Return whether each of `targets[:-step]` and the `step` targets after it are labeled."""
    gap_counts = np.concatenate(([0], np.cumsum(~flag_labeled(targets))))
    is_gapless: Flags = gap_counts[step + 1 :] == gap_counts[: -step - 1]
    return is_gapless


def find_runs(flags: ArrayLike) -> NDArray[np.intp]:
    """Return the first and last index of each run of true values in `flags`, shaped (runs, 2)."""
    edges = np.flatnonzero(np.diff(np.asarray(flags, dtype=int), prepend=0, append=0))
    return edges.reshape(-1, 2) - (0, 1)


def score_changes(sequences: Iterable[tuple[Labels, ArrayLike]], window_ms: int) -> ChangeScore:
    """Match alarms one-to-one with runs of true transition labels.

    A change or an alarm whose counterpart could lie in unlabeled windows is not scored.

    Args:
        sequences: Each sequence's true labels and alarm flags. A run of flags is one alarm.
        window_ms: The window length.
    """
    delays: list[int] = []
    false_alarm_count = change_count = window_count = correct_count = 0
    for targets, alarm_flags in sequences:
        is_labeled = flag_labeled(targets)
        window_count += int(is_labeled.sum())
        correct_count += int((IS_TRANSITION[targets] == alarm_flags)[is_labeled].sum())
        alarms = find_runs(alarm_flags)[::-1, 0].tolist()  # a stack, with the earliest on top
        unmatched = []
        for first, last in find_runs(IS_TRANSITION[targets]).tolist():
            while alarms and alarms[-1] < first - _MAX_LEAD:
                unmatched.append(alarms.pop())
            match = alarms.pop() if alarms and alarms[-1] <= last + _MAX_LAG else None
            if is_labeled[max(first - _MAX_LEAD, 0) : last + _MAX_LAG + 1].all():
                change_count += 1
                delays += [] if match is None else [match - first]
        false_alarm_count += sum(
            bool(is_labeled[max(alarm - _MAX_LAG, 0) : alarm + _MAX_LEAD + 1].all())
            for alarm in unmatched + alarms
        )
    match_count = len(delays)
    alarm_count = match_count + false_alarm_count
    return ChangeScore(
        precision=match_count / max(alarm_count, 1),
        recall=match_count / max(change_count, 1),
        f1=2 * match_count / max(alarm_count + change_count, 1),
        median_delay_windows=float(np.median(delays)) if delays else None,
        false_alarms_per_hour=false_alarm_count / (window_count * window_ms / 3_600_000),
        window_accuracy=correct_count / window_count,
    )


def count_confusions(targets: Labels, predictions: Labels) -> dict[Tag, dict[Tag, int]]:
    """Return the nonzero window counts by the tag in `targets`, then the tag in `predictions`."""
    matrix = metrics.confusion_matrix(targets, predictions, labels=_TAG_INDICES).tolist()
    return {
        true_tag: {tag: count for tag, count in zip(TAGS, row, strict=True) if count}
        for true_tag, row in zip(TAGS, matrix, strict=True)
        if any(row)
    }


def score_tags(targets: Labels, predictions: Labels) -> dict[Tag, TagScore]:
    """Score `predictions` separately for each tag that occurs in `targets`."""
    indices = np.unique(targets)
    columns = metrics.precision_recall_fscore_support(
        targets, predictions, labels=indices, average=None, zero_division=0
    )
    return {
        TAGS[index]: TagScore(int(support), float(precision), float(recall), float(f1))
        for index, precision, recall, f1, support in zip(indices, *columns, strict=True)
    }


def score_labels(targets: Labels, predictions: Labels) -> LabelScore:
    """Score `predictions`. The macro-F1 averages over the tags that occur in `targets`."""
    accuracy = float(metrics.accuracy_score(targets, predictions))
    macro_f1 = metrics.f1_score(targets, predictions, labels=np.unique(targets), average="macro")
    return LabelScore(accuracy, float(macro_f1), _compute_one_versus_rest(accuracy))


def compute_calibration_error(targets: Labels, predictions: Labels, confidences: Floats) -> float:
    """Return the expected calibration error over ten equal-width confidence bins.

    Args:
        targets: The true labels.
        predictions: The predicted labels.
        confidences: The probability that the model gave to each predicted label.
    """
    bins = np.minimum(confidences * _CALIBRATION_BIN_COUNT, _CALIBRATION_BIN_COUNT - 1).astype(int)
    errors = np.bincount(bins, confidences - (targets == predictions))
    return float(abs(errors).sum() / len(targets))


def score_forecasts(sequences: Sequence[tuple[Labels, Floats]], step: int) -> ForecastScore:
    """Score the forecasts for one step of the horizon, except those that span unlabeled windows.

    Args:
        sequences: Each sequence's true labels, and its forecasts shaped (windows, horizon, tags).
        step: The number of windows from a forecast to its target.
    """
    targets = np.concatenate([labels[step:] for labels, _ in sequences])
    probabilities = np.concatenate([forecasts[:-step, step - 1] for _, forecasts in sequences])
    is_scored = np.concatenate([flag_forecast_origins(labels, step) for labels, _ in sequences])
    targets, probabilities = targets[is_scored], probabilities[is_scored]
    accuracy = float(metrics.accuracy_score(targets, probabilities.argmax(axis=1)))
    brier = compute_brier_score(targets, probabilities)
    return ForecastScore(accuracy, brier, _compute_one_versus_rest(accuracy))


def compute_brier_score(targets: Labels, probabilities: Floats) -> float:
    """Return the mean squared distance of `probabilities` from the one-hot `targets`."""
    # brier_score_loss warns about rows that do not sum to 1, as rounded probabilities may not.
    one_hot = np.eye(len(TAGS))[targets]
    return float(metrics.mean_squared_error(one_hot, probabilities, multioutput="raw_values").sum())


def _compute_one_versus_rest(accuracy: float) -> float:
    """A misclassified window is an error for two classes, and correct for all the others."""
    return 1 - 2 * (1 - accuracy) / _PAPER_CLASS_COUNT
