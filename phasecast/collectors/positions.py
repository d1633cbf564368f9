"""The delivered positions of a source, stored across restarts.

A metric source's position is an event time, not a byte offset. After a restart the source reads
its files again, which rebuilds its parser state, and sends what follows that time. An event
log's position is the size at which it was announced.
"""

import hashlib
import os
import time
from collections.abc import Mapping
from math import inf
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from phasecast.schemas.errors import PhasecastError

_SAVE_INTERVAL_S = 5  # workers drop the duplicates that a crash within this interval causes


class _PositionFile(Struct):
    v: Literal[1]
    offsets: dict[str, int] = msgspec.field(name="reached")


class PositionStore:
    """One source's position file.

    Args:
        directory: The state directory.
        *identity: What distinguishes this source from others there, beginning with its kind.
    """

    def __init__(self, directory: Path, *identity: object) -> None:
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
        self.path = directory / f"{identity[0]}-{digest}.json"
        self.offsets: dict[str, int] = {}
        if self.path.exists():
            try:
                stored = msgspec.json.decode(self.path.read_bytes(), type=_PositionFile)
            except (OSError, ValueError) as error:
                raise PhasecastError(
                    f"cannot read the position file {self.path}: {error}",
                    "delete it to send the current files again",
                ) from error
            self.offsets = stored.offsets
        self._saved_offsets, self._last_save_s = self.offsets, -inf

    def commit_positions(self, offsets: Mapping[str, int]) -> None:
        """Replace the positions with the delivered `offsets`, and save them periodically."""
        self.offsets = dict(offsets)
        if time.monotonic() - self._last_save_s >= _SAVE_INTERVAL_S:
            self.save_positions()

    def save_positions(self) -> None:
        """Write the file atomically, if a position has changed."""
        if self.offsets == self._saved_offsets:
            return
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with (temp_path := self.path.with_suffix(".new")).open("wb") as file:
                file.write(msgspec.json.encode(_PositionFile(1, self.offsets)))
                file.flush()
                os.fsync(file.fileno())
            temp_path.replace(self.path)
        except OSError as error:
            raise PhasecastError(
                f"cannot write the position file {self.path}: {error}",
                "set --state-dir to a writable directory",
            ) from error
        self._saved_offsets, self._last_save_s = self.offsets, time.monotonic()


def get_current_time_ms() -> int:
    """Get the wall-clock time in epoch milliseconds."""
    return round(time.time() * 1000)
