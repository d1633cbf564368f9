"""The source of notices about finished Spark event logs."""

import logging
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from phasecast.collectors.source import Source
from phasecast.readers.spark.layouts import find_logs
from phasecast.readers.spark.storage import escape_path
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.spark import LogNotice
from phasecast.schemas.topics import SPARK_LOGS
from phasecast.schemas.urls import append_path

log = logging.getLogger(__name__)

_POLL_INTERVAL_S = 5
_FULL_LISTING_INTERVAL_S = 3600
_ROLLED_DIRECTORY = re.compile(r"/eventlog_v2_[^/]+$")  # other directories can gain logs


class EventLogSource(Source):
    """Announces each finished log once, and again if it grows, as one being copied does.

    A finished log's own directory is not listed again once its size has stayed the same between two
    listings, unless its modification time changes. Every hour all directories are listed.

    Args:
        directory: The path or URL of Spark's event log directory.
        cluster: The cluster name of the notices.
        follow: Whether to keep listing the directory.
    """

    def __init__(self, directory: str, cluster: str, follow: bool) -> None:
        self._url, self._cluster = get_absolute_url(directory), cluster
        self.poll_interval_s = _POLL_INTERVAL_S if follow else None
        self.identity = ("spark", cluster, self._url)
        self.topic = SPARK_LOGS
        self._sizes: Mapping[str, int] = {}
        self._has_listed = False
        self._stable_mtimes: dict[str, object] = {}  # the modification time by directory URL
        self._full_listing_s = time.monotonic()

    def start(self, positions: Mapping[str, int]) -> None:
        self._sizes = positions

    def poll(self) -> Iterator[list[LogNotice]]:
        try:
            sizes = self._list_finished_logs()
        except PhasecastError as error:
            if not self._has_listed:
                raise
            log.warning("%s (retrying)", error)
            return
        self._has_listed = True
        if new_paths := [path for path, size in sizes.items() if size > self._sizes.get(path, 0)]:
            self._sizes = sizes
            yield [LogNotice(cluster=self._cluster, path=path) for path in new_paths]
            log.info("announced %d log(s)", len(new_paths))

    def get_positions(self) -> Mapping[str, int]:
        return self._sizes

    def _list_finished_logs(self) -> Counter[str]:
        """Get the size of each finished log by path. A zip of several logs is one entry."""
        if time.monotonic() - self._full_listing_s > _FULL_LISTING_INTERVAL_S:
            self._stable_mtimes, self._full_listing_s = {}, time.monotonic()
        sizes, stable_mtimes, modified_times = Counter[str](), {}, {}

        def is_unchanged(url: str, modified: object) -> bool:
            modified_times[url] = modified
            if url in self._stable_mtimes and self._stable_mtimes[url] == modified:
                sizes[escape_path(url)], stable_mtimes[url] = (
                    self._sizes.get(escape_path(url), 0),
                    modified,
                )
            return url in stable_mtimes

        for event_log in find_logs(self._url, open_archives=False, is_unchanged=is_unchanged):
            if not event_log.in_progress:
                path, url = event_log.notice_path, event_log.url
                sizes[path] += event_log.size
                if _ROLLED_DIRECTORY.search(url) and sizes[path] == self._sizes.get(path):
                    if url in modified_times:
                        stable_mtimes[url] = modified_times[url]
        self._stable_mtimes = stable_mtimes
        return sizes


def get_absolute_url(directory: str) -> str:
    """Normalize `directory` to an absolute path, or to a URL with no trailing slash."""
    return append_path(directory, "") if "://" in directory else str(Path(directory).absolute())
