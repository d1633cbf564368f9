"""Builds and runs commands: MapReduce examples, PySpark on YARN, and local tasks outside YARN."""

import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Literal

import pyspark

from lab.hadoop import JAVA_COMMAND, LIGHT_JVM_OPTIONS
from lab.maven import CACHE_DIRECTORY
from lab.processes import start_process
from lab.yarn import YarnCluster

INPUT_DIRECTORY = CACHE_DIRECTORY / "inputs"
HDFS_INPUT_DIRECTORY = "/inputs"
PART_COUNT = 16
ROOT = Path(__file__).parents[1]
_SPARK_HOME = Path(pyspark.__file__).parent
_TERA_ROWS_PER_PART = 1_500_000

Framework = Literal["mapreduce", "spark"]

# The minimum and maximum number of input parts per job, chosen so that phases last about 30 s.
MAPREDUCE_PART_RANGES = {
    "terasort": (4, 7),
    "sort": (5, 8),
    "wordcount": (3, 6),
    "grep": (4, 8),
    "wordmean": (3, 6),
    "teragen": (8, 14),
    "pi": (4, 8),
}
SPARK_PART_RANGES = {
    "sort": (6, 12),
    "terasort": (8, 16),
    "wordcount": (8, 16),
    "repartition": (6, 12),
    "scan": (10, 16),
    "aggregate": (10, 16),
    "join": (8, 14),
    "window": (8, 14),
    "cube": (8, 14),
    "kmeans": (6, 12),
    "forest": (6, 12),
    "pagerank": (8, 16),
    "triangles": (10, 16),
}
# Only these jobs shuffle and reduce much data. On loopback, those phases are too short to record
# unless the data is compressed.
SORT_JOBS = ("terasort", "sort")
_COMPRESSION_SETTINGS = {
    "mapreduce.map.output.compress.codec": "org.apache.hadoop.io.compress.DefaultCodec",
    "mapreduce.output.fileoutputformat.compress": "true",
    "mapreduce.output.fileoutputformat.compress.type": "BLOCK",
    "mapreduce.reduce.shuffle.input.buffer.percent": 0.4,
    "mapreduce.reduce.shuffle.memory.limit.percent": 0.5,
}


@dataclass(frozen=True)
class JobSpec:
    """One job to submit.

    Attributes:
        framework: What runs it.
        workload: A MapReduce example, or a workload of `lab.workloads`.
        part_count: How many input parts it reads.
        name: Its application name. Of the MapReduce examples, only `wordcount` accepts one.
        settings: Hadoop or Spark properties that override the defaults and the random choices.
    """

    framework: Framework
    workload: str
    part_count: int
    name: str | None = None
    settings: Mapping[str, object] = field(default_factory=dict)


def build_job_command(
    cluster: YarnCluster, job: JobSpec, random: Random, output_path: str
) -> list[str]:
    """Build the command that submits a job and waits for it.

    Args:
        cluster: The cluster to submit to.
        job: The job to run.
        random: Selects the input parts, and the reducer or executor settings.
        output_path: The job's output directory in HDFS, which must not exist. It is also the
            application's tag, by which the application can be found.
    """
    build_command = _build_spark_command if job.framework == "spark" else _build_mapreduce_command
    return build_command(cluster, job, random, output_path)


def _build_mapreduce_command(
    cluster: YarnCluster, job: JobSpec, random: Random, output_path: str
) -> list[str]:
    name, part_count = job.workload, job.part_count
    settings: dict[str, object] = {
        "mapreduce.job.name": job.name or name,
        "mapreduce.job.tags": output_path,
        "mapreduce.job.reduces": random.randint(1, 3),
        "mapreduce.job.reduce.slowstart.completedmaps": random.choice([0.05, 0.8, 1, 1]),
    }

    if name in SORT_JOBS:
        settings |= _COMPRESSION_SETTINGS | {"mapreduce.job.reduces": random.randint(1, 2)}
    settings |= job.settings

    def sample_input_glob(table: str) -> str:
        numbers = ",".join(f"{part:05}" for part in random.sample(range(PART_COUNT), part_count))
        return f"{HDFS_INPUT_DIRECTORY}/{table}/part-m-{{{numbers}}}"

    match name:
        case "teragen":
            return build_teragen_command(cluster, 2 * part_count, settings, output_path)
        case "terasort":
            arguments = [sample_input_glob("tera"), output_path]
        case "sort":
            text_class = "org.apache.hadoop.io.Text"
            reducer_count = str(settings["mapreduce.job.reduces"])
            arguments = ["-r", reducer_count, "-outKey", text_class, "-outValue", text_class]
            arguments += [sample_input_glob("pairs"), output_path]
        case "grep":
            arguments = [sample_input_glob("text"), output_path, "[a-z]*ph[a-z]*"]
        case "pi":
            arguments = [str(part_count), "300000000"]
        case _:
            arguments = [sample_input_glob("text"), output_path]
    return build_example_command(cluster, name, settings, *arguments)


