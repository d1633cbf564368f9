"""The events of a growing ResourceManager log."""

import logging
from collections.abc import Iterator
from datetime import tzinfo
from math import inf
from pathlib import Path

from phasecast.collectors.positions import get_current_time_ms
from phasecast.collectors.tail import ARCHIVE_SUFFIXES, Tail
from phasecast.readers.files import FileKind, LineBuffer, detect_file_kind, read_head
from phasecast.readers.local_time import LocalClock
from phasecast.readers.recording import RecordingMetadata, find_input_files
from phasecast.readers.yarn.coverage import is_active_at_end
from phasecast.readers.yarn.log import (
    Event,
    YarnLogParser,
    decode_line,
    has_event_marker,
    parse_timestamp,
)
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import Progress

log = logging.getLogger(__name__)

_MAX_WRITE_DELAY_MS = 5_000  # between a line's timestamp and its write to the file
_MAX_CONTAINER_AGE_S = 86_400  # older logs are not reread for container start times
_MAX_CLOCK_SKEW_MS = 10 * 60_000


class LogTail:
    """Parses a ResourceManager log as it grows and rotates.

    Args:
        path: The log.
        cluster: The cluster name of the events.
        zone: The time zone of the log's timestamps. None is the local one.
        since_ms: The time up to which events were delivered. None starts at the start of `path`.
        last_line_ms: The attribute of that name when `since_ms` was stored.

    Attributes:
        last_line_ms: The timestamp of the last event line read. It marks a position in the file
            even if the clock is later set back.
        watermark_ms: The time up to which the log has been read, or None unless it shows that its
            writer is the active ResourceManager.
    """

    def __init__(
        self,
        path: Path,
        cluster: str,
        zone: tzinfo | None,
        since_ms: int | None,
        last_line_ms: int | None,
    ) -> None:
        self._tail = Tail(path, since_ms / 1000 - _MAX_CONTAINER_AGE_S if since_ms else inf)
        self._skip_before_ms = since_ms - _MAX_WRITE_DELAY_MS if since_ms else 0
        self._resume_line_ms = last_line_ms
        self._parser, self._clock = YarnLogParser(cluster), LocalClock(zone)
        self._lines = LineBuffer()
        self._last_read_ms: int | None = None
        self._lag_ms = 0
        self._has_warned = False
        self._is_verified = self._verify_file()
        self.last_line_ms: int | None = None
        self.watermark_ms: int | None = None

    def read_events(self, now_ms: int) -> Iterator[Event | Progress]:
        """Read the events that were logged since the last call, at least up to `now_ms`.

        A final `Progress` marks where the ResourceManager stopped being the active one.
        """
        self._is_verified = self._is_verified or self._verify_file()
        if not self._is_verified:
            return
        for block in self._tail.read_blocks():
            for line in map(decode_line, self._lines.split_block(block)):
                if has_event_marker(line) and (time_ms := parse_timestamp(line, self._clock)):
                    yield from self._parse_line(time_ms, line, now_ms)
        if not self._parser.is_active and (self.watermark_ms or not self._last_read_ms):
            log.warning(
                "%s doesn't show an active ResourceManager; it is no evidence until it does",
                self._tail.path,
            )
        self._last_read_ms, watermark_ms = now_ms, now_ms - self._lag_ms
        self.watermark_ms = watermark_ms if self._parser.is_active else None
        events = self._parser.advance_time(watermark_ms + 1)
        yield from (event for event in events if event.time_ms >= self._skip_before_ms)
        self._skip_before_ms = 0  # whatever is written from here on is new

    def close(self) -> None:
        """Close the log."""
        self._tail.close()

    def _parse_line(self, time_ms: int, line: str, now_ms: int) -> Iterator[Event | Progress]:
        self._measure_skew(time_ms, now_ms)
        if self._resume_line_ms and self.last_line_ms == self._resume_line_ms != time_ms:
            self._skip_before_ms = 0  # the previous collector read no further
        self.last_line_ms = time_ms
        was_active, end_ms = self._parser.is_active, self._parser.time_ms
        events = list(self._parser.parse_line(time_ms, line))
        has_stopped = was_active and not self._parser.is_active
        if has_stopped:
            events += self._parser.flush()
        yield from (event for event in events if event.time_ms >= self._skip_before_ms)
        if has_stopped and end_ms and time_ms >= self._skip_before_ms:
            end_ms = max(end_ms, self._skip_before_ms, *(event.time_ms for event in events))
            yield Progress(cluster=self._parser.cluster, time_ms=end_ms, final=True)

    def _measure_skew(self, time_ms: int, now_ms: int) -> None:
        """Hold the watermark back while new lines are older than the previous read."""
        if self._last_read_ms:
            is_lagging = min(self._last_read_ms, now_ms) - time_ms > _MAX_WRITE_DELAY_MS
            self._lag_ms = now_ms - time_ms + _MAX_WRITE_DELAY_MS if is_lagging else 0
        skew_ms = -self._lag_ms or max(time_ms - get_current_time_ms(), 0)
        if abs(skew_ms) > _MAX_CLOCK_SKEW_MS and not self._has_warned:
            self._has_warned = True
            hours = skew_ms / 3_600_000
            log.warning("%s is %+.1f hours from now; check --timezone", self._tail.path, hours)

    def _verify_file(self) -> bool:
        """Raise unless the file is a ResourceManager's log. False means it has no line yet."""
        path = self._tail.path
        if path.suffix in ARCHIVE_SUFFIXES:
            raise PhasecastError(
                f"cannot follow the compressed file {path}",
                "give the current log, or omit --follow",
            )
        # Just after a rotation the new file may have no recognizable line.
        rotated = sorted(self._tail.list_rotated_files(), key=lambda file: file.stat().st_mtime)
        if rotated and detect_file_kind(rotated[-1]) == FileKind.YARN_LOG:
            if detect_file_kind(path) in (None, FileKind.YARN_LOG):
                self._parser.is_active = is_active_at_end(rotated[-1])
                return True
        if b"\n" not in read_head(path):
            return False
        return bool(find_input_files([path], [FileKind.YARN_LOG], RecordingMetadata()))
