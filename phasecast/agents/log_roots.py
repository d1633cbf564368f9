"""The directories that a batch consumer may read. Anyone who can produce can name any path."""

import logging
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

from phasecast.collectors.spark import get_absolute_url
from phasecast.readers.spark.layouts import EventLog, find_logs
from phasecast.readers.spark.log import read_application
from phasecast.readers.spark.storage import (
    MissingFileError,
    TransientReadError,
    escape_path,
    is_reachable,
)
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.spark import LogNotice, SparkRun
from phasecast.schemas.urls import append_path, redact_credentials
from phasecast.spark.descriptor import DescriptorConfig
from phasecast.spark.feature_extraction import describe_run

logger = logging.getLogger(__name__)


class ForbiddenPathError(PhasecastError):
    """A notice names a file outside every root."""


class InternalError(PhasecastError):
    """Describing a log raised an unexpected exception."""


class LogRoots:
    """Resolves notices against the paths or URLs in `roots`, which supply any credentials."""

    def __init__(self, roots: Sequence[str]) -> None:
        self._url_by_root = {
            escape_path(redact_credentials(url)).rstrip("/"): url
            for url in map(get_absolute_url, roots)
        }

    def find_root(self, path: str) -> str | None:
        """Return the root that contains `path`, without its credentials."""
        for root in self._url_by_root:
            if path == root:
                return root
            if path.startswith(f"{root}/"):
                suffix = path.removeprefix(root)
                # fsspec reads "::" as a chain of file systems, and servers decode "%2e".
                forbidden = ("\0", "::", "%", "?", "#") if "://" in root else ("\0",)
                if posixpath.normpath(suffix) == suffix and not any(map(suffix.count, forbidden)):
                    return root
        return None

    def describe_logs(self, notice: LogNotice) -> Iterator[SparkRun | PhasecastError]:
        """Yield the run, or the error, of each log at the path of `notice`."""
        errors: list[PhasecastError] = []
        try:
            logs = self._find_logs(notice.path, errors)
        except PhasecastError as error:
            logs, errors = [], [error]
        if not (logs or errors):
            errors.append(PhasecastError(f"found no event logs in {notice.path}"))
        for log in logs:
            try:
                yield describe_run(read_application(log), DescriptorConfig(), notice.cluster)
            except PhasecastError as error:
                errors.append(error)
            except Exception as error:  # a defect that one log triggers must not stop the others
                logger.exception("cannot describe %s", log.path)
                errors.append(InternalError(f"cannot describe {log.path}: {type(error).__name__}"))
        for failure in errors:
            root = self.find_root(notice.path)
            if (
                root
                and isinstance(failure, MissingFileError)
                and not is_reachable(self._url_by_root[root])
            ):
                yield TransientReadError(f"--root {root} is unavailable")
            else:
                yield failure

    def _find_logs(self, path: str, errors: list[PhasecastError]) -> list[EventLog]:
        forbidden = ForbiddenPathError(f"{path} is not under any --root")
        if (root := self.find_root(path)) is None:
            raise forbidden
        root_url = self._url_by_root[root]
        logs = find_logs(append_path(root_url, path.removeprefix(root)), on_error=errors.append)
        if "://" not in root_url.removeprefix("file://"):  # a symbolic link may point anywhere
            directory = Path(root_url.removeprefix("file://")).resolve()
            files = (Path(part.path).resolve() for log in logs for part in log.parts)
            if not all(file.is_relative_to(directory) for file in files):
                raise forbidden
        return logs
