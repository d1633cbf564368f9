"""A MapReduce job's task counts, from its master's REST API."""

from contextlib import suppress
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from phasecast.collectors.app_list import OUTCOMES
from phasecast.collectors.master_client import FetchJson, RequestError
from phasecast.schemas.metrics import Count, Percent, TaskCounts

MAX_REDUCER_LOOKUPS = 4  # in one poll
_JOBS_PATH = "/ws/v1/mapreduce/jobs"


class _Job(Struct, rename="camel"):
    maps_total: Count
    maps_completed: Count
    reduces_total: Count
    reduces_completed: Count
    id: str = ""
    state: str = "RUNNING"
    map_progress: Percent | None = None
    reduce_progress: Percent | None = None
    maps_running: Count = 0
    maps_pending: Count = 0
    reduces_running: Count = 0
    reduces_pending: Count = 0
    running_map_attempts: Count | None = None
    running_reduce_attempts: Count | None = None
    failed_reduce_attempts: Count = 0
    killed_reduce_attempts: Count = 0


class _Jobs(Struct):
    job: list[_Job] = []


class _JobsResponse(Struct):
    jobs: _Jobs | None


class _Attempt(Struct, rename="camel"):
    state: str
    shuffle_finish_time: int = 0


class _Attempts(Struct, rename="camel"):
    task_attempt: list[_Attempt] = []


class _AttemptsResponse(Struct, rename="camel"):
    task_attempts: _Attempts | None


class JobTracker:
    """Follows one MapReduce job.

    A reducer reports the end of its shuffle at once, but its progress only every 6 s. So the
    reducers of a job with at most `MAX_REDUCER_LOOKUPS` are looked up until their shuffles end.
    """

    def __init__(self) -> None:
        self._shuffled_indices: set[int] = set()
        self._lost_attempt_count = 0

    async def fetch_job_fields(self, fetch_json: FetchJson) -> dict[str, Any]:
        """Fetch the MapReduce fields of a `TaskReport` with `fetch_json`."""
        response = await fetch_json(_JOBS_PATH, _JobsResponse)
        job = response.jobs.job[0] if response.jobs and response.jobs.job else None
        if not job or job.state == "NEW":  # its tasks are not counted yet
            raise RequestError("the master has not initialized its job")
        fields = _build_job_fields(job)
        is_past_maps = job.reduces_running and job.maps_completed == job.maps_total
        if is_past_maps and job.reduces_total <= MAX_REDUCER_LOOKUPS:
            with suppress(RequestError):  # the reducers' progress gives the same, but later
                fields["shuffling_reduces"] = await self._count_shuffling_reducers(job, fetch_json)
        return fields

    async def _count_shuffling_reducers(self, job: _Job, fetch_json: FetchJson) -> int:
        lost_attempt_count = job.failed_reduce_attempts + job.killed_reduce_attempts
        if lost_attempt_count != self._lost_attempt_count:  # a new attempt shuffles again
            self._lost_attempt_count, self._shuffled_indices = lost_attempt_count, set()
        job_id, shuffling_count = quote(job.id, safe=""), 0
        for index in set(range(job.reduces_total)) - self._shuffled_indices:
            task_id = f"{job_id.replace('job', 'task', 1)}_r_{index:06}"
            path = f"{_JOBS_PATH}/{job_id}/tasks/{task_id}/attempts"
            listed = (await fetch_json(path, _AttemptsResponse)).task_attempts or _Attempts()
            attempts = [a for a in listed.task_attempt if a.state not in ("FAILED", "KILLED")]
            if any(attempt.shuffle_finish_time > 0 for attempt in attempts):
                self._shuffled_indices.add(index)
            else:
                shuffling_count += sum(attempt.state == "RUNNING" for attempt in attempts)
        return shuffling_count


def _build_job_fields(job: _Job) -> dict[str, Any]:
    # Without view rights on the job, the running and pending counts are all 0 or absent.
    is_hidden = job.maps_completed + job.reduces_completed < job.maps_total + job.reduces_total
    is_hidden &= not (
        job.maps_running or job.maps_pending or job.reduces_running or job.reduces_pending
    )

    def count_running(attempt_count: int | None, task_count: int) -> int | None:
        """A running task has two attempts under speculation, and none while it awaits a retry."""
        return None if is_hidden else task_count if attempt_count is None else attempt_count

    return {
        "maps": TaskCounts(
            total=job.maps_total,
            completed=job.maps_completed,
            running=count_running(job.running_map_attempts, job.maps_running),
            progress_pct=job.map_progress,
        ),
        "reduces": TaskCounts(
            total=job.reduces_total,
            completed=job.reduces_completed,
            running=count_running(job.running_reduce_attempts, job.reduces_running),
            progress_pct=job.reduce_progress,
        ),
        "outcome": OUTCOMES.get(job.state),
    }
