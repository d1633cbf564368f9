"""Splitting an event log into lines, and dispatching each event to its handler."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import msgspec

from phasecast.readers.spark.events import EventHeader
from phasecast.readers.spark.layouts import DamagedLogError, EventLog
from phasecast.readers.spark.tasks import TaskTable
from phasecast.schemas.errors import NotAnEventLogError, PhasecastError

MAX_LINE_BYTES = 64 << 20
MAX_MALFORMED_LINES = 10_000
MAX_SHORT_LINES = 100_000  # in excess of the number of events
_SHORT_LINE_BYTES = 40  # every event of Spark's is longer

_PREFIX = b'{"Event":"'
_TASK_END = b"SparkListenerTaskEnd"
_TASK_END_PREFIX = _PREFIX + _TASK_END + b'"'
_FREQUENT_EVENTS = (b"SparkListenerTaskStart", b"SparkListenerStageSubmitted")
_UNUSED_FIELDS = {  # a long field that no handler reads, and the field that follows it
    b"SparkListenerJobStart": (b',"Stage Infos":', b',"Stage IDs":'),
}
_UNSUPPORTED_FORMATS = (  # the offset of the magic bytes, the bytes, and the format
    (257, b"ustar", "a tar archive"),
    (0, b"PK\x03\x04", "a zip archive in another archive, or with a codec's extension"),
    (0, b"7z\xbc\xaf", "a 7z archive"),
    (0, b"\xfd7zXZ", "compressed with xz"),
    (0, b"BZh", "compressed with bzip2"),
    (0, b"\x28\xb5\x2f\xfd", "compressed twice"),
    (0, b"\x1f\x8b", "compressed twice"),
)

Handlers = Mapping[bytes, tuple[type, Callable[[Any], None]]]


def parse_events(log: EventLog, tasks: TaskTable, handlers: Handlers) -> bool:
    """Read every event, and return whether all parts and lines were intact.

    Args:
        log: The log to read.
        tasks: Receives the task-end events.
        handlers: By event type, the schema to decode and the function that receives the result.
            Events of other types are not decoded.

    Raises:
        NotAnEventLogError: The log is empty, or its first line is not an event.
        PhasecastError: The log can't be read, or exceeds a limit.
    """
    parser = _EventParser(log, tasks, handlers)
    try:
        for text, start in _iterate_blocks(log):
            parser.parse_lines(text, start)
    except DamagedLogError:
        if not parser.event_count:
            raise
        return False
    if not parser.event_count:
        raise NotAnEventLogError(f"{log.path} is empty")
    return not parser.malformed_count


@cache
def get_decoder(schema: Any) -> msgspec.json.Decoder[Any]:
    """Return the decoder for `schema`. It accepts an integer written as 1.0 or "1"."""
    return msgspec.json.Decoder(schema, strict=False)


class _EventParser:
    def __init__(self, log: EventLog, tasks: TaskTable, handlers: Handlers) -> None:
        self.event_count = self.malformed_count = self._short_count = 0
        self._log, self._tasks, self._handlers = log, tasks, handlers
        self._ignored_prefixes = tuple(
            _PREFIX + name + b'"' for name in _FREQUENT_EVENTS if name not in handlers
        )

    def parse_lines(self, text: bytes, start: int) -> None:
        """Parse the terminated lines of `text` from `start`. Most are never copied."""
        add_task, ignored_prefixes = self._tasks.add_event, self._ignored_prefixes
        while (end := text.find(b"\n", start)) >= 0:
            try:
                if text.startswith(_TASK_END_PREFIX, start):
                    add_task(text, start, end)
                    self.event_count += 1
                elif text.startswith(ignored_prefixes, start):
                    self.event_count += 1
                elif end - start < _SHORT_LINE_BYTES:
                    self._parse_short_line(text[start:end])
                else:
                    self._dispatch_event(text, start, end)
                    self.event_count += 1
            except (ValueError, RecursionError) as error:
                self._count_malformed_line(error)
            start = end + 1

    def _parse_short_line(self, line: bytes) -> None:
        self._short_count += 1
        if self._short_count > MAX_SHORT_LINES + self.event_count:
            raise _build_limit_error(self._log, f"{MAX_SHORT_LINES:,} empty or short lines")
        if line.removeprefix(BOM_UTF8).strip():
            self._dispatch_event(line, 0, len(line))

    def _count_malformed_line(self, error: Exception) -> None:
        if not self.event_count:
            raise NotAnEventLogError(f"{self._log.path} is not a Spark event log") from error
        self.malformed_count += 1
        if self.malformed_count > MAX_MALFORMED_LINES:
            limit = f"{MAX_MALFORMED_LINES:,} malformed lines"
            raise _build_limit_error(self._log, limit) from error

    def _dispatch_event(self, text: bytes, start: int, end: int) -> None:
        if text.startswith(_PREFIX, start):
            name = text[start + len(_PREFIX) : text.find(b'"', start + len(_PREFIX), end)]
            if name not in self._handlers:
                return
            line = _trim_event(name, text, start, end)
        else:
            line = text[start:end].removeprefix(BOM_UTF8)
            name = _decode_line(line, EventHeader).event.encode()
        if name == _TASK_END:
            self._tasks.add_event(line, 0, len(line))
        elif name in self._handlers:
            schema, handle_event = self._handlers[name]
            handle_event(_decode_line(line, schema))


def _iterate_blocks(log: EventLog) -> Iterator[tuple[bytes, int]]:
    """Yield each block, and where its first whole line starts. A split line is its own block."""
    fragments: list[bytes] = []
    fragment_bytes = 0
    for index, block in enumerate(log.read_blocks()):
        if not index:
            _check_format(log, block)
        start = block.find(b"\n") + 1
        if fragment_bytes + (start - 1 if start else len(block)) > MAX_LINE_BYTES:
            raise _build_limit_error(log, f"{MAX_LINE_BYTES >> 20} MiB in one line")
        if start:
            yield b"".join([*fragments, block[:start]]), 0
            yield block, start
            fragments, fragment_bytes = [], 0
        fragments.append(block[block.rfind(b"\n") + 1 :])
        fragment_bytes += len(fragments[-1])


def _check_format(log: EventLog, head: bytes) -> None:
    if head.removeprefix(BOM_UTF8).lstrip()[:1] in b"{":
        return
    for offset, magic, description in _UNSUPPORTED_FORMATS:
        if head.startswith(magic, offset):
            raise PhasecastError(f"{log.path} is {description}", "extract it first")
    raise NotAnEventLogError(f"{log.path} is not a Spark event log")


def _trim_event(name: bytes, text: bytes, start: int, end: int) -> bytes:
    if keys := _UNUSED_FIELDS.get(name):
        skip_start, skip_end = text.find(keys[0], start, end), text.rfind(keys[1], start, end)
        if 0 < skip_start < skip_end:
            return text[start:skip_start] + text[skip_end:end]
    return text[start:end]


def _decode_line(line: bytes, schema: type) -> Any:
    try:
        return get_decoder(schema).decode(line)
    except ValueError:  # before 3.0, Spark wrote the JVM's default charset
        return get_decoder(schema).decode(line.decode(errors="replace"))


def _build_limit_error(log: EventLog, limit: str) -> PhasecastError:
    return PhasecastError(f"{log.path} exceeds the limit of {limit}")
