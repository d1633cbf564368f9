"""Java RDD programs of one or two stages, whose operators do not tell them apart."""

import subprocess
from functools import partial
from pathlib import Path
from typing import Any

import pyspark

from lab.workloads.inputs import WorkloadContext

_NAMES = (
    *("uppercase", "project", "digest", "expand"),
    *("histogram", "deduplicate", "initials"),
    *("montecarlo", "wait"),
)


def compile_programs(output_directory: Path) -> None:
    """Compile the programs to `output_directory`, which must be on the driver's class path."""
    jars, source = (
        Path(pyspark.__file__).parent / "jars",
        Path(__file__).with_name("SimplePrograms.java"),
    )
    subprocess.run(
        ["javac", "-proc:none", "-cp", jars / "*", "-d", output_directory, source], check=True
    )


def run_program(name: str, context: WorkloadContext) -> None:
    """Run the program `name` on the text of `context`."""
    spark: Any = context.spark.sparkContext
    input_paths = ",".join(context.list_parts("text"))
    spark._jvm.SimplePrograms.runProgram(
        spark._jsc, name, input_paths, context.part_count, context.output_path
    )


WORKLOADS = {name: partial(run_program, name) for name in _NAMES}
