"""The label processor: a label for each window, and a change where a transition begins."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import field

from phasecast.features.label_rules import PhaseState
from phasecast.features.model_inputs import LOOKBACK
from phasecast.features.window_history import (
    COLUMNS,
    Floats,
    Summary,
    append_window,
    summarize_histories,
)
from phasecast.models.bundle import Bundle
from phasecast.models.change_detector import Vote, WelchDetector
from phasecast.models.phase_classifier import (
    IS_TRANSITION,
    Classification,
    PhaseClassifier,
    select_label,
)
from phasecast.processors.base import Output, SequenceProcessor
from phasecast.processors.batching import BatchFunction
from phasecast.processors.evidence import (
    check_idle_evidence,
    check_supported_workers,
    has_low_cpu_load,
)
from phasecast.processors.keyed_state import SequenceState
from phasecast.processors.migrations import migrate_label_v1
from phasecast.processors.observed import compute_phase_shares, observe_label
from phasecast.processors.snapshots import Columns, SnapshotSchema, remap_columns
from phasecast.schemas.labels import TAG_INDEX, TAGS, TRANSITIONS, Basis, Tag, index_by_tag
from phasecast.schemas.results import Change, Label, Window, build_result_id
from phasecast.schemas.settings import Settings


class LabelState(SequenceState, kw_only=True):
    """What one cluster's next label depends on.

    Attributes:
        history: The latest windows, packed as `window_history.COLUMNS`.
        posterior: The last window's probability for each of `TAGS`; empty if it was unclassified.
        model_version: The version of the model that gave `posterior`.
        label: The last window's published label.
        classifier_label: That label before IDLE was checked against the evidence.
        in_transition: Whether the last window was part of a change.
        phase: The current phase, which an observed label continues.
    """

    history: bytes = b""
    posterior: bytes = b""
    model_version: str = ""
    label: Tag | None = None
    classifier_label: Tag | None = None
    in_transition: bool = False
    phase: PhaseState = field(default_factory=PhaseState)


class _Analysis(NamedTuple):
    """The deferred results for one window's history. Each is computed only if one is needed."""

    get_summary: Callable[[], tuple[Summary, Summary]]
    get_vote: Callable[[], Vote]
    get_classification: Callable[[], Classification] | None


class _Prediction(NamedTuple):
    label: Tag
    confidence: float
    probabilities: Floats
    in_transition: bool
    vote: Vote | None  # None if the classifier decided `in_transition`
    reason: str | None = None
    basis: Basis = "inferred"


