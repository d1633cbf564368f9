"""Sequences of labeled windows, which models are fitted to and scored on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from typing import Self

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from phasecast.features.model_inputs import (
    LOOKBACK,
    MODEL_INPUTS,
    FeatureMatrix,
    build_feature_matrix,
)
from phasecast.features.window_history import append_window
from phasecast.processors.keyed_state import KeyedStateStore, SequenceState
from phasecast.schemas.features import HOST_FEATURES, Features
from phasecast.schemas.labels import TAG_INDEX, Tag
from phasecast.schemas.results import Window
from phasecast.training.augmentation import Augmentation
from phasecast.training.gaps import Gaps
from phasecast.training.jobs import Job, Spans
from phasecast.training.scoring import Flags, flag_labeled
from phasecast.training.views import View

_BATCH_SIZE = 256
_NO_FEATURES = np.zeros((0, len(MODEL_INPUTS)), np.float32)


@dataclass(frozen=True)
class Recording:
    """The data that all sequences of one recording share.

    Attributes:
        name: The name of its directory, or of its cluster.
        flow: The workload mix from its `recording.json`.
        jobs: The jobs in its job logs, by start time.
        gaps: The intervals that its job logs do not describe.
    """

    name: str
    flow: str | None
    jobs: list[Job]
    gaps: Gaps


@dataclass(frozen=True)
class LabeledSequence:
    """The windows of one variant of a recording, with their ground truth.

    Attributes:
        recording: The source of the windows.
        augmentation: How its messages were changed.
        windows: The windows, in time order.
        true_labels: The true label of each window, which is UNKNOWN if there is none.
    """

    recording: Recording
    augmentation: Augmentation
    windows: list[Window]
    true_labels: list[Tag]

    @property
    def view(self) -> View:
        """The YARN sources that the windows were computed from."""
        return self.augmentation.view

    @cached_property
    def targets(self) -> NDArray[np.intp]:
        """The true labels as indices into `TAGS`."""
        return np.array([TAG_INDEX[tag] for tag in self.true_labels])

    @cached_property
    def spans(self) -> Spans:
        """The start and end of each window, on the recording's own clock."""
        spans = np.array([(window.start_ms, window.end_ms) for window in self.windows])
        return self.augmentation.time_map.invert_times(spans)

    @cached_property
    def is_labeled(self) -> Flags:
        """Whether each window has a true label. Only those windows are trained on or scored."""
        return flag_labeled(self.targets)

    @cached_property
    def features(self) -> FeatureMatrix:
        """The feature vector of each window."""
        batches = self.iterate_history_batches(LOOKBACK)
        return np.concatenate([_NO_FEATURES, *map(build_feature_matrix, batches)])

    def iterate_history_batches(self, length: int) -> Iterator[Sequence[bytes]]:
        """Yield each window's history of up to `length` rows, reset after gaps as in a worker."""
        store: KeyedStateStore[SequenceState] = KeyedStateStore()
        previous_state, history = None, b""
        for windows in batched(self.windows, _BATCH_SIZE, strict=False):
            histories = []
            for window in windows:
                state = store.get_or_reset_state(window, 0, SequenceState)
                history = append_window(history if state is previous_state else b"", window, length)
                previous_state = state
                histories.append(history)
            yield histories

    def split_at(self, time_ms: int) -> tuple[Self, Self]:
        """Split off the windows that end after `time_ms`, on the recording's own clock."""
        index = int(np.searchsorted(self.spans[:, 1], time_ms, "right"))
        return (
            replace(self, windows=self.windows[:index], true_labels=self.true_labels[:index]),
            replace(self, windows=self.windows[index:], true_labels=self.true_labels[index:]),
        )

    def remove_reports(self) -> Self:
        """Return the sequence as it would be without task reports."""
        return replace(self, windows=[structs.replace(w, activity=None) for w in self.windows])

    def remove_yarn_data(self) -> Self:
        """Return the sequence as it would be from host samples alone."""
        windows = [
            structs.replace(
                window,
                features=Features(
                    **{name: getattr(window.features, name) for name in HOST_FEATURES}
                ),
                spreads={n: each for n, each in window.spreads.items() if n in HOST_FEATURES},
                activity=None,
            )
            for window in self.windows
        ]
        augmentation = replace(self.augmentation, view=View.HOSTS, has_reports=False)
        return replace(self, augmentation=augmentation, windows=windows)
