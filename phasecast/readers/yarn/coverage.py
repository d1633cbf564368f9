"""Past ResourceManager logs as one stream of events, with the time ranges that they cover.

A Progress message starts coverage and a final one ends it. Time is covered while at least one
log is that of the active ResourceManager.
"""

import heapq
import logging
from collections import deque
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from operator import itemgetter
from pathlib import Path

from phasecast.readers import files
from phasecast.readers.local_time import LocalClock
from phasecast.readers.recording import InputFile
from phasecast.readers.yarn.activity import Activity, detect_activity
from phasecast.readers.yarn.log import YarnLogParser, decode_line, has_event_marker, parse_timestamp
from phasecast.readers.yarn.timestamps import find_timestamp
from phasecast.schemas.metrics import Metric, Progress

log = logging.getLogger(__name__)

MAX_ROTATION_GAP_MS = 30_000  # a longer gap between two files may be a missing file
_MAX_ENTRY_LINES = 5_000  # the longest stack trace to search back through
_MIN_LINE_BYTES = len("24/01/31 12:00:00")


class _Boundary(Enum):
    """The start or end of the time in which one log is the active ResourceManager's."""

    START = auto()
    STOP = auto()
    END_OF_FILE = auto()


def read_yarn_logs(logs: Sequence[InputFile], cluster: str) -> Iterator[Metric]:
    """Parse `logs`, rotated or from several ResourceManagers, as the one log of `cluster`."""
    parser = YarnLogParser(cluster)
    active_count = 0
    resume_deadline_ms: int | None = None  # set while coverage has ended but that is not yet sent
    has_coverage = False

    def end_coverage() -> Iterator[Metric]:
        yield from parser.flush()
        yield Progress(cluster=cluster, time_ms=parser.time_ms, final=True)

    for time_ms, entry in heapq.merge(*map(_read_entries, logs), key=itemgetter(0)):
        if isinstance(entry, str):
            if active_count:
                yield from parser.parse_line(time_ms, entry)
        elif entry is _Boundary.START:
            active_count += 1
            if resume_deadline_ms is not None and time_ms > resume_deadline_ms:
                yield from end_coverage()
                has_coverage = False
            if not has_coverage:
                yield Progress(cluster=cluster, time_ms=time_ms - 1)
            resume_deadline_ms, has_coverage = None, True
        else:
            active_count -= 1
            yield from parser.advance_time(time_ms)
            if not active_count:
                is_rotation = entry is _Boundary.END_OF_FILE
                resume_deadline_ms = time_ms + (MAX_ROTATION_GAP_MS if is_rotation else 0)
    if has_coverage:
        yield from end_coverage()


def is_active_at_end(path: Path) -> bool:
    """Return whether the last state that the log at `path` shows is the active one."""
    lines = _LogScanner(path, str(path)).read_marked_lines()
    last_activity = deque(filter(None, map(detect_activity, lines)), maxlen=1)
    return any(activity.is_active for activity in last_activity)


def _read_entries(file: InputFile) -> Iterator[tuple[int, str | _Boundary]]:
    """Yield the event lines that `file` has while it is active, between boundaries."""
    clock = LocalClock(file.metadata.zone)
    is_active = has_events = False
    first_ms = latest_ms = None
    untimed_count = 0
    scanner = _LogScanner(file.path, file.name)
    for line in scanner.read_marked_lines():
        activity = detect_activity(line)
        if is_active and (not line or activity is Activity.STARTING):
            end_ms = max(parse_timestamp(scanner.find_previous_entry(), clock) or 0, latest_ms or 0)
            yield end_ms, _Boundary.STOP if line else _Boundary.END_OF_FILE
            is_active = False
        if not (time_ms := parse_timestamp(line, clock)):
            untimed_count += activity is Activity.ACTIVE
            continue
        if latest_ms is None:
            first_ms = time_ms
        latest_ms = time_ms
        if activity and activity.is_active and not is_active:
            # A rotated file begins in the state that its first such line shows.
            start_ms = first_ms if activity is Activity.ACTIVE else None
            yield start_ms or time_ms, _Boundary.START
            is_active = True
        elif activity is Activity.STOPPED and is_active:
            yield time_ms, _Boundary.STOP
            is_active = False
        if activity:
            first_ms = None
        if is_active or "ApplicationSummary" in line:  # log4j may send these to their own file
            has_events = True
            yield time_ms, line
    if untimed_count:
        log.warning(
            "%s: skipped %d event line(s) with no timestamp such as 2024-01-31 12:00:00,000",
            file.name,
            untimed_count,
        )
    elif not has_events:
        log.warning(
            "skipping %s: it is not a ResourceManager's log, or that one was never active",
            file.name,
        )


class _LogScanner:
    """Selects the few lines of a log that need parsing, and remembers the latest others."""

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._name = path, name
        self._recent_lines: deque[str] = deque(maxlen=_MAX_ENTRY_LINES)
        self._marked_line = ""

    def read_marked_lines(self) -> Iterator[str]:
        """Yield the first timestamped line, each line with an event marker, and "" at the end."""
        blocks = files.limit_line_length(files.read_blocks(self._path), self._name)
        for raw_line in filter(None, files.split_lines(blocks)):
            if len(raw_line) < _MIN_LINE_BYTES:
                continue
            line = decode_line(raw_line)
            if has_event_marker(line) or (not self._marked_line and find_timestamp(line)):
                yield line
                if find_timestamp(line):
                    self._marked_line = line
                    self._recent_lines.clear()
            else:
                self._recent_lines.append(line)
        yield ""

    def find_previous_entry(self) -> str:
        """Return the last line in the log's own layout: diagnostics quote other hosts' logs."""
        layout = _get_layout(self._marked_line)
        entries = (line for line in reversed(self._recent_lines) if _get_layout(line) == layout)
        return next(entries, self._marked_line)


def _get_layout(line: str) -> tuple[int, int] | None:
    match = find_timestamp(line)
    return match.span("date") if match else None
