"""The recordings and their splits. The test split was fixed before any model was tuned."""

from dataclasses import dataclass
from typing import Literal

Outcome = Literal["succeeded", "failed", "killed"]


@dataclass(frozen=True)
class WorkloadMix:
    """How simulated users submit jobs.

    Attributes:
        kind: The mix's name, stored as `flow` in `recording.json`.
        user_count: The number of concurrent users, without the owner of the idle session.
        max_pause_s: The upper bound of the random pause before each job.
        local_task_probability: The probability of running a task outside YARN before a job.
        recurring_user_count: How many of the users run recurring jobs. The rest run ad hoc jobs.
        jobs_per_user: How many jobs each user runs at once. Above 1, all jobs are small.
        size_factor: Scales the input of ad hoc jobs.
        outcomes: The intended outcomes of ad hoc jobs, which repeat in random order.
        has_idle_session: Whether a mostly idle Spark session lasts for the whole recording.
    """

    kind: str
    user_count: int
    max_pause_s: float
    local_task_probability: float = 0
    recurring_user_count: int = 0
    jobs_per_user: int = 1
    size_factor: float = 1
    outcomes: tuple[Outcome, ...] = ("succeeded",)
    has_idle_session: bool = False

    @property
    def app_count(self) -> int:
        """The maximum number of applications at once."""
        return self.user_count * self.jobs_per_user + self.has_idle_session


_MIXED_OUTCOMES: tuple[Outcome, ...] = ("succeeded", "succeeded", "succeeded", "failed", "killed")

SINGLE_JOBS = WorkloadMix("single-jobs", user_count=1, max_pause_s=70, local_task_probability=0.5)
SINGLE_USER = WorkloadMix("single-user", user_count=1, max_pause_s=25, local_task_probability=0.08)
MULTI_USER = WorkloadMix("multi-user", user_count=2, max_pause_s=60)
ONE_USER = WorkloadMix(
    "one-user", 1, 25, local_task_probability=0.08, size_factor=0.7, outcomes=_MIXED_OUTCOMES
)
RECURRING = WorkloadMix("recurring", 2, 10, recurring_user_count=2)
IDLE_SESSION = WorkloadMix(
    "idle-session", 2, 60, size_factor=0.5, outcomes=_MIXED_OUTCOMES, has_idle_session=True
)
FOUR_USERS = WorkloadMix(
    "four-users", 4, 30, recurring_user_count=2, size_factor=0.4, outcomes=_MIXED_OUTCOMES
)
BUSY = WorkloadMix("busy", 3, 5, jobs_per_user=3, size_factor=0.15, has_idle_session=True)

TEST_ONLY_JOBS = {"wordmean", "cube", "forest"}


@dataclass(frozen=True)
class RecordingSpec:
    """One recording.

    Attributes:
        mix: How its jobs are submitted.
        seed: Determines each user's sequence of jobs, parameters and pauses.
        split: Its subdirectory of `recordings`. Only the test split runs `TEST_ONLY_JOBS`.
        minutes: Its nominal length.
    """

    mix: WorkloadMix
    seed: int
    split: Literal["train", "validation", "test"] = "train"
    minutes: float = 11

    @property
    def name(self) -> str:
        """The name of the recording's directory."""
        return f"{self.mix.kind}-{self.seed:02}"


# These have no HDFS and no task reports. `record` cannot make them.
ARCHIVED_SPECS = (
    RecordingSpec(SINGLE_USER, 1),
    RecordingSpec(SINGLE_USER, 2),
    RecordingSpec(SINGLE_USER, 3, "test"),
    RecordingSpec(MULTI_USER, 4),
    RecordingSpec(SINGLE_JOBS, 5),
    RecordingSpec(MULTI_USER, 6, "test"),
    RecordingSpec(SINGLE_USER, 7),
    RecordingSpec(SINGLE_USER, 8),
    RecordingSpec(SINGLE_USER, 9, "test"),
    RecordingSpec(MULTI_USER, 10),
    RecordingSpec(SINGLE_USER, 11),
    RecordingSpec(SINGLE_JOBS, 12, "test"),
    RecordingSpec(MULTI_USER, 13),
    RecordingSpec(SINGLE_USER, 14),
    RecordingSpec(MULTI_USER, 15, "test"),
    RecordingSpec(MULTI_USER, 16),
    RecordingSpec(MULTI_USER, 17),
    RecordingSpec(MULTI_USER, 18),
    RecordingSpec(SINGLE_USER, 19, "validation"),
    RecordingSpec(MULTI_USER, 20, "validation"),
)
RECORDABLE_SPECS = (
    RecordingSpec(IDLE_SESSION, 21, "test", minutes=15),
    RecordingSpec(BUSY, 22, "test", minutes=15),
    RecordingSpec(RECURRING, 23, "test", minutes=18),
    RecordingSpec(FOUR_USERS, 24, "test", minutes=15),
    RecordingSpec(ONE_USER, 25, "test", minutes=15),
    RecordingSpec(RECURRING, 26, minutes=18),
    RecordingSpec(IDLE_SESSION, 27, minutes=15),
    RecordingSpec(BUSY, 28, minutes=11),
    RecordingSpec(FOUR_USERS, 29, "validation", minutes=15),
    RecordingSpec(ONE_USER, 30, minutes=15),
)
PLAN = ARCHIVED_SPECS + RECORDABLE_SPECS
