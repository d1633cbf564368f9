"""Files on local disk or at an fsspec URL. No error raised here contains a credential."""

import errno
import os
import posixpath
import re
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.urls import escape_userinfo, redact_credentials, redact_text

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_MAX_DEPTH = 32
_CONNECT_TIMEOUT_S = 5
_READ_TIMEOUT_S = 20
_PERMANENT_ERRNOS = {errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.ENOTDIR}
_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")

ErrorHandler = Callable[[PhasecastError], None]
DirectoryFilter = Callable[[str, object], bool]
_Entry = dict[str, Any]


class MissingFileError(PhasecastError):
    """A file or directory does not exist."""


class TransientReadError(PhasecastError):
    """A read may succeed later: for example, permission was denied or a server responded 503."""


@dataclass(frozen=True)
class StoredFile:
    """One file, possibly in a zip archive.

    Attributes:
        url: Its location without credentials. For an archive member, "ARCHIVE!/MEMBER".
        size: In bytes, or 0 if unknown.
        root_url: The URL that was listed, with its credentials.
        path: The file, or its archive, on the file system of `root_url`.
        member: Its name in the archive.
    """

    url: str
    size: int
    root_url: str = field(repr=False)
    path: str = field(repr=False)
    member: str | None = None

    @property
    def name(self) -> str:
        """`url` as valid Unicode, for messages."""
        return escape_path(self.url)

    def open(self) -> BinaryIO:
        """Open `path`. An HTTP response is streamed, and is not seekable."""
        filesystem, _ = _connect_filesystem(self.root_url)
        if filesystem is None:
            return Path(self.path).open("rb")
        options = {"block_size": 0} if is_http(self.path) else {}
        file: BinaryIO = filesystem.open(self.path, **options)
        return file


def list_files(
    url: str, on_error: ErrorHandler, is_unchanged: DirectoryFilter | None = None
) -> list[StoredFile]:
    """List the files at or under `url`, except hidden ones.

    An entry under `url` that can't be listed is passed to `on_error`, and the listing continues.
    A subdirectory is skipped if `is_unchanged` is true of its URL and its modification time.
    """
    url = _unescape_path(url)
    visited: set[object] = set()

    def walk_entry(entry: _Entry, entry_url: str, depth: int) -> Iterator[StoredFile]:
        if entry["type"] != "directory":
            if entry["type"] == "file" or not depth:  # opening a FIFO would block
                yield StoredFile(entry_url, entry["size"] or 0, url, entry["name"])
            return
        if depth > _MAX_DEPTH or (identity := entry.get("inode", entry_url)) in visited:
            return
        modified = entry.get("mtime") or entry.get("modificationTime")  # S3 has neither
        if depth and is_unchanged and is_unchanged(entry_url, modified):
            return
        visited.add(identity)  # symbolic links can form a cycle
        for name, child in sorted(_list_directory(filesystem, entry["name"]).items()):
            if not name.startswith((".", "_")):
                child_url = f"{entry_url.rstrip('/')}/{name}"
                try:
                    yield from walk_entry(
                        child or _stat_path(entry["name"], name), child_url, depth + 1
                    )
                except Exception as error:
                    on_error(translate_error(error, child_url, url))

    public_url = redact_credentials(url).rstrip("/") or "/"
    try:
        filesystem, path = _connect_filesystem(url)
        root = filesystem.info(path) if filesystem else _stat_path(path)
        return list(walk_entry(root, public_url, 0))
    except Exception as error:  # each fsspec driver has its own exception classes
        raise translate_error(error, public_url, url) from None


def is_reachable(url: str) -> bool:
    """Return whether `url` exists, so that a file that is missing under it has been deleted."""
    try:
        filesystem, path = _connect_filesystem(url)
        if filesystem is None:
            return Path(path).exists()
        return is_http(path) or bool(filesystem.exists(path))  # HTTP has no directories
    except Exception:
        return False


