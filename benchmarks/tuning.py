"""Closes the tuning loop on real Spark, beside Optuna's TPE. It takes one to two hours.

Usage: python -m benchmarks.tuning [time|cost] [RESULT_FILE]. A workload that the file holds is not
run again, so an interrupted benchmark can resume.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

import optuna

from lab.spark_runs import prepare_inputs, record_run
from lab.standalone import start_standalone_cluster
from lab.workloads import WORKLOADS
from phasecast.cli.terminal import print_table
from phasecast.readers.spark.layouts import find_logs
from phasecast.readers.spark.log import read_application
from phasecast.schemas.spark import SparkRun
from phasecast.spark import properties
from phasecast.spark.descriptor import DescriptorConfig
from phasecast.spark.feature_extraction import describe_run
from phasecast.spark.properties import MIB
from phasecast.spark.tuning.advice import recommend_next_run
from phasecast.spark.tuning.configuration import Configuration, Limits, Objective

Settings = dict[str, str]
Runner = Callable[[Settings], SparkRun]

# The rules were developed on the programs of lab/workloads/problems.py, and on none of these.
PART_COUNTS = {"sort": 3, "aggregate": 3, "join": 2, "window": 2, "tally": 8, "triangles": 8}
LIMITS = Limits(cores=2, memory=4096 * MIB, executor_cores=2, executor_memory=4096 * MIB)
RUN_COUNT, TPE_RUN_COUNT, REPEAT_COUNT = 5, 10, 3
_TPE_RANDOM_TRIALS = 4  # with Optuna's default of 10, none of ten trials would use the model
_START_KINDS = ("defaults", "random")
_SHAPES = ("1x1", "1x2", "2x1")  # executors and their cores
_LOG2_RANGES = {"memory": (9.3, 11), "partitions": (1, 10), "split": (0, 8), "broadcast": (-1, 6)}
_DEFAULT_POINT = {"shape": "1x2", "memory": 10, "partitions": 7.64, "split": 7, "broadcast": 3.32}


def build_settings(point: dict[str, Any]) -> Settings:
    """Convert a `point` of the search space, whose sizes are log2 of MiB, to Spark properties."""
    executor_count, cores = map(int, point["shape"].split("x"))
    broadcast = f"{round(2 ** point['broadcast'])}m" if point["broadcast"] >= 0 else "-1"
    return {
        "spark.cores.max": str(executor_count * cores),
        properties.EXECUTOR_CORES: str(cores),
        properties.EXECUTOR_MEMORY: f"{round(2 ** point['memory'])}m",
        properties.PARTITIONS: str(round(2 ** point["partitions"])),
        properties.SPLIT_SIZE: f"{round(2 ** point['split'])}m",
        properties.BROADCAST_THRESHOLD: broadcast,
    }


def measure_run(run: SparkRun) -> dict[str, float]:
    """Return the time and the cost of `run`, which are infinite if it failed."""
    duration_s = (run.duration_ms or 0) / 1000 if run.outcome == "succeeded" else float("inf")
    return {"time": duration_s, "cost": duration_s * Configuration.from_run(run).price}


def tune_with_phasecast(
    run_job: Runner, start: Settings, first_run: SparkRun, objective: Objective
) -> Iterator[tuple[Settings, SparkRun]]:
    """Follow the recommendations after `first_run`, which used the settings `start`."""
    runs = [first_run]
    while len(runs) < RUN_COUNT:
        settings = start | recommend_next_run(runs, objective, LIMITS).settings
        runs.append(run_job(settings))
        yield settings, runs[-1]


def tune_with_tpe(
    run_job: Runner, point: dict[str, Any], first_run: SparkRun, objective: Objective, seed: int
) -> Iterator[tuple[Settings, SparkRun]]:
    """Follow Optuna's suggestions after `first_run`, which used `point`."""
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_TPE_RANDOM_TRIALS)
    study = optuna.create_study(sampler=sampler)
    space = {"shape": optuna.distributions.CategoricalDistribution(_SHAPES)} | {
        name: optuna.distributions.FloatDistribution(*bounds)
        for name, bounds in _LOG2_RANGES.items()
    }
    study.enqueue_trial(point)
    study.tell(study.ask(space), measure_run(first_run)[objective])
    while len(study.trials) < TPE_RUN_COUNT:
        trial = study.ask(space)
        run = run_job(settings := build_settings(trial.params))
        study.tell(trial, measure_run(run)[objective])
        yield settings, run


def search_settings(
    run_job: Runner, start_kind: str, seed: int, objective: Objective
) -> dict[str, Any]:
    """Tune one workload from one start with both methods, and choose the best run of each."""
    random, point, start = Random(seed), _DEFAULT_POINT, {}
    if start_kind == "random":
        point = {name: random.uniform(*bounds) for name, bounds in _LOG2_RANGES.items()}
        start = build_settings(point := point | {"shape": random.choice(_SHAPES)})
    first_run = run_job(start)
    trials = {
        "phasecast": list(tune_with_phasecast(run_job, start, first_run, objective)),
        "tpe": list(tune_with_tpe(run_job, point, first_run, objective, seed)),
    }
    chosen = {"start": start}
    for method, results in trials.items():
        candidates = [(start, first_run), *results]
        chosen[method] = min(candidates, key=lambda each: measure_run(each[1])[objective])[0]
    return {
        "start": start_kind,
        "objective": objective,
        "first": measure_run(first_run),
        "trials": {
            method: [measure_run(run) | {"settings": settings} for settings, run in results]
            for method, results in trials.items()
        },
        "chosen": chosen,
    }


