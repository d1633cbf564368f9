"""A recording: a cluster's metric files, classified by format, and their metadata."""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct

from phasecast.readers import files
from phasecast.readers.archives import extract_archive
from phasecast.readers.files import FileKind
from phasecast.schemas.errors import PhasecastError

log = logging.getLogger(__name__)

METADATA_FILE = "recording.json"
METRIC_FILE_KINDS = (FileKind.NMON, FileKind.YARN_LOG, FileKind.MESSAGES)
_YARN_MESSAGE = re.compile(rb'"type"\s*:\s*"(?:container|app|yarn)"')
_LIKELY_INPUT_NAME = re.compile(r"\.nmon|resourcemanager.*\.log|\.(?:7z|rar)$")


class RecordingMetadata(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """The content of `recording.json`. Command-line options override it.

    Attributes:
        v: The format version.
        timezone: The IANA zone of the local times in the files. None is the system's.
        interfaces: Glob patterns of the network interfaces to sum. None is the physical ones.
        flow: The workload mix. `evaluate` scores each one separately.
    """

    v: Literal[1] = 1
    timezone: str | None = None
    interfaces: tuple[str, ...] | None = None
    flow: str | None = None

    @property
    def zone(self) -> tzinfo | None:
        """`timezone` as a tzinfo."""
        try:
            return ZoneInfo(self.timezone) if self.timezone else None
        except (KeyError, ValueError, OSError) as error:
            raise PhasecastError(
                f"unknown time zone {self.timezone!r}",
                "use an IANA name such as UTC or Europe/Madrid",
            ) from error


@dataclass(frozen=True)
class InputFile:
    """A file to read.

    Attributes:
        path: Its location.
        kind: Its format.
        metadata: The metadata of its recording.
        name: Its name in messages, which differs from `path` for a member of an archive.
    """

    path: Path
    kind: FileKind
    metadata: RecordingMetadata
    name: str


def load_metadata(path: Path, overrides: RecordingMetadata) -> RecordingMetadata:
    """Load the `recording.json` in or beside `path`, and apply the set fields of `overrides`."""
    metadata_path = (path if path.is_dir() else path.parent) / METADATA_FILE
    if not metadata_path.is_file():
        return overrides
    try:
        metadata = msgspec.json.decode(
            metadata_path.read_text(encoding="utf-8-sig"), type=RecordingMetadata
        )
    except ValueError as error:
        raise PhasecastError(f"{metadata_path}: {error}") from error
    return msgspec.structs.replace(metadata, **msgspec.to_builtins(overrides))


def find_input_files(
    paths: Sequence[Path], expected_kinds: Collection[FileKind], overrides: RecordingMetadata
) -> list[InputFile]:
    """Find the files of the expected formats.

    Args:
        paths: Files, archives and directories. Other formats and unreadable files are skipped
            in a directory, and are an error in a file that is named explicitly.
        expected_kinds: The formats to return.
        overrides: Metadata that takes precedence over each `recording.json`.
    """
    _ = overrides.zone  # validate the zone before reading any file
    kind_names = " or ".join(expected_kinds)
    input_files: dict[Path, InputFile] = {}
    for path in paths:
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise PhasecastError(f"{path} is not a regular file", "save its content to a file")
        for file in files.list_files(path):
            try:
                candidates = list(_expand_file(file, expected_kinds))
            except PhasecastError as error:
                if file == path:
                    raise
                log.warning("%s; skipping it", error.message)
                continue
            for location, kind, name in candidates:
                has_metadata = location.with_name(METADATA_FILE).is_file()
                metadata = load_metadata(location if has_metadata else file, overrides)
                input_files[location.resolve()] = InputFile(location, kind, metadata, name)
            if candidates:
                continue
            if file == path and not (len(paths) > 1 and files.detect_file_kind(file)):
                raise PhasecastError(f"{file} {_describe_file(file)}", f"expected: {kind_names}")
            if _LIKELY_INPUT_NAME.search(file.name) and not files.detect_file_kind(file):
                log.warning("skipping %s: it %s", file, _describe_file(file))
    if not input_files:
        raise PhasecastError(f"found no {kind_names} in {', '.join(map(str, paths))}")
    return _drop_redundant_logs(list(input_files.values()))


def _expand_file(
    path: Path, expected_kinds: Collection[FileKind]
) -> Iterator[tuple[Path, FileKind, str]]:
    """Yield the location, format and name of `path`, or of its members if it is an archive."""

    def is_relevant(member: Path) -> bool:
        return member.name == METADATA_FILE or files.detect_file_kind(member) in expected_kinds

    names = {path: str(path)}
    if path.suffix != ".jar" and files.is_archive(files.read_head(path)):
        names = extract_archive(path, is_relevant)
    for location, name in names.items():
        if (kind := files.detect_file_kind(location)) and kind in expected_kinds:
            yield location, kind, name


def _describe_file(path: Path) -> str:
    if kind := files.detect_file_kind(path):
        return f"is a {kind}"
    head = files.read_head(path)
    if files.is_archive(head):
        return "is an archive with no member of an expected format"
    if path.suffix in (".7z", ".rar"):
        return "is an archive of an unsupported format (extract it)"
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "is in UTF-16 (save it as UTF-8)"
    if path.stat().st_size and not head:
        return "is corrupt"
    return "is not recognised from its first lines" if head.strip() else "is empty"


def _drop_redundant_logs(input_files: list[InputFile]) -> list[InputFile]:
    """Drop each log whose directory has saved YARN messages, which are a superset of it."""
    directories = {
        file.path.parent
        for file in input_files
        if file.kind == FileKind.MESSAGES and _YARN_MESSAGE.search(files.read_head(file.path))
    }
    return [
        file
        for file in input_files
        if file.kind != FileKind.YARN_LOG or file.path.parent not in directories
    ]
