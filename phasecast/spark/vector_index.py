"""The feature vectors of a catalog's runs, so that a search for neighbours decodes few runs."""

import heapq
import sqlite3
from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np

from phasecast.schemas.spark import SparkRun
from phasecast.spark.vectorizer import RunVectorizer

_BATCH_SIZE = 2_000
_VECTOR_TYPE = np.dtype("<f4")


class VectorIndex:
    """The table `run_vectors`, for one clustering.

    Args:
        database: The catalog.
        clustering_id: The clustering's row id. Vectors of another clustering count as missing.
        vectorizer: That clustering's transform.
    """

    def __init__(
        self, database: sqlite3.Connection, clustering_id: int, vectorizer: RunVectorizer
    ) -> None:
        self._database, self._clustering_id, self._vectorizer = database, clustering_id, vectorizer

    def add_runs(self, runs: Sequence[SparkRun]) -> None:
        """Store the vectors that `runs` lack, and delete those of other clusterings."""
        execute, parameters = self._database.execute, [self._clustering_id]
        execute("DELETE FROM run_vectors WHERE clustering_id != ?", parameters)
        stored_ids = {run_id for [run_id] in execute("SELECT id FROM run_vectors")}
        missing_runs = (run for run in runs if run.id not in stored_ids)
        for batch in batched(missing_runs, _BATCH_SIZE, strict=False):
            vectors = self._vectorizer.transform(batch).astype(_VECTOR_TYPE)
            self._database.executemany(
                "INSERT INTO run_vectors VALUES (?, ?, ?)",
                [
                    (run.id, self._clustering_id, vector.tobytes())
                    for run, vector in zip(batch, vectors, strict=True)
                ],
            )

    def find_candidates(self, run: SparkRun, count: int) -> list[str]:
        """Return the ids of the `count` stored vectors nearest to `run`, and of runs with none."""
        self._database.execute("SAVEPOINT search")  # both queries must see the same rows
        try:
            nearest = heapq.nsmallest(count, self._iterate_nearest(run, count))
            return [run_id for _, run_id in nearest] + self._list_missing_ids()
        finally:
            self._database.execute("RELEASE search")

    def _iterate_nearest(self, run: SparkRun, count: int) -> Iterator[tuple[float, str]]:
        """Yield the squared distance and id of the `count` nearest runs of each batch."""
        [target] = self._vectorizer.transform([run]).astype(_VECTOR_TYPE)
        query = "SELECT id, vector FROM run_vectors WHERE clustering_id = ? AND id != ?"
        cursor = self._database.execute(query, [self._clustering_id, run.id])
        while rows := cursor.fetchmany(_BATCH_SIZE):
            vectors = np.frombuffer(b"".join([vector for _, vector in rows]), _VECTOR_TYPE)
            differences = vectors.reshape(len(rows), -1) - target
            squares = np.einsum("ij,ij->i", differences, differences)
            for index in np.argsort(squares, kind="stable")[:count].tolist():
                yield squares[index].item(), rows[index][0]

    def _list_missing_ids(self) -> list[str]:
        """The table holds one clustering's vectors at a time, so any row tells which."""
        query = """
            SELECT id FROM runs WHERE tasks AND id IN (
                SELECT id FROM runs EXCEPT SELECT id FROM run_vectors
                WHERE (SELECT clustering_id FROM run_vectors LIMIT 1) = ? ORDER BY id
            )
        """
        return [run_id for [run_id] in self._database.execute(query, [self._clustering_id])]
