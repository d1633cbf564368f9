"""Following a growing file, as `tail -F` does."""

import glob
import os
from collections.abc import Iterator
from math import inf
from pathlib import Path

from phasecast.readers.files import BLOCK_BYTES
from phasecast.schemas.errors import PhasecastError

ARCHIVE_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")


class Tail:
    """Reads every byte of a file once, from its start and across any number of rotations.

    Args:
        path: The file.
        since_s: Rotated files (`name.1`, `name.2024-01-31`) that were modified after this epoch
            time are read first.
    """

    def __init__(self, path: Path, since_s: float = inf) -> None:
        self.path = path
        try:
            self._file = (self._find_rotated_file(since_s, None) or path).open("rb")
        except OSError as error:
            raise PhasecastError(f"cannot read {path}: {error.strerror}") from error

    def read_blocks(self) -> Iterator[bytes]:
        """Read what has been written since the last call."""
        while True:
            # The rotation check comes first, so that the old file is drained after its last write.
            next_path = self._find_next_file()
            while block := self._file.read(BLOCK_BYTES):
                yield block
            if not next_path:
                return
            try:
                file = next_path.open("rb")
            except FileNotFoundError:  # rotated again since the check
                continue
            self._file.close()
            self._file = file
            yield b"\n"

    def is_at_end(self) -> bool:
        """Return whether the open file has no unread bytes."""
        return self._file.tell() >= os.fstat(self._file.fileno()).st_size

    def list_rotated_files(self) -> Iterator[Path]:
        """List the files that rotation has renamed, including compressed ones."""
        return self.path.parent.glob(f"{glob.escape(self.path.name)}[.-]*")

    def close(self) -> None:
        """Close the open file."""
        self._file.close()

    def _find_next_file(self) -> Path | None:
        open_status = os.fstat(self._file.fileno())
        try:
            path_status = self.path.stat()
        except FileNotFoundError:  # renamed, and not yet recreated
            return None
        if not os.path.samestat(path_status, open_status):
            return self._find_rotated_file(open_status.st_mtime, open_status) or self.path
        return self.path if path_status.st_size < self._file.tell() else None  # truncated

    def _find_rotated_file(self, since_s: float, excluded: os.stat_result | None) -> Path | None:
        """Find the oldest uncompressed rotated file modified after `since_s`."""
        candidates = []
        for path in self.list_rotated_files():
            status = path.stat()
            is_excluded = excluded and os.path.samestat(status, excluded)
            if status.st_mtime > since_s and not (is_excluded or path.suffix in ARCHIVE_SUFFIXES):
                candidates.append((status.st_mtime, path))
        return min(candidates)[1] if candidates else None
