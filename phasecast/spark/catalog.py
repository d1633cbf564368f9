"""The catalog: a SQLite file of JSON documents, as in section 7.2 of the paper."""

import logging
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from phasecast.features.job_names import mask_name
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.serialization import encode_json
from phasecast.schemas.spark import Family, SparkRun
from phasecast.spark.catalog_format import SELECT_INDEX_ROWS, prepare_database
from phasecast.spark.clustering import Clustering, ClusteringConfig, cluster_runs
from phasecast.spark.jobs import JobKey, select_job_members
from phasecast.spark.vector_index import VectorIndex

logger = logging.getLogger(__name__)

_MAX_CLUSTERINGS = 10
_MAX_NAMESAKES, _MAX_COMPARED_RUNS, _MAX_JOB_RUNS, _MAX_FAMILY_RUNS = 1_000, 500, 60, 300
_LOCK_TIMEOUT_S = 120
_IS_COMPLETE = "json_extract({0}.document, '$.complete')"
_HAS_OUTCOME = "(json_extract({0}.document, '$.source_bytes') IS NOT NULL)"  # not from 0.1.0
_RANK = f"""(
    {{0}}.tasks, {_HAS_OUTCOME}, {_IS_COMPLETE}, json_array_length({{0}}.document, '$.structure'),
    coalesce(json_array_length({{0}}.document, '$.timeline'), 0),
    json_type({{0}}.document, '$.findings') IS 'array'
)"""
# Version 0.1.0 counted the tasks of a duplicated part twice, so its task count is no measure.
_SUPERSEDES = f"{_IS_COMPLETE} AND {_HAS_OUTCOME} AND NOT {_HAS_OUTCOME.format('{1}')}"
_UPSERT_RUN = f"""
    INSERT INTO runs (id, tasks, document) VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE
    SET tasks = excluded.tasks, document = excluded.document, verdict = json_set(
        verdict,
        '$.outcome', json_extract(excluded.document, '$.outcome'),
        '$.path', json_extract(excluded.document, '$.path')
    )
    WHERE CASE
        WHEN {_SUPERSEDES.format("excluded", "runs")} THEN TRUE
        WHEN {_SUPERSEDES.format("runs", "excluded")} THEN FALSE
        ELSE {_RANK.format("excluded")} > {_RANK.format("runs")}
    END
"""
_INDEX_RUN = f"INSERT OR REPLACE INTO run_index {SELECT_INDEX_ROWS} AND id = ?"
_decode_run = msgspec.json.Decoder(SparkRun).decode
_decode_structure = lru_cache(maxsize=1024)(msgspec.json.Decoder(tuple[str, ...]).decode)


