"""The catalog's SQLite schema, and the migrations from its earlier formats."""

import secrets
import sqlite3
from pathlib import Path

from phasecast.features.job_names import mask_name
from phasecast.schemas.errors import PhasecastError

FORMAT = 3
SELECT_INDEX_ROWS = """
    SELECT id, mask_name(CAST(coalesce(json_extract(document, '$.name'), '') AS TEXT)) AS job_name,
        json_extract(document, '$.name') AS name,
        json_extract(document, '$.app_id') AS app_id,
        json_extract(document, '$.start_ms') AS start_ms,
        json_extract(document, '$.outcome') AS outcome,
        json_extract(document, '$.structure') AS structure
    FROM runs WHERE json_valid(document)
"""

_APPLICATION_ID = int.from_bytes(b"PhCt")
_VECTOR_TABLE = "run_vectors (id PRIMARY KEY, clustering_id, vector)"
_FORMAT_1 = (
    "CREATE TABLE about (name TEXT NOT NULL)",
    "CREATE TABLE runs (id TEXT PRIMARY KEY, tasks INTEGER, document TEXT NOT NULL, verdict TEXT)",
    "CREATE TABLE clusterings (id INTEGER PRIMARY KEY, document TEXT NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    "PRAGMA user_version = 1",
)
_MIGRATIONS = {  # by the format that they start from
    1: (
        "CREATE TABLE run_index"
        " (id PRIMARY KEY, job_name, name, app_id, start_ms, outcome, structure)",
        f"INSERT INTO run_index {SELECT_INDEX_ROWS}",
        "CREATE INDEX by_job ON run_index (job_name, start_ms)",
    ),
    2: (
        f"CREATE TABLE {_VECTOR_TABLE}",
        "CREATE INDEX by_name ON run_index (name)",
        "CREATE INDEX by_app_id ON run_index (app_id)",
        "CREATE INDEX by_start ON run_index (start_ms)",
    ),
}
_SUBSTITUTES = {  # the temporary equivalent of each migration, for a reader's connection
    1: f"CREATE TEMP VIEW run_index AS {SELECT_INDEX_ROWS}",
    2: f"CREATE TEMP TABLE {_VECTOR_TABLE}",
}


def prepare_database(database: sqlite3.Connection, path: Path, is_writer: bool) -> None:
    """Give `database` the current schema. Unless `is_writer`, its file at `path` is unchanged."""
    database.execute("PRAGMA secure_delete = ON")  # a replaced path may hold a token
    database.create_function("mask_name", 1, mask_name, deterministic=True)
    if not is_writer:
        for version in range(_read_format(database, path), FORMAT):
            database.execute(_SUBSTITUTES[version])
        return
    with database:
        database.execute("BEGIN IMMEDIATE")
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            for statement in _FORMAT_1:
                database.execute(statement)
            database.execute("INSERT INTO about VALUES (?)", [secrets.token_hex(6)])
        for version in range(_read_format(database, path), FORMAT):
            for statement in (*_MIGRATIONS[version], f"PRAGMA user_version = {version + 1}"):
                database.execute(statement)


def _read_format(database: sqlite3.Connection, path: Path) -> int:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise PhasecastError(f"{path} is not a phasecast catalog")
    if not 1 <= (version := int(database.execute("PRAGMA user_version").fetchone()[0])) <= FORMAT:
        raise PhasecastError(f"{path} has format {version}, not {FORMAT}", "upgrade phasecast")
    return version
