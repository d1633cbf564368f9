"""Scores of the labels that rules give: each application's, and a cluster's observed ones."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec import Struct

from phasecast.models.bundle import Bundle
from phasecast.models.phase_classifier import IS_TRANSITION
from phasecast.processors.base import Output
from phasecast.processors.pipeline import BatchWindowProcessor, run_inference
from phasecast.readers.merge import merge_recordings
from phasecast.readers.recording import METRIC_FILE_KINDS, RecordingMetadata, find_input_files
from phasecast.schemas.applications import AppWindow
from phasecast.schemas.labels import TAG_INDEX, Tag
from phasecast.schemas.results import Application, Label
from phasecast.schemas.settings import Settings
from phasecast.training.ground_truth import compute_true_labels
from phasecast.training.jobs import Job, Spans
from phasecast.training.scoring import ChangeScore, Flags, Labels, flag_labeled, score_changes
from phasecast.training.sequence import LabeledSequence
from phasecast.training.views import filter_by_view

_UNKNOWN = TAG_INDEX[Tag.UNKNOWN]


@dataclass(frozen=True)
class Comparison:
    """The true and the published labels of one application or cluster, in consecutive windows.

    Attributes:
        targets: The true labels, which are UNKNOWN where job logs are missing.
        predictions: The published labels, which are UNKNOWN where no result was published.
        is_observed: Whether each result has the basis `observed`.
    """

    targets: Labels
    predictions: Labels
    is_observed: Flags


class RuleScore(Struct, frozen=True):
    """The scores of some windows' labels.

    Attributes:
        windows: The number of windows.
        accuracy: The share with the true label.
        steady_accuracy: The same, among those whose true label is not a transition.
        unknown_share: The share that are UNKNOWN, or have no result.
        changes: The scores of the transitions.
    """

    windows: int
    accuracy: float
    steady_accuracy: float | None
    unknown_share: float
    changes: ChangeScore


@dataclass(frozen=True)
class RecordingComparisons:
    """One recording's comparisons. The first two are empty if it has no task reports.

    Attributes:
        flow: Its workload mix.
        cluster: Its cluster's labels.
        applications: Each application's labels.
        unreported_applications: The same, from a replay without the task reports.
        app_windows: The application processor's input, for scoring finish times.
    """

    flow: str | None
    cluster: list[Comparison]
    applications: list[Comparison]
    unreported_applications: list[Comparison]
    app_windows: Sequence[AppWindow] = ()


def compare_rule_labels(
    directory: Path,
    metadata: RecordingMetadata,
    sequence: LabeledSequence,
    bundle: Bundle,
    settings: Settings,
) -> RecordingComparisons:
    """Replay a recording with and without its task reports, and compare the rules' labels.

    Args:
        directory: The recording's directory.
        metadata: Overrides of its `recording.json`.
        sequence: Its ground truth, and the view to replay without task reports.
        bundle: The model.
        settings: The processors' settings.
    """
    input_files = find_input_files([directory], METRIC_FILE_KINDS, metadata)

    def replay_recording(has_reports: bool) -> Iterator[Output]:
        batches = merge_recordings(input_files, "recording")
        if not has_reports:
            batches = (list(filter_by_view(batch, sequence.view)) for batch in batches)
        processor = BatchWindowProcessor(bundle.manifest.window_ms)
        windows = processor.process_batches(batches, round(time.time() * 1000))
        return run_inference(windows, bundle, settings)

    return compare_recording(sequence, replay_recording)


def compare_recording(
    sequence: LabeledSequence, replay: Callable[[bool], Iterable[object]]
) -> RecordingComparisons:
    """Compare a recording's results with its job logs.

    Args:
        sequence: Its windows and their ground truth.
        replay: Yields its results, with its task reports if the argument is True.
    """
    results = [each for each in replay(True) if isinstance(each, Application | Label | AppWindow)]
    jobs, spans = sequence.recording.jobs, sequence.spans
    applications = compare_applications(jobs, spans, results)
    if not any(getattr(result, "basis", None) == "observed" for result in results):
        return RecordingComparisons(sequence.recording.flow, [], [], applications)
    labels = (result for result in results if isinstance(result, Label))
    cluster = _compare_results(sequence.targets, spans, labels)
    unreported = compare_applications(jobs, spans, replay(False))
    windows = [result for result in results if isinstance(result, AppWindow)]
    return RecordingComparisons(
        sequence.recording.flow, [cluster], applications, unreported, windows
    )


def score_comparisons(
    recordings: Sequence[RecordingComparisons], window_ms: int
) -> dict[str, RuleScore]:
    """Score each subset of the windows in `recordings` that has any. They last `window_ms`."""
    clusters = [each for recording in recordings for each in recording.cluster]
    applications = [each for recording in recordings for each in recording.applications]
    unreported = [each for recording in recordings for each in recording.unreported_applications]
    scores = {
        "applications, observed": score_windows(applications, window_ms, observed_only=True),
        "applications, all windows": score_windows(applications, window_ms),
        "applications, without task reports": score_windows(unreported, window_ms),
        "cluster, observed": score_windows(clusters, window_ms, observed_only=True),
        "cluster, all windows": score_windows(clusters, window_ms),
    }
    return {name: score for name, score in scores.items() if score}


def compare_applications(
    jobs: Sequence[Job], spans: Spans, results: Iterable[object]
) -> list[Comparison]:
    """Compare the `results` of each of `jobs` in the windows `spans`, from start to last result."""
    results_by_app: defaultdict[str, list[Application]] = defaultdict(list)
    for result in results:
        if isinstance(result, Application):
            results_by_app[result.app].append(result)
    jobs_by_app: defaultdict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        jobs_by_app[job.app_id].append(job)
    if not results_by_app:
        return []
    return list(_iter_comparisons(spans, jobs_by_app, results_by_app))


def _iter_comparisons(
    spans: Spans, jobs_by_app: dict[str, list[Job]], results_by_app: dict[str, list[Application]]
) -> Iterator[Comparison]:
    for app_id, jobs in jobs_by_app.items():
        results = results_by_app.get(app_id, [])
        times_ms = [time_ms for job in jobs for time_ms in (job.start_ms, job.end_ms)]
        times_ms += [result.end_ms for result in results]
        first, last = np.searchsorted(spans[:, 1], (min(times_ms), max(times_ms)))
        if not len(windows := spans[first : last + 1]) or max(times_ms) <= spans[0, 0]:
            continue
        targets = np.array([TAG_INDEX[tag] for tag in compute_true_labels(jobs, windows)])
        for job in jobs:
            if job.complete_until_ms is not None:
                targets[windows[:, 1] > job.complete_until_ms] = _UNKNOWN
        yield _compare_results(targets, windows, results)


def _compare_results(
    targets: Labels, windows: Spans, results: Iterable[Application | Label]
) -> Comparison:
    results_by_end = {result.end_ms: result for result in results}
    aligned = [results_by_end.get(end_ms) for end_ms in windows[:, 1].tolist()]
    return Comparison(
        targets,
        np.array([TAG_INDEX[result.label] if result else _UNKNOWN for result in aligned]),
        np.array([bool(result and result.basis == "observed") for result in aligned]),
    )


def score_windows(
    comparisons: Sequence[Comparison], window_ms: int, observed_only: bool = False
) -> RuleScore | None:
    """Score `comparisons` of `window_ms` windows. `observed_only` omits all others from them."""
    masks = [each.is_observed | (not observed_only) for each in comparisons]
    sequences = [(c.targets[m], c.predictions[m]) for c, m in zip(comparisons, masks, strict=True)]
    if not any(flag_labeled(targets).any() for targets, _ in sequences):
        return None
    targets, predictions = map(np.concatenate, zip(*sequences, strict=True))
    is_labeled = flag_labeled(targets)
    targets, predictions = targets[is_labeled], predictions[is_labeled]
    is_correct, is_steady = targets == predictions, ~IS_TRANSITION[targets]
    return RuleScore(
        windows=len(targets),
        accuracy=float(is_correct.mean()),
        steady_accuracy=float(is_correct[is_steady].mean()) if is_steady.any() else None,
        unknown_share=float((predictions == _UNKNOWN).mean()),
        changes=score_changes(((t, IS_TRANSITION[p]) for t, p in sequences), window_ms),
    )
