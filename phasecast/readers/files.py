"""File listing, format detection by content, and reading with transparent decompression."""

import logging
import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import lru_cache
from itertools import chain
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from xopen import xopen

from phasecast.readers.nmon.reader import has_nmon_header
from phasecast.readers.yarn.log import is_yarn_log
from phasecast.schemas.errors import PhasecastError

log = logging.getLogger(__name__)

BLOCK_BYTES = 1 << 16
MAX_LINE_BYTES = 8 << 20
MAX_COMPRESSION_RATIO = 500
UNCHECKED_BYTES = 8 << 20  # the compression ratio is not limited below this decompressed size
_MESSAGE_TYPE = rb'"type"\s*:\s*"(?:host|container|app|yarn|tasks|progress)"'
_JSON_DOCUMENT = re.compile(rb"\s*[\[{].*?" + _MESSAGE_TYPE, re.DOTALL)
_JSON_LINE = re.compile(rb"\n\{.*?" + _MESSAGE_TYPE)


class FileKind(StrEnum):
    """An input format. The value is its name in error messages."""

    NMON = "nmon file"
    YARN_LOG = "ResourceManager log"
    MESSAGES = "file of input messages"
    JOB_HISTORY = "job history"


def detect_file_kind(path: Path) -> FileKind | None:
    """Detect the format of `path` from its first bytes. An archive or unknown format is None."""
    head = read_head(path)
    if is_archive(head):
        return None
    if head.startswith((b"Avro-Json", b"Avro-Binary")):
        return FileKind.JOB_HISTORY
    if _JSON_DOCUMENT.match(head) or _JSON_LINE.search(head):
        return FileKind.MESSAGES
    if has_nmon_header(head):
        return FileKind.NMON
    return FileKind.YARN_LOG if is_yarn_log(head) else None


def is_archive(head: bytes) -> bool:
    """Return whether `head`, the result of `read_head`, is that of a zip or tar archive."""
    return head.startswith(b"PK\x03\x04") or head.startswith(b"ustar", 257)


def read_head(path: Path) -> bytes:
    """Return the first decompressed block of `path`, without a byte order mark.

    Leading NUL bytes are skipped, since logrotate's copytruncate leaves a hole of any length.
    """
    head = b""
    for block in read_blocks(path, ignore_errors=True):
        head += block if head else block.lstrip(b"\0")
        if len(head) >= BLOCK_BYTES:
            break
    return head.removeprefix(BOM_UTF8)


def read_blocks(
    path: Path, ignore_errors: bool = False, block_bytes: int = BLOCK_BYTES
) -> Iterator[bytes]:
    """Yield a file's decompressed content. A truncated compressed file yields its valid prefix.

    Args:
        path: A plain, gzip, bzip2, xz or zstd file.
        ignore_errors: Whether to stop silently at a decompression error.
        block_bytes: The maximum size of a block.
    """
    try:
        raw_file = path.open("rb")
    except OSError as error:
        raise PhasecastError(f"can't read {path}: {error.strerror}") from error
    byte_count, allowed_bytes = 0, UNCHECKED_BYTES
    try:
        with raw_file, xopen(raw_file, "rb", threads=0) as file:
            while block := file.read1(block_bytes):  # type: ignore[attr-defined]
                byte_count += len(block)
                if byte_count > allowed_bytes:
                    allowed_bytes = MAX_COMPRESSION_RATIO * raw_file.tell()
                    if byte_count > allowed_bytes:
                        raise ValueError(f"its compression ratio exceeds {MAX_COMPRESSION_RATIO}")
                yield block
    except EOFError:
        if not ignore_errors:
            log.warning("%s is truncated; reading its valid prefix", path)
    except Exception as error:  # each codec has its own exception class
        if not ignore_errors:
            raise PhasecastError(f"can't read {path}: {error}") from error


def limit_line_length(blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """Yield `blocks`, and raise once a line of the file called `name` exceeds MAX_LINE_BYTES."""
    line_bytes = 0
    for block in blocks:
        if b"\n" in block or b"\r" in block or b"\0" in block:
            line_bytes = 0
        elif (line_bytes := line_bytes + len(block)) > MAX_LINE_BYTES:
            raise PhasecastError(
                f"{name} has a line longer than the limit of {MAX_LINE_BYTES >> 20} MiB",
                "remove that line",
            )
        yield block


class LineBuffer:
    """Splits a byte stream into lines in linear time, truncating each near MAX_LINE_BYTES."""

    def __init__(self) -> None:
        self.partial_line = bytearray()

    def split_block(self, block: bytes) -> list[bytes]:
        """Return the lines that `block` completes, without their terminators."""
        if end := block.rfind(b"\n") + 1 or block.rfind(b"\r") + 1:
            lines = (bytes(self.partial_line) + block[:end]).splitlines()
            self.partial_line[:] = block[end:]
            return lines
        if b"\0" in block:  # a hole in the file: the text before it is from another line
            self.partial_line[:] = block[block.rfind(b"\0") :]
        elif len(self.partial_line) < MAX_LINE_BYTES:
            self.partial_line += block
        return []


def split_lines(blocks: Iterable[bytes], last: bool = True) -> Iterator[bytes]:
    """Split `blocks` into lines without newlines. `last` includes an unterminated final line."""

    def split_blocks() -> Iterator[list[bytes]]:
        buffer = LineBuffer()
        yield from map(buffer.split_block, blocks)
        if last and buffer.partial_line:
            yield [bytes(buffer.partial_line)]

    return chain.from_iterable(split_blocks())  # no Python code runs per line


def list_files(path: Path) -> list[Path]:
    """List the regular files at or under `path`, sorted, excluding hidden ones.

    Symbolic links are followed. An entry that can't be read is reported once and skipped.
    """
    if not path.is_dir():
        return [path]
    file_paths: list[Path] = []
    visited: set[tuple[int, int]] = set()
    pending = [path]
    while pending:
        entry = pending.pop()
        try:
            status = entry.stat()
            if S_ISREG(status.st_mode):
                file_paths.append(entry)
            elif S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) in visited:
                _warn_once(entry, "it is a link to a directory that is already listed")
            elif S_ISDIR(status.st_mode):
                visited.add((status.st_dev, status.st_ino))
                children = (child for child in entry.iterdir() if not child.name.startswith("."))
                pending += sorted(children, reverse=True)
        except OSError as error:
            if not isinstance(error, FileNotFoundError) or os.path.lexists(entry):
                _warn_once(entry, error.strerror)
    return file_paths


@lru_cache(maxsize=10_000)  # a collector lists its directory every few seconds
def _warn_once(path: Path, cause: str | None) -> None:
    log.warning("skipping %s: %s", path, cause)
