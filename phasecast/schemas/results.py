"""Published results. After a crash a result may be repeated; use the first with each `id`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from phasecast.schemas.features import Features
from phasecast.schemas.labels import Basis, Tag
from phasecast.schemas.metrics import Amount, AppOutcome, Count, Message, Millis, Name, Percent
from phasecast.schemas.spark import Family

MAX_NAMED_APPS = 10

Probability = Annotated[float, Meta(ge=0, le=1)]


class Result(Message, kw_only=True, frozen=True):
    """A result, identified by `id`, for the window `start_ms < time <= end_ms`."""

    id: str
    start_ms: Millis
    end_ms: Millis


def build_result_id(cluster: str, type_name: str, end_ms: int) -> str:
    """Build the id of `cluster`'s result of `type_name` for the window that ends at `end_ms`."""
    return f"{cluster}/{type_name}/{end_ms}"


def get_result_ttl_s(result: Result) -> float:
    """Get how long after its publication `result` counts as current: three windows and a minute."""
    return 3 * (result.end_ms - result.start_ms) / 1000 + 60


class SampleStatistics(Struct, array_like=True, frozen=True, gc=False):
    """The `count` and `variance`, per host, of the raw values that a feature is the mean of."""

    count: Amount
    variance: Annotated[float, Meta(ge=0)]


class AppReference(Struct, frozen=True, gc=False):
    """The application with the id `app`, and its `name` and `user` if they are known."""

    app: Name
    name: Name | None = None
    user: Name | None = None


class Outlook(Struct, kw_only=True, frozen=True, gc=False):
    """The current phase or stage of one application, according to its latest task report.

    Attributes:
        done_share: Its progress.
        elapsed_s: How long it has run.
        remaining_s: How long it has left at its rate so far, once it has made progress.
        remaining_waves: Its unfinished tasks over its running ones.
        pending_stages: The phases or stages that are known to follow it.
        writes_output: Whether it writes the application's output.
    """

    done_share: Probability
    elapsed_s: Amount
    remaining_s: Amount | None
    remaining_waves: Amount
    pending_stages: Count
    writes_output: bool


class ClusterActivity(Struct, kw_only=True, frozen=True, gc=False):
    """What a cluster's applications did in one window.

    Attributes:
        observed_share: The share of the working containers whose tasks are reported.
        boundary: The job start or job end that marks the window, if one does.
        task_ms: The reported task time in each phase.
        is_live: Whether an application is running.
        outlook: That of the application with the most task time in the dominant phase.
        apps: Up to `MAX_NAMED_APPS` applications that account for any change in this window.
    """

    observed_share: Probability
    boundary: Tag | None = None
    task_ms: dict[Tag, Count] = {}
    is_live: bool = True
    outlook: Outlook | None = None
    apps: tuple[AppReference, ...] = ()


class Window(Result, tag="window", kw_only=True, frozen=True):
    """One observation window.

    Attributes:
        hosts: The number of hosts that reported in it.
        features: Its aggregates.
        spreads: The statistics behind each feature that is a mean or a count.
        activity: What its applications did, if it has any.
    """

    hosts: Count
    features: Features
    spreads: dict[str, SampleStatistics] = {}
    activity: ClusterActivity | None = None


class FeatureShift(Struct, frozen=True, gc=False):
    """A `feature`'s mean `before` and `after` a change, and the `p_value` of Welch's test."""

    feature: str
    before: float
    after: float
    p_value: float


class Change(Result, tag="change", kw_only=True, frozen=True):
    """A transition began in this window.

    Attributes:
        detector: `model` if the window's label is a transition, or `welch` for Welch's vote.
        score: The label's probability of a transition, or the fraction of Welch's votes.
        label: This window's label.
        previous: The previous window's label.
        moved: The features that shifted significantly, by ascending p-value.
        model: The model's version.
        basis: That of the window's label.
        apps: Up to `MAX_NAMED_APPS` applications that caused it, as far as that is known.
    """

    detector: Literal["model", "welch"]
    score: Probability
    label: Tag
    previous: Tag | None
    moved: tuple[FeatureShift, ...]
    model: str | None
    basis: Basis = "inferred"
    apps: tuple[AppReference, ...] = ()


