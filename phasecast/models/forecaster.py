"""The WorkloadPredictor of Genkin and Dehne (2019): a one-layer LSTM, run one window at a time."""

from collections.abc import Sequence
from itertools import repeat
from math import log1p
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from phasecast.features import window_history
from phasecast.features.model_inputs import get_feature_indices, transform_features
from phasecast.features.task_inputs import encode_tasks
from phasecast.features.window_history import Floats
from phasecast.models.bundle import Bundle
from phasecast.models.validation import get_forecaster_signature
from phasecast.schemas.features import Features
from phasecast.schemas.labels import TAGS, Tag
from phasecast.schemas.manifest import ForecasterConfig
from phasecast.schemas.results import Label

_MAX_Z_SCORE = 4  # inputs are clipped because an LSTM extrapolates unreliably


class PhaseTracker(Struct):
    """The current phase of a label sequence.

    Attributes:
        tag: The phase.
        window_count: The number of windows since the phase began.
        last_label: The most recent label, which may be a transition.
    """

    tag: Tag = Tag.UNKNOWN
    window_count: int = field(default=0, name="windows")
    last_label: Tag = Tag.UNKNOWN

    def observe_label(self, label: Tag) -> None:
        """Update the phase with the next window's `label`."""
        is_new_transition = label.kind == "transition" and label != self.last_label
        is_new_phase = is_new_transition or label.phase != self.tag
        self.window_count = 1 if is_new_phase else self.window_count + 1
        self.tag, self.last_label = label.phase, label


class ForecasterInputEncoder:
    """Builds the input vector of the LSTM that `config` describes."""

    def __init__(self, config: ForecasterConfig) -> None:
        self._labels_only, self._sees_tasks = config.labels_only, config.sees_tasks
        self._feature_indices = get_feature_indices(config.feature_names)
        self._means, self._scales = np.array(config.means), np.array(config.scales)

    def encode_features(self, features: Sequence[Features]) -> list[Floats]:
        """Standardize each window's `features`, and append whether each value is present."""
        rows = np.array(list(map(window_history.build_row, features)))
        values = transform_features(rows).take(self._feature_indices, axis=1)
        is_present = values == values
        z_scores = np.where(is_present, (values - self._means) / self._scales, 0)
        return list(np.hstack((z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE), is_present)))

    def encode_window(
        self,
        label: Tag,
        probabilities: dict[Tag, float],
        feature_inputs: Floats,
        phase_tracker: PhaseTracker,
        task_inputs: Sequence[float],
    ) -> NDArray[np.float32]:
        """Return the input vector for one window.

        Args:
            label: The window's label.
            probabilities: The window's posterior. Omitted tags have probability 0.
            feature_inputs: Its result from `encode_features`.
            phase_tracker: The current phase, already advanced by `label`.
            task_inputs: The result of `encode_tasks`.
        """
        if self._labels_only:
            return np.array([tag == label for tag in TAGS], np.float32)
        phase_age = min(log1p(phase_tracker.window_count), 5) - 2
        blocks = [*map(probabilities.get, TAGS, repeat(0.0)), phase_age], feature_inputs
        return np.concatenate((*blocks, task_inputs if self._sees_tasks else ()), dtype=np.float32)


class Prediction(NamedTuple):
    """The output of one LSTM step.

    Attributes:
        label_probabilities: The distribution of each future label, shaped (horizon, tags).
        duration_probabilities: The distribution of the remaining duration over `duration_bins`.
        lstm_state: The hidden state and the cell state, as float32 bytes.
    """

    label_probabilities: NDArray[np.float32]
    duration_probabilities: NDArray[np.float32]
    lstm_state: bytes


class Forecaster:
    """Runs the LSTM of `bundle` on inputs from `encoder`. In a batch it would round differently."""

    def __init__(self, bundle: Bundle) -> None:
        config = bundle.manifest.forecaster
        self._session = bundle.get_session(config.file)
        self._output_names = list(get_forecaster_signature(config).outputs)
        self.encoder = ForecasterInputEncoder(config)
        self._initial_state = np.zeros((2, config.units), np.float32).tobytes()

    def predict(
        self, label: Label, feature_inputs: Floats, phase_tracker: PhaseTracker, lstm_state: bytes
    ) -> Prediction:
        """Forecast the next labels and the remaining duration of the current phase.

        Args:
            label: The current window's label message.
            feature_inputs: The result of `encode_features` for its features.
            phase_tracker: The current phase, already advanced by `label`.
            lstm_state: The state from the previous prediction, or empty for the initial state.
        """
        state = np.frombuffer(lstm_state or self._initial_state, np.float32)
        hidden, cell = state.reshape(2, 1, 1, -1)
        inputs = self.encoder.encode_window(
            label.label,
            label.probabilities,
            feature_inputs,
            phase_tracker,
            encode_tasks(label.phase_shares, label.outlook),
        )
        feed = {"inputs": inputs[None, None], "hidden": hidden, "cell": cell}
        labels, durations, hidden, cell = self._session.run(self._output_names, feed)
        return Prediction(labels, durations, hidden.tobytes() + cell.tobytes())
