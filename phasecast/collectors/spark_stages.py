"""A Spark application's stages, from its driver's REST API. No name or description is sent."""

import re
import time
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal
from urllib.parse import quote

from msgspec import Raw, Struct

from phasecast.collectors.master_client import FetchJson, RequestError, ResponseTooLargeError
from phasecast.collectors.positions import get_current_time_ms
from phasecast.schemas.metrics import MAX_COUNT, MAX_REPORTED_STAGES, Count, StageReport, TaskCounts

MAX_FULL_LIST_STAGES = 25  # at about 4 kB each
MAX_STAGE_LOOKUPS = 8  # in one poll
_FIRST_REPORT_LOOKBACK_MS = 10_000
_SLOTS_TTL_S = 5
_MAX_SLOTS = 32  # with more, the executor list is long and a few unlisted tasks matter little
# The descriptions that DStreams and Structured Streaming give their jobs
_STREAMING = re.compile(rb'^"Streaming job (from|running) |runId = [0-9a-f-]{36}')
_STATUSES: dict[str, Literal["active", "complete", "failed", "pending"]] = {  # by priority
    "ACTIVE": "active",
    "FAILED": "failed",
    "COMPLETE": "complete",
    "PENDING": "pending",
}


class _Stage(Struct, rename="camel", gc=False):
    stage_id: Count
    status: str
    num_tasks: Count
    num_active_tasks: int  # negative if the driver's listener has dropped events
    num_complete_tasks: Count
    attempt_id: Count = 0
    num_completed_indices: Count | None = None  # counts a task that ran twice once
    submission_time: str | None = None
    first_task_launched_time: str | None = None
    completion_time: str | None = None
    input_bytes: Count | None = None
    output_bytes: Count | None = None
    shuffle_read_bytes: Count | None = None
    shuffle_write_bytes: Count | None = None
    description: Raw = Raw()

    @property
    def attempt_key(self) -> tuple[int, int]:
        return self.stage_id, self.attempt_id

    @property
    def is_live(self) -> bool:
        return self.status in ("ACTIVE", "PENDING")


class _Executor(Struct, rename="camel", gc=False):
    max_tasks: Count = 0  # 0 for a driver that runs no tasks
    total_tasks: int = 0


