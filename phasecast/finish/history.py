"""A bounded history of successful runs, and the choice of those that a running one may resemble."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import attrgetter

from phasecast.features.job_names import mask_name
from phasecast.finish.estimator import Query
from phasecast.finish.progress import RunProgress
from phasecast.finish.rows import (
    PastRun,
    has_stages,
    list_gaps_s,
    list_task_counts,
    pack_run,
    remove_stages,
)
from phasecast.schemas.labels import END_TAGS, MAX_PAUSE_MS
from phasecast.schemas.runs import RunProfile
from phasecast.schemas.state import StoredState

MAX_RUNS_PER_JOB = 20
MAX_RUN_COUNT, MAX_ROW_BYTES = 20_000, 32 << 20  # in one history
MAX_UNKNOWN_STAGE_COUNT = 500  # a run of an unknown job with more is taken to be endless
_SESSION_IDLE_SHARE = 0.75
_SIGNATURE_LENGTH, _MAX_SIMILAR_RUNS = 3, 10
_SESSION_NAME = re.compile(
    r"spark shell|pysparkshell|sparkr$|sparksql::|thrift jdbc|spark connect server"
    r"|org\.apache\.spark\.sql\.(hive\.thriftserver|connect)|livy-session|zeppelin|kyuubi_",
    re.IGNORECASE,
)

type _Signature = tuple[str | int, ...]  # a type, and the task counts of the first stages


def build_job_key(app_type: str | None, name: str | None) -> str | None:
    """Identify the job of a run with `app_type` and `name`, or return None if it has no end."""
    if (framework := (app_type or "").upper()) not in END_TAGS or _SESSION_NAME.match(name or ""):
        return None
    return f"{framework}/{mask_name(name or '')}"


def is_endless(progress: RunProgress, job_runs: Sequence[PastRun], now_ms: int) -> bool:
    """Check whether the run with `progress` at `now_ms` looks like a stream or a session.

    A batch job can look like one too, but then its `job_runs` show that it ends.
    """
    elapsed_ms = now_ms - progress.start_ms
    is_session = progress.get_pause_ms(now_ms) > MAX_PAUSE_MS or progress.longest_pause_ms > max(
        MAX_PAUSE_MS, elapsed_ms / 2
    )
    if not job_runs:
        return is_session or progress.is_streaming or progress.stage_count > MAX_UNKNOWN_STAGE_COUNT
    return progress.is_streaming and elapsed_ms > 3 * max(run.duration_ms for run in job_runs)


def was_session(run: PastRun) -> bool:
    """Check whether `run` was mostly idle after its first stage. Its end then predicts nothing."""
    _, *gaps_s = list_gaps_s(run)
    return (
        max(gaps_s, default=0) > MAX_PAUSE_MS / 1000
        and sum(gaps_s) > _SESSION_IDLE_SHARE * run.duration_ms / 1000
    )


def select_latest_profiles(profiles: Iterable[RunProfile]) -> list[RunProfile]:
    """Select those of `profiles` within a history's limits, in order of start."""
    counts: Counter[str | None] = Counter()
    selected = []
    for profile in sorted(profiles, key=attrgetter("start_ms"), reverse=True):
        counts[key := build_job_key(profile.app_type, profile.name)] += 1
        if key and counts[key] <= MAX_RUNS_PER_JOB:
            selected.append(profile)
    return selected[:MAX_RUN_COUNT][::-1]


class RunHistory(StoredState):
    """The latest runs of the jobs that ran most recently.

    Attributes:
        jobs: Each job's runs in order of start, by key. The job that gained one last is last.
        run_count: The number of runs.
        row_bytes: The size of their rows.
    """

    jobs: dict[str, list[PastRun]] = {}
    run_count: int = 0
    row_bytes: int = 0

    def add_profile(self, profile: RunProfile) -> None:
        """Add `profile` in place of any of the same run, and evict what exceeds a limit."""
        key, past = build_job_key(profile.app_type, profile.name), pack_run(profile)
        if not key or was_session(past):
            return
        runs = [run for run in self._pop_job(key) if run.app != profile.app]
        runs = sorted([*runs, past], key=attrgetter("start_ms"))[-MAX_RUNS_PER_JOB:]
        self.jobs[key] = runs
        self._count_runs(runs, 1)
        while self.run_count > MAX_RUN_COUNT or self.row_bytes > MAX_ROW_BYTES:
            self._pop_job(next(iter(self.jobs)))

    def _pop_job(self, key: str) -> list[PastRun]:
        self._count_runs(runs := self.jobs.pop(key, []), -1)
        return runs

    def _count_runs(self, runs: Sequence[PastRun], sign: int) -> None:
        self.run_count += sign * len(runs)
        self.row_bytes += sign * sum(len(run.rows) for run in runs)


class QueryBuilder:
    """Selects candidates from `history` as it is now, for estimates at `now_ms`."""

    def __init__(self, history: RunHistory, now_ms: int) -> None:
        self._history, self._now_ms = history, now_ms

    def build_query(
        self, job_key: str, progress: RunProgress, is_observed: bool, is_whole: bool
    ) -> Query | None:
        """Build the query for one run, unless it may never end or nothing shows when.

        Args:
            job_key: The result of `build_job_key`.
            progress: Its stages so far.
            is_observed: Whether `progress` is current.
            is_whole: Whether it starts with the first stage, so that stages can be matched.
        """
        framework, _, name = job_key.partition("/")
        runs = self._list_ended(self._history.jobs.get(job_key, ())) if name else []
        if is_endless(progress, runs, self._now_ms):
            return None
        if is_observed and is_whole and (timed_runs := [run for run in runs if has_stages(run)]):
            return Query(progress, timed_runs)
        if runs:
            return Query(RunProgress(start_ms=progress.start_ms), list(map(remove_stages, runs)))
        if not is_observed:
            return None
        if not is_whole:
            return Query(progress, [], of_same_job=False)
        task_counts = (stage.task_count for stage in progress.stages[:_SIGNATURE_LENGTH])
        similar = self._runs_by_signature.get((framework, *task_counts), [])
        return Query(progress, self._list_ended(similar[-_MAX_SIMILAR_RUNS:]), of_same_job=False)

    def _list_ended(self, runs: Iterable[PastRun]) -> list[PastRun]:
        """A catalog may hold runs from after the time that a replay has reached."""
        return [run for run in runs if run.start_ms + run.duration_ms <= self._now_ms]

    @cached_property
    def _runs_by_signature(self) -> dict[_Signature, list[PastRun]]:
        index: defaultdict[_Signature, list[PastRun]] = defaultdict(list)
        for key, runs in self._history.jobs.items():
            signature: _Signature = (key.partition("/")[0],)
            for task_count in list_task_counts(runs[-1], _SIGNATURE_LENGTH):
                index[signature := (*signature, task_count)].append(runs[-1])
        return index
