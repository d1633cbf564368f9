"""Evaluation of a bundle on recordings, with the same processors that a worker runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from phasecast.finish.scoring import FinishScore, score_trials
from phasecast.models.bundle import Bundle
from phasecast.models.phase_classifier import IS_TRANSITION
from phasecast.processors.pipeline import run_inference
from phasecast.schemas.labels import TAG_INDEX, TAGS, Tag
from phasecast.schemas.results import Change, Forecast, Label
from phasecast.schemas.settings import Settings
from phasecast.training import scoring
from phasecast.training.baselines import flag_application_events, predict_from_yarn
from phasecast.training.finish_evaluation import run_finish_trials
from phasecast.training.rule_evaluation import (
    RecordingComparisons,
    RuleScore,
    score_comparisons,
)
from phasecast.training.scoring import (
    ChangeScore,
    Flags,
    Floats,
    ForecastScore,
    Labels,
    LabelScore,
    TagScore,
)
from phasecast.training.searches import SearchCounts, count_searches
from phasecast.training.sequence import LabeledSequence

FORECAST_STEPS = (1, 5, 10)
_FOLD_COUNT = 5

ForecastScores = dict[str, dict[str, ForecastScore]]  # by step, then by forecaster


@dataclass(frozen=True)
class PipelineOutput:
    """The results that the processors produced for one sequence.

    Attributes:
        sequence: The input windows and their ground truth.
        labels: One label per window.
        changes: The detected changes.
        forecasts: One forecast per window.
    """

    sequence: LabeledSequence
    labels: list[Label]
    changes: list[Change]
    forecasts: list[Forecast]

    @property
    def predicted_labels(self) -> Labels:
        """The labels as indices into `TAGS`."""
        return np.array([TAG_INDEX[label.label] for label in self.labels])

    @property
    def label_probabilities(self) -> Floats:
        """The labels' probabilities, shaped (windows, tags)."""
        return np.array([[label.probabilities.get(t, 0) for t in TAGS] for label in self.labels])

    @property
    def alarm_flags(self) -> Flags:
        """Whether each window has a transition label or a change message."""
        change_times_ms = [change.end_ms for change in self.changes]
        has_change = np.isin([label.end_ms for label in self.labels], change_times_ms)
        flags: Flags = IS_TRANSITION[self.predicted_labels] | has_change
        return flags

    @property
    def forecast_probabilities(self) -> Floats:
        """The forecasts, shaped (windows, horizon, tags)."""
        return np.array(
            [
                [[step.probabilities.get(tag, 0) for tag in TAGS] for step in forecast.steps]
                for forecast in self.forecasts
            ]
        )


class Scores(Struct, frozen=True):
    """The scores of the model, followed in each mapping by those of the untrained baselines.

    Attributes:
        windows: The number of scored windows.
        changes: The change detection scores, by detector.
        labels: The label scores, by classifier.
        calibration_error: The expected calibration error of the labels' confidence.
        unknown_share: The share of windows that the model labeled UNKNOWN.
        forecasts: The forecast scores, by step and then by forecaster.
        searches: The outcomes of a tuner's parameter searches, by trigger.
    """

    windows: int
    changes: dict[str, ChangeScore]
    labels: dict[str, LabelScore]
    calibration_error: float
    unknown_share: float
    forecasts: ForecastScores
    searches: dict[str, SearchCounts]


class Exclusion(Struct, frozen=True):
    """A `recording`'s count of unlabeled `windows`, and its `applications` that lack job logs."""

    recording: str
    windows: int
    applications: list[str]


