"""The second paper's experiment in local mode: 33 workloads, 3 input sizes, 3 settings."""

import os
import shutil
import sys
import tempfile
from itertools import product
from pathlib import Path

from pyspark.sql import SparkSession

from lab.jobs import ROOT
from lab.pack import pack_event_log
from lab.workloads import WORKLOADS, simple
from lab.workloads.inputs import WorkloadContext, generate_tables
from phasecast.readers.spark.layouts import find_logs

_VISIT_COUNT = 1_600_000
PART_COUNTS = {"small": 1, "medium": 4, "large": 16}  # input parts read per table
SETTINGS = {
    "one-core": {"master": "local[1]", "sql.shuffle.partitions": 4, "sql.adaptive.enabled": True},
    "static": {"master": "local[2]", "sql.shuffle.partitions": 16, "sql.adaptive.enabled": False},
    "wide": {
        "master": "local[4]",
        "sql.shuffle.partitions": 48,
        "sql.adaptive.enabled": True,
        "sql.autoBroadcastJoinThreshold": -1,
    },
}
# The default clustering weights were tuned on these workloads. The other sixteen are held out.
DEVELOPMENT_WORKLOADS = (
    *("sort", "wordcount", "repartition", "scan", "lookup", "join"),
    *("kmeans", "logistic", "forest", "als", "pagerank", "triangles"),
    *("uppercase", "project", "histogram", "deduplicate", "montecarlo"),
)


def record_corpus(output_directory: Path) -> None:
    """Record each event log that is missing from `output_directory`."""
    os.environ |= {
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": str(ROOT),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    workloads = WORKLOADS | simple.WORKLOADS
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        tables, run_directory = directory / "tables", directory / "run"
        simple.compile_programs(directory / "classes")
        first_settings = SETTINGS["static"] | {"driver.extraClassPath": directory / "classes"}
        with create_spark_session(directory / "unused", first_settings, "generate") as spark:
            generate_tables(spark, tables, _VISIT_COUNT)
        for name, size, setting in product(workloads, PART_COUNTS, SETTINGS):
            if (output_path := output_directory / name / f"{size}-{setting}.zstd").exists():
                continue
            with create_spark_session(run_directory / "log", SETTINGS[setting], name) as spark:
                job_output = str(run_directory / "out")
                workloads[name](WorkloadContext(spark, tables, PART_COUNTS[size], job_output))
            [log] = find_logs(str(run_directory / "log"))
            pack_event_log(log, directory, output_path)
            shutil.rmtree(run_directory)
            print(output_path, flush=True)


def create_spark_session(
    log_directory: Path, settings: dict[str, object], name: str
) -> SparkSession:
    """Start a local Spark session that writes an event log.

    Args:
        log_directory: Where to write the event log. It is created if missing.
        settings: Spark properties, without their `spark.` prefix.
        name: The application's name.
    """
    log_directory.mkdir(parents=True, exist_ok=True)
    defaults = {
        "ui.enabled": False,
        "ui.showConsoleProgress": False,
        "driver.host": "127.0.0.1",
        "driver.memory": "3g",
        "eventLog.enabled": True,
        "eventLog.dir": log_directory.as_uri(),
        "sql.autoBroadcastJoinThreshold": 10 << 20,  # otherwise inherited from the previous session
    }
    config = {
        f"spark.{key}": str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in (defaults | settings).items()
    }
    return SparkSession.builder.appName(name).config(map=dict(config)).getOrCreate()
