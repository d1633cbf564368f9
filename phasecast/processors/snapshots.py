"""The serialized form of a processor's state.

A snapshot is MessagePack with a `version`, the `state`, and the `columns` of each packed array in
that state. Adding a field with a default, or adding or reordering columns, needs no migration.
Renaming or removing either needs one, in `migrations.py`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import Raw, Struct, msgpack

from phasecast.processors.keyed_state import ClusterState, KeyedStateStore
from phasecast.schemas.errors import PhasecastError

Columns = Mapping[str, Sequence[str]]  # column names, by the name of the packed array
Document = dict[str, Any]  # a snapshot as built-in types
Migration = Callable[[Document], Document]


class StateRestoreError(PhasecastError):
    """A checkpoint, or the snapshot in it, is invalid."""


class _Header(Struct):
    version: int = 1  # version 1 is the bare state


class _Snapshot(Struct):
    version: int
    columns: dict[str, list[str]]
    state: Raw


@dataclass(frozen=True)
class SnapshotSchema[StateT: ClusterState]:
    """How one processor's state is stored.

    Attributes:
        state_type: The state of one cluster.
        migrations: The function at index n converts version n + 1 to version n + 2.
        columns: The current column names of each packed array in the state.
    """

    state_type: type[StateT]
    migrations: Sequence[Migration]
    columns: Columns = field(default_factory=dict)

    @property
    def version(self) -> int:
        """The version that this release writes."""
        return len(self.migrations) + 1

    def encode_store(self, store: KeyedStateStore[StateT]) -> bytes:
        """Serialize `store` as a snapshot."""
        return msgpack.encode({"version": self.version, "columns": self.columns, "state": store})

    def decode_store(
        self, encoded: bytes, adapt_state: Callable[[StateT, Columns], None]
    ) -> KeyedStateStore[StateT]:
        """Deserialize a snapshot of any earlier version.

        Args:
            encoded: The snapshot.
            adapt_state: Called with each cluster's state and the snapshot's column names.

        Raises:
            StateRestoreError: The snapshot is invalid.
            PhasecastError: Its version is later than `version`.
        """
        store_type: Any = KeyedStateStore
        try:
            snapshot = msgpack.decode(self._migrate_snapshot(encoded), type=_Snapshot)
            store: KeyedStateStore[StateT] = msgpack.decode(
                snapshot.state, type=store_type[self.state_type]
            )
            for state in store.states.values():
                adapt_state(state, snapshot.columns)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise StateRestoreError(f"the snapshot is invalid: {error!r}") from error
        return store

    def _migrate_snapshot(self, encoded: bytes) -> bytes:
        version = msgpack.decode(encoded, type=_Header).version
        if version > self.version:
            raise PhasecastError(
                f"the snapshot has version {version}, and this release reads up to {self.version}",
                "upgrade phasecast",
            )
        if version == self.version:
            return encoded
        document = msgpack.decode(encoded)
        for migrate in self.migrations[version - 1 :]:
            document = migrate(document)
        return msgpack.encode(document | {"version": self.version})


def remap_columns(
    rows: bytes | bytearray,
    stored_columns: Sequence[str],
    columns: Sequence[str],
    fill_value: float = np.nan,
) -> bytes:
    """Rearrange packed float64 rows by column name.

    Args:
        rows: The packed rows.
        stored_columns: The columns of `rows`.
        columns: The columns of the result.
        fill_value: The value of each column that `rows` lacks.

    Raises:
        ValueError: `rows` ends inside a row, or has a column that is not in `columns`.
    """
    stored = np.frombuffer(rows, "<f8").reshape(-1, len(stored_columns))
    if tuple(stored_columns) == tuple(columns):
        return bytes(rows)
    if unknown := set(stored_columns) - set(columns):
        raise ValueError(f"unknown column {min(unknown)!r}")
    remapped = np.full((len(stored), len(columns)), fill_value, "<f8")
    remapped[:, [columns.index(name) for name in stored_columns]] = stored
    return remapped.tobytes()
