"""Discovery and tailing of the nmon files under a set of paths."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import inf
from pathlib import Path

from phasecast.collectors.tail import Tail
from phasecast.readers import files
from phasecast.readers.files import FileKind
from phasecast.readers.nmon.reader import NmonReader, has_nmon_header
from phasecast.readers.recording import RecordingMetadata
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import HostSample

log = logging.getLogger(__name__)

_INACTIVE_FILE_TIMEOUT_S = 3600
_MIN_HEADER_BYTES = 64


class NmonWatcher:
    """Tails nmon files, including those that appear or change later.

    Args:
        paths: Files and directories. They need not exist yet.
        cluster: The cluster name of the samples.
        metadata: The time zone and the network interfaces.
        since_ms: Existing files are read if they were modified after this time, as is each host's
            latest. With None, the latest files and the files in `paths` are read.
    """

    def __init__(
        self, paths: Sequence[Path], cluster: str, metadata: RecordingMetadata, since_ms: int | None
    ) -> None:
        self.open_files: dict[Path, tuple[Tail, NmonReader]] = {}
        self._paths, self._cluster, self._metadata = paths, cluster, metadata
        for path in paths:
            if not path.exists():
                log.warning("waiting for %s to appear", path)
            elif (
                path.is_file()
                and len(files.read_head(path)) > _MIN_HEADER_BYTES
                and files.detect_file_kind(path) != FileKind.NMON
            ):
                raise PhasecastError(f"{path} is not an nmon file: it has no AAA rows at its start")
        mtimes = self._list_mtimes()
        latest = {self._read_host(path): path for path in mtimes if self._is_followable(path)}
        if since_ms is None:
            skipped = mtimes.keys() - set(paths)
        else:
            skipped = {path for path, mtime in mtimes.items() if mtime < since_ms / 1000}
        skipped -= set(latest.values())  # a clock that was set back makes new writes look old
        # A skipped file is considered again when its modification time changes.
        self._known_mtimes = {path: mtimes[path] for path in skipped}

    def scan_paths(self) -> None:
        """Open new and modified nmon files, and close the inactive ones."""
        mtimes = self._list_mtimes()
        for path, mtime in mtimes.items():
            if path not in self.open_files and self._known_mtimes.get(path) != mtime:
                self._known_mtimes[path] = mtime
                if self._is_followable(path):
                    self.open_files[path] = Tail(path), self._create_reader(path)
        for path, (tail, reader) in list(self.open_files.items()):
            timeout_s = _INACTIVE_FILE_TIMEOUT_S + 3 * (reader.interval_ms or 0) / 1000
            if reader.host and mtimes.get(path, 0) < time.time() - timeout_s and tail.is_at_end():
                self.open_files.pop(path)[0].close()
                self._known_mtimes[path] = mtimes.get(path, 0)
        self._known_mtimes = {
            path: mtime for path, mtime in self._known_mtimes.items() if path in mtimes
        }

    def read_samples(self) -> Iterator[tuple[list[HostSample], float]]:
        """Read the samples that have been written since the last call, and their age in seconds.

        The age is 0, except in a file's first read, where it is the time since its last write.
        """
        for path, (tail, reader) in self.open_files.items():
            age_s = 0 if reader.host else max(time.time() - self._known_mtimes.get(path, inf), 0)
            for block in tail.read_blocks():
                yield reader.feed(block), age_s
            yield reader.pop_complete_snapshot(), age_s

    def close(self) -> None:
        """Close the open files."""
        for tail, _ in self.open_files.values():
            tail.close()

    def _list_mtimes(self) -> dict[Path, float]:
        """Get the modification time of every file, oldest first."""
        entries = []
        for file in (file for path in self._paths for file in files.list_files(path)):
            try:
                entries.append((file.stat().st_mtime, file))
            except FileNotFoundError:
                continue
        return {file: mtime for mtime, file in sorted(entries)}

    def _is_followable(self, path: Path) -> bool:
        """Return whether `path` is a readable nmon file. A compressed one cannot grow."""
        try:
            with path.open("rb") as file:
                return has_nmon_header(file.read(files.BLOCK_BYTES))
        except OSError as error:
            log.warning("cannot read %s: %s", path, error.strerror)
            return False

    def _read_host(self, path: Path) -> str | None:
        reader = self._create_reader(path)
        with suppress(PhasecastError):  # reported if the file is followed
            reader.feed(files.read_head(path))
        return reader.host

    def _create_reader(self, path: Path) -> NmonReader:
        return NmonReader(self._cluster, self._metadata.zone, self._metadata.interfaces, str(path))
