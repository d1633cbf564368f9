"""Job identity. A job is one recurring program: runs with one masked name and one structure."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from phasecast.features.job_names import mask_name
from phasecast.readers.spark.application import Application, OperatorCounts, Stage
from phasecast.schemas.spark import SparkRun
from phasecast.spark.profile import canonicalize_operators

MAX_STRUCTURE_SIZE = 1_000
MAX_SIZE_RATIO = 2

_COUNTED_OPERATORS = {"Aggregate", "Join", "Scan", "Union", "Window"}
_REFLECTED_CALL = re.compile(r"<unknown>|\w*Method\w*Accessor")  # PySpark's, by the JVM's state


class JobKey(NamedTuple):
    """The fields of a `SparkRun` that, with its name, decide which job it belongs to."""

    id: str
    outcome: str | None
    structure: tuple[str, ...]


def compute_structure(app: Application) -> tuple[str, ...]:
    """Return the sorted hashes of the distinct steps of `app`.

    A step is an RDD stage (its call site and operators) or all stages of one SQL query (the
    operators of its plan), because tuning changes how Spark splits a query into stages.
    Repetitions of a step don't count, because the number of iterations depends on the data.
    """
    plans, stages = set(), set()
    for stage_id, stage in app.stages.items():
        query_id = app.query_by_stage.get(stage_id)
        if query_id is not None and query_id in app.query_operators:
            plans.add(app.query_operators[query_id])
        else:
            stages.add(stage)
    steps = {*map(_describe_plan, plans), *map(_describe_stage, stages)}
    hashes = (hashlib.sha256(repr(step).encode()).hexdigest()[:8] for step in steps)
    return tuple(sorted(hashes)[:MAX_STRUCTURE_SIZE])


def _describe_plan(plan: OperatorCounts) -> tuple[object, ...]:
    counts: Counter[str] = Counter()
    for raw_name, count in plan:
        counts.update(dict.fromkeys(canonicalize_operators([raw_name]), count))
    if "Join" in counts:  # the join strategy decides whether its inputs are shuffled and sorted
        del counts["Exchange"], counts["Sort"]
    return tuple((name, counts[name] * (name in _COUNTED_OPERATORS)) for name in sorted(counts))


def _describe_stage(stage: Stage) -> tuple[object, ...]:
    # The depth of an aggregation tree, and so its stages, depend on the number of partitions.
    is_tree = stage.call_site.startswith("tree")
    operators = () if is_tree else canonicalize_operators(stage.operators)
    return *describe_call_site(stage.call_site), operators


def describe_call_site(call_site: str) -> tuple[str, str]:
    """Return the action and the source file of `call_site`, with numbers masked."""
    action, _, location = call_site.partition(" at ")
    source_file = "" if _REFLECTED_CALL.match(location) else location.rpartition("/")[2]
    return mask_name(action), mask_name(source_file)


def compute_size_ratio(run: SparkRun, other: SparkRun) -> float:
    """Return the input size of `run` over that of `other`, or 1 if neither reports any.

    Records are preferred, since the bytes that Spark counts vary with the split size and reader.
    """
    measures = [
        [each.source_bytes or 0 for each in (run, other)],
        [each.totals.get("shuffle_write_records", 0) for each in (run, other)],
    ]
    if run.performance and other.performance:
        measures.insert(0, [run.performance.source_records, other.performance.source_records])
    size, other_size = next(filter(any, measures), (1, 1))
    return max(size, 1) / max(other_size, 1)


def has_comparable_input(run: SparkRun, other: SparkRun) -> bool:
    """Return whether the input sizes of `run` and `other` are within `MAX_SIZE_RATIO`."""
    return 1 / MAX_SIZE_RATIO <= compute_size_ratio(run, other) <= MAX_SIZE_RATIO


def group_by_job(runs: Iterable[SparkRun]) -> list[list[SparkRun]]:
    """Return the successful `runs` by job, the job with the most runs first."""
    runs_by_job = defaultdict(list)
    for run in runs:
        if run.outcome == "succeeded":
            runs_by_job[mask_name(run.name or ""), run.structure].append(run)
    return sorted(runs_by_job.values(), key=len, reverse=True)


def find_job_runs(run: SparkRun, runs: Iterable[SparkRun]) -> list[SparkRun]:
    """Return the successful `runs` of the job that `run` belongs to."""
    name = mask_name(run.name or "")
    namesakes = [other for other in runs if mask_name(other.name or "") == name]
    return [other for other in select_job_members(run, namesakes) if other.outcome == "succeeded"]


def select_job_members[T: (SparkRun, JobKey)](run: SparkRun, namesakes: Sequence[T]) -> list[T]:
    """Return the `namesakes` of `run` that belong to its job, whatever their outcome."""
    job, *jobs = resolve_structures([run, *namesakes])
    return [each for each, other in zip(namesakes, jobs, strict=True) if other == job]


def resolve_structures(namesakes: Sequence[SparkRun | JobKey]) -> list[tuple[str, ...]]:
    """Return the structure of the job of each of `namesakes`, which share a masked name.

    A run that did not succeed may lack the job's later steps. It belongs to the job that has all
    of its steps, if there is exactly one.
    """
    jobs = {each.structure for each in namesakes if each.outcome == "succeeded"}

    @cache
    def resolve_structure(structure: tuple[str, ...]) -> tuple[str, ...]:
        if structure in jobs:
            return structure
        matches = [job for job in jobs if set(structure).issubset(job)]
        return matches[0] if len(matches) == 1 else structure

    return [resolve_structure(each.structure) for each in namesakes]
