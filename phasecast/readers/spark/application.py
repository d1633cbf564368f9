"""One application attempt, reduced to what training, clustering and diagnosis need."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from phasecast.readers.spark.outcome import OutcomeTracker
from phasecast.readers.spark.plans import PlanTracker
from phasecast.readers.spark.tasks import TaskTable
from phasecast.schemas.findings import ClusterManager
from phasecast.schemas.spark import Outcome

OperatorCounts = frozenset[tuple[str, int]]


class Stage(NamedTuple):
    """A completed stage: its `call_site`, and the names of its `operators` and its action."""

    call_site: str
    operators: frozenset[str]


@dataclass
class StageSpan:
    """A stage's `task_count`, its first task's `start_ms` if that was read, and its `end_ms`.

    `submission_ms` is that of its first attempt.
    """

    task_count: int
    start_ms: int | None = None
    end_ms: int | None = None
    submission_ms: int | None = None


@dataclass
class Executor:
    """An executor's `cores`, and its lifetime from `start_ms` until `end_ms`, if it was removed."""

    cores: int
    start_ms: int
    end_ms: int | None = None


@dataclass
class Application:
    """One application attempt. Fields that `SparkRun` also has mean the same.

    Attributes:
        start_timestamp: `start_ms` in the log's own unit.
        stages: By stage id.
        stage_spans: By stage id.
        is_streaming: Whether it has run a streaming query.
        query_by_stage: The SQL execution id of each stage that has one.
        query_operators: The operator counts of each SQL execution's initial plan, by its id.
        query_settings: The settings that each SQL execution overrides, by its id.
        cached_shares: See `CacheTracker`.
        executors: By executor id.
        manager: The kind of cluster.
        listing_stages: The ids of the stages that list files for the driver.
        plans: The scans and joins of its SQL queries.
        results: The results of its jobs, stages and queries.
    """

    path: str
    app_id: str | None = None
    attempt: str | None = None
    name: str | None = None
    spark_version: str | None = None
    start_timestamp: int | None = None
    start_ms: int | None = None
    end_ms: int | None = None
    complete: bool = False
    outcome: Outcome = "unknown"
    settings: dict[str, str] = field(default_factory=dict)
    tasks: TaskTable = field(default_factory=TaskTable)
    stages: dict[int, Stage] = field(default_factory=dict)
    stage_spans: dict[int, StageSpan] = field(default_factory=dict)
    is_streaming: bool = False
    query_by_stage: dict[int, int] = field(default_factory=dict)
    query_operators: dict[int, OperatorCounts] = field(default_factory=dict)
    query_settings: dict[int, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    cached_shares: dict[int, float] = field(default_factory=dict)
    executors: dict[str, Executor] = field(default_factory=dict)
    manager: ClusterManager = "unknown"
    listing_stages: set[int] = field(default_factory=set)
    plans: PlanTracker = field(default_factory=PlanTracker)
    results: OutcomeTracker = field(default_factory=OutcomeTracker)
