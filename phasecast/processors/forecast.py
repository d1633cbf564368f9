"""The forecast processor: from each label, the next labels and a signal for tuners."""

from collections.abc import Callable
from functools import partial

from msgspec import field

from phasecast.features.window_history import Floats
from phasecast.models.bundle import Bundle
from phasecast.models.forecaster import Forecaster, PhaseTracker
from phasecast.processors.base import Output, SequenceProcessor
from phasecast.processors.batching import BatchFunction
from phasecast.processors.keyed_state import SequenceState
from phasecast.processors.migrations import migrate_forecast_v1
from phasecast.processors.snapshots import Columns, SnapshotSchema
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.labels import ENTRY_TRANSITIONS, TAGS, Tag, index_by_tag
from phasecast.schemas.results import Forecast, ForecastStep, Label, build_result_id
from phasecast.schemas.settings import Settings

_EWMA_ALPHA = 1 / 120  # per window
_MAX_UNKNOWN_RATE = 0.5
_MAX_EXCESS_MISS_RATE = 0.25  # over the miss rate in training
_LSTM_BYTES_PER_UNIT = 8  # the hidden state and the cell state, as float32


class ForecastState(SequenceState, kw_only=True):
    """What one cluster's next forecast depends on. The rates are exponentially weighted.

    Attributes:
        phase: The current phase and its length so far.
        lstm_state: The LSTM's state after the last window; empty to start from zeros.
        model_version: The version of the model that gave `lstm_state`.
        retuned: Whether `retune` has been true in the current phase.
        predicted_label: The last forecast's label for the next window.
        miss_rate: How often `predicted_label` was wrong.
        unknown_rate: How often the label was UNKNOWN.
        label_change_rate: How often the label differed from the one before.
    """

    phase: PhaseTracker = field(default_factory=PhaseTracker)
    lstm_state: bytes = b""
    model_version: str = ""
    retuned: bool = False
    predicted_label: Tag | None = None
    miss_rate: float = 0
    unknown_rate: float = 0
    label_change_rate: float = 0.05


class ForecastProcessor(SequenceProcessor[Label, ForecastState]):
    """Forecasts labels with the LSTM in `bundle`. `settings` has `horizon` and `search_s`."""

    def __init__(self, bundle: Bundle, settings: Settings) -> None:
        super().__init__(SnapshotSchema(ForecastState, [migrate_forecast_v1]))
        self._manifest = bundle.manifest
        self._settings = settings
        self._forecaster = Forecaster(bundle)
        self._feature_inputs = BatchFunction(self._forecaster.encoder.encode_features)
        if settings.horizon > (max_horizon := bundle.manifest.forecaster.horizon):
            raise PhasecastError(
                f"horizon is {settings.horizon}, and the model forecasts {max_horizon} windows",
                "lower the horizon setting, or train a model with it",
            )

    def _adapt_state(self, state: ForecastState, stored_columns: Columns) -> None:
        size, expected = len(state.lstm_state), self._manifest.forecaster.units
        expected *= _LSTM_BYTES_PER_UNIT
        if state.model_version == self._manifest.version and size not in (0, expected):
            raise ValueError(f"lstm_state has {size} bytes, and the model needs {expected}")

    def _submit_result(self, label: Label, state: ForecastState) -> Callable[[], list[Output]]:
        # An observed label needs neither the host samples nor the window length that the LSTM does.
        has_model_window = label.end_ms - label.start_ms == self._manifest.window_ms
        is_supported = has_model_window and not label.reason and label.features.cpu_pct is not None
        get_inputs = self._feature_inputs.submit(label.features) if is_supported else None
        return partial(self._forecast_label, label, get_inputs, state)

    def _forecast_label(
        self, label: Label, get_inputs: Callable[[], Floats] | None, state: ForecastState
    ) -> list[Output]:
        config, phase = self._manifest.forecaster, state.phase
        _update_error_rates(state, label.label)
        previous_phase = phase.tag
        phase.observe_label(label.label)
        state.retuned &= phase.tag == previous_phase

        if get_inputs:
            steps, stable_for_s = self._predict_steps(label, get_inputs(), state)
        else:
            steps = _predict_persistence(phase.tag, state.label_change_rate, self._settings.horizon)
            stable_for_s, state.lstm_state = None, b""
        outlasts_search = (stable_for_s or 0) >= self._settings.search_s
        retune = phase.tag in ENTRY_TRANSITIONS and outlasts_search and not state.retuned
        state.retuned |= retune
        state.model_version, state.predicted_label = self._manifest.version, steps[0].label
        forecast = Forecast(
            cluster=label.cluster,
            id=build_result_id(label.cluster, "forecast", label.end_ms),
            start_ms=label.start_ms,
            end_ms=label.end_ms,
            steps=steps,
            phase=phase.tag,
            stable_for_s=stable_for_s,
            retune=retune,
            drift=state.unknown_rate > _MAX_UNKNOWN_RATE
            or state.miss_rate > config.miss_rate + _MAX_EXCESS_MISS_RATE,
            model=self._manifest.version,
        )
        return [forecast]

    def _predict_steps(
        self, label: Label, feature_inputs: Floats, state: ForecastState
    ) -> tuple[tuple[ForecastStep, ...], float | None]:
        """Run the LSTM. Return its steps, and the phase's median remaining seconds."""
        manifest = self._manifest
        lstm_state = state.lstm_state if state.model_version == manifest.version else b""
        probabilities, duration_probabilities, state.lstm_state = self._forecaster.predict(
            label, feature_inputs, state.phase, lstm_state
        )
        table = probabilities[: self._settings.horizon].astype(float)
        rows = zip(table.argmax(axis=1).tolist(), table.round(3).tolist(), strict=True)
        steps = tuple(
            ForecastStep(ahead, TAGS[best], row[best], index_by_tag(row))
            for ahead, (best, row) in enumerate(rows, 1)
        )
        median_bin = int(duration_probabilities.cumsum().searchsorted(0.5))
        return steps, manifest.forecaster.duration_bins[median_bin] * manifest.window_ms / 1000


def _update_error_rates(state: ForecastState, label: Tag) -> None:
    state.unknown_rate += _EWMA_ALPHA * ((label == Tag.UNKNOWN) - state.unknown_rate)
    if state.predicted_label:
        state.miss_rate += _EWMA_ALPHA * ((label != state.predicted_label) - state.miss_rate)
        has_changed = label != state.phase.last_label
        state.label_change_rate += _EWMA_ALPHA * (has_changed - state.label_change_rate)


def _predict_persistence(
    label: Tag, label_change_rate: float, horizon: int
) -> tuple[ForecastStep, ...]:
    """Predict from a two-state Markov chain over `label` and UNKNOWN, or UNKNOWN and IDLE."""
    correlation = max(1 - 2 * label_change_rate, 0.1)
    other_label = Tag.IDLE if label == Tag.UNKNOWN else Tag.UNKNOWN
    steps = []
    for ahead in range(1, horizon + 1):
        thousandths = round(500 * (1 + correlation**ahead))
        probabilities = {label: thousandths / 1000}
        if thousandths < 1000:
            probabilities[other_label] = (1000 - thousandths) / 1000
        steps.append(ForecastStep(ahead, label, probabilities[label], probabilities))
    return tuple(steps)
