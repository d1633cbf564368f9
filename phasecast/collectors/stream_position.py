"""How far a cluster's stream has advanced, read from its metric and window partitions."""

import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from phasecast.kafka.consumer import read_key_backward
from phasecast.schemas.metrics import Metric, Progress
from phasecast.schemas.results import Window
from phasecast.schemas.serialization import MessageDecoder
from phasecast.schemas.settings import Settings
from phasecast.schemas.topics import get_topic

MAX_CLOCK_SKEW_MS = 60_000
_DEFAULT_WINDOW_MS = 5_000
_MAX_WINDOW_BYTES, _MAX_POSITION_BYTES, _MAX_DUPLICATE_BYTES = 1 << 30, 128 << 20, 512 << 20
_MAX_SETTLED_RECORDS = 256  # the newest ones hold the latest event times and the final watermarks
_JOIN_FRACTION = 0.9  # of grace_s; the rest is the time that a first batch needs to arrive

_metric_decoder: MessageDecoder[Metric] = MessageDecoder(Metric)


class _Interval(Struct, order=True, gc=False):
    """The bounds of a window: `start_ms < time <= end_ms`."""

    end_ms: int
    start_ms: int


@dataclass(frozen=True)
class StreamPosition:
    """What a worker would reject as late, whether or not one has run yet.

    Attributes:
        closed_ms: Windows up to this time are closed, or will close before new input arrives.
        published_ms: The end of the last published window.
        window_ms: The window length.
        source_ms: The latest time from each source whose windows are still open, by host.
        resume_in_s: The time until a stream that has just ended counts as idle. Only from then
            on does a worker wait for several sources to start.
    """

    closed_ms: int
    published_ms: int
    window_ms: int
    source_ms: dict[str | None, int]
    resume_in_s: float


def read_stream_position(settings: Settings, cluster: str, since_ms: int) -> StreamPosition:
    """Read the position of a cluster's stream.

    Args:
        settings: The connection settings, the topic names and `grace_s`.
        cluster: The cluster's name.
        since_ms: The earliest event time of interest.
    """
    window = next(_read_windows(settings, cluster, since_ms), None)
    window_ms = round((settings.window_s or 0) * 1000) or _DEFAULT_WINDOW_MS
    grace_ms, now_ms = settings.grace_s * 1000, time.time() * 1000

    # A session is a run of records with gaps under grace_s. A worker closes no window during the
    # first grace_s of one, unless its sources are final. Earlier sessions' windows are closed.
    session_start_ms, closed_ms, final_arrival_ms, settled_count = now_ms, -1, 0, 0
    source_ms: dict[str | None, int] = {}
    for arrival_ms, messages in _read_metrics(settings, cluster, since_ms, _MAX_POSITION_BYTES):
        if is_in_session := session_start_ms - arrival_ms < grace_ms:
            session_start_ms = arrival_ms
        for message in messages:
            is_heartbeat = isinstance(message, Progress) and not message.final
            if is_heartbeat or message.time_ms > arrival_ms + MAX_CLOCK_SKEW_MS:
                continue
            if not is_in_session:
                closed_ms = max(closed_ms, message.time_ms)
                continue
            host = getattr(message, "host", None)
            source_ms[host] = max(source_ms.get(host, -1), message.time_ms)
            if isinstance(message, Progress):
                final_arrival_ms = max(final_arrival_ms, arrival_ms)
        settled_count += arrival_ms < now_ms - grace_ms
        if settled_count >= _MAX_SETTLED_RECORDS:
            break
    now_ms = time.time() * 1000
    if final_arrival_ms or now_ms - session_start_ms > _JOIN_FRACTION * grace_ms:
        closed_ms, source_ms = max([closed_ms, *source_ms.values()]), {}

    published_ms = window.end_ms if window else -1
    if window:
        window_ms = max(window.end_ms - window.start_ms, 1)
    if closed_ms > published_ms:
        closed_ms += -closed_ms % window_ms
    resume_in_s = min(max(final_arrival_ms + grace_ms - now_ms, 0), grace_ms) / 1000
    return StreamPosition(
        max(closed_ms, published_ms), published_ms, window_ms, source_ms, resume_in_s
    )


class SentMessages:
    """The messages in a cluster's stream that are in a published window, or still wait for one.

    Args:
        settings: The connection settings and the topic names.
        cluster: The cluster's name.
        since_ms: The earliest event time of interest.
    """

    def __init__(self, settings: Settings, cluster: str, since_ms: int) -> None:
        self._windows = sorted(_read_windows(settings, cluster, since_ms))
        self._hashes = {
            hash(message)
            for _, messages in _read_metrics(settings, cluster, since_ms, _MAX_DUPLICATE_BYTES)
            for message in messages
            if message.time_ms >= since_ms
        }

    def __contains__(self, message: Metric) -> bool:
        index = bisect_left(self._windows, _Interval(message.time_ms, -1))
        is_in_gap = index < len(self._windows) and message.time_ms <= self._windows[index].start_ms
        return not is_in_gap and hash(message) in self._hashes


def _read_windows(settings: Settings, cluster: str, since_ms: int) -> Iterator[_Interval]:
    """Read the windows that were published after `since_ms`, newest first."""
    arrival_ms = since_ms - MAX_CLOCK_SKEW_MS
    topic, decode = get_topic(Window), msgspec.json.Decoder(_Interval).decode
    for record in read_key_backward(settings, topic, cluster, arrival_ms, _MAX_WINDOW_BYTES):
        with suppress(ValueError, RecursionError):
            yield decode(record.value() or b"")


def _read_metrics(
    settings: Settings, cluster: str, since_ms: int, max_bytes: int
) -> Iterator[tuple[int, Sequence[Metric]]]:
    """Read the arrival time and the messages of each record since `since_ms`, newest first."""
    topic, arrival_ms = settings.metric_topics[0], since_ms - MAX_CLOCK_SKEW_MS
    for record in read_key_backward(settings, topic, cluster, arrival_ms, max_bytes):
        yield record.timestamp()[1], _metric_decoder.decode(record.value())[0]