def is_http(url: str) -> bool:
    """Return whether the scheme of `url` is http or https."""
    return url.startswith(("http://", "https://"))


def escape_path(path: str) -> str:
    r"""Return `path` as valid Unicode, with `\xff` for a byte that isn't UTF-8.

    `list_files` accepts the result.
    """
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def translate_error(error: BaseException, url: str, root_url: str) -> PhasecastError:
    """Classify a library's exception, and describe it without credentials.

    Args:
        error: The exception. Raise the result `from None`, to keep it out of tracebacks.
        url: The location to name in the message.
        root_url: The URL that the library was given.
    """
    if isinstance(error, FileNotFoundError) and is_http(root_url) and error.__cause__:
        error = error.__cause__  # fsspec reports every HTTP failure as FileNotFoundError
    status, code = getattr(error, "status", None), getattr(error, "errno", None)
    if isinstance(error, FileNotFoundError) or status in (404, 410):
        return MissingFileError(f"{escape_path(url)} does not exist")
    if isinstance(status, int):
        reason = f"HTTP {status}"
    elif code and code in errno.errorcode and code != errno.EPERM:
        reason = os.strerror(code)  # the ssl module uses EPERM's number for every failure
    elif redact_credentials(root_url) == root_url or isinstance(error, ImportError):
        reason = redact_text(str(error)) or type(error).__name__
    else:  # the text may hold any part of the URL, in any encoding
        reason = type(error).__name__
    is_permanent = code in _PERMANENT_ERRNOS or type(error) in (ValueError, RecursionError)
    error_type = PhasecastError if is_permanent else TransientReadError
    return error_type(escape_path(f"cannot read {url}: {reason}"))


def _connect_filesystem(url: str) -> tuple[AbstractFileSystem | None, str]:
    """The local file system is None. Importing fsspec takes a tenth of a short command's time."""
    if "://" not in url:  # fsspec would read "::" in a file name as a chain of file systems
        return None, str(Path(url).expanduser().absolute())
    from fsspec import url_to_fs
    from fsspec.implementations.local import LocalFileSystem

    options: dict[str, object] = {}
    if is_http(url):
        from aiohttp import ClientTimeout

        timeout = ClientTimeout(sock_connect=_CONNECT_TIMEOUT_S, sock_read=_READ_TIMEOUT_S)
        options["client_kwargs"] = {"timeout": timeout}
        options["retries"] = 0  # fsspec logs the whole URL at each retry; the consumer retries
    filesystem, path = url_to_fs(escape_userinfo(url), **options)
    filesystem.dircache.use_listings_cache = False  # not every driver takes this as an option
    return None if isinstance(filesystem, LocalFileSystem) else filesystem, path


def _list_directory(filesystem: AbstractFileSystem | None, path: str) -> dict[str, _Entry | None]:
    """Local entries are None: fsspec would abort the listing at the first failed `stat`."""
    if filesystem is None:
        return dict.fromkeys(child.name for child in Path(path).iterdir())
    return {
        posixpath.basename(child["name"].rstrip("/")): child
        for child in filesystem.ls(path, detail=True)
        if child["name"].strip("/") != path.strip("/")
    }


def _stat_path(*segments: str) -> _Entry:
    path = Path(*segments)
    status = path.stat()
    kind = {stat.S_IFDIR: "directory", stat.S_IFREG: "file"}.get(stat.S_IFMT(status.st_mode))
    inode = status.st_dev, status.st_ino
    entry = {"name": str(path), "type": kind, "size": status.st_size, "inode": inode}
    return entry | {"mtime": status.st_mtime_ns}


def _unescape_path(url: str) -> str:
    if "\\x" not in url or os.path.lexists(url):
        return url
    return os.fsdecode(
        _ESCAPED_BYTE.sub(lambda match: bytes([int(match[1], 16)]), os.fsencode(url))
    )
