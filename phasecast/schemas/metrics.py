"""Collectors' messages. Times are UTC epoch milliseconds; an unmeasured value is None."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_EPOCH_MS = 253_402_300_799_999  # the end of the year 9999
EPOCH_SECONDS = range(10**9, 10**10)  # the years 2001 to 2286, or 1970 as milliseconds
MAX_COUNT = 2**53  # the largest integer that every JSON parser keeps exact

Name = Annotated[str, Meta(min_length=1, max_length=255)]
Millis = Annotated[int, Meta(ge=0, le=MAX_EPOCH_MS)]
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Amount = Annotated[float, Meta(ge=0, le=1e18)]
Percent = Annotated[float, Meta(ge=0, le=101)]  # rounded parts can add up to a little over 100

MAX_REPORTED_STAGES = 200

AppOutcome = Literal["succeeded", "failed"]
UnavailableReason = Literal["starting", "forbidden", "timeout", "error", "no_ui", "finished"]


class Message(Struct, tag_field="type", kw_only=True, frozen=True, gc=False):
    """The base of all messages: the format version `v`, and `cluster`, which is the Kafka key."""

    v: Literal[1] = 1
    cluster: Name


class HostSample(Message, tag="host", kw_only=True, frozen=True):
    """One host's averages over the sampling interval that ends at `time_ms`.

    `interval_ms` is the sampling interval. If null, it is inferred from successive times.
    """

    host: Name
    time_ms: Millis
    interval_ms: Millis | None = None
    cpu_pct: Percent | None = None
    iowait_pct: Percent | None = None
    mem_active_bytes: Amount | None = None
    mem_total_bytes: Amount | None = None
    net_read_bytes_per_s: Amount | None = None
    net_write_bytes_per_s: Amount | None = None
    disk_read_bytes_per_s: Amount | None = None
    disk_write_bytes_per_s: Amount | None = None


class ContainerEvent(Message, tag="container", kw_only=True, frozen=True):
    """A `container` of the application `app` started or finished at `time_ms`.

    `duration_ms` runs from allocation to start if `event` is started, or else from start to end.
    """

    container: Name
    app: Name
    time_ms: Millis
    event: Literal["started", "finished"]
    duration_ms: Count | None = None


class AppEvent(Message, tag="app", kw_only=True, frozen=True):
    """The application `app` was submitted, completed its work (`finishing`), or ended.

    `app_type` is YARN's type (MAPREDUCE, SPARK, TEZ...), if it was known by then.
    """

    app: Name
    time_ms: Millis
    event: Literal["started", "finishing", "finished"]
    app_type: Name | None = None


class AppStatus(Struct, kw_only=True, frozen=True, gc=False):
    """The live application `app` in one poll. `containers` includes its master."""

    app: Name
    app_type: Name | None = None
    started_ms: Millis | None = None
    progress_pct: Percent | None = None
    containers: Count | None = None
    name: Name | None = None
    user: Name | None = None
    queue: Name | None = None


class EndedApp(Struct, kw_only=True, frozen=True, gc=False):
    """The application `app`, which has ended. A killed application's `outcome` is `failed`."""

    app: Name
    outcome: AppOutcome | None = None


class YarnGauges(Message, tag="yarn", kw_only=True, frozen=True):
    """One poll of the ResourceManager at `time_ms`.

    The two `_total` counters start at its last restart. `apps` is null if it was not listed.
    `ended_apps` has those that the previous poll listed and this one does not.
    """

    time_ms: Millis
    running_containers: Count | None = None
    pending_containers: Count | None = None
    running_apps: Count | None = None
    pending_apps: Count | None = None
    allocated_mb: Count | None = None
    total_mb: Count | None = None
    containers_allocated_total: Count | None = None
    containers_released_total: Count | None = None
    apps: tuple[AppStatus, ...] | None = None
    ended_apps: tuple[EndedApp, ...] = ()


class TaskCounts(Struct, kw_only=True, frozen=True, gc=False):
    """A phase's or stage's `total` and `completed` tasks, `running` attempts and `progress_pct`."""

    total: Count
    completed: Count
    running: Count | None = None
    progress_pct: Percent | None = None


class StageReport(Struct, kw_only=True, frozen=True, gc=False, omit_defaults=True):
    """One Spark stage. Its byte counts are cumulative, and lag by up to a heartbeat (10 s).

    Attributes:
        stage_id: Spark's id for it.
        status: Whether it is running, waiting for its parents, or has ended.
        tasks: Its task counts.
        submitted_ms: When it became active.
        first_task_ms: When its first task was launched.
        completed_ms: When it ended.
    """

    stage_id: Count
    status: Literal["active", "pending", "complete", "failed"]
    tasks: TaskCounts
    submitted_ms: Millis | None = None
    first_task_ms: Millis | None = None
    completed_ms: Millis | None = None
    input_bytes: Count | None = None
    output_bytes: Count | None = None
    shuffle_read_bytes: Count | None = None
    shuffle_write_bytes: Count | None = None


class TaskReport(Message, tag="tasks", kw_only=True, frozen=True):
    """One application's tasks at `time_ms`, from its MapReduce master or Spark driver.

    Attributes:
        app: The application's id.
        name: Its name, where no ResourceManager gives that.
        user: Its user, likewise.
        started_ms: When the master or driver says that it started.
        maps: A MapReduce job's map tasks.
        reduces: Its reduce tasks.
        shuffling_reduces: How many of the running reduce tasks are still copying map output.
        outcome: The job's outcome, once it has ended.
        stages: A Spark application's active and pending stages, and those that ended since the
            last report. Empty while it runs no job.
        task_slots: How many tasks its executors can run at once, or 0 until they have run one.
        streaming: Whether one of `stages` belongs to a streaming query.
        unavailable: Why the master gave no report, if it did not.
    """

    app: Name
    time_ms: Millis
    app_type: Name
    name: Name | None = None
    user: Name | None = None
    started_ms: Millis | None = None
    maps: TaskCounts | None = None
    reduces: TaskCounts | None = None
    shuffling_reduces: Count | None = None
    outcome: AppOutcome | None = None
    stages: Annotated[tuple[StageReport, ...], Meta(max_length=MAX_REPORTED_STAGES)] | None = None
    task_slots: Count | None = None
    streaming: bool = False
    unavailable: UnavailableReason | None = None


class Progress(Message, tag="progress", kw_only=True, frozen=True):
    """A source's watermark: it has sent everything up to `time_ms`, and if `final`, all its data.

    The source is `host`, or the YARN collector if that is null. With `tasks`, it is instead all of
    the cluster's task reports, and only `final` has an effect: it ends a recording of them.
    """

    host: Name | None = None
    time_ms: Millis
    final: bool = False
    tasks: bool = False


YarnMetric = ContainerEvent | AppEvent | YarnGauges
Metric = HostSample | ContainerEvent | AppEvent | YarnGauges | TaskReport | Progress


def is_yarn_message(message: Metric) -> bool:
    """Check whether `message` belongs to the YARN collector's stream of events and polls."""
    if isinstance(message, Progress):
        return not (message.host or message.tasks)
    return isinstance(message, YarnMetric)


def group_by_cluster(messages: Iterable[Metric]) -> Iterable[list[Metric]]:
    """Split `messages` into one list for each cluster, keeping their order."""
    groups: defaultdict[str, list[Metric]] = defaultdict(list)
    for message in messages:
        groups[message.cluster].append(message)
    return groups.values()
