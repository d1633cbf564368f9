"""The bundled model against baselines, tuned on recordings/train and scored on recordings/test."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np
import ruptures
from river import drift

from benchmarks.accuracy import TEST_RECORDINGS, TRAIN_RECORDINGS
from phasecast.cli.terminal import print_table
from phasecast.features.model_inputs import get_feature_indices
from phasecast.models.bundle import load_bundle
from phasecast.models.change_detector import WelchDetector
from phasecast.readers.recording import RecordingMetadata
from phasecast.schemas.labels import TAGS
from phasecast.schemas.settings import Settings
from phasecast.training import evaluation, scoring
from phasecast.training.baselines import flag_application_events
from phasecast.training.change_detector import compute_welch_votes
from phasecast.training.dataset import RecordingReader
from phasecast.training.scoring import Flags, Floats, Labels
from phasecast.training.sequence import LabeledSequence
from phasecast.training.train import TrainingConfig, train_model
from phasecast.training.views import View

_SIGNAL_SCALES = {  # approximate standard deviations
    "cpu_pct": 35,
    "net_read_bytes_per_s": 3,
    "disk_write_bytes_per_s": 3,
    "workers_of_peak": 0.4,
    "apps": 0.4,
}
_HORIZON = 10

Detector = Callable[[LabeledSequence], Flags]


def extract_signals(sequence: LabeledSequence) -> Floats:
    """Return the standardized inputs of the generic detectors for each window of `sequence`."""
    return sequence.features[:, get_feature_indices(_SIGNAL_SCALES)] / list(_SIGNAL_SCALES.values())


def detect_with_river(
    create_detector: Callable[[], drift.ADWIN], min_votes: int, sequence: LabeledSequence
) -> Flags:
    """Run one streaming drift detector per signal.

    Args:
        create_detector: Returns a new river detector.
        min_votes: The number of detectors that must fire in a window.
        sequence: The windows.
    """
    detectors = [create_detector() for _ in _SIGNAL_SCALES]
    fired = [
        [d.update(value) or d.drift_detected for d, value in zip(detectors, row, strict=True)]
        for row in extract_signals(sequence)
    ]
    return np.sum(fired, axis=1) >= min_votes


def detect_with_pelt(penalty: float, sequence: LabeledSequence) -> Flags:
    """Segment the whole of `sequence` offline, with `penalty` per change point."""
    ends = ruptures.Pelt("l2", min_size=2, jump=1).fit_predict(extract_signals(sequence), penalty)
    return np.isin(np.arange(len(sequence.windows)), ends)


def detect_with_welch(alpha: float, min_votes: int, sequence: LabeledSequence) -> Flags:
    """Run the paper's change detector.

    Args:
        alpha: The significance level of each test.
        min_votes: The number of features that must differ significantly.
        sequence: The windows.
    """
    return compute_welch_votes(WelchDetector(3, alpha, {}), sequence) >= min_votes


def detect_periodically(period: int, sequence: LabeledSequence) -> Flags:
    """Raise an alarm every `period` windows of `sequence`."""
    return np.arange(len(sequence.windows)) % period == 0


DETECTOR_GRIDS: dict[str, list[Detector]] = {
    "Welch's vote": [
        partial(detect_with_welch, alpha, min_votes)
        for alpha, min_votes in product((0.001, 0.01, 0.05), range(1, 7))
    ],
    "Page-Hinkley": [
        partial(detect_with_river, partial(drift.PageHinkley, 2, delta, threshold), min_votes)
        for delta, threshold, min_votes in product((0.005, 0.2), (0.3, 0.6, 1, 2, 4), (1, 2))
    ],
    "ADWIN": [
        partial(detect_with_river, partial(drift.ADWIN, delta, 1, 5, 1, 2), 1)
        for delta in (0.002, 0.5, 1, 2)
    ],
    "PELT (sees the future)": [partial(detect_with_pelt, penalty) for penalty in (1, 2, 4, 8, 16)],
    "fixed period": [partial(detect_periodically, period) for period in range(2, 20)],
    "an application starts or ends": [lambda sequence: flag_application_events(sequence.windows)],
    "never": [lambda sequence: np.zeros(len(sequence.windows), bool)],
}


def score_detector(detector: Detector, sequences: Sequence[LabeledSequence]) -> scoring.ChangeScore:
    """Score the alarms of `detector` on `sequences`."""
    return scoring.score_changes([(s.targets, detector(s)) for s in sequences], 5000)


def fit_markov_chain(
    sequences: Sequence[LabeledSequence], max_age: int
) -> Callable[[Labels], Floats]:
    """Fit a forecaster on `sequences` whose state is the label and its age, up to `max_age`."""

    def compute_states(labels: Labels) -> list[tuple[int, int]]:
        ages = [0]
        for is_repeated in labels[1:] == labels[:-1]:
            ages.append(is_repeated * (ages[-1] + 1))
        return [(label, min(age, max_age) // 3) for label, age in zip(labels, ages, strict=True)]

    label_counts = Counter(np.concatenate([sequence.targets for sequence in sequences]))
    prior = np.array([label_counts[index] for index in range(len(TAGS))]) / label_counts.total()
    counts: defaultdict[tuple[int, int], Floats] = defaultdict(
        lambda: np.tile(3 * prior, (_HORIZON, 1))
    )
    for sequence in sequences:
        for index, state in enumerate(compute_states(sequence.targets)):
            future = sequence.targets[index + 1 : index + 1 + _HORIZON]
            counts[state][np.arange(len(future)), future] += 1
    return lambda labels: np.array(
        [counts[state] / counts[state].sum(axis=1)[:, None] for state in compute_states(labels)]
    )


def score_forecasters(
    outputs: Sequence[evaluation.PipelineOutput], train_set: Sequence[LabeledSequence]
) -> list[tuple[object, ...]]:
    """List the Brier scores in `outputs`, and those of baselines fitted on `train_set`."""
    steps = evaluation.compute_scores(outputs, load_bundle(), Settings()).forecasts
    rows: list[tuple[object, ...]] = [
        (name, *(step[name].brier for step in steps.values())) for name in steps["t+1"]
    ]
    for name, max_age in (("Markov chain", 0), ("duration-aware chain", 9)):
        predict = fit_markov_chain(train_set, max_age)
        forecasts = [(o.sequence.targets, predict(o.predicted_labels)) for o in outputs]
        scores = (scoring.score_forecasts(forecasts, step) for step in evaluation.FORECAST_STEPS)
        rows.append((name, *(score.brier for score in scores)))
    return rows


def print_observed_forecasts(train_set: Sequence[LabeledSequence]) -> None:
    """Print the Brier scores with task reports for each flow. Baselines learn from `train_set`."""
    outputs_by_flow = defaultdict(list)
    for directory in TEST_RECORDINGS:
        sequence = RecordingReader(directory, RecordingMetadata(), 5000).original
        output = evaluation.run_pipeline(sequence, load_bundle(), Settings())
        if any(label.basis == "observed" for label in output.labels):
            for flow in ("all", sequence.recording.flow):
                outputs_by_flow[flow].append(output)
    rows = [
        (flow, *row)
        for flow, outputs in outputs_by_flow.items()
        for row in score_forecasters(outputs, train_set)
    ]
    print_table("Brier scores with task reports", ["", "", "t+1", "t+5", "t+10"], rows)


def main() -> None:
    """Run the benchmark and print its tables."""
    train_set, test_set = (
        [
            RecordingReader(directory, RecordingMetadata(), 5000).read_view(View.ALL)
            for directory in directories
        ]
        for directories in (TRAIN_RECORDINGS, TEST_RECORDINGS)
    )
    settings = Settings()
    bundles = {
        "default": load_bundle(),
        "the paper's method": train_model(
            TRAIN_RECORDINGS, RecordingMetadata(), TrainingConfig(method="paper"), settings
        ).bundle,
    }
    outputs = {
        name: [evaluation.run_pipeline(sequence, bundle, settings) for sequence in test_set]
        for name, bundle in bundles.items()
    }
    scores = {
        name: evaluation.compute_scores(outputs[name], bundles[name], settings) for name in bundles
    }

    change_scores = {name: score.changes["model"] for name, score in scores.items()}
    for name, grid in DETECTOR_GRIDS.items():
        best_detector = max(grid, key=lambda detector: score_detector(detector, train_set).f1)
        change_scores[name] = score_detector(best_detector, test_set)
    change_rows = [(name, s.precision, s.recall, s.f1) for name, s in change_scores.items()]
    print_table("Changes", ["", "precision", "recall", "F1"], change_rows)
    label_rows = [
        (name, s.labels["model"].accuracy, s.labels["model"].macro_f1) for name, s in scores.items()
    ]
    rule_score = scores["default"].labels["rules on YARN's data"]
    label_rows.append(("rules on YARN's data", rule_score.accuracy, rule_score.macro_f1))
    print_table("Labels", ["", "accuracy", "macro-F1"], label_rows)

    paper_briers = [step["model"].brier for step in scores["the paper's method"].forecasts.values()]
    brier_rows = [
        *score_forecasters(outputs["default"], train_set),
        ("the paper's method", *paper_briers),
    ]
    print_table("Brier scores", ["", "t+1", "t+5", "t+10"], brier_rows)
    print_observed_forecasts(train_set)


if __name__ == "__main__":
    main()