class StageTracker:
    """Finds the stages of the application `app_id` that are live or ended since the last poll.

    Spark filters its stage list only by status, and retains 1,000 ended stages. So the full list
    is requested only while it is short. After that a poll lists the live stages, and looks up the
    others by id: Spark numbers stages consecutively.

    A stage's count of running tasks can omit the latest launches for 10 s, so the task slots of a
    small application are fetched too.
    """

    def __init__(self, app_id: str) -> None:
        self._app_path = f"/api/v1/applications/{quote(app_id, safe='')}"
        self._path = f"{self._app_path}/stages"
        self._slot_count: int | None = None
        self._slots_expiry_s = 0.0
        self._live_attempts: set[tuple[int, int]] = set()
        self._max_id: int | None = None  # None until the stages that exist are known
        self._is_list_short = True

    async def fetch_stage_fields(self, fetch_json: FetchJson) -> dict[str, Any]:
        """Fetch a report's Spark fields with `fetch_json`. A failed poll loses no stage."""
        stages = None
        if self._is_list_short:
            with suppress(ResponseTooLargeError):
                stages = await fetch_json(self._path, list[_Stage])
        is_full_list = stages is not None
        if stages is None:
            self._is_list_short = False
            stages = await fetch_json(f"{self._path}?status=active&status=pending", list[_Stage])
            stages += await self._fetch_unlisted_stages(fetch_json, stages)
        selected = [s for s in stages if s.status in _STATUSES and (s.is_live or self._is_new(s))]
        selected.sort(key=lambda stage: (list(_STATUSES).index(stage.status), stage.stage_id))
        self._live_attempts = {stage.attempt_key for stage in stages if stage.is_live}
        if stages or is_full_list:
            previous_id = -1 if self._max_id is None else self._max_id
            self._max_id = max([previous_id, *(stage.stage_id for stage in stages)])
        self._is_list_short = is_full_list and len(stages) <= MAX_FULL_LIST_STAGES
        return {
            "stages": tuple(map(_build_stage_report, selected[:MAX_REPORTED_STAGES])),
            "task_slots": await self._fetch_slot_count(fetch_json, selected),
            "streaming": any(_STREAMING.search(bytes(each.description)) for each in selected),
        }

    async def _fetch_slot_count(self, fetch_json: FetchJson, stages: list[_Stage]) -> int | None:
        running_counts = [stage.num_active_tasks for stage in stages if stage.status == "ACTIVE"]
        if not running_counts or sum(running_counts) > _MAX_SLOTS:
            return None
        if time.monotonic() >= self._slots_expiry_s:
            self._slot_count = None
            with suppress(RequestError):
                executors = await fetch_json(f"{self._app_path}/executors", list[_Executor])
                if not (any(running_counts) or any(each.total_tasks for each in executors)):
                    return 0  # an executor's first task is listed at once
                self._slot_count = min(sum(executor.max_tasks for executor in executors), MAX_COUNT)
            is_large = self._slot_count is None or self._slot_count > _MAX_SLOTS
            self._slots_expiry_s = time.monotonic() + _SLOTS_TTL_S * (12 if is_large else 1)
        return self._slot_count

    def _is_new(self, stage: _Stage) -> bool:
        """Whether the end of `stage` has not been reported."""
        if self._max_id is None:
            completed_ms = _parse_time_ms(stage.completion_time) or 0
            return completed_ms > get_current_time_ms() - _FIRST_REPORT_LOOKBACK_MS
        return stage.attempt_key in self._live_attempts or stage.stage_id > self._max_id

    async def _fetch_unlisted_stages(
        self, fetch_json: FetchJson, live_stages: list[_Stage]
    ) -> list[_Stage]:
        if self._max_id is None:
            return []
        live_ids = {stage.stage_id for stage in live_stages}
        new_ids = range(self._max_id + 1, max(live_ids, default=0))
        ended_ids = set(new_ids[-MAX_STAGE_LOOKUPS - len(live_ids) :]) - live_ids
        ended_attempts = self._live_attempts - {stage.attempt_key for stage in live_stages}
        ended_ids.update(stage_id for stage_id, _ in ended_attempts)
        lookup_ids = sorted(ended_ids)[-MAX_STAGE_LOOKUPS:]
        stages = []
        for stage_id in lookup_ids:
            attempts = await self._fetch_attempts(fetch_json, stage_id)
            stages += [s for s in attempts if not (s.is_live and stage_id in live_ids)]
        if not live_ids:  # whole jobs may have run since the last poll
            for offset in range(MAX_STAGE_LOOKUPS - len(lookup_ids)):
                attempts = await self._fetch_attempts(fetch_json, self._max_id + 1 + offset)
                if not attempts:
                    break
                stages += attempts
        return stages

    async def _fetch_attempts(self, fetch_json: FetchJson, stage_id: int) -> list[_Stage]:
        try:
            return await fetch_json(f"{self._path}/{stage_id}?details=false", list[_Stage])
        except RequestError as error:
            if error.status != 404:
                raise
            return []


def _build_stage_report(stage: _Stage) -> StageReport:
    completed_count = stage.num_completed_indices
    return StageReport(
        stage_id=stage.stage_id,
        status=_STATUSES[stage.status],
        tasks=TaskCounts(
            total=stage.num_tasks,
            completed=stage.num_complete_tasks if completed_count is None else completed_count,
            running=stage.num_active_tasks if 0 <= stage.num_active_tasks < 2**31 else None,
        ),
        submitted_ms=_parse_time_ms(stage.submission_time),
        first_task_ms=_parse_time_ms(stage.first_task_launched_time),
        completed_ms=_parse_time_ms(stage.completion_time),
        input_bytes=stage.input_bytes,
        output_bytes=stage.output_bytes,
        shuffle_read_bytes=stage.shuffle_read_bytes,
        shuffle_write_bytes=stage.shuffle_write_bytes,
    )


def _parse_time_ms(text: str | None) -> int | None:
    """Parse a time such as `2024-01-31T12:00:00.000GMT`. Any other `text` gives None."""
    try:
        time_s = datetime.strptime(f"{text}+0000", "%Y-%m-%dT%H:%M:%S.%fGMT%z").timestamp()
    except ValueError:
        return None
    return int(time_s * 1000 + 0.5) if time_s > 0 else None
