"""The event-time progress of one source: a host, or the YARN collector."""

from phasecast.schemas.state import StoredState

MAX_LAG_MS = 30_000  # of event time by which a source may trail the median and hold windows open
MAX_HOLD_MS = 15 * 60_000  # of arrival time for which a source that is catching up may do so


class SourceWatermark(StoredState, gc=False):
    """One source. Only its `ClusterWatermark` changes it.

    Attributes:
        index: The source's number in packed samples.
        first_time_ms: The event time of its first message.
        watermark_ms: It has sent everything up to this event time.
        last_time_ms: The greatest event time among its samples.
        last_step_ms: The event time between its last two samples, unless they declare an interval.
        interval_ms: Its sampling interval, or 0 if that is unknown.
        last_arrival_ms: The Kafka timestamp of its latest message.
        final: Whether it has announced the end of its data.
        delay_ms: Arrival time minus watermark, to within `MAX_LAG_MS`.
        catch_up_deadline_ms: It counts as catching up until this arrival time.
    """

    index: int
    first_time_ms: int
    watermark_ms: int = -1
    last_time_ms: int = -1
    last_step_ms: int = 0
    interval_ms: int = 0
    last_arrival_ms: int = 0
    final: bool = False
    delay_ms: int = 0
    catch_up_deadline_ms: int = 0

    def get_idle_deadline_ms(self, idle_timeout_ms: int) -> int:
        """Get the arrival time at which the source turns idle, given `idle_timeout_ms`."""
        if self.final:
            return -1
        return self.last_arrival_ms + max(idle_timeout_ms, min(2 * self.interval_ms, MAX_HOLD_MS))

    def update_delay(self, arrival_ms: int) -> None:
        """Update `delay_ms` at `arrival_ms`. A backlog shrinks it, and clock skew does not."""
        delay_ms = arrival_ms - self.watermark_ms
        if delay_ms <= self.delay_ms - MAX_LAG_MS:
            self.catch_up_deadline_ms = arrival_ms + MAX_LAG_MS
        if abs(delay_ms - self.delay_ms) >= MAX_LAG_MS:
            self.delay_ms = delay_ms
