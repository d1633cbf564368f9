"""Which stages a poll reports, and what it requests to find them."""

import asyncio
from collections import Counter
from datetime import UTC, datetime
from random import Random
from urllib.parse import parse_qs

import msgspec
import pytest

from phasecast.collectors.master_client import RequestError, ResponseTooLargeError
from phasecast.collectors.spark_stages import StageTracker
from phasecast.schemas.metrics import StageReport, TaskCounts
from tests.support.masters import SparkDriver, make_stage

LIVE_LIST = "?status=active&status=pending"


class TrackedDriver(SparkDriver):
    """A mock driver with its tracker. `requests` holds the last poll's stage endpoints."""

    def __init__(self, stages=()):
        super().__init__("app", stages)
        self.tracker, self.errors = StageTracker("app"), {}

    def poll_fields(self):
        self.requests, self.executor_request_count = [], 0
        return asyncio.run(self.tracker.fetch_stage_fields(self._fetch_json))

    def poll_stages(self):
        return self.poll_fields()["stages"]

    def poll_statuses(self):
        return [(stage.stage_id, stage.status) for stage in self.poll_stages()]

    async def _fetch_json(self, endpoint, response_type):
        if endpoint.endswith("/executors"):
            self.executor_request_count += 1
        else:
            self.requests.append(endpoint.partition("/stages")[2])
        if error := self.errors.pop(self.requests[-1], None):
            raise error
        path, _, query = endpoint.partition("?")
        if (response := self(path, parse_qs(query))).status != 200:
            raise RequestError("not found", response.status)
        return msgspec.json.decode(msgspec.json.encode(response.body), type=response_type)


def make_old_stages(count):
    return [make_stage(stage_id, "COMPLETE") for stage_id in range(count)]


def test_stage_fields_are_converted():
    fields = {"inputBytes": 1, "outputBytes": 2, "shuffleReadBytes": 3, "shuffleWriteBytes": 4}
    fields |= {"numCompleteTasks": 5, "numCompletedIndices": 3, "numActiveTasks": -1}
    stage = make_stage(7, "ACTIVE", firstTaskLaunchedTime="2024-01-31T12:00:00.123GMT", **fields)
    assert TrackedDriver([stage]).poll_stages() == (
        StageReport(
            stage_id=7,
            status="active",
            tasks=TaskCounts(total=4, completed=3),
            first_task_ms=1_706_702_400_123,
            input_bytes=1,
            output_bytes=2,
            shuffle_read_bytes=3,
            shuffle_write_bytes=4,
        ),
    )


def test_task_slots_are_cached_and_fetched_only_while_few_tasks_run():
    driver = TrackedDriver()
    assert (driver.poll_fields()["task_slots"], driver.executor_request_count) == (None, 0)
    driver.stages.append(make_stage(0, "ACTIVE", numActiveTasks=500))
    assert (driver.poll_fields()["task_slots"], driver.executor_request_count) == (None, 0)
    driver.stages[0]["numActiveTasks"] = driver.task_count = 0
    assert (driver.poll_fields()["task_slots"], driver.executor_request_count) == (0, 1)
    driver.task_count = 1
    assert (driver.poll_fields()["task_slots"], driver.executor_request_count) == (2, 1)
    assert (driver.poll_fields()["task_slots"], driver.executor_request_count) == (2, 0)


def test_first_report_omits_stages_that_ended_long_ago():
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.000GMT")
    old_stage = make_stage(0, "COMPLETE", completionTime="2024-01-31T12:00:00.000GMT")
    driver = TrackedDriver([old_stage, make_stage(1, "COMPLETE", completionTime=now)])
    assert (driver.poll_statuses(), driver.poll_statuses()) == ([(1, "complete")], [])
    assert driver.requests == [""]


def test_long_history_is_listed_once():
    driver = TrackedDriver(make_old_stages(500))
    driver.poll_stages()
    assert (driver.poll_stages(), driver.requests) == ((), [LIVE_LIST, "/500?details=false"])
    driver.stages.append(make_stage(500, "ACTIVE"))
    assert (driver.poll_statuses(), driver.requests) == ([(500, "active")], [LIVE_LIST])


def test_history_over_the_size_limit_is_tracked_from_its_next_live_stage():
    driver = TrackedDriver([*make_old_stages(500), make_stage(500, "ACTIVE")])
    driver.errors[""] = ResponseTooLargeError("too large")
    assert driver.poll_statuses() == [(500, "active")]
    driver.stages[500]["status"] = "COMPLETE"
    assert driver.poll_statuses() == [(500, "complete")]


@pytest.mark.parametrize("history_count", [0, 100])
def test_failed_attempt_is_reported_once_while_its_retry_runs(history_count):
    driver = TrackedDriver([*make_old_stages(history_count), make_stage(100, "ACTIVE")])
    driver.poll_stages()
    driver.stages[-1]["status"] = "FAILED"
    driver.stages.append(make_stage(100, "ACTIVE", attemptId=1))
    assert driver.poll_statuses() == [(100, "active"), (100, "failed")]
    assert driver.poll_statuses() == [(100, "active")]
    driver.stages[-1]["status"] = "COMPLETE"
    assert driver.poll_statuses() == [(100, "complete")]


def test_failed_poll_loses_no_stage():
    driver = TrackedDriver(make_old_stages(100))
    driver.poll_stages()
    driver.stages += [make_stage(100, "COMPLETE"), make_stage(101, "COMPLETE")]
    driver.errors["/101?details=false"] = RequestError("HTTP 500", 500)
    with pytest.raises(RequestError):
        driver.poll_stages()
    assert driver.poll_statuses() == [(100, "complete"), (101, "complete")]


def test_requests_and_stages_are_bounded_with_active_stages_first():
    driver = TrackedDriver(make_old_stages(100))
    driver.poll_stages()
    driver.stages = make_old_stages(900) + [make_stage(900 + n, "PENDING") for n in range(300)]
    driver.stages.append(make_stage(1_200, "ACTIVE"))
    statuses = driver.poll_statuses()
    assert statuses[:9] == [(1_200, "active"), *((n, "complete") for n in range(892, 900))]
    assert (len(statuses), len(driver.requests)) == (200, 9)


@pytest.mark.parametrize("seed", range(10))
def test_every_ended_stage_is_reported_exactly_once(seed):
    random, driver, end_counts = Random(seed), TrackedDriver(), Counter()
    driver.poll_stages()
    for step in range(63):
        live_stages = [s for s in driver.stages if s["status"] in ("ACTIVE", "PENDING")]
        for stage in live_stages:
            if step >= 60 or random.random() < 0.6:
                stage["status"] = "COMPLETE"
        if step < 60 and len(live_stages) < 3:
            for status in random.choices(["COMPLETE", "SKIPPED", "ACTIVE", "PENDING"], k=2):
                driver.stages.append(make_stage(len(driver.stages), status))
        statuses = driver.poll_statuses()
        end_counts.update(stage_id for stage_id, status in statuses if status == "complete")
        active_ids = [s["stageId"] for s in driver.stages if s["status"] == "ACTIVE"]
        assert [stage_id for stage_id, status in statuses if status == "active"] == active_ids
    assert end_counts == {s["stageId"]: 1 for s in driver.stages if s["status"] == "COMPLETE"}
