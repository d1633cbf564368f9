import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasecast.schemas.spark import Family, SparkRun
from phasecast.spark.assignment import build_unassigned_family
from tests.support.spark_logs import (
    SQL_EVENT,
    describe_events,
    describe_logs,
    make_event,
    make_executor_event,
    make_job_end,
    make_job_start,
    make_spark_events,
    make_spark_log,
    make_stage_completed,
    make_task_end,
)

PARTITIONS = "spark.sql.shuffle.partitions"
LOG = make_spark_log()
NUMBERS = list(re.finditer(rb'(?<=":)\d+', LOG))


def make_rdd(rdd_id, parent_ids=(), is_persisted=False):
    return {
        "RDD ID": rdd_id,
        "Parent IDs": list(parent_ids),
        "Storage Level": {"Use Memory": is_persisted},
        "Number of Partitions": 2,
    }


def make_query(query_id, modified_configs, run_time):
    plan = {"nodeName": "Scan parquet", "children": []}
    start = {"executionId": query_id, "sparkPlanInfo": plan, "modifiedConfigs": modified_configs}
    return [
        {"Event": f"{SQL_EVENT}Start", **start},
        make_job_start(query_id, [query_id], query_id),
        make_task_end(query_id, query_id, run_time),
        make_job_end(query_id),
    ]


CACHED_LINEAGE = [make_rdd(2, [1]), make_rdd(1, [0], is_persisted=True), make_rdd(0)]
UNPERSIST = make_event("UnpersistRDD", RDD_ID=1)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [([2, 2, 2], 200), ([1, 2, 2], 200), ([2, UNPERSIST, 2, 2], 400)],
    ids=["iterations", "take before count", "unpersisted"],
)
def test_cache_reads_count_in_sparks_total_but_not_in_the_input_size(steps, expected, tmp_path):
    events, task_count = [], 0
    for stage_id, step in enumerate(steps):
        if step is UNPERSIST:
            events.append(step)
            continue
        events += [make_task_end(task_count + index, stage_id) for index in range(step)]
        events.append(make_stage_completed(stage_id, rdds=CACHED_LINEAGE, task_count=step))
        task_count += step
    run = describe_events(make_spark_events([], extra_events=events), tmp_path)
    assert (run.source_bytes, run.totals["input_bytes"]) == (expected, 100 * task_count)


def test_recorded_iterative_jobs_have_the_input_size_of_a_single_pass(select_runs):
    """Both read one table once, then iterate over its cached copy a different number of times."""
    logistic, svm = (run for run in select_runs("logistic", "svm") if "large-wide" in run.path)
    assert 0 < logistic.source_bytes == svm.source_bytes
    assert svm.totals["input_bytes"] > logistic.totals["input_bytes"] > 100 * svm.source_bytes


def test_executors_and_cores_are_the_concurrent_peak(tmp_path):
    changes = [("Added", "2", 100, 8), ("Removed", "2", 1100), ("Added", "3", 2000, 2)]
    events = make_spark_events(extra_events=[make_executor_event(*change) for change in changes])
    run = describe_events(events, tmp_path)
    assert (run.executors, run.cores, run.core_s) == (2, 12, 4 * 4 + 8 * 1 + 2 * 2)


def test_run_time_settings_pass_the_allow_list_and_the_longest_used_value_wins(tmp_path):
    ignored = {"fs.azure.account.key": "hunter2", "spark.executor.memory": "9g"}
    queries = [
        *make_query(10, {PARTITIONS: "64", **ignored}, 900),
        *make_query(11, {PARTITIONS: "1"}, 5),
    ]
    events = make_spark_events(properties={PARTITIONS: "200"}, extra_events=queries)
    assert describe_events(events, tmp_path).settings == {PARTITIONS: "64"}


def test_run_time_settings_of_old_versions_come_from_job_properties(tmp_path):
    start = make_job_start(1, query_id=1)
    start["Properties"][PARTITIONS] = "64"
    events = make_spark_events(extra_events=[start, make_job_end(1)])
    assert describe_events(events, tmp_path).settings == {PARTITIONS: "64"}


@given(
    positions=st.sets(st.integers(0, len(NUMBERS) - 1), min_size=1),
    value=st.sampled_from([b"-1", b"0", b"1e308", b"NaN", b"null", b"%d" % (2**63 - 1), b"9" * 30]),
)
def test_out_of_range_numbers_in_a_log_give_a_valid_message(positions, value, tmp_path_factory):
    content = LOG
    for match in (NUMBERS[position] for position in sorted(positions, reverse=True)):
        content = content[: match.start()] + value + content[match.end() :]
    (path := tmp_path_factory.getbasetemp() / "odd").write_bytes(content)
    [run] = describe_logs(path)
    assert msgspec.json.decode(msgspec.json.encode(run), type=SparkRun) == run
    msgspec.json.decode(msgspec.json.encode(build_unassigned_family(run)), type=Family)
