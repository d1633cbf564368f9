"""The driver that spark-submit runs: `WORKLOAD INPUT_DIRECTORY PART_COUNT OUTPUT_PATH`."""

import sys
from pathlib import Path

from pyspark.sql import SparkSession

from lab.workloads import WORKLOADS, scenarios
from lab.workloads.inputs import WorkloadContext

name, input_directory, part_count, output_path = sys.argv[1:]
with SparkSession.builder.getOrCreate() as spark:
    context = WorkloadContext(spark, Path(input_directory), int(part_count), output_path)
    (WORKLOADS | scenarios.WORKLOADS)[name](context)
