"""Records Spark runs that have one built-in problem each, and their healthy twins."""

import multiprocessing
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from lab.spark_runs import prepare_inputs, record_run
from lab.standalone import StandaloneCluster, start_standalone_cluster
from lab.workloads import problems as programs
from lab.workloads.inputs import WorkloadContext
from phasecast.readers.spark.layouts import find_logs
from phasecast.readers.spark.log import read_application
from phasecast.spark.descriptor import DescriptorConfig
from phasecast.spark.feature_extraction import describe_run

Settings = Mapping[str, object]

_PARTITIONS = "spark.sql.shuffle.partitions"
_BROADCAST = "spark.sql.autoBroadcastJoinThreshold"
_STATIC = {"spark.sql.adaptive.enabled": False}
_SMALL_SPLITS = {"spark.sql.files.maxPartitionBytes": "4m"}
_LOCAL = {"spark.master": "local[2,4]", "spark.driver.extraJavaOptions": ""}
_PARALLEL_GC = {  # Java 8's collector, with all of the heap open to the cache
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
    "spark.testing.reservedMemory": 0,
}
_HISTORY_LENGTH = 3


@dataclass(frozen=True)
class Problem:
    """A program that runs twice: with the problem, and as its healthy twin.

    Attributes:
        kind: The kind of finding that names the problem.
        program: Receives the context, and whether to have the problem.
        part_count: How many parts of each input table it reads.
        settings: The Spark properties of both runs.
        faulty_settings: Those that the run with the problem overrides.
    """

    kind: str
    program: Callable[[WorkloadContext, bool], None]
    part_count: int = 16
    settings: Settings = field(default_factory=dict)
    faulty_settings: Settings = field(default_factory=dict)


PROBLEMS = {
    # The rules were developed on these. They run on two standalone workers of one core each.
    "development": (
        Problem("skew", programs.run_hot_window, 12, _STATIC | {_PARTITIONS: 8}),
        Problem("straggler", programs.run_slow_request),
        Problem("slow_host", programs.run_digests, 16, _SMALL_SPLITS),
        Problem(
            "spill",
            programs.run_wide_sort,
            16,
            _STATIC | {_PARTITIONS: 40, "spark.executor.memory": "512m"},
            {_PARTITIONS: 2},
        ),
        Problem(
            "gc",
            programs.run_cached_objects,
            10,
            {"spark.executor.memory": "3g", "spark.memory.fraction": 0.9},
            {"spark.executor.memory": "700m"},
        ),
        Problem("idle_executors", programs.run_coalesced_digests, 6),
        Problem("driver_time", programs.run_driver_loop, 4),
        Problem("tiny_tasks", programs.run_country_totals, 4, {}, _STATIC | {_PARTITIONS: 2000}),
        Problem("small_files", programs.run_parquet_files),
        Problem("missed_broadcast", programs.run_dimension_join, 16, {}, {_BROADCAST: -1}),
        Problem("cross_join", programs.run_range_join),
        Problem("retries", programs.run_flaky_tasks),
        Problem("failure", programs.run_rejected_login, 2),
        Problem("regression", programs.run_slower_digests, 2),
    ),
    # Other programs. Except for slow_host, each runs in local mode in a new JVM of default options.
    "test": (
        Problem("skew", programs.run_hot_join, 8, _LOCAL),
        Problem("straggler", programs.run_stalled_scan, 16, _LOCAL),
        Problem("slow_host", programs.run_wide_aggregate, 6, _STATIC | {_PARTITIONS: 24}),
        Problem(
            "spill",
            programs.run_wide_aggregate,
            16,
            _LOCAL | _STATIC | {_PARTITIONS: 32, "spark.driver.memory": "600m"},
            {_PARTITIONS: 2},
        ),
        Problem(
            "gc",
            programs.run_cached_objects,
            6,
            _LOCAL | {"spark.memory.fraction": 0.95},
            {"spark.driver.memory": "800m"},
        ),
        Problem("idle_executors", programs.run_proof_of_work, 16, _LOCAL),
        Problem("driver_time", programs.run_driver_report, 4, _LOCAL),
        Problem(
            "tiny_tasks", programs.run_distinct_agents, 4, _LOCAL, _STATIC | {_PARTITIONS: 5000}
        ),
        Problem("small_files", programs.run_text_files, 16, _LOCAL),
        Problem("missed_broadcast", programs.run_lookup_join, 16, _LOCAL, {_BROADCAST: -1}),
        Problem("cross_join", programs.run_pair_join, 16, _LOCAL),
        Problem("retries", programs.run_flaky_commit, 16, _LOCAL),
        Problem("failure", programs.run_bad_record, 2, _LOCAL),
        Problem("regression", programs.run_slower_words, 6, _LOCAL),
    ),
    # The kinds whose run in `test` lost little time to its problem, or lost it to something else.
    "retest": (
        Problem("skew", programs.run_hot_groups, 8, _LOCAL),
        Problem("slow_host", programs.run_word_digests, 16, {"spark.locality.wait": 0}),
        Problem(
            "gc",
            programs.run_cached_objects,
            6,
            _LOCAL | _PARALLEL_GC | {"spark.memory.fraction": 0.95},
            {"spark.driver.memory": "800m"},
        ),
    ),
}
PROBLEMS["repeat"] = PROBLEMS["development"]  # shows how much a score varies between recordings


