"""The schema of `manifest.json`, which describes the ONNX files of a model bundle.

Error messages use the stored key names, because those are what the file contains.
"""

from collections.abc import Sized
from itertools import pairwise
from math import isclose
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from phasecast.schemas.labels import TAGS, Tag
from phasecast.schemas.results import Probability

PositiveInt = Annotated[int, Meta(gt=0)]
PositiveFloat = Annotated[float, Meta(gt=0)]
NonNegativeFloat = Annotated[float, Meta(ge=0)]
Exponent = Annotated[float, Meta(ge=0, le=10)]  # larger values underflow the posterior
FeatureNames = Annotated[tuple[str, ...], Meta(min_length=1)]


class ClassifierConfig(Struct, kw_only=True, frozen=True):
    """An ONNX classifier from float32 `inputs` (1, features) to `probabilities` (1, tags).

    Attributes:
        file: The ONNX file's name in the bundle directory.
        feature_names: The model input in each column of `inputs`.
        tags: The tag in each column of `probabilities`.
    """

    file: str
    feature_names: FeatureNames = field(name="inputs")
    tags: tuple[Tag, ...]

    def __post_init__(self) -> None:
        if len(set(self.tags)) != len(self.tags):
            raise ValueError(f"`tags` has duplicates: {', '.join(self.tags)}")


class SmoothingConfig(Struct, kw_only=True, frozen=True):
    """A forward filter: posterior ∝ likelihood ** a * (previous posterior @ matrix) ** b.

    Attributes:
        likelihood_exponent: a, the exponent of the classifier's probabilities.
        prior_exponent: b, the exponent of the prior.
        transition_matrix: P(next tag | current tag), one row per current tag, in `TAGS` order.
    """

    likelihood_exponent: Exponent = field(default=1, name="sharpness")
    prior_exponent: Exponent = field(default=0, name="memory")
    transition_matrix: tuple[tuple[Probability, ...], ...] = field(name="follows")

    def __post_init__(self) -> None:
        _check_length("follows", self.transition_matrix, len(TAGS), "tag")
        for index, row in enumerate(self.transition_matrix):
            _check_length(f"follows[{index}]", row, len(TAGS), "tag")
            if not isclose(sum(row), 1, abs_tol=1e-3):
                raise ValueError(f"`follows[{index}]` sums to {sum(row):g}, expected 1")


class NoveltyConfig(Struct, kw_only=True, frozen=True):
    """The region of feature space that contains the training data.

    Attributes:
        feature_names: The model inputs that span the space.
        scales: The divisor that standardizes each feature.
        centroids: The k-means centroids of the training data, not standardized.
        radius: The largest standardized distance from an inlier to its nearest centroid.
    """

    feature_names: FeatureNames = field(name="inputs")
    scales: tuple[PositiveFloat, ...]
    centroids: Annotated[tuple[tuple[float, ...], ...], Meta(min_length=1)] = field(name="centres")
    radius: PositiveFloat

    def __post_init__(self) -> None:
        _check_length("scales", self.scales, len(self.feature_names), "input")
        for index, centroid in enumerate(self.centroids):
            _check_length(f"centres[{index}]", centroid, len(self.feature_names), "input")


class PhaseClassifierConfig(Struct, kw_only=True, frozen=True):
    """The models that label windows from one combination of data sources.

    Attributes:
        classifier: The classifier for every window that `transition_classifier` does not label.
        transition_classifier: The paper's classifier for windows in which Welch's vote fires.
        smoothing: The filter that combines the probabilities with the previous posterior.
        tags_requiring_app: The tags that `mask_excluded_tags` may rule out.
        transition_weight: The multiplier of the odds of transition tags.
        concurrency_temperature: How much the probabilities flatten as more applications work.
        insert_transitions: Whether the first label of a phase is always its entry transition.
        novelty: The training distribution. A window outside it is not classified.
    """

    classifier: ClassifierConfig
    transition_classifier: ClassifierConfig | None = field(default=None, name="transitions")
    smoothing: SmoothingConfig | None = None
    tags_requiring_app: tuple[Tag, ...] = field(default=(), name="needs_app")
    transition_weight: PositiveFloat = field(default=1, name="eagerness")
    concurrency_temperature: Exponent = 0
    insert_transitions: bool = field(default=False, name="announces")
    novelty: NoveltyConfig = field(name="familiar")


