"""Tuning of the change detector's vote threshold."""

from collections.abc import Sequence

import numpy as np

from phasecast.models.change_detector import WelchDetector
from phasecast.training.scoring import Floats, score_changes
from phasecast.training.sequence import LabeledSequence

_MAX_THRESHOLD = 8


def compute_welch_votes(detector: WelchDetector, sequence: LabeledSequence) -> Floats:
    """Return the weighted vote count of `detector` in each window of `sequence`."""
    batches = sequence.iterate_history_batches(2 * detector.width)
    return np.array([vote.votes for batch in batches for vote in detector.compute_votes(batch)])


def tune_vote_threshold(
    detector: WelchDetector, sequences: Sequence[LabeledSequence], window_ms: int
) -> float:
    """Return the vote threshold with the highest change F1.

    Args:
        detector: The change detector.
        sequences: The training sequences.
        window_ms: The window length.
    """
    scored = [(sequence.targets, compute_welch_votes(detector, sequence)) for sequence in sequences]

    def compute_f1(threshold: int) -> float:
        alarms = ((targets, votes >= threshold) for targets, votes in scored)
        return score_changes(alarms, window_ms).f1

    return float(max(range(1, _MAX_THRESHOLD + 1), key=compute_f1))