class Catalog:
    """Runs, their published assignments and the latest clusterings, in an open `database`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._decoded_clustering: tuple[int, Clustering | None] = 0, None  # with its row id

    @property
    def name(self) -> str:
        """A random identifier that never changes."""
        return str(self._database.execute("SELECT name FROM about").fetchone()[0])

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock, and commit unless an exception is raised."""
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    def add_runs(self, runs: Iterable[SparkRun]) -> int:
        """Store `runs`, and return how many were inserted or replaced.

        A stored run is replaced only by a description with more tasks, or from a whole log, or
        with fields that it lacks.
        """
        execute, stored_count = self._database.execute, 0
        for run in runs:
            if execute(_UPSERT_RUN, (run.id, run.tasks, encode_json(run).decode())).rowcount:
                execute(_INDEX_RUN, [run.id])
                execute("DELETE FROM run_vectors WHERE id = ?", [run.id])
                stored_count += 1
        return stored_count

    def load_runs(self, config: ClusteringConfig) -> list[SparkRun]:
        """Return the valid runs that have tasks.

        Their `timeline` is dropped, and so are their large `statistics` unless `config` needs them.
        """
        runs = self._decode_runs("SELECT id, document FROM runs WHERE tasks ORDER BY id")
        if config.method == "base":
            return [replace(run, timeline=[]) for run in runs]
        return [replace(run, timeline=[], statistics=None) for run in runs]

    def load_timed_runs(
        self, until_ms: int, name: str | None = None, steps: Iterable[str] = (), limit: int = -1
    ) -> list[SparkRun]:
        """Return the runs that have a timeline, newest first, without their descriptors.

        Args:
            until_ms: The time by which they had ended.
            name: If given, their name, once dates, numbers and ids are masked in both.
            steps: Hashes that their `structure` must contain.
            limit: The most runs to return, or -1 for all.
        """
        # The first step is also tested alone, which rejects most runs without a subquery.
        query = f"""
            SELECT id, json_set(document, '$.descriptor', NULL, '$.statistics', NULL)
            FROM run_index CROSS JOIN runs USING (id)
            WHERE start_ms <= ?1 AND {"?2 IS NULL" if name is None else "job_name = mask_name(?2)"}
            AND instr(structure, coalesce(json_extract(?3, '$[0]'), ''))
            AND NOT EXISTS (SELECT 1 FROM json_each(?3) WHERE NOT instr(structure, value))
            AND json_array_length(document, '$.timeline')
            AND start_ms + json_extract(document, '$.duration_ms') <= ?1
            ORDER BY start_ms DESC LIMIT ?4
        """
        return list(self._decode_runs(query, until_ms, name, encode_json([*steps]).decode(), limit))

    def load_job_runs(self, run: SparkRun) -> list[SparkRun]:
        """Return the runs of the job of `run` that are nearest to it in time, oldest first.

        They include runs that did not succeed, if those have a part of the job's structure.
        """
        keys = [
            JobKey(run_id, outcome, _decode_structure(structure))
            for run_id, outcome, structure in self._find_namesakes(run)
            if structure is not None
        ]
        runs = self._load_by_id([key.id for key in select_job_members(run, keys)][:_MAX_JOB_RUNS])
        return sorted(runs, key=lambda other: other.start_ms or 0)

    def load_similar_runs(self, run: SparkRun, count: int) -> tuple[Clustering, list[SparkRun]]:
        """Return the latest clustering, and the runs to compare `run` with, ordered by id.

        They include its `count` nearest neighbours, and its namesakes that are nearest in time.
        """
        clustering_id, clustering = self._find_clustering()
        if not clustering:
            raise PhasecastError("the catalog holds no runs with tasks")
        index = VectorIndex(self._database, clustering_id, clustering.vectorizer)
        namesake_ids = [row[0] for row in self._find_namesakes(run)[:_MAX_COMPARED_RUNS]]
        runs = self._load_by_id(index.find_candidates(run, count) + namesake_ids)
        return clustering, sorted((each for each in runs if each.tasks), key=lambda each: each.id)

    def load_family_runs(self, run_ids: Sequence[str]) -> list[SparkRun]:
        """Return a sample of the other runs in the families of the runs with `run_ids`."""
        clustering, given_ids = self.load_clustering(), set(run_ids)
        other_ids = [
            run_id
            for family in (clustering.families if clustering else ())
            if not given_ids.isdisjoint(family.members)
            for run_id in family.members
            if run_id not in given_ids
        ]
        return self._load_by_id(sorted(other_ids)[-_MAX_FAMILY_RUNS:])

    def find_run(self, id_or_name: str) -> SparkRun | None:
        """Return the latest run whose application id or name is `id_or_name`."""
        # The unary plus keeps SQLite from scanning by_start, so it uses by_app_id and by_name.
        query = """
            SELECT id FROM run_index WHERE app_id = ?1 OR name = ?1 ORDER BY +start_ms DESC LIMIT 1
        """
        return self._load_first(query, id_or_name)

    def find_latest_run(self, name: str) -> SparkRun | None:
        """Return the latest run whose name equals `name` once dates, numbers and ids are masked."""
        query = "SELECT id FROM run_index WHERE job_name = ? ORDER BY start_ms DESC LIMIT 1"
        return self._load_first(query, mask_name(name))

    def _find_namesakes(self, run: SparkRun) -> list[tuple[str, str | None, str | None]]:
        """Return the id, outcome and structure of runs with the masked name, nearest first."""
        select = "SELECT * FROM run_index WHERE job_name = ?1 AND start_ms"
        query = f"""
            SELECT id, outcome, structure FROM (
                SELECT * FROM ({select} <= ?2 ORDER BY start_ms DESC LIMIT {_MAX_NAMESAKES})
                UNION ALL SELECT * FROM ({select} > ?2 ORDER BY start_ms LIMIT {_MAX_NAMESAKES})
            ) ORDER BY abs(1.0 * start_ms - ?2)
        """
        parameters = [mask_name(run.name or ""), run.start_ms or 0]
        return self._database.execute(query, parameters).fetchall()

    def _load_first(self, id_query: str, parameter: str) -> SparkRun | None:
        run_ids = [run_id for [run_id] in self._database.execute(id_query, [parameter])]
        return next(iter(self._load_by_id(run_ids)), None)

    def _load_by_id(self, run_ids: Sequence[str]) -> list[SparkRun]:
        query = "SELECT id, document FROM runs WHERE id IN (SELECT value FROM json_each(?))"
        return list(self._decode_runs(query, encode_json(run_ids).decode()))

    def _decode_runs(self, query: str, *parameters: int | str | None) -> Iterator[SparkRun]:
        for run_id, document in self._database.execute(query, parameters):
            try:
                yield _decode_run(document)
            except msgspec.DecodeError as error:
                logger.warning("skipping the catalog's invalid run %.300r: %s", run_id, error)

    def load_families(self, runs: Iterable[SparkRun]) -> dict[str, int]:
        """Return the family of each of `runs` that has one in the latest clustering, by its id."""
        clustering = self.load_clustering()
        return clustering.find_families(run.id for run in runs) if clustering else {}

    def load_clustering(self) -> Clustering | None:
        """Return the latest valid clustering, if there is one."""
        return self._find_clustering()[1]

    def _find_clustering(self) -> tuple[int, Clustering | None]:
        execute = self._database.execute
        if execute("SELECT max(id) FROM clusterings").fetchone()[0] == self._decoded_clustering[0]:
            return self._decoded_clustering
        with closing(execute("SELECT id, document FROM clusterings ORDER BY id DESC")) as rows:
            for row_id, text in rows:
                try:
                    self._decoded_clustering = row_id, msgspec.json.decode(text, type=Clustering)
                    return self._decoded_clustering
                except msgspec.DecodeError as error:  # an infinite distance is stored as null
                    logger.warning(
                        "skipping the catalog's invalid clustering %d: %s", row_id, error
                    )
        return 0, None

    def recluster(self, runs: list[SparkRun], config: ClusteringConfig) -> Clustering:
        """Cluster `runs` with `config`, keeping family ids, and store the result if it is new."""
        row_id, previous = self._find_clustering()
        run_ids = (run.id for run in runs)
        inherited = (previous.find_families(run_ids), previous.next_id) if previous else ()
        clustering = cluster_runs(runs, config, *inherited)
        if clustering != previous:
            insert = "INSERT INTO clusterings (document) VALUES (?) RETURNING id"
            [[row_id]] = self._database.execute(insert, [encode_json(clustering).decode()])
            delete = "DELETE FROM clusterings WHERE id <= ? - ?"
            self._database.execute(delete, [row_id, _MAX_CLUSTERINGS])
        VectorIndex(self._database, row_id, clustering.vectorizer).add_runs(runs)
        return clustering

    def get_or_store_assignment(self, assignment: Family) -> Family:
        """Return the run's stored assignment. If it has none, store `assignment` first."""
        statement = "UPDATE runs SET verdict = coalesce(verdict, ?) WHERE id = ?"
        self._database.execute(statement, [encode_json(assignment).decode(), assignment.id])
        query = "SELECT verdict FROM runs WHERE id = ?"
        [document] = self._database.execute(query, [assignment.id]).fetchone()
        return msgspec.json.decode(document, type=Family)


@contextmanager
def open_catalog(path: Path, create: bool = True) -> Iterator[Catalog]:
    """Open the catalog at `path`. If it doesn't exist, create it only if `create` is true."""
    if not (create or path.exists()):
        raise PhasecastError(
            f"the catalog {path} does not exist",
            "create it with `phasecast spark cluster --catalog`",
        )
    try:
        database = sqlite3.connect(path, timeout=_LOCK_TIMEOUT_S, isolation_level=None)
        with closing(database):
            prepare_database(database, path, is_writer=create)
            yield Catalog(database)
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise PhasecastError(f"cannot use the catalog {path}: {error}") from error
