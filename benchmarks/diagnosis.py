"""`spark diagnose` on the recorded problems, and its speed beside `describe` and RAPIDS.

To include the RAPIDS profiler, give two arguments: a Java 17 executable, and the JAR file in the
`spark-rapids-user-tools` wheel.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.measure import PHASECAST, ROOT, compare_commands, measure_command, print_summary
from benchmarks.spark import write_log

PROBLEMS = ROOT / "recordings" / "problems"


def diagnose_split(directory: Path, catalog: Path) -> dict[tuple[str, str], dict[str, Any]]:
    """Diagnose the logs of `directory`, by kind and variant. `catalog` receives their history."""
    history = sorted(directory.glob("*/past-*")) or sorted(PROBLEMS.glob("*/*/past-*"))
    subprocess.check_output([*PHASECAST, "spark", "cluster", *history, "--catalog", catalog])
    output = subprocess.check_output(
        [*PHASECAST, "spark", "diagnose", directory, "--catalog", catalog, "--json"]
    )
    runs = map(json.loads, output.splitlines())
    return {(Path(run["path"]).parent.name, Path(run["path"]).stem): run for run in runs}


def print_accuracy(split: str, catalog: Path) -> None:
    """Print each problem of `split`: what was found, and the time that fixing it recovered."""
    runs = diagnose_split(PROBLEMS / split, catalog)
    print(f"{split:<17} {'first finding':<17} estimated  by its twin  by the advice  healthy twin")
    right_count, kinds = 0, sorted({kind for kind, _ in runs})
    for kind in kinds:
        problem = runs[kind, "problem"]
        first = next(iter(problem["findings"]), {"kind": "none", "cost_ms": 0})
        recovered = [
            f"{(problem['duration_ms'] - run['duration_ms']) / 1000:.1f} s" if run else ""
            for run in (runs[kind, "healthy"], runs.get((kind, "fixed")))
        ]
        false_kinds = [each["kind"] for each in runs[kind, "healthy"]["findings"]]
        right_count += first["kind"] == kind
        print(
            f"{kind:<17} {first['kind']:<17} {first['cost_ms'] / 1000:7.1f} s {recovered[0]:>12} "
            f"{recovered[1]:>14}  {', '.join(false_kinds) or 'no findings'}"
        )
    quiet_count = sum(not runs[kind, "healthy"]["findings"] for kind in kinds)
    print(f"of {len(kinds)}: {right_count} found first, {quiet_count} twins without findings\n")


def compare_with_rapids(java: str, jar: str, directory: Path) -> None:
    """Time the profiler in `jar` on `java`, without its Python wrapper, in `directory`."""
    from lab.maven import fetch_jars

    classpath = f"{jar}:{fetch_jars('org.apache.spark:spark-sql_2.12:3.5.7')}/*"
    profiler = (java, "-cp", classpath, "com.nvidia.spark.rapids.tool.profiling.ProfileMain")
    write_log(large_log := directory / "large", 0.2)
    small_log = shutil.copy(PROBLEMS / "test" / "spill" / "problem.zstd", directory)
    for title, log in (("a small log", small_log), ("200 MB", large_log)):
        compare_commands(
            {
                f"spark diagnose, {title}": (*PHASECAST, "spark", "diagnose", log),
                f"RAPIDS profiler, {title}": (*profiler, "--output-directory", directory, log),
            },
            round_count=1,
        )


def main(directory: Path) -> None:
    """Run the benchmark in the empty `directory`."""
    for split in ("development", "repeat", "test", "retest"):
        print_accuracy(split, directory / f"{split}.db")
    if sys.argv[2:]:
        compare_with_rapids(sys.argv[1], sys.argv[2], directory)
    write_log(log := directory / "log", 1)
    commands = {
        f"spark {name}, 1 GB": (*PHASECAST, "spark", name, log, "--json")
        for name in ("diagnose", "describe")
    }
    diagnose_usage, describe_usage = compare_commands(commands, round_count=3)
    write_log(log, 5)
    large_usage = measure_command("spark diagnose, 5 GB", *PHASECAST, "spark", "diagnose", log)
    print_summary(
        times_describe=diagnose_usage.cpu_s / describe_usage.cpu_s, mb_for_5_gb=large_usage.peak_mb
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        main(Path(temp_directory))
