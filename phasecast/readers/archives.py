"""Extraction of the relevant members of zip and tar archives to a temporary directory.

A merge reads all files concurrently, which a compressed tar stream can't do in linear time.
"""

import atexit
import logging
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from operator import itemgetter
from pathlib import Path, PurePosixPath
from typing import IO

from phasecast.readers import files
from phasecast.schemas.errors import PhasecastError

log = logging.getLogger(__name__)

MAX_MEMBER_COUNT = 50_000
MAX_DEPTH = 2  # an archive of one archive per host
_PREFIX_BYTES = 1 << 20  # enough to decompress a member's first block in any codec


def extract_archive(path: Path, is_relevant: Callable[[Path], bool]) -> dict[Path, str]:
    """Extract members to a directory that is removed when the process exits.

    Args:
        path: A zip or tar archive, which may be compressed.
        is_relevant: Decides from a file with a member's name and first bytes whether to keep it.

    Returns:
        The name for messages of each extracted file. Siblings in the archive remain siblings.
    """
    extractor = _Extractor(path, is_relevant)
    extractor.extract_members(path, str(path), depth=1)
    return dict(sorted(extractor.names.items(), key=itemgetter(1)))


def create_temp_directory() -> Path:
    """Create a private directory that is removed when the process exits."""
    directory = tempfile.mkdtemp(prefix="phasecast-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)


class _Extractor:
    def __init__(self, path: Path, is_relevant: Callable[[Path], bool]) -> None:
        self.names: dict[Path, str] = {}
        self._is_relevant = is_relevant
        self._root = create_temp_directory()
        self._directories: dict[tuple[str, PurePosixPath], Path] = {}
        self._member_count = 0
        self._remaining_bytes = max(
            files.MAX_COMPRESSION_RATIO * path.stat().st_size, files.UNCHECKED_BYTES
        )

    def extract_members(self, path: Path, name: str, depth: int) -> None:
        try:
            for member_name, size, stream in _read_members(path):
                self._check_limits(name, size)
                member = PurePosixPath(member_name)
                if stream and size and not member.name.startswith("."):
                    self._extract_member(stream, name, member, depth)
        except PhasecastError:
            raise
        except Exception as error:  # each archive format and codec has its own exception class
            if not self.names:
                raise PhasecastError(f"can't extract {name}: {error}") from error
            log.warning("skipping the rest of %s: %s", name, error)

    def _check_limits(self, name: str, size: int) -> None:
        self._member_count += 1
        self._remaining_bytes -= size
        if self._member_count > MAX_MEMBER_COUNT:
            raise PhasecastError(f"{name} has over {MAX_MEMBER_COUNT:,} members", "extract it")
        if self._remaining_bytes < 0:
            raise PhasecastError(
                f"the compression ratio of {name} exceeds {files.MAX_COMPRESSION_RATIO}",
                "extract it",
            )

    def _extract_member(
        self, stream: IO[bytes], archive_name: str, member: PurePosixPath, depth: int
    ) -> None:
        # Directories are numbered, so that no member's path can point outside the root.
        directory = self._directories.setdefault(
            (archive_name, member.parent), self._root / str(len(self._directories))
        )
        directory.mkdir(exist_ok=True)
        target, name = directory / member.name, f"{archive_name}/{member}"
        target.write_bytes(stream.read(_PREFIX_BYTES))
        is_nested = files.is_archive(files.read_head(target))
        if is_nested and depth == MAX_DEPTH:
            log.warning("skipping %s: archives are nested over %d deep", name, MAX_DEPTH)
        elif is_nested or self._is_relevant(target):
            with target.open("ab") as file:
                shutil.copyfileobj(stream, file)
            if not is_nested:
                self.names[target] = name
                return
            self.extract_members(target, name, depth + 1)
        target.unlink()


def _read_members(path: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    """Yield each member's name, size and content. Links and directories have no content."""
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK" and not tarfile.is_tarfile(path)
    if is_zip:
        with zipfile.ZipFile(path) as zip_archive:
            for entry in zip_archive.infolist():
                with zip_archive.open(entry) as stream:
                    yield entry.filename, entry.file_size, stream
    else:
        with tarfile.open(path) as tar_archive:
            for member in tar_archive:
                content = tar_archive.extractfile(member) if member.isreg() else None
                yield member.name, member.size, content
