"""A task's snapshot and offset, as rows of a table.

A row over 1 MB stops a Faust worker, so a large snapshot is split into chunks. Chunks get unique
keys, and the head row that lists them is written last. So the latest head always has all its
chunks, even if its writer crashed, or was paused and resumed.
"""

import secrets
from collections.abc import Mapping
from compression import zstd
from typing import NamedTuple

from msgspec import Struct, field, msgpack

from phasecast.processors.snapshots import StateRestoreError
from phasecast.schemas.errors import PhasecastError

# Format 2 has the layout of format 1, with a versioned snapshot. The number stops a worker of an
# earlier release, which would read such a snapshot as empty state.
FORMAT = 2
_CHUNK_BYTES = 800_000
_ZSTD_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


class Checkpoint(NamedTuple):
    """Everything needed to resume one partition.

    Attributes:
        next_offset: The first offset that `snapshot` does not include.
        partition_count: That of the topic. With another count, clusters map to other partitions.
        snapshot: The processor's state.
    """

    next_offset: int
    partition_count: int
    snapshot: bytes


class _Header(Struct):
    format: int


class _HeadRow(_Header):
    next_offset: int
    partition_count: int = field(name="partitions")
    first_chunk: bytes = field(name="first_piece")
    chunk_keys: list[bytes] = field(name="more_pieces")


def encode_checkpoint(key: bytes, checkpoint: Checkpoint) -> dict[bytes, bytes]:
    """Encode `checkpoint` as rows under `key`, in the order in which they must be written."""
    compressed = zstd.compress(checkpoint.snapshot, options=_ZSTD_OPTIONS)
    nonce = secrets.token_hex(8).encode()
    chunks = {
        b"%b/%b/%d" % (key, nonce, start): compressed[start : start + _CHUNK_BYTES]
        for start in range(_CHUNK_BYTES, len(compressed), _CHUNK_BYTES)
    }
    next_offset, partition_count, _ = checkpoint
    head = _HeadRow(FORMAT, next_offset, partition_count, compressed[:_CHUNK_BYTES], [*chunks])
    return chunks | {key: msgpack.encode(head)}


def decode_checkpoint(key: bytes, rows: Mapping[bytes, bytes]) -> Checkpoint | None:
    """Decode the checkpoint under `key` in `rows`, or return None if there is none.

    Raises:
        StateRestoreError: A row is missing or corrupt.
        PhasecastError: The checkpoint is from a later release.
    """
    if key not in rows:
        return None
    try:
        if (stored_format := msgpack.decode(rows[key], type=_Header).format) > FORMAT:
            raise PhasecastError(
                f"the checkpoint of {key.decode()} has format {stored_format}, "
                f"and this release reads up to {FORMAT}",
                "upgrade phasecast",
            )
        head = msgpack.decode(rows[key], type=_HeadRow)
        compressed = b"".join([head.first_chunk, *map(rows.__getitem__, head.chunk_keys)])
        return Checkpoint(head.next_offset, head.partition_count, zstd.decompress(compressed))
    except (KeyError, ValueError, zstd.ZstdError) as error:
        raise StateRestoreError(f"the checkpoint is corrupt: {error!r}") from error


def list_chunk_keys(key: bytes, rows: Mapping[bytes, bytes]) -> list[bytes]:
    """List the keys in `rows` of every chunk written for `key`, outdated ones included."""
    return [row_key for row_key in rows if row_key.startswith(key + b"/")]
