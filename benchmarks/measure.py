"""Measures the time and memory of whole commands, as users run them."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PHASECAST = (sys.executable, "-m", "phasecast")


class ResourceUsage(NamedTuple):
    """The resources that one command used.

    Attributes:
        wall_s: Elapsed time.
        cpu_s: User and system CPU time, including that of child processes.
        peak_mb: Peak resident memory.
    """

    wall_s: float
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:6.2f} s {self.cpu_s:6.2f} CPU-s {self.peak_mb:5.0f} MB"


def measure_command(title: str, *command: object) -> ResourceUsage:
    """Run `command` once, and print its resource usage after `title`."""
    return compare_commands({title: command}, round_count=1)[0]


def compare_commands(
    commands: dict[str, tuple[object, ...]], round_count: int = 5
) -> list[ResourceUsage]:
    """Print and return each command's median usage.

    Args:
        commands: The commands, by title.
        round_count: How often each runs. Runs are interleaved, since a machine's speed varies.
    """
    rounds = [list(map(_run_command, commands.values())) for _ in range(round_count)]
    medians = [
        ResourceUsage(*map(median, zip(*usages, strict=True)))
        for usages in zip(*rounds, strict=True)
    ]
    for title, usage in zip(commands, medians, strict=True):
        print(f"{title:<48} {usage}", flush=True)
    return medians


def print_summary(**metrics: float) -> None:
    """Print `metrics` as the benchmark's final JSON line."""
    print(json.dumps({name: round(value, 2) for name, value in metrics.items()}))


def _run_command(command: tuple[object, ...]) -> ResourceUsage:
    """Linux includes this process's memory in the child's peak, so callers must keep it low."""
    start_s = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed with exit code {os.waitstatus_to_exitcode(status)}")
    cpu_s = usage.ru_utime + usage.ru_stime
    return ResourceUsage(time.perf_counter() - start_s, cpu_s, usage.ru_maxrss / 1024)
