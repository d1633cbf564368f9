"""The samples and events of a cluster's open windows.

They are buffered in panes of the configured window length. Where hosts are sampled less often
than that, several panes close as one wider window.
"""

from collections.abc import Iterator
from math import ceil

from msgspec import field

from phasecast.features import packed_samples
from phasecast.schemas.metrics import (
    AppEvent,
    ContainerEvent,
    Progress,
    TaskReport,
    YarnMetric,
)
from phasecast.schemas.state import StoredState

_INTERVAL_TOLERANCE = 0.2  # of a pane; nmon's 5 s interval is sometimes 6 s

Event = YarnMetric | TaskReport | Progress  # the only buffered `Progress` is the end of reports


class Pane(StoredState, dict=True):
    """The input for one interval of event time.

    Attributes:
        opened_ms: The arrival time of its first message.
        samples: Host samples, packed as `packed_samples.SAMPLE_COLUMNS`.
        events: YARN messages and task reports, by a key that their duplicates share.
    """

    opened_ms: int
    samples: bytearray = field(default_factory=bytearray)
    events: dict[str, Event] = {}

    def __post_init__(self) -> None:
        # A cache, not state. `has_row` extends it, so samples that arrive in order cost nothing.
        self._row_keys: set[bytes] = set()
        self._indexed_bytes = 0

    def has_row(self, row: bytes) -> bool:
        """Check whether `samples` holds the packed `row`, with any sampling interval."""
        self._row_keys.update(
            packed_samples.strip_interval(
                bytes(self.samples[start : start + packed_samples.ROW_BYTES])
            )
            for start in range(self._indexed_bytes, len(self.samples), packed_samples.ROW_BYTES)
        )
        self._indexed_bytes = len(self.samples)
        return packed_samples.strip_interval(row) in self._row_keys


class PaneBuffer(StoredState, kw_only=True, gc=False):
    """The open panes of one cluster.

    Attributes:
        pane_ms: The length of a pane.
        window_ms: The length of the latest closed window, a multiple of `pane_ms`.
        panes: The panes by end time, in the order in which they opened.
        message_count: The number of samples, events and reported stages in all panes.
    """

    pane_ms: int
    window_ms: int
    panes: dict[int, Pane] = {}
    message_count: int = 0

    def add_sample(self, time_ms: int, row: bytes, arrival_ms: int) -> bool:
        """Buffer a host sample, and return whether that opened a pane.

        Args:
            time_ms: The sample's event time.
            row: The packed sample.
            arrival_ms: Its Kafka timestamp.
        """
        self.message_count += 1
        pane = self.panes.get(time_ms + -time_ms % self.pane_ms)  # `compute_end_ms`, inlined
        if pane is None:
            self._open_pane(time_ms, arrival_ms).samples += row
            return True
        pane.samples += row
        return False

    def has_sample(self, time_ms: int, row: bytes) -> bool:
        """Check whether the sample at `time_ms` that is packed as `row` is already buffered."""
        pane = self.panes.get(compute_end_ms(time_ms, self.pane_ms))
        return pane is not None and pane.has_row(row)

    def add_event(self, event: Event, arrival_ms: int, min_time_ms: int = 0) -> bool:
        """Buffer an event, and return False if it is a duplicate.

        Args:
            event: The event.
            arrival_ms: Its Kafka timestamp.
            min_time_ms: An earlier event goes into the pane that covers this time.
        """
        pane = self._open_pane(max(event.time_ms, min_time_ms), arrival_ms)
        key = build_event_key(event)
        if key in pane.events:
            return False
        pane.events[key] = event
        self.message_count += _count_messages(event)
        return True

    def iterate_pane_ends(self) -> Iterator[int]:
        """Yield the end of each pane, oldest first. The caller may pop panes in between."""
        if self.panes:
            yield min(self.panes)  # usually it is not due, which saves the sort
        yield from (end_ms for end_ms in sorted(self.panes) if end_ms in self.panes)

    def get_first_opened_ms(self) -> int:
        """Get the arrival time of the pane that has been open longest."""
        return next(iter(self.panes.values())).opened_ms

    def compute_window_ms(self, pane_end_ms: int) -> int:
        """Compute the length of the window that starts with the pane ending at `pane_end_ms`.

        A window widens only as far as the median interval of all the samples that it would then
        hold, so a few samples with a long interval cannot widen it.
        """
        if not (samples := self.panes[pane_end_ms].samples):
            return self.window_ms
        window_ms = self._round_interval_ms(samples)
        if window_ms == self.pane_ms:
            return window_ms
        end_ms = compute_end_ms(pane_end_ms, window_ms)
        all_samples = b"".join(pane.samples for end, pane in self.panes.items() if end <= end_ms)
        return min(window_ms, self._round_interval_ms(all_samples))

    def pop_window(self, end_ms: int, window_ms: int) -> tuple[bytes, list[Event]]:
        """Remove the samples and events of the oldest window, `window_ms` long, up to `end_ms`."""
        pane_ends = range(end_ms - window_ms + self.pane_ms, end_ms + 1, self.pane_ms)
        panes = [self.panes.pop(pane_end) for pane_end in pane_ends if pane_end in self.panes]
        self.window_ms = window_ms
        events = [event for pane in panes for event in pane.events.values()]
        samples = b"".join(pane.samples for pane in panes)
        self.message_count -= len(samples) // packed_samples.ROW_BYTES + sum(
            map(_count_messages, events)
        )
        return samples, events

    def resize_panes(self, pane_ms: int) -> None:
        """Redistribute the buffered input into panes of length `pane_ms`."""
        old_panes, self.panes, self.message_count = self.panes, {}, 0
        old_pane_ms, self.pane_ms, self.window_ms = self.pane_ms, pane_ms, pane_ms
        for end_ms, pane in sorted(old_panes.items()):
            for row in packed_samples.unpack_samples(pane.samples):
                self.add_sample(int(row[packed_samples.TIME_COLUMN]), row.tobytes(), pane.opened_ms)
            for event in pane.events.values():
                self.add_event(event, pane.opened_ms, end_ms - old_pane_ms + 1)

    def _round_interval_ms(self, samples: bytes | bytearray) -> int:
        pane_count = ceil(
            packed_samples.get_median_interval_ms(samples) / self.pane_ms - _INTERVAL_TOLERANCE
        )
        return max(pane_count, 1) * self.pane_ms

    def _open_pane(self, time_ms: int, arrival_ms: int) -> Pane:
        return self.panes.setdefault(compute_end_ms(time_ms, self.pane_ms), Pane(arrival_ms))


def compute_end_ms(time_ms: int, length_ms: int) -> int:
    """Compute the end of the pane or window of `length_ms` that contains `time_ms`."""
    return time_ms + -time_ms % length_ms


def build_event_key(event: Event) -> str:
    """Build a key that `event` shares only with its duplicates, among the events of a pane."""
    if isinstance(event, ContainerEvent):
        return f"{event.container} {event.event}"
    if isinstance(event, TaskReport):
        return f"{event.app} {event.unavailable} {event.time_ms}"
    if isinstance(event, Progress):
        return "final"
    return f"{event.app} {event.event}" if isinstance(event, AppEvent) else str(event.time_ms)


def _count_messages(event: Event) -> int:
    return 1 + len(event.stages or ()) if isinstance(event, TaskReport) else 1
