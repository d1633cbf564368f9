"""Spark runs, families and recommendations as terminal tables."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from typer import echo

from phasecast.cli.printing import escape_control_characters
from phasecast.cli.terminal import print_table
from phasecast.schemas.spark import Family, SparkRun
from phasecast.schemas.units import format_bytes, format_duration

if TYPE_CHECKING:
    from phasecast.spark.clustering import Clustering
    from phasecast.spark.recommendations import BestRun, Recommendation

_MAX_ROWS = 50


def print_runs(runs: Sequence[SparkRun]) -> None:
    """Print one row for each of `runs`."""
    header = ["application", "name", "outcome", "time", "executors", "cores", "stages", "tasks"]
    rows = [
        (
            run.app_id or run.path,
            run.name,
            run.outcome,
            _format_time(run.duration_ms),
            run.executors,
            run.cores,
            run.stages,
            run.tasks,
            format_bytes(run.source_bytes or 0),
            format_bytes(run.totals["shuffle_write_bytes"]),
            format_bytes(run.totals["output_bytes"]),
            "" if run.complete else "incomplete log",
        )
        for run in runs
    ]
    title = "Runs (--json has their descriptors)"
    print_table(title, [*header, "read", "shuffled", "written", ""], rows)


def print_families(
    clustering: Clustering,
    runs: Sequence[SparkRun],
    assignments: Sequence[Family],
    taskless_count: int,
) -> None:
    """Print the families and the outliers.

    Args:
        clustering: The families.
        runs: Their members.
        assignments: Each member's family and outlier status.
        taskless_count: The number of applications that were left out because they ran no tasks.
    """
    run_by_id, families = {run.id: run for run in runs}, clustering.families
    rows = []
    for family in families[:_MAX_ROWS]:
        members = [run_by_id[run_id] for run_id in family.members]
        [(name, _)] = Counter(run.name for run in members).most_common(1)
        rows.append((family.id, len(members), name, family.description))
    header = ["family", "runs", "usual name", "what sets it apart"]
    failed_count = sum(run.outcome == "failed" for run in runs)
    print_table(f"{len(runs) - failed_count} runs in {len(families)} families", header, rows)
    if failed_count:
        echo(f"{failed_count} run(s) failed, and are in no family.")
    if outliers := [assignment for assignment in assignments if assignment.odd]:
        print_table(
            f"{len(outliers)} outlier run(s)",
            ["log", "family", "outcome", "why"],
            [(run.path, run.family, run.outcome, run.reason) for run in outliers[:_MAX_ROWS]],
        )
    if max(len(families), len(outliers)) > _MAX_ROWS:
        echo(f"Only the first {_MAX_ROWS} rows are shown; --json and --html have all.")
    if taskless_count:
        echo(f"{taskless_count} application(s) ran no tasks, and belong to no family.")


def print_recommendation(recommendation: Recommendation) -> None:
    """Print the family, the neighbours and the best runs of `recommendation`."""
    run = recommendation.run
    family = f"is in family {run.family} ({run.description})" if run.family else "has no family"
    summary = f"{run.app_id or run.path} {family}."
    echo(escape_control_characters(summary + f" It is an outlier: {run.reason}." * run.odd) + "\n")
    print_table(
        "Nearest runs",
        ["application", "name", "outcome", "family", "distance", "why"],
        [
            (
                other.app_id or other.path,
                other.name,
                other.outcome,
                other.family,
                other.distance,
                other.why,
            )
            for other in recommendation.nearest
        ],
    )
    candidates = {"fastest": recommendation.fastest, "cheapest": recommendation.cheapest}
    best_runs = {title: best for title, best in candidates.items() if best}
    # A run that has problems is no example for itself.
    if any(best.id != run.id or not run.findings for best in best_runs.values()):
        _print_best_runs(best_runs)
    elif best_runs:
        echo("No other run of this job was better. `phasecast spark recommend` proposes a change.")
    else:
        echo(f"No settings to recommend: {recommendation.reason}.")


def _print_best_runs(best_runs: dict[str, BestRun]) -> None:
    formatters: dict[str, Callable[[BestRun], str | None]] = {
        "application": lambda run: run.app_id,
        "name": lambda run: run.name,
        "log": lambda run: run.path,
        "input": lambda run: format_bytes(run.input_bytes),
        "time": lambda run: _format_time(run.duration_ms),
        "core-seconds": lambda run: _format_count(run.core_s),
        "executors": lambda run: _format_count(run.executors),
        "cores": lambda run: _format_count(run.cores),
    }
    runs = best_runs.values()
    rows = [(title, *map(format_value, runs)) for title, format_value in formatters.items()]
    for name in sorted({name for run in runs for name in run.settings}):
        rows.append((name, *(run.settings.get(name, "(default)") for run in runs)))
    title = "The best successful runs of this job, on input of comparable size"
    print_table(title, ["", *best_runs], rows)


def _format_time(duration_ms: int | None) -> str | None:
    return None if duration_ms is None else format_duration(duration_ms)


def _format_count(count: float | None) -> str | None:
    return None if count is None else f"{count:,.0f}"
