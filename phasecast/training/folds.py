"""Cross-validation folds. Adjacent windows are strongly correlated, so folds are contiguous."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from phasecast.training.sequence import LabeledSequence

_FOLD_COUNT = 3


def assign_folds(sequences: Sequence[LabeledSequence]) -> list[NDArray[np.intp]]:
    """Return the fold of each window of each of `sequences`.

    A fold consists of whole recordings. A single recording is split at application starts, into
    folds that are numbered in time order.
    """
    recording_ids = dict.fromkeys(id(sequence.recording) for sequence in sequences)
    if len(recording_ids) > 1:
        folds = {key: index % _FOLD_COUNT for index, key in enumerate(recording_ids)}
        return [np.full(len(s.windows), folds[id(s.recording)]) for s in sequences]
    boundaries_ms = _select_boundaries_ms(sequences[0])
    return [np.searchsorted(boundaries_ms, s.spans[:, 1]) for s in sequences]


def _select_boundaries_ms(sequence: LabeledSequence) -> list[float]:
    labeled = list(compress(sequence.windows, sequence.is_labeled))
    first_ms, last_ms = labeled[0].end_ms, labeled[-1].start_ms
    shares = np.arange(1, _FOLD_COUNT) / _FOLD_COUNT
    even_splits_ms = np.quantile([labeled[0].start_ms, *(w.end_ms for w in labeled)], shares)
    starts_ms = [j.start_ms for j in sequence.recording.jobs if j.start_ms > labeled[0].start_ms]
    starts_ms = [start_ms for start_ms in starts_ms[1:] if first_ms < start_ms < last_ms]
    # A single long application, such as a notebook's, is split evenly.
    candidates_ms = np.array(starts_ms or even_splits_ms)
    return sorted({candidates_ms[abs(candidates_ms - ms).argmin()] for ms in even_splits_ms})
