"""The search, on synthetic runs of 64 tasks on executors of two cores."""

import random
from itertools import count, pairwise

import pytest
from msgspec.structs import replace

from phasecast.schemas.findings import Finding
from phasecast.spark.properties import MIB
from phasecast.spark.tuning.advice import recommend_next_run
from phasecast.spark.tuning.configuration import Configuration, Limits
from tests.support.schedules import make_exception, make_scheduled_events, make_task
from tests.support.spark_logs import describe_events

EXECUTORS, CORES, MEMORY = (f"spark.executor.{name}" for name in ("instances", "cores", "memory"))
PARTITIONS = "spark.sql.shuffle.partitions"
OUT_OF_MEMORY = "java.lang.OutOfMemoryError: Java heap space"


@pytest.fixture
def run_job(tmp_path):
    starts_ms = count(0, 10**7)

    def run_job(settings=None, task_ms=60_000, task_count=64, error=None):
        settings = {EXECUTORS: "4", CORES: "2", MEMORY: "4g"} | (settings or {})
        tasks = [make_task(task_ms, reason=error and make_exception(error))] * task_count
        events = make_scheduled_events(
            tasks,
            host_count=int(settings[EXECUTORS]),
            cores=int(settings[CORES]),
            properties=settings,
            start_ms=next(starts_ms),
            error=error,
        )
        return describe_events(events, tmp_path)

    return run_job


def test_a_parallel_job_gets_twice_the_executors_and_half_the_time(run_job):
    advice = recommend_next_run([run_job()])
    assert (advice.action, advice.changed) == ("explore", [EXECUTORS])
    assert advice.arguments[:2] == ["--conf", f"{EXECUTORS}=8"]
    assert (advice.last_ms, advice.expected_ms, advice.expected_cost_ratio) == (480_000, 240_000, 1)


def test_idle_executors_are_released_for_cost_and_none_are_added_for_time(run_job):
    runs = [run_job(task_count=2)]
    assert recommend_next_run(runs, "cost").settings[EXECUTORS] == "2"
    assert recommend_next_run(runs, "time").action == "keep"


def test_default_limits_do_not_grow_with_the_runs(run_job):
    advice = recommend_next_run([run_job(), run_job({EXECUTORS: "8"})])
    assert (advice.action, advice.settings[EXECUTORS]) == ("keep", "8")


@pytest.mark.parametrize("outcome", [{"task_ms": 200_000}, {"error": "a.Error: lost"}])
def test_a_worse_or_failed_trial_is_reverted_and_not_repeated(run_job, outcome):
    runs = [run_job(), run_job({EXECUTORS: "8"}, **outcome)]
    advice = recommend_next_run(runs)
    assert (advice.action, advice.settings[EXECUTORS]) == ("revert", "4")
    assert recommend_next_run([*runs, run_job(advice.settings)]).settings[EXECUTORS] != "8"


def test_a_larger_input_is_not_taken_for_worse_settings(run_job):
    runs = [run_job(), run_job({EXECUTORS: "5"}, task_count=120)]
    assert recommend_next_run(runs, limits=Limits(cores=10)).action == "keep"


def test_running_out_of_memory_doubles_it_within_the_limit(run_job):
    runs = [run_job({MEMORY: "2g"}, error=OUT_OF_MEMORY)]
    advice = recommend_next_run(runs)
    assert (advice.action, advice.settings[MEMORY], advice.expected_ms) == ("repair", "4g", None)
    limited = recommend_next_run(runs, limits=Limits(executor_memory=2048 * MIB))
    assert (limited.action, limited.settings[MEMORY]) == ("keep", "2g")


def test_a_run_over_the_limits_is_brought_within_them(run_job):
    assert recommend_next_run([run_job()], limits=Limits(cores=4)).settings[EXECUTORS] == "2"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"spark.master": "spark://master:7077"}, {"spark.cores.max": "16"}),
        (
            {"spark.dynamicAllocation.enabled": "true"},
            {"spark.dynamicAllocation.maxExecutors": "8"},
        ),
        ({"spark.master": "local[8]"}, {}),
    ],
)
def test_the_executor_count_is_set_as_the_cluster_requires(run_job, settings, expected):
    advice = recommend_next_run([run_job(settings)])
    assert {name: advice.settings[name] for name in advice.changed} == expected


