"""Validation of history before it is sent: it must give its results, or fail with the reason."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from phasecast.collectors.positions import get_current_time_ms
from phasecast.collectors.stream_position import (
    MAX_CLOCK_SKEW_MS,
    SentMessages,
    read_stream_position,
)
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import HostSample, Metric, Progress
from phasecast.schemas.settings import Settings
from phasecast.schemas.units import format_utc_time

log = logging.getLogger(__name__)

# Reading this many takes about two seconds, so collectors started together still start together.
MAX_READ_AHEAD_MESSAGES = 100_000
_RESUME_MARGIN_S = 0.1


def validate_history(
    batches: Iterable[Sequence[Metric]], settings: Settings, has_peers: bool
) -> Iterator[Sequence[Metric]]:
    """Yield what the cluster's stream does not have yet, or raise if a worker would reject it.

    Args:
        batches: One cluster's messages in event-time order.
        settings: The connection settings, the topic names and `grace_s`.
        has_peers: Whether other collectors may be sending the same period.
    """
    batches = map(_reject_future_times, batches)
    head: list[Sequence[Metric]] = []
    head_count = 0
    while head_count < MAX_READ_AHEAD_MESSAGES and (batch := next(batches, None)) is not None:
        head.append(batch)
        head_count += len(batch)
    if not (first := next(chain.from_iterable(head), None)):
        return
    history = _HistoryFilter(settings, first.cluster, first.time_ms, has_peers)
    yield from filter(None, list(map(history.filter_batch, head)))
    yield from filter(None, map(history.filter_batch, batches))
    yield history.finish()


class _HistoryFilter:
    """Compares history that begins at `start_ms` with the position of its cluster's stream."""

    def __init__(self, settings: Settings, cluster: str, start_ms: int, has_peers: bool) -> None:
        self._settings, self._cluster, self._start_ms = settings, cluster, start_ms
        self._position = read_stream_position(settings, cluster, start_ms)
        if has_peers and self._position.resume_in_s:
            time.sleep(self._position.resume_in_s + _RESUME_MARGIN_S)
            self._position = read_stream_position(settings, cluster, start_ms)
        self._new_count = self._duplicate_count = self._late_count = self._backward_count = 0
        self._end_ms = -1
        self._host_ms: dict[str, int] = {}
        self._pending: list[Metric] = []

    def filter_batch(self, batch: Sequence[Metric]) -> list[Metric]:
        """Drop the duplicates from `batch`. Nothing is returned before the first new message."""
        position, accepted = self._position, self._pending
        for message in batch:
            host = message.host if isinstance(message, HostSample | Progress) else None
            reached_ms = max(position.closed_ms, position.source_ms.get(host, -1))
            if isinstance(message, Progress):
                if message.final or message.time_ms > reached_ms:
                    accepted.append(message)
                continue
            self._end_ms = max(self._end_ms, message.time_ms)
            if host:
                self._backward_count += message.time_ms < self._host_ms.get(host, -1)
                self._host_ms[host] = max(message.time_ms, self._host_ms.get(host, -1))
            if message.time_ms > reached_ms:
                self._new_count += 1
            elif message in self._sent_messages:
                self._duplicate_count += 1
                continue
            elif reached_ms - message.time_ms < self._get_window_ms(message):
                self._late_count += 1  # the previous history ended within this window
            else:
                raise self._build_late_error(message.time_ms, reached_ms)
            accepted.append(message)
        if not self._new_count:
            return []
        self._pending = []
        return accepted

    def finish(self) -> list[Metric]:
        """Report what was not new, and return the watermarks that are still to be sent."""
        if self._late_count and not self._new_count:
            reached_ms = max([self._position.closed_ms, *self._position.source_ms.values()])
            raise self._build_late_error(self._start_ms, reached_ms)
        if self._late_count:
            log.warning(
                "%d message(s) belong to the last window of the previous history, which is closed",
                self._late_count,
            )
        if self._backward_count:
            log.warning(
                "%d sample(s) are earlier than one before them, so the host's clock was set back; "
                "workers dead-letter those whose window has closed",
                self._backward_count,
            )
        if self._duplicate_count and not self._new_count:
            if self._end_ms <= self._position.published_ms:
                log.info("this history was sent before: its results already exist")
                return []
            log.info("this history was sent before: its results already exist, or await a worker")
        elif self._duplicate_count:
            log.info("skipped %d message(s) that were sent before", self._duplicate_count)
        return self._pending

    @cached_property
    def _sent_messages(self) -> SentMessages:
        return SentMessages(self._settings, self._cluster, self._start_ms)

    def _get_window_ms(self, message: Metric) -> int:
        """Get the length of the window of `message`. Workers widen it to the sampling interval."""
        return max(self._position.window_ms, getattr(message, "interval_ms", None) or 0)

    def _build_late_error(self, time_ms: int, reached_ms: int) -> PhasecastError:
        return PhasecastError(
            f"this history has data for {format_utc_time(time_ms)}, but the stream of cluster "
            f"{self._cluster!r} is already at {format_utc_time(reached_ms)}, and closed windows "
            "are never reopened",
            "send all of the period's files with `phasecast collect recording` under another "
            "--cluster name, or label them with `phasecast replay`",
        )


def _reject_future_times(batch: Sequence[Metric]) -> Sequence[Metric]:
    now_ms = get_current_time_ms()
    latest_ms = max((message.time_ms for message in batch), default=0)
    if latest_ms > now_ms + MAX_CLOCK_SKEW_MS:
        raise PhasecastError(
            f"this history has data for {format_utc_time(latest_ms)}, which is in the future: "
            f"the time is {format_utc_time(now_ms)}",
            "set --timezone to the zone in which the files were written, and check the clocks",
        )
    return batch
