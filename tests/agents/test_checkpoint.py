from random import Random

import pytest

from phasecast.agents.checkpoint import (
    Checkpoint,
    decode_checkpoint,
    encode_checkpoint,
)
from phasecast.processors.snapshots import StateRestoreError

LARGE_CHECKPOINT = Checkpoint(7, 4, Random(0).randbytes(2_000_000))


def test_large_snapshot_is_split_into_rows_under_1_mb():
    rows = encode_checkpoint(b"key", LARGE_CHECKPOINT)
    assert max(map(len, rows.values())) < 1_000_000
    assert decode_checkpoint(b"key", rows) == LARGE_CHECKPOINT


def test_interrupted_write_keeps_the_previous_checkpoint():
    table = encode_checkpoint(b"key", LARGE_CHECKPOINT)
    for key, row in encode_checkpoint(
        b"key", Checkpoint(9, 4, LARGE_CHECKPOINT.snapshot[::-1])
    ).items():
        assert decode_checkpoint(b"key", table) == LARGE_CHECKPOINT
        table[key] = row
    assert decode_checkpoint(b"key", table).next_offset == 9


def test_missing_chunk_raises_restore_error():
    rows = encode_checkpoint(b"key", LARGE_CHECKPOINT)
    del rows[next(iter(rows))]
    with pytest.raises(StateRestoreError):
        decode_checkpoint(b"key", rows)