def test_a_change_that_helped_the_family_is_tried_in_a_small_step(run_job):
    family = [run_job(), run_job({PARTITIONS: "4"}, task_ms=30_000)]
    run = run_job()
    run = replace(run, performance=replace(run.performance, shuffle_bytes=10**6))
    advice = recommend_next_run([run], "time", Limits(cores=8), family)
    assert (advice.settings[PARTITIONS], advice.changed) == ("25", [PARTITIONS])


@pytest.mark.parametrize("objective", ["time", "cost"])
@pytest.mark.parametrize("seed", range(6))
def test_a_noisy_search_stays_within_limits_in_small_steps_and_settles(run_job, objective, seed):
    draw = random.Random(seed)
    limits = Limits(draw.randint(8, 40), draw.randint(16, 90) * 1024 * MIB, 4, 8192 * MIB)
    task_count, runs, settings, actions = draw.choice([3, 20, 100]), [], {}, []
    for _ in range(20):
        runs.append(run_job(settings, round(draw.gauss(20_000, 500)), task_count))
        advice = recommend_next_run(runs, objective, limits)
        settings = advice.settings
        actions.append(advice.action)
    configurations = list(map(Configuration.from_run, runs))
    assert max(each.slot_count for each in configurations) <= limits.cores
    assert max(each.executors * each.memory for each in configurations) <= limits.memory
    for before, after in pairwise(configurations):
        assert 0.5 <= after.slot_count / before.slot_count <= 2
    assert "explore" not in actions[-5:]
    assert max(run.duration_ms for run in runs) <= 1.5 * runs[0].duration_ms


def test_more_overhead_after_a_killed_container_is_kept_and_is_limited(run_job):
    overhead, error = "spark.executor.memoryOverhead", "Container killed. Exit code: 137"
    runs = [run_job({overhead: "2g"}, error=error)]
    repair = recommend_next_run(runs)
    assert (repair.action, repair.settings[overhead]) == ("repair", "4g")
    assert recommend_next_run([*runs, run_job(repair.settings)]).settings[overhead] == "4g"
    assert recommend_next_run([*runs, run_job(repair.settings, error=error)]).action == "keep"


def test_a_cap_on_dynamic_allocation_is_kept_as_it_was_given(run_job):
    cap = {"spark.dynamicAllocation.maxExecutors": "50"}
    advice = recommend_next_run(
        [run_job({"spark.dynamicAllocation.enabled": "true"} | cap, task_count=8)]
    )
    assert (advice.changed, advice.settings.items() >= cap.items()) == ([], True)


def test_fewer_partitions_are_tried_although_the_estimate_is_within_the_noise(run_job):
    run = run_job()
    write_ns = 0.006 * run.duration_ms * run.cores * 1e6
    run = replace(
        run,
        totals=run.totals | {"shuffle_write_time": write_ns},
        performance=replace(run.performance, shuffle_bytes=10**6),
    )
    advice = recommend_next_run([run], "time", Limits(cores=8))
    assert (advice.settings[PARTITIONS], advice.changed) == ("25", [PARTITIONS])
    assert advice.expected_ms > 0.95 * run.duration_ms


def test_more_memory_for_a_gain_within_the_noise_is_not_added_to_another_change(run_job):
    run = run_job()
    findings = tuple(
        Finding(
            kind=kind,
            stage=0,
            cost_ms=round(share * run.duration_ms),
            summary="",
            evidence={},
            recommendation="",
            settings=settings,
        )
        for kind, share, settings in (
            ("gc", 0.03, {MEMORY: "7g"}),
            ("spill", 0.2, {PARTITIONS: "400"}),
        )
    )
    assert recommend_next_run(
        [replace(run, findings=findings)], "time", Limits(cores=8)
    ).changed == [PARTITIONS]


def test_one_outlier_does_not_hide_a_worse_configuration(run_job):
    runs = [run_job(task_ms=task_ms) for task_ms in (60_000, 60_500, 61_000, 60_000, 150_000)]
    runs.append(run_job({PARTITIONS: "100"}, task_ms=70_000))
    advice = recommend_next_run(runs)
    assert (advice.action, advice.settings[PARTITIONS]) == ("revert", "200")