def run_cases(run_job: Runner, seed: int, objective: Objective) -> list[dict[str, Any]]:
    """Tune one workload from each kind of start, then repeat all of the chosen settings."""
    run_job({})  # compiles the driver's code for this workload
    cases = [
        search_settings(run_job, kind, seed + index, objective)
        for index, kind in enumerate(_START_KINDS)
    ]
    repeats: dict[frozenset[tuple[str, str]], list[dict[str, float]]] = {
        frozenset(settings.items()): [] for case in cases for settings in case["chosen"].values()
    }
    for key in [*repeats] * REPEAT_COUNT:  # interleaved, since the machine's speed drifts
        repeats[key].append(measure_run(run_job(dict(key))))
    for case in cases:
        case["repeats"] = {
            method: repeats[frozenset(settings.items())]
            for method, settings in case["chosen"].items()
        }
    return cases


def run_missing_workloads(objective: Objective, result_path: Path) -> None:
    """Append to `result_path` the cases of each workload that it lacks."""
    done = {case["workload"] for case in load_cases(objective, result_path)}
    if done.issuperset(PART_COUNTS):
        return
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    prepare_inputs()
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        start_standalone_cluster(Path(temp_directory), worker_count=1, worker_cores=2) as cluster,
    ):
        log_path = Path(temp_directory, "log.zstd")

        def run_job(name: str, settings: Settings) -> SparkRun:
            settings = {"spark.master": cluster.url} | settings
            record_run(name, WORKLOADS[name], PART_COUNTS[name], settings, log_path)
            [log] = find_logs(str(log_path))
            return describe_run(read_application(log), DescriptorConfig())

        for index, name in enumerate(PART_COUNTS):
            if name not in done:
                cases = run_cases(partial(run_job, name), index * len(_START_KINDS), objective)
                with result_path.open("a") as result_file:
                    for case in cases:
                        print(json.dumps({"workload": name} | case), file=result_file)


def load_cases(objective: Objective, result_path: Path) -> list[dict[str, Any]]:
    """Return the cases of `objective` in `result_path`."""
    lines = result_path.read_text().splitlines() if result_path.exists() else []
    return [case for case in map(json.loads, lines) if case["objective"] == objective]


def print_results(cases: list[dict[str, Any]], objective: Objective) -> None:
    """Print the medians of the repeated runs of each of `cases`, and a summary by start."""

    def get_median(case: dict[str, Any], method: str, measure: str = objective) -> float:
        return float(median(run[measure] for run in case["repeats"][method]))

    def get_saving(case: dict[str, Any], method: str, measure: str = objective) -> float:
        return 1 - get_median(case, method, measure) / get_median(case, "start", measure)

    def get_best_saving(case: dict[str, Any]) -> float:
        peers = [each for each in cases if each["workload"] == case["workload"]]
        best = min(get_median(each, method) for each in peers for method in each["repeats"])
        return 1 - best / get_median(case, "start")

    def get_slowdown(case: dict[str, Any], method: str) -> float:
        return float(max(run["time"] for run in case["trials"][method]) / case["first"]["time"])

    methods = ("start", "phasecast", "tpe")
    print_table(
        f"Median {objective} of {REPEAT_COUNT} repeats, and the slowest trial over the first run",
        ["workload", "from", *methods, "phasecast slowest", "tpe slowest"],
        [
            (
                case["workload"],
                case["start"],
                *(get_median(case, each) for each in methods),
                *tuple(get_slowdown(case, each) for each in methods[1:]),
            )
            for case in cases
        ],
    )
    rows = []
    for start_kind in _START_KINDS:
        group = [case for case in cases if case["start"] == start_kind]
        for method in methods[1:] if group else ():
            savings = [
                median(get_saving(c, method, each) for c in group) for each in ("time", "cost")
            ]
            gain = sum(get_saving(case, method) for case in group)
            best_gain = sum(map(get_best_saving, group))
            rows.append((start_kind, method, *savings, gain / best_gain if best_gain else None))
    header = ["from", "method", "median time saving", "median cost saving", "share of best gain"]
    print_table(f"After {RUN_COUNT} runs of phasecast and {TPE_RUN_COUNT} of TPE", header, rows)


if __name__ == "__main__":
    goal: Objective = "cost" if sys.argv[1:2] == ["cost"] else "time"
    with tempfile.TemporaryDirectory() as result_directory:
        path = Path(sys.argv[2]) if sys.argv[2:] else Path(result_directory, "cases.jsonl")
        run_missing_workloads(goal, path)
        print_results(load_cases(goal, path), goal)
