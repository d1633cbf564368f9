"""The seeded sequences of jobs that simulated users submit."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from itertools import count
from random import Random

from lab.jobs import MAPREDUCE_PART_RANGES, SORT_JOBS, SPARK_PART_RANGES, Framework, JobSpec
from lab.plan import TEST_ONLY_JOBS, Outcome, RecordingSpec

# By user: the framework, the workload, the name as a date format, and the range of input parts.
_RECURRING_JOBS: dict[str, tuple[tuple[Framework, str, str, tuple[int, int]], ...]] = {
    "etl": (
        ("spark", "window", "sessionize_%Y%m%d", (2, 8)),
        ("mapreduce", "wordcount", "index-terms-%Y-%m-%d", (1, 4)),
    ),
    "reports": (
        ("spark", "aggregate", "daily-revenue-%Y-%m-%d", (3, 12)),
        ("spark", "join", "top-agents-%Y-%m-%d", (2, 6)),
    ),
}
_AD_HOC_USERS = ("alice", "bob", "carol", "dave")
_FIRST_DATE = date(2025, 1, 1)
_WORKLOADS: dict[Framework, Sequence[str]] = {
    "mapreduce": (*MAPREDUCE_PART_RANGES, *SORT_JOBS, *SORT_JOBS),
    "spark": tuple(SPARK_PART_RANGES),
}
_SMALL_WORKLOADS: dict[Framework, Sequence[str]] = {
    "mapreduce": ("teragen", "terasort", "wordcount", "wordmean"),
    "spark": ("scan", "aggregate"),
}
# A reducer loads the output codec after its shuffle, so the job fails in its last phase.
_MISSING_CODEC_SETTINGS = {
    "mapreduce.output.fileoutputformat.compress": "true",
    "mapreduce.output.fileoutputformat.compress.codec": "lab.MissingCodec",
    "mapreduce.reduce.maxattempts": 2,
}


def list_users(spec: RecordingSpec) -> list[str]:
    """Return the user names of `spec`, each once for every job that the user runs at a time."""
    mix = spec.mix
    names = [*list(_RECURRING_JOBS)[: mix.recurring_user_count], *_AD_HOC_USERS]
    return names[: mix.user_count] * mix.jobs_per_user


def generate_jobs(
    spec: RecordingSpec, user: str, random: Random
) -> Iterator[tuple[JobSpec, Outcome]]:
    """Yield the jobs of `user` in `spec`, drawn from `random`, with their intended outcomes."""
    if user in _RECURRING_JOBS:
        return _generate_recurring_jobs(spec, user, random)
    return _generate_ad_hoc_jobs(spec, random)


def _generate_recurring_jobs(
    spec: RecordingSpec, user: str, random: Random
) -> Iterator[tuple[JobSpec, Outcome]]:
    for day in count(20 * spec.seed):  # no recording has 20 runs of a job, so no date repeats
        for framework, workload, name_format, part_range in _RECURRING_JOBS[user]:
            name = (_FIRST_DATE + timedelta(day)).strftime(name_format)
            yield JobSpec(framework, workload, random.randint(*part_range), name), "succeeded"


def _generate_ad_hoc_jobs(spec: RecordingSpec, random: Random) -> Iterator[tuple[JobSpec, Outcome]]:
    excluded = () if spec.split == "test" else TEST_ONLY_JOBS
    candidates = _SMALL_WORKLOADS if spec.mix.jobs_per_user > 1 else _WORKLOADS
    workloads = {
        framework: _repeat_shuffled([name for name in names if name not in excluded], random)
        for framework, names in candidates.items()
    }
    frameworks = _repeat_shuffled(list(workloads), random)
    for outcome in _repeat_shuffled(spec.mix.outcomes, random):
        framework = next(frameworks)
        workload = next(workloads[framework])
        part_ranges = SPARK_PART_RANGES if framework == "spark" else MAPREDUCE_PART_RANGES
        part_count = max(1, round(random.randint(*part_ranges[workload]) * spec.mix.size_factor))
        if outcome == "killed":  # the largest input, so that it is still running when it is killed
            job = JobSpec(framework, workload, part_ranges[workload][1])
        elif outcome == "succeeded":
            job = JobSpec(framework, workload, part_count)
        elif framework == "spark":
            job = JobSpec(framework, "failing", part_count, "revenue-per-day")
        else:
            job = JobSpec(framework, "wordcount", 2, settings=_MISSING_CODEC_SETTINGS)
        yield job, outcome


def _repeat_shuffled[T](items: Sequence[T], random: Random) -> Iterator[T]:
    while True:
        yield from random.sample(items, len(items))
