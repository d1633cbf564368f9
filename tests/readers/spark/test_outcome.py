import pytest

from tests.support.spark_logs import (
    SQL_EVENT,
    describe_events,
    make_job_end,
    make_job_start,
    make_spark_events,
)


def make_query_end(error):
    return {"Event": f"{SQL_EVENT}End", "executionId": 7, "errorMessage": error}


CANCELLED_JOB = [make_job_start(1, query_id=7), make_job_end(1, "Job 1 cancelled")]
REPLANNED = "Job 1 cancelled because Adaptive query execution has replanned the query"


@pytest.mark.parametrize(
    ("extra_events", "exit_code", "expected"),
    [
        ([], None, "succeeded"),
        ([], 0, "succeeded"),
        ([], 13, "failed"),
        ([make_job_start(1), make_job_end(1, "Job aborted due to stage failure")], 0, "failed"),
        ([make_job_start(1)], None, "failed"),
        ([make_query_end("the commit failed")], 0, "failed"),
        ([make_query_end("no such table"), make_job_start(1), make_job_end(1)], 0, "succeeded"),
        (CANCELLED_JOB, 0, "failed"),
        ([*CANCELLED_JOB, make_query_end("")], 0, "succeeded"),
        ([make_job_start(1), make_job_end(1, REPLANNED)], None, "succeeded"),
    ],
)
def test_outcome_follows_results_and_exit_code(extra_events, exit_code, expected, tmp_path):
    *events, end = make_spark_events(extra_events=extra_events)
    run = describe_events([*events, end | {"ExitCode": exit_code}], tmp_path)
    assert (run.outcome, run.complete) == (expected, True)


def test_incomplete_log_can_show_a_failure_but_not_a_success(tmp_path):
    for extra_events, expected in (([], "unknown"), (CANCELLED_JOB, "failed")):
        *events, _ = make_spark_events(extra_events=extra_events)
        assert describe_events(events, tmp_path).outcome == expected


def test_application_without_jobs_has_an_unknown_outcome(tmp_path):
    assert describe_events(make_spark_events([]), tmp_path).outcome == "unknown"
