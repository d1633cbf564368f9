"""The view model of the evaluation report: predicted labels against the ground truth."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import auc, roc_curve

from phasecast.models.phase_classifier import IS_TRANSITION
from phasecast.schemas.labels import TRANSITIONS
from phasecast.training.evaluation import Evaluation, PipelineOutput
from phasecast.web.downsampling import build_segments
from phasecast.web.timeline import View


def build_evaluation_view(result: Evaluation, outputs: Sequence[PipelineOutput]) -> View:
    """Build the report of the scores in `result`, from the pipeline's `outputs` per recording."""
    return {
        "result": result,
        "recordings": [_build_recording_view(output) for output in outputs],
        "roc": _compute_roc_curve(outputs),
    }


def _build_recording_view(output: PipelineOutput) -> View:
    sequence = output.sequence
    start_ms, end_ms = np.array([(w.start_ms, w.end_ms) for w in sequence.windows], float).T
    return {
        "name": sequence.recording.name,
        "true_segments": build_segments(start_ms, end_ms, sequence.targets),
        "predicted_segments": build_segments(start_ms, end_ms, output.predicted_labels),
    }


def _compute_roc_curve(outputs: Sequence[PipelineOutput]) -> View | None:
    """Score each window by its transition probability. Return None if one class is absent."""
    is_transition = np.concatenate([IS_TRANSITION[output.sequence.targets] for output in outputs])
    is_labeled = np.concatenate([output.sequence.is_labeled for output in outputs])
    is_transition = is_transition[is_labeled]
    if is_transition.all() or not is_transition.any():
        return None
    scores = [
        round(sum(label.probabilities.get(tag, 0) for tag in TRANSITIONS), 3)
        for output in outputs
        for label in output.labels
    ]
    false_positive_rate, true_positive_rate, _ = roc_curve(
        is_transition, np.array(scores)[is_labeled]
    )
    return {
        "false_positive_rate": false_positive_rate.tolist(),
        "true_positive_rate": true_positive_rate.tolist(),
        "auc": float(auc(false_positive_rate, true_positive_rate)),
    }