class Evaluation(Struct, frozen=True):
    """The output of `phasecast evaluate --json`.

    Attributes:
        model: The bundle's version.
        recordings: The names of the evaluated recordings.
        trained_on: Those of `recordings` that are also in the model's training set.
        overall: The model's scores over all recordings. It never sees task reports.
        by_flow: The scores by workload mix.
        by_label: The scores by true label.
        confusion: The window counts by true label, then by predicted label.
        fold_accuracy: The label accuracy in each of five consecutive parts of the windows.
        excluded: What was not scored, for each recording that lacks job logs.
        rules: The scores of application labels and observed cluster labels, by subset of windows.
        rules_by_flow: The same, by workload mix.
        observed_forecasts: The forecast scores with task reports, by step and then by forecaster.
        observed_forecasts_by_flow: The same, by workload mix.
        finish_times: The scores of finish times in recordings with task reports, by method.
    """

    model: str
    recordings: list[str]
    trained_on: list[str]
    overall: Scores
    by_flow: dict[str, Scores]
    by_label: dict[Tag, TagScore]
    confusion: dict[Tag, dict[Tag, int]]
    fold_accuracy: list[float]
    excluded: list[Exclusion]
    rules: dict[str, RuleScore]
    rules_by_flow: dict[str, dict[str, RuleScore]]
    observed_forecasts: ForecastScores
    observed_forecasts_by_flow: dict[str, ForecastScores]
    finish_times: dict[str, FinishScore]


def run_pipeline(sequence: LabeledSequence, bundle: Bundle, settings: Settings) -> PipelineOutput:
    """Run the label and forecast processors.

    Args:
        sequence: The input windows.
        bundle: The model.
        settings: The processors' settings.
    """
    results = list(run_inference(sequence.windows, bundle, settings))
    return PipelineOutput(
        sequence,
        [result for result in results if isinstance(result, Label)],
        [result for result in results if isinstance(result, Change)],
        [result for result in results if isinstance(result, Forecast)],
    )


def evaluate_model(
    outputs: Sequence[PipelineOutput],
    reported_outputs: Sequence[PipelineOutput],
    comparisons: Sequence[RecordingComparisons],
    bundle: Bundle,
    settings: Settings,
) -> Evaluation:
    """Score a model overall, by workload mix and by label.

    Args:
        outputs: The pipeline's output for each recording.
        reported_outputs: The same, with the recordings' task reports.
        comparisons: The rules' labels for each recording.
        bundle: The model that produced `outputs`.
        settings: The settings that produced `outputs`.
    """
    targets, predictions, _ = _concatenate_labels(outputs)
    names = [output.sequence.recording.name for output in outputs]
    flows = sorted({flow for output in outputs if (flow := output.sequence.recording.flow)})
    folds = np.array_split(targets == predictions, _FOLD_COUNT)
    window_ms = bundle.manifest.window_ms
    observed = [o for o in reported_outputs if any(each.basis == "observed" for each in o.labels)]
    recordings = [
        (each.app_windows, output.sequence.recording.jobs)
        for each, output in zip(comparisons, outputs, strict=True)
    ]
    return Evaluation(
        model=bundle.manifest.version,
        recordings=names,
        trained_on=[name for name in names if name in bundle.manifest.recordings],
        overall=compute_scores(outputs, bundle, settings),
        by_flow={
            flow: compute_scores(
                [o for o in outputs if o.sequence.recording.flow == flow], bundle, settings
            )
            for flow in flows
        },
        by_label=scoring.score_tags(targets, predictions),
        confusion=scoring.count_confusions(targets, predictions),
        fold_accuracy=[float(is_correct.mean()) for is_correct in folds if len(is_correct)],
        excluded=[
            Exclusion(sequence.recording.name, count, sequence.recording.gaps.applications)
            for sequence in (output.sequence for output in outputs)
            if (count := int((~sequence.is_labeled).sum()))
        ],
        rules=score_comparisons(comparisons, window_ms),
        rules_by_flow={
            flow: score_comparisons([each for each in comparisons if each.flow == flow], window_ms)
            for flow in flows
        },
        observed_forecasts=_score_forecasters(observed, bundle, settings),
        observed_forecasts_by_flow={
            flow: _score_forecasters(subset, bundle, settings)
            for flow in flows
            if (subset := [each for each in observed if each.sequence.recording.flow == flow])
        },
        finish_times=score_trials(run_finish_trials(recordings, settings)),
    )


