"""`spark describe` and its baselines on a large log, and `spark cluster` on a large catalog."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import distribution
from itertools import count, cycle
from pathlib import Path
from random import Random

from benchmarks.measure import (
    PHASECAST,
    ROOT,
    ResourceUsage,
    compare_commands,
    measure_command,
    print_summary,
)
from phasecast.readers.spark.layouts import find_logs

CORPUS = ROOT / "recordings" / "spark"
RUN_COUNT = 100_000
_SPARK_4_LOG = CORPUS / "join" / "large-static.zstd"
_PUBLIC_DIRECTORY = ROOT.parent / "shared" / "data" / "spark"
_PUBLIC_LOGS = {  # timed if they are present
    "Spark 2": _PUBLIC_DIRECTORY / "hibench" / "application_1664788134226_0046_svm.zstd",
    "Spark 3": _PUBLIC_DIRECTORY / "formats" / "tasks_executors_fail_compressed_eventlog.zstd",
}
_JSON_LOADS_SCRIPT = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


def write_log(path: Path, gigabytes: float, source: Path = _SPARK_4_LOG) -> None:
    """Write `gigabytes` to `path` by repeating the events of the log `source` with new task ids."""
    [log] = find_logs(str(source))
    lines = (b"".join(log.read_blocks()).rstrip() + b"\n").splitlines(True)
    first_job_index = next(
        index for index, line in enumerate(lines) if b"SparkListenerJobStart" in line
    )
    fragments = re.split(rb'(?<="Task ID":)(\d+)', b"".join(lines[first_job_index:-1]))
    task_ids = list(map(int, fragments[1::2]))
    with path.open("wb") as file:
        file.writelines(lines[:first_job_index])
        for base in count(0, max(task_ids) + 1):
            fragments[1::2] = [b"%d" % (base + task_id) for task_id in task_ids]
            file.writelines(fragments)
            if file.tell() > gigabytes * 1e9:
                break
        file.write(lines[-1])


def write_catalog(path: Path, run_count: int) -> None:
    """Write a catalog to `path` with `run_count` perturbed runs of 1,000 corpus-derived jobs."""
    from msgspec.structs import replace

    from benchmarks.load import build_job_name
    from phasecast.readers.spark.log import read_application
    from phasecast.spark.catalog import open_catalog
    from phasecast.spark.descriptor import DescriptorConfig
    from phasecast.spark.feature_extraction import describe_run

    random, config = Random(0), DescriptorConfig()
    corpus_runs = [describe_run(read_application(log), config) for log in find_logs(str(CORPUS))]
    operators = sorted({name for run in corpus_runs for name in run.operators})
    jobs = [
        replace(run, operators=tuple(sorted({*run.operators, *random.sample(operators, 3)})))
        for run in random.choices(corpus_runs, k=1000)
    ]
    runs = (
        replace(
            job,
            id=f"{job.id}/{index}",
            name=job.name if index % 1000 < 100 else build_job_name(index % 1000),
            start_ms=(job.start_ms or 0) - index * 60_000,
            profile={name: value * random.uniform(0.8, 1.2) for name, value in job.profile.items()},
        )
        for index, job in zip(range(run_count), cycle(jobs))
    )
    with open_catalog(path) as catalog, catalog.transaction():
        catalog.add_runs(runs)


def run_in_child(function: Callable[..., None], *arguments: object) -> None:
    """Call `function` with `arguments` in another process, so that its memory is in no result."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(function, *arguments).result()


def compare_with_json_loads(title: str, log: Path) -> list[ResourceUsage]:
    """Time `spark describe` and `json.loads` on `log`, and print both under `title`."""
    commands = {
        f"spark describe, 1 GB of {title}": (*PHASECAST, "spark", "describe", log, "--json"),
        "json.loads of every line": (sys.executable, "-c", _JSON_LOADS_SCRIPT, log),
    }
    return compare_commands(commands, round_count=3)


def main(directory: Path) -> None:
    """Run the benchmark, with its generated input in the empty `directory`."""
    log, catalog = directory / "log", directory / "catalog"
    jars = distribution("pyspark").locate_file("pyspark/jars")
    source = ROOT / "benchmarks" / "engines" / "Replay.java"
    subprocess.run(["javac", "-proc:none", "-cp", f"{jars}/*", "-d", directory, source], check=True)
    for title, public_log in _PUBLIC_LOGS.items():
        if public_log.exists():
            run_in_child(write_log, log, 1, public_log)
            compare_with_json_loads(title, log)
    write_log(log, 1)
    describe_usage, loads_usage = compare_with_json_loads("Spark 4", log)
    java_usage = measure_command(
        "Spark's JsonProtocol", "java", "-cp", f"{directory}:{jars}/*", "Replay", log
    )
    write_log(log, 5)
    large_log_usage = measure_command(
        "spark describe, 5 GB", *PHASECAST, "spark", "describe", log, "--json"
    )
    log.unlink()
    measure_command("spark cluster, the corpus", *PHASECAST, "spark", "cluster", CORPUS, "--json")

    run_in_child(write_catalog, catalog, RUN_COUNT)
    arguments = (CORPUS / "sort" / "small-wide.zstd", "--catalog", catalog)
    cluster_usage = measure_command(
        f"spark cluster, {RUN_COUNT:,} runs", *PHASECAST, "spark", "cluster", *arguments
    )
    [sort_log] = find_logs(str(arguments[0]))
    at_ms = (
        json.loads(b"".join(sort_log.read_blocks()).rstrip().splitlines()[-1])["Timestamp"] - 1_000
    )
    compare_commands(
        {
            f"spark {name}, {RUN_COUNT:,} runs": (*PHASECAST, "spark", name, *arguments, *options)
            for name, options in (("similar", ()), ("predict", ("--at", at_ms)), ("recommend", ()))
        }
    )
    print_summary(
        times_json_loads=loads_usage.cpu_s / describe_usage.cpu_s,
        times_json_protocol=java_usage.cpu_s / describe_usage.cpu_s,
        mb_for_5_gb=large_log_usage.peak_mb,
        cluster_s=cluster_usage.wall_s,
        cluster_mb=cluster_usage.peak_mb,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        main(Path(temp_directory))