def _build_spark_command(
    cluster: YarnCluster, job: JobSpec, random: Random, output_path: str
) -> list[str]:
    executor_count, core_count = random.choice([(1, 1), (1, 2), (2, 1), (2, 1), (3, 1)])
    settings = {
        "spark.yarn.jars": f"local:{_SPARK_HOME}/jars/*",
        "spark.yarn.tags": output_path,
        "spark.yarn.am.extraJavaOptions": LIGHT_JVM_OPTIONS,
        "spark.driver.extraJavaOptions": LIGHT_JVM_OPTIONS,
        "spark.app.name": job.name or job.workload,
        "spark.executor.instances": executor_count,
        "spark.executor.cores": core_count,
        "spark.executor.memory": f"{640 + 512 * (core_count - 1)}m",
        "spark.executorEnv.PYTHONPATH": f"{ROOT}:{_SPARK_HOME.parent}",
        "spark.sql.shuffle.partitions": random.choice([8, 16, 32]),
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": (cluster.directory / "spark").as_uri(),
        "spark.driver.host": "127.0.0.1",
        "spark.ui.port": 0,
        **job.settings,
    }
    (cluster.directory / "spark").mkdir(exist_ok=True)
    return [
        str(_SPARK_HOME / "bin" / "spark-submit"),
        "--master=yarn",
        *(f"--conf={setting}={value}" for setting, value in settings.items()),
        str(ROOT / "lab" / "workloads" / "__main__.py"),
        *(job.workload, f"{HDFS_INPUT_DIRECTORY}/tables", str(job.part_count), output_path),
    ]


def build_local_command(random: Random, output_path: str) -> list[str]:
    """Use `random` to select a command that runs outside YARN and writes `output_path`."""
    compile_all = ["-X", f"pycache_prefix={output_path}", "-m", "compileall", "-qq", "-f"]
    commands = [
        [sys.executable, *compile_all, "-x", "test|site-packages", sysconfig.get_path("stdlib")],
        ["cp", "-r", str(INPUT_DIRECTORY / "tera"), output_path],
        ["tar", "-czf", output_path, str(INPUT_DIRECTORY / "tera" / "part-m-00000")],
    ]
    return random.choice(commands)


def start_command(
    cluster: YarnCluster, command: list[str], log_name: str, user: str = "lab"
) -> AbstractContextManager[subprocess.Popen[bytes]]:
    """Run a command until the context exits.

    Args:
        cluster: Provides the environment.
        command: The program and its arguments.
        log_name: The stem of the file, in the cluster's directory, that receives the output.
        user: The Hadoop user to run as.
    """
    env = {"SPARK_HOME": str(_SPARK_HOME), "PYTHONPATH": str(ROOT), "HADOOP_USER_NAME": user}
    log_path = cluster.directory / f"{log_name}.out"
    return start_process(command, log_path, cluster.env | env, cluster.directory)


def run_command(cluster: YarnCluster, command: list[str], log_name: str, user: str = "lab") -> None:
    """Wait for `start_command(cluster, command, log_name, user)`, and raise if it fails."""
    with start_command(cluster, command, log_name, user) as process:
        if exit_code := process.wait():
            raise subprocess.CalledProcessError(exit_code, command)


def build_teragen_command(
    cluster: YarnCluster, part_count: int, settings: Mapping[str, object], output_path: str
) -> list[str]:
    """Build a job that has `cluster` write `part_count` parts to `output_path` with `settings`."""
    row_count = str(part_count * _TERA_ROWS_PER_PART)
    settings = {**settings, "mapreduce.job.maps": min(part_count, PART_COUNT)}
    return build_example_command(cluster, "teragen", settings, row_count, output_path)


def build_example_command(
    cluster: YarnCluster, name: str, settings: Mapping[str, object], *arguments: str
) -> list[str]:
    """Build a command that runs the example `name` on `cluster` with `settings` and `arguments`."""
    if name == "wordcount":
        driver = str(ROOT / "lab" / "workloads" / "NamedWordCount.java")
        program = [*JAVA_COMMAND, "-cp", f"{cluster.classpath}:{cluster.examples_jar}", driver]
    else:
        program = [*cluster.build_java_command("util.RunJar"), str(cluster.examples_jar), name]
    return [*program, *(f"-D{setting}={value}" for setting, value in settings.items()), *arguments]