class Label(Result, tag="label", kw_only=True, frozen=True):
    """What the cluster did in this window.

    Attributes:
        label: The most probable label, except that a new phase always starts with its transition.
        kind: Whether `label` is a phase or a transition.
        confidence: The probability of `label`, or 0 for UNKNOWN.
        probabilities: The nonzero probability of each label.
        reason: Why the classifier's result is absent, if it is.
        features: The window's features.
        means: Feature means over the analytic window that ends here.
        deviations: The corresponding standard deviations.
        model: The model's version.
        basis: `observed` if `label` follows from task reports, and `inferred` if from the model.
        phase_shares: Each phase's share of the task time, or null if the label is inferred.
        outlook: For an observed label, the remaining work of the application that leads its phase.
    """

    label: Tag
    kind: Literal["workload", "transition"]
    confidence: Probability
    probabilities: dict[Tag, Probability]
    reason: str | None = None
    features: Features
    means: dict[str, float | None]
    deviations: dict[str, float | None]
    model: str | None
    basis: Basis = "inferred"
    phase_shares: dict[Tag, Probability] | None = None
    outlook: Outlook | None = None


class ForecastStep(Struct, frozen=True, gc=False):
    """The top `label` `ahead` windows later, its `probability`, and all `probabilities`."""

    ahead: int
    label: Tag
    probability: Probability
    probabilities: dict[Tag, Probability]


class Forecast(Result, tag="forecast", kw_only=True, frozen=True):
    """The labels predicted to follow this window.

    Attributes:
        steps: One prediction for each window of the horizon.
        phase: The current phase.
        stable_for_s: The median of the phase's predicted remaining time.
        retune: True once in a phase that is predicted to outlast a parameter search.
        drift: True while most labels are UNKNOWN, or forecasts miss far more than in training.
        model: The model's version.
    """

    steps: tuple[ForecastStep, ...]
    phase: Tag
    stable_for_s: float | None
    retune: bool
    drift: bool
    model: str | None


class Application(Result, tag="application", kw_only=True, frozen=True):
    """What one application did in this window. What is not known is null.

    Attributes:
        app: Its id, from YARN or from its Spark driver.
        name: The name that its user gave it.
        user: Who submitted it.
        queue: Its YARN queue.
        app_type: YARN's type for it: MAPREDUCE, SPARK, TEZ...
        label: Its own phase or transition.
        basis: `observed` if `label` follows from its task counts, and otherwise `inferred`.
        confidence: The probability of `label`. Always null: rules give labels, not a model.
        reason: Why `label` is UNKNOWN, if it is.
        progress_pct: Its progress. Spark's is the completed share of its current jobs' tasks.
        containers: Its running YARN containers, including its master.
        final: Whether this is its last result, because it ended or its data stopped.
        outcome: In its last result, whether it succeeded. A killed application has `failed`.
        next_label: The transition that is expected to end its phase.
        phase_end_ms: When that is expected.
        retune: True once in each phase that should outlast a tuner's search.
        finish_ms: When it is expected to end. Null if it may never end, and in its last result.
        finish_low_ms: The start of the 80% interval of its end.
        finish_high_ms: The end of that interval.
        family: The Spark family of its job's past runs, if those came from a catalog.
        late: Whether it is very likely to take much longer than its job's comparable runs.
    """

    app: Name
    name: Name | None = None
    user: Name | None = None
    queue: Name | None = None
    app_type: Name | None = None
    label: Tag
    basis: Basis
    confidence: Probability | None = None
    reason: str | None = None
    progress_pct: Percent | None = None
    containers: Count | None = None
    final: bool = False
    outcome: AppOutcome | None = None
    next_label: Tag | None = None
    phase_end_ms: Millis | None = None
    retune: bool | None = None
    finish_ms: Millis | None = None
    finish_low_ms: Millis | None = None
    finish_high_ms: Millis | None = None
    family: int | None = None
    late: bool | None = None


class DeadLetter(Message, tag="dead_letter", kw_only=True, frozen=True):
    """An input that could not be used.

    Attributes:
        id: The same whenever that input is processed.
        cause: One word that classifies `reason`, such as invalid, late or state_lost.
        reason: The explanation.
        topic: The input's topic.
        partition: Its partition.
        offset: Its offset.
        value: Its first 2,000 bytes, as text.
    """

    id: str
    cause: str | None = None
    reason: str
    topic: str
    partition: int
    offset: int
    value: str | None


PUBLISHED = (Window, Change, Label, Forecast, Application, Family, DeadLetter)