def compute_scores(outputs: Sequence[PipelineOutput], bundle: Bundle, settings: Settings) -> Scores:
    """Score a model and the baselines.

    Args:
        outputs: The pipeline's output for each sequence.
        bundle: The model that produced `outputs`.
        settings: The settings that produced `outputs`.
    """
    window_ms = bundle.manifest.window_ms
    targets, predictions, confidences = _concatenate_labels(outputs)
    alarms = [(output.sequence.targets, output.alarm_flags) for output in outputs]
    no_alarms = [(labels, np.zeros_like(flags)) for labels, flags in alarms]
    sequences = [output.sequence for output in outputs]
    app_events = [(each.targets, flag_application_events(each.windows)) for each in sequences]
    yarn_predictions = np.concatenate(
        [predict_from_yarn(s.windows)[s.is_labeled] for s in sequences]
    )
    retunes = [(o.sequence.targets, np.array([f.retune for f in o.forecasts])) for o in outputs]
    alarm_starts = [(labels, np.diff(flags, prepend=0) > 0) for labels, flags in alarms]
    search_windows = settings.search_s * 1000 / window_ms
    return Scores(
        windows=len(targets),
        changes={
            "model": scoring.score_changes(alarms, window_ms),
            "an application starts or ends": scoring.score_changes(app_events, window_ms),
            "never": scoring.score_changes(no_alarms, window_ms),
        },
        labels={
            "model": scoring.score_labels(targets, predictions),
            "rules on YARN's data": scoring.score_labels(targets, yarn_predictions),
            "commonest label": scoring.score_labels(
                targets, np.full_like(targets, _compute_priors(bundle).argmax())
            ),
        },
        calibration_error=scoring.compute_calibration_error(targets, predictions, confidences),
        unknown_share=float((predictions == TAG_INDEX[Tag.UNKNOWN]).mean()),
        forecasts=_score_forecasters(outputs, bundle, settings),
        searches={
            "on retune": count_searches(retunes, search_windows),
            "at every change": count_searches(alarm_starts, search_windows),
        },
    )


def _compute_priors(bundle: Bundle) -> Floats:
    counts = np.array([bundle.manifest.windows_per_label.get(tag, 0) for tag in TAGS], float)
    priors: Floats = counts / counts.sum()
    return priors


def _concatenate_labels(outputs: Sequence[PipelineOutput]) -> tuple[Labels, Labels, Floats]:
    """Return the true label, the predicted label and the confidence of each labeled window."""
    is_labeled = np.concatenate([output.sequence.is_labeled for output in outputs])
    return (
        np.concatenate([output.sequence.targets for output in outputs])[is_labeled],
        np.concatenate([output.predicted_labels for output in outputs])[is_labeled],
        np.array([label.confidence for output in outputs for label in output.labels])[is_labeled],
    )


def _score_forecasters(
    outputs: Sequence[PipelineOutput], bundle: Bundle, settings: Settings
) -> ForecastScores:
    targets = [output.sequence.targets for output in outputs]
    priors, horizon = _compute_priors(bundle), settings.horizon
    forecasters = {
        "model": [output.forecast_probabilities for output in outputs],
        "same as now": [
            np.eye(len(TAGS))[o.predicted_labels][:, None].repeat(horizon, axis=1) for o in outputs
        ],
        "commonest label": [np.broadcast_to(priors, (len(t), horizon, len(TAGS))) for t in targets],
    }
    return {
        f"t+{step}": {
            name: scoring.score_forecasts(list(zip(targets, forecasts, strict=True)), step)
            for name, forecasts in forecasters.items()
        }
        for step in list_forecast_steps(targets, horizon)
    }


def list_forecast_steps(targets: Sequence[Labels], horizon: int) -> list[int]:
    """List the `FORECAST_STEPS` up to `horizon` that any sequence's `targets` can score."""
    return [
        step
        for step in FORECAST_STEPS
        if step <= horizon and any(scoring.flag_forecast_origins(t, step).any() for t in targets)
    ]