class LabelProcessor(SequenceProcessor[Window, LabelState]):
    """Labels each window from its task reports, or else with the classifiers.

    Args:
        bundle: The models.
        settings: The parameters of Welch's test.
    """

    def __init__(self, bundle: Bundle, settings: Settings) -> None:
        columns = {"history": COLUMNS, "posterior": TAGS}
        super().__init__(SnapshotSchema(LabelState, [migrate_label_v1], columns))
        self._manifest = manifest = bundle.manifest
        weights = manifest.welch_weights | settings.welch_weights
        self._welch = WelchDetector(settings.analytic_width, settings.welch_alpha, weights)
        self._min_votes = settings.welch_votes or manifest.welch_votes
        self._history_length = max(2 * settings.analytic_width, LOOKBACK)
        self._summaries = BatchFunction(
            partial(summarize_histories, length=settings.analytic_width)
        )
        self._votes = BatchFunction(self._welch.compute_votes)
        self._yarn_classifier, self._host_only_classifier = (
            PhaseClassifier(bundle, config) if config else None
            for config in (manifest.yarn_classifier, manifest.host_only_classifier)
        )
        self._classifications = {
            classifier: BatchFunction(classifier.classify_histories)
            for classifier in filter(None, (self._yarn_classifier, self._host_only_classifier))
        }

    def _adapt_state(self, state: LabelState, stored_columns: Columns) -> None:
        state.history = remap_columns(state.history, stored_columns["history"], COLUMNS)
        state.posterior = remap_columns(state.posterior, stored_columns["posterior"], TAGS, 0)

    def _submit_result(self, window: Window, state: LabelState) -> Callable[[], list[Output]]:
        history = state.history = append_window(state.history, window, self._history_length)
        classifier = self._select_classifier(window)
        analysis = _Analysis(
            self._summaries.submit(history),
            self._votes.submit(history),
            self._classifications[classifier].submit(history) if classifier else None,
        )
        return partial(self._label_window, window, analysis, state)

    def _select_classifier(self, window: Window) -> PhaseClassifier | None:
        has_yarn = window.features.running_containers is not None
        return (self._yarn_classifier if has_yarn else None) or self._host_only_classifier

    def _label_window(self, window: Window, analysis: _Analysis, state: LabelState) -> list[Output]:
        version = self._manifest.version
        observed = _build_observed_prediction(window, state)
        prediction = observed or self._infer_label(window, analysis, state)
        activity = window.activity if observed else None

        outputs: list[Output] = []
        if prediction.in_transition and not state.in_transition:
            outputs.append(self._build_change(window, analysis, prediction, state.label))
        means, deviations = analysis.get_summary()
        outputs.append(
            Label(
                cluster=window.cluster,
                id=build_result_id(window.cluster, "label", window.end_ms),
                start_ms=window.start_ms,
                end_ms=window.end_ms,
                label=prediction.label,
                kind=prediction.label.kind,
                confidence=prediction.confidence,
                probabilities=index_by_tag(prediction.probabilities.round(4).tolist()),
                reason=prediction.reason,
                features=window.features,
                means=means,
                deviations=deviations,
                model=version,
                basis=prediction.basis,
                phase_shares=compute_phase_shares(activity) if activity else None,
                outlook=activity.outlook if activity else None,
            )
        )
        state.model_version = version
        state.label, state.in_transition = prediction.label, prediction.in_transition
        return outputs

    def _infer_label(self, window: Window, analysis: _Analysis, state: LabelState) -> _Prediction:
        prediction = self._predict_label(window, analysis, state)
        state.posterior = b"" if prediction.reason else prediction.probabilities.tobytes()
        state.classifier_label = prediction.label
        if prediction.label == Tag.IDLE and (reason := check_idle_evidence(window.features)):
            prediction = prediction._replace(
                label=Tag.UNKNOWN,
                confidence=0,
                probabilities=_build_probabilities(Tag.IDLE, 0),
                reason=prediction.reason or reason,
            )
        if prediction.label != Tag.UNKNOWN:
            state.phase = PhaseState(prediction.label.phase, window.end_ms)
        return prediction

    def _predict_label(self, window: Window, analysis: _Analysis, state: LabelState) -> _Prediction:
        classifier = self._select_classifier(window)
        if reason := self._find_unsupported_input(window, classifier):
            return self._predict_without_classifier(window, analysis, reason)
        assert classifier
        assert analysis.get_classification
        classification = analysis.get_classification()
        if feature := classification.outlier_feature:
            reason = f"outside the training distribution; the largest deviation is in {feature}"
            return self._predict_without_classifier(window, analysis, reason)

        vote = analysis.get_vote() if classifier.config.transition_classifier else None
        has_posterior = state.posterior and state.model_version == self._manifest.version
        posterior = classifier.compute_posterior(
            classification,
            np.frombuffer(state.posterior) if has_posterior else None,
            vote is not None and vote.votes >= self._min_votes,
        )
        label = select_label(classifier.config, posterior, state.classifier_label)
        confidence = round(float(posterior[TAG_INDEX[label]]), 4)
        return _Prediction(label, confidence, posterior, label in TRANSITIONS, vote)

    def _find_unsupported_input(
        self, window: Window, classifier: PhaseClassifier | None
    ) -> str | None:
        """Explain why `classifier` cannot be applied to `window`, or return None if it can."""
        window_ms, model_window_ms = window.end_ms - window.start_ms, self._manifest.window_ms
        if window_ms != model_window_ms:
            lengths = f"{model_window_ms / 1000:g} s, not {window_ms / 1000:g} s"
            return f"the model was trained on windows of {lengths}"
        if window.features.cpu_pct is None:
            return "no host reported cpu_pct"
        if not classifier:
            return "the model needs YARN data to classify a phase"
        return check_supported_workers(window.features)

    def _predict_without_classifier(
        self, window: Window, analysis: _Analysis, reason: str
    ) -> _Prediction:
        vote, is_idle = analysis.get_vote(), has_low_cpu_load(window.features)
        label, confidence = (
            (Tag.IDLE, self._manifest.idle_confidence) if is_idle else (Tag.UNKNOWN, 0)
        )
        probabilities = _build_probabilities(Tag.IDLE, confidence)
        in_transition = vote.votes >= self._min_votes
        return _Prediction(label, confidence, probabilities, in_transition, vote, reason)

    def _build_change(
        self,
        window: Window,
        analysis: _Analysis,
        prediction: _Prediction,
        previous_label: Tag | None,
    ) -> Change:
        vote = prediction.vote or analysis.get_vote()
        score = vote.share if prediction.vote else prediction.probabilities[IS_TRANSITION].sum()
        return Change(
            cluster=window.cluster,
            id=build_result_id(window.cluster, "change", window.end_ms),
            start_ms=window.start_ms,
            end_ms=window.end_ms,
            detector="welch" if prediction.vote else "model",
            score=round(float(score), 4),
            label=prediction.label,
            previous=previous_label,
            moved=vote.get_shifted_features(self._welch.alpha),
            model=self._manifest.version,
            basis=prediction.basis,
            apps=window.activity.apps if window.activity else (),
        )


def _build_observed_prediction(window: Window, state: LabelState) -> _Prediction | None:
    if not (window.activity and (label := observe_label(window, state.phase))):
        return None
    share = window.activity.observed_share
    state.posterior, state.classifier_label = b"", label
    return _Prediction(
        label,
        share,
        _build_probabilities(label, share),
        label in TRANSITIONS,
        None,
        basis="observed",
    )


def _build_probabilities(label: Tag, probability: float) -> Floats:
    """Give `label` its `probability`, and UNKNOWN the rest."""
    probabilities = np.zeros(len(TAGS))
    probabilities[TAG_INDEX[label]] = probability
    probabilities[TAG_INDEX[Tag.UNKNOWN]] += 1 - probability
    return probabilities
