"""A run's stages over time: what finish times are estimated from."""

from typing import Annotated

from msgspec import Meta, Struct

from phasecast.schemas.labels import Tag
from phasecast.schemas.metrics import Amount, Count, Message, Millis, Name

# The completed shares at which a stage's elapsed time is kept. The first means one task.
MILESTONE_SHARES = (1e-9, 1 / 32, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 9 / 10, 1)
MAX_TIMED_STAGES = 64


class StageTiming(Struct, array_like=True, gc=False):
    """One stage, or one phase of a MapReduce job. Unknown counts are 0.

    Attributes:
        phase: Its label.
        task_count: Its tasks.
        start_ms: The time from the run's start to its first task.
        milestones_ms: The time from its first task to each of `MILESTONE_SHARES` reached so far.
        mean_slots: How many tasks the run could run at once during it, on average.
        peak_slots: The same at most.
        input_bytes: What all of its tasks read, extrapolated from those that have completed.
    """

    phase: Tag
    task_count: Count
    start_ms: Millis
    milestones_ms: Annotated[list[Millis], Meta(max_length=len(MILESTONE_SHARES))] = []
    mean_slots: Amount = 0
    peak_slots: Count = 0
    input_bytes: Count = 0

    @property
    def has_ended(self) -> bool:
        """Whether it has reached its last milestone."""
        return len(self.milestones_ms) == len(MILESTONE_SHARES)


Timeline = Annotated[list[StageTiming], Meta(max_length=MAX_TIMED_STAGES)]  # in order of start


class RunProfile(Message, tag="run_profile", kw_only=True, frozen=True):
    """A run that succeeded.

    Attributes:
        app: Its application id.
        name: Its name.
        app_type: SPARK or MAPREDUCE.
        start_ms: Its start.
        duration_ms: The time until its end.
        stages: Its timeline.
        family: Its family in a catalog.
    """

    app: Name
    name: Name | None
    app_type: Name
    start_ms: Millis
    duration_ms: Millis
    stages: Timeline
    family: Count | None = None


class StageSample(Struct, array_like=True, frozen=True, gc=False):
    """The state at `time_ms` of a stage that has launched a task. See also `StageTiming`.

    Attributes:
        stage_id: Unique within the run.
        start_ms: When its first task started, if the source tells.
        done_share: Its completed share, which is 1 if it ended at `time_ms`.
    """

    stage_id: Count
    phase: Tag
    task_count: Count
    start_ms: Millis | None
    time_ms: Millis
    done_share: Annotated[float, Meta(ge=0, le=1)]
    input_bytes: Count = 0


class RunSample(Struct, frozen=True, gc=False, omit_defaults=True):
    """What one window shows of a run's progress.

    Attributes:
        stages: The stages that ran in it.
        slot_count: How many tasks the run can run at once, or 0 if that is not known.
        pending_count: The stages that are known to follow the running ones.
        is_streaming: Whether it runs a streaming query.
    """

    stages: tuple[StageSample, ...] = ()
    slot_count: Count = 0
    pending_count: Count = 0
    is_streaming: bool = False