class ForecasterConfig(Struct, kw_only=True, frozen=True):
    """An ONNX graph that runs one step of an LSTM.

    Attributes:
        file: The ONNX file's name in the bundle directory.
        horizon: The number of windows that are forecast.
        units: The size of the LSTM's hidden state.
        labels_only: Whether the input is only the one-hot label, as in the paper.
        feature_names: The features in the input, each standardized as (x - mean) / scale.
        means: The mean of each feature.
        scales: The standard deviation of each feature.
        sees_tasks: Whether the input ends with the label's basis, phase shares and outlook.
        duration_bins: The lower edge, in windows, of each bin of the phase's remaining duration.
        miss_rate: The error rate of a persistence forecast on the out-of-fold labels.
    """

    file: str
    horizon: PositiveInt
    units: PositiveInt
    labels_only: bool
    feature_names: tuple[str, ...] = field(name="levels")
    means: tuple[float, ...]
    scales: tuple[PositiveFloat, ...]
    sees_tasks: bool = False
    duration_bins: tuple[Annotated[int, Meta(ge=0)], ...] = field(name="lasts")
    miss_rate: Probability

    def __post_init__(self) -> None:
        _check_length("means", self.means, len(self.feature_names), "level")
        _check_length("scales", self.scales, len(self.feature_names), "level")
        if any(lower >= upper for lower, upper in pairwise(self.duration_bins)):
            raise ValueError(f"`lasts` is not strictly increasing: {list(self.duration_bins)}")


class Manifest(Struct, kw_only=True, frozen=True):
    """The description of a model bundle.

    Attributes:
        format: The version of this schema. Format 1 is migrated when it is loaded.
        version: A digest of the bundle, published as the `model` of each result.
        method: The training method.
        window_ms: The window length that the models were trained on.
        seed: The random seed of the training run.
        recordings: The names of the training recordings.
        windows_per_label: The number of training windows with each true label.
        held_out_accuracy: The mean out-of-fold label accuracy.
        welch_votes: The weighted vote count at which the change detector fires.
        welch_weights: The vote weight of each feature whose weight is not 1.
        idle_confidence: The share of training windows with low CPU load that were IDLE.
        yarn_classifier: The classifier for windows with YARN data.
        host_only_classifier: The classifier for windows with only host metrics.
        forecaster: The forecaster of labels and phase durations.
    """

    format: Literal[1, 2] = 2
    version: str
    method: Literal["default", "paper"]
    window_ms: PositiveInt
    seed: int
    recordings: tuple[str, ...]
    windows_per_label: Annotated[dict[Tag, PositiveInt], Meta(min_length=1)]
    held_out_accuracy: Probability | None
    welch_votes: PositiveFloat
    welch_weights: dict[str, NonNegativeFloat] = {}
    idle_confidence: Probability
    yarn_classifier: PhaseClassifierConfig | None = field(name="with_yarn")
    host_only_classifier: PhaseClassifierConfig | None = field(name="hosts_alone")
    forecaster: ForecasterConfig = field(name="predictor")

    @property
    def phase_classifiers(self) -> list[PhaseClassifierConfig]:
        """The phase classifiers that are present."""
        return [config for config in (self.yarn_classifier, self.host_only_classifier) if config]

    @property
    def onnx_classifiers(self) -> list[ClassifierConfig]:
        """The ONNX classifiers of all phase classifiers."""
        return [
            classifier
            for config in self.phase_classifiers
            for classifier in (config.classifier, config.transition_classifier)
            if classifier
        ]


def _check_length(key: str, values: Sized, expected: int, item_name: str) -> None:
    if len(values) != expected:
        raise ValueError(
            f"`{key}` has length {len(values)}, expected {expected} (one per {item_name})"
        )