def record_problems(output_directory: Path, splits: Sequence[str]) -> None:
    """Record each missing log of `splits`, as `output_directory`/SPLIT/KIND/VARIANT.zstd.

    The variants are `problem`, `healthy`, and `past-N` for a regression's history. `fixed` is the
    run with the problem again, under the settings that its finding recommends, if any.
    """
    prepare_inputs()
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        start_standalone_cluster(Path(temp_directory), worker_count=2, worker_cores=1) as cluster,
    ):
        for split in splits:
            for problem in PROBLEMS[split]:
                directory = output_directory / split / problem.kind
                record = partial(_record_variant, cluster, problem, directory)
                for index in range(_HISTORY_LENGTH * (problem.kind == "regression")):
                    record(f"past-{index}", False, {})
                record("healthy", False, {})
                record("problem", True, problem.faulty_settings)
                if remedy := _find_remedy(problem.kind, directory / "problem.zstd"):
                    record("fixed", True, {**problem.faulty_settings, **remedy})


def _run_program(problem: Problem, has_problem: bool, context: WorkloadContext) -> None:
    problem.program(context, has_problem)


def _find_remedy(kind: str, log_path: Path) -> Settings:
    [log] = find_logs(str(log_path))
    findings = describe_run(read_application(log), DescriptorConfig()).findings or ()
    return next((finding.settings for finding in findings if finding.kind == kind), {})


@cache
def _warm_up_driver(master_url: str, program: Callable[[WorkloadContext, bool], None]) -> None:
    """All variants share the driver's JVM, whose first run of `program` takes up to 8 s longer."""
    with tempfile.TemporaryDirectory() as temp_directory:
        settings, log_path = {"spark.master": master_url}, Path(temp_directory, "log")
        record_run("warm-up", lambda context: program(context, False), 1, settings, log_path)


def _record_variant(
    cluster: StandaloneCluster,
    problem: Problem,
    directory: Path,
    variant: str,
    has_problem: bool,
    overrides: Settings,
) -> None:
    if (output_path := directory / f"{variant}.zstd").exists():
        return
    settings = {"spark.master": cluster.url, **problem.settings, **overrides}
    name = problem.program.__name__.removeprefix("run_")
    program = partial(_run_program, problem, has_problem)
    record = partial(record_run, name, program, problem.part_count, settings, output_path)
    if settings["spark.master"] != cluster.url:  # a JVM's options and heap size can't change
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(record).result()
    else:
        _warm_up_driver(cluster.url, problem.program)
        is_throttled = has_problem and problem.kind == "slow_host"
        with cluster.throttle_worker(1, running_share=0.25) if is_throttled else nullcontext():
            record()
    print(output_path, flush=True)
