"""The sources of YARN's events, gauges and task reports: its log, its REST API, or both."""

import logging
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from phasecast.collectors.masters import MasterPoller
from phasecast.collectors.positions import get_current_time_ms
from phasecast.collectors.resource_manager import ResourceManager
from phasecast.collectors.source import Source
from phasecast.collectors.url import ServiceUrl
from phasecast.collectors.yarn_log import LogTail
from phasecast.readers.merge import NoUsableInputError, merge_recordings
from phasecast.readers.recording import InputFile
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import AppEvent, Metric, Progress, TaskReport, YarnGauges

log = logging.getLogger(__name__)

_TIME_KEY, _LINE_KEY = "", "line"  # in the position file
_POLL_INTERVAL_S = 1
_LOG_WRITE_DELAY_S = 0.1  # between a line's timestamp and its write to the file
_BATCH_SIZE = 1_000
_APP_LIST_TTL_S = 30  # how long masters are polled without a new application list
_get_time_ms = attrgetter("time_ms")


@dataclass
class YarnHistorySource(Source):
    """Reads ResourceManager logs to their end, and polls the REST API once.

    Attributes:
        cluster: The cluster name of the messages.
        logs: The log files, if any.
        manager: The REST client, if any.
        masters: The poller of the masters that `manager` lists, if any.
    """

    cluster: str
    logs: Sequence[InputFile]
    manager: ResourceManager | None
    masters: MasterPoller | None = None
    is_history = has_peers = True

    def poll(self) -> Iterator[list[Metric]]:
        gauges = self.manager.fetch_gauges(get_current_time_ms()) if self.manager else None
        try:
            yield from merge_recordings(self.logs, self.cluster)
        except NoUsableInputError:
            if not gauges:
                raise
        if gauges:
            messages: list[Metric] = [gauges, *self._fetch_reports(gauges.time_ms)]
            end_ms = messages[-1].time_ms
            yield [*messages, Progress(cluster=self.cluster, time_ms=end_ms, final=True)]

    def close(self) -> None:
        if self.masters:
            self.masters.close()

    def _fetch_reports(self, min_time_ms: int) -> list[TaskReport]:
        if not (self.masters and self.manager and self.manager.active_url):
            return []
        self.masters.set_apps(self.manager.running_app_types, self.manager.active_url, follow=False)
        return _clamp_times(self.masters.pop_reports(sys.maxsize), min_time_ms)


class YarnSource(Source):
    """Follows a live ResourceManager. Its positions are the times of its last message and line.

    Args:
        cluster: The cluster name of the messages.
        log_path: The log to follow, if any.
        zone: The time zone of the log's timestamps. None is the local one.
        manager: The REST client, if any.
        masters: The poller of the masters that `manager` lists, if any.
    """

    def __init__(
        self,
        cluster: str,
        log_path: Path | None,
        zone: tzinfo | None,
        manager: ResourceManager | None,
        masters: MasterPoller | None = None,
    ) -> None:
        self._log_path = log_path and log_path.absolute()
        self._cluster, self._zone, self._manager = cluster, zone, manager
        self.poll_interval_s = _POLL_INTERVAL_S
        self.identity = ("yarn", cluster, self._log_path)
        self._tail: LogTail | None = None
        self._is_failing = False
        self._masters = masters
        self._watermark_ms = 0
        self._app_list_expiry_s = 0.0
        self._manager_url: ServiceUrl | None = None

    def start(self, positions: Mapping[str, int]) -> None:
        self._positions = dict(positions)
        if self._log_path:
            since_ms, line_ms = positions.get(_TIME_KEY), positions.get(_LINE_KEY)
            self._tail = LogTail(self._log_path, self._cluster, self._zone, since_ms, line_ms)

    def poll(self) -> Iterator[list[Metric]]:
        for batch in self._read_batches(get_current_time_ms()):
            # A future time, from a wrong time zone, must not hide events after its correction.
            self._positions[_TIME_KEY] = min(batch[-1].time_ms, get_current_time_ms())
            if self._tail and self._tail.last_line_ms:
                self._positions[_LINE_KEY] = self._tail.last_line_ms
            watermarks_ms = (message.time_ms for message in batch if isinstance(message, Progress))
            self._watermark_ms = max([self._watermark_ms, *watermarks_ms])
            yield batch

    def get_positions(self) -> Mapping[str, int]:
        return self._positions

    def close(self) -> None:
        if self._tail:
            self._tail.close()
        if self._masters:
            self._masters.close()

    def _read_batches(self, now_ms: int) -> Iterator[list[Metric]]:
        gauges = self._fetch_gauges(now_ms)
        batch: list[Metric] = []
        if self._tail:
            time.sleep(_LOG_WRITE_DELAY_S)
            for event in self._tail.read_events(now_ms):
                batch.append(event)
                if len(batch) >= _BATCH_SIZE and event.time_ms < now_ms:
                    yield sorted(batch + self._pop_reports(event.time_ms), key=_get_time_ms)
                    batch = []
        batch += self._pop_reports(now_ms)
        self._update_masters(gauges)
        if gauges:
            batch = [*_fill_app_types(batch, gauges), gauges]
        log_watermark_ms = self._tail.watermark_ms if self._tail else None
        if log_watermark_ms or gauges:
            batch.append(Progress(cluster=self._cluster, time_ms=log_watermark_ms or now_ms))
        if batch:
            yield sorted(batch, key=_get_time_ms)

    def _pop_reports(self, until_ms: int) -> list[TaskReport]:
        reports = self._masters.pop_reports(until_ms) if self._masters else []
        return _clamp_times(reports, self._watermark_ms + 1)

    def _update_masters(self, gauges: YarnGauges | None) -> None:
        if not (self._masters and self._manager):
            return
        if gauges and gauges.apps is not None:
            self._app_list_expiry_s = time.monotonic() + _APP_LIST_TTL_S
        app_types = self._manager.running_app_types
        self._manager_url = self._manager.active_url or self._manager_url
        if self._manager_url:
            is_expired = time.monotonic() > self._app_list_expiry_s
            self._masters.set_apps({} if is_expired else app_types, self._manager_url)

    def _fetch_gauges(self, now_ms: int) -> YarnGauges | None:
        try:
            gauges = self._manager.fetch_gauges(now_ms) if self._manager else None
        except PhasecastError as error:
            if not self._is_failing:
                log.warning("%s (retrying every second)", error)
            self._is_failing = True
            return None
        self._is_failing = False
        return gauges


def _clamp_times(reports: list[TaskReport], min_time_ms: int) -> list[TaskReport]:
    """A report is stamped on another thread, by a clock that can be set back."""
    return [replace(report, time_ms=max(report.time_ms, min_time_ms)) for report in reports]


def _fill_app_types(batch: list[Metric], gauges: YarnGauges) -> Iterator[Metric]:
    app_types = {status.app: status.app_type for status in gauges.apps or ()}
    for message in batch:
        if isinstance(message, AppEvent) and message.app_type is None:
            message = replace(message, app_type=app_types.get(message.app))
        yield message
