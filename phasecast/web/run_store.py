"""The dashboard's recent Spark runs.

A run's published family is final, but later runs can make it untrue. So the runs are clustered
again here, and the published families only supply the ids.
"""

import threading
import time
from dataclasses import dataclass

from msgspec.structs import replace

from phasecast.schemas.spark import Family, SparkRun
from phasecast.spark.assignment import (
    assign_families,
    build_unassigned_family,
    count_families_by_app,
)
from phasecast.spark.clustering import ClusteringConfig, cluster_runs
from phasecast.spark.feature_extraction import has_required_fields
from phasecast.web.families import FamilyRow, MapPoint, build_family_rows, build_map
from phasecast.web.runs import MAX_RUNS, RunIndex, build_run_index

_MAX_REBUILD_SHARE = 0.2  # of the time
_MAX_GROWTH_FACTOR = 1.1  # of the run count, beyond which a rebuild does not wait, as at startup


@dataclass(frozen=True)
class RunSnapshot:
    """The `index` of the runs, their `families`, and their `map`, at one time."""

    index: RunIndex
    families: list[FamilyRow]
    map: list[MapPoint]


class RunStore:
    """The latest `MAX_RUNS` runs. One thread adds messages, and others read snapshots."""

    def __init__(self) -> None:
        self._runs: dict[str, SparkRun] = {}
        self._family_by_run: dict[str, int] = {}
        self._snapshot = RunSnapshot(build_run_index([], []), [], [])
        self._message_lock, self._snapshot_lock = threading.Lock(), threading.Lock()
        self._is_stale, self._next_rebuild_s = False, 0.0

    def add_message(self, message: SparkRun | Family) -> None:
        """Store `message`, and drop the oldest of its type beyond `MAX_RUNS`."""
        with self._message_lock:
            if isinstance(message, Family):
                if message.family:
                    self._family_by_run[message.id] = message.family
            elif has_required_fields(message):
                self._runs[message.id] = replace(message, timeline=[])
            for by_id in (self._runs, self._family_by_run):
                if len(by_id) > MAX_RUNS:
                    del by_id[next(iter(by_id))]
            self._is_stale = True

    def get_snapshot(self) -> RunSnapshot:
        """Return the runs, clustered again if messages have arrived and that is due."""
        with self._snapshot_lock:
            started_s = time.monotonic()
            has_grown = len(self._runs) > _MAX_GROWTH_FACTOR * len(self._snapshot.index.runs)
            if self._is_stale and (has_grown or started_s >= self._next_rebuild_s):
                with self._message_lock:
                    runs, family_by_run = list(self._runs.values()), dict(self._family_by_run)
                    self._is_stale = False
                self._snapshot = _build_snapshot(runs, family_by_run)
                duration_s = time.monotonic() - started_s
                self._next_rebuild_s = started_s + duration_s / _MAX_REBUILD_SHARE
            return self._snapshot


def _build_snapshot(all_runs: list[SparkRun], family_by_run: dict[str, int]) -> RunSnapshot:
    runs = sorted((run for run in all_runs if run.tasks), key=lambda run: run.id)
    assignments = []
    if runs:
        next_id = max(family_by_run.values(), default=0) + 1
        clustering = cluster_runs(runs, ClusteringConfig(), family_by_run, next_id)
        assignments = assign_families(runs, clustering, count_families_by_app(runs, clustering))
    taskless = [run for run in all_runs if not run.tasks]
    index = build_run_index(
        runs + taskless, [*assignments, *map(build_unassigned_family, taskless)]
    )
    return RunSnapshot(index, build_family_rows(runs, assignments), build_map(runs, assignments))
