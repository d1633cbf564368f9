"""A cluster's watermark: how far each source has got in event time, and which windows may close."""

from statistics import median_high

from msgspec import field

from phasecast.processors.keyed_state import STATE_TTL_MS
from phasecast.processors.report_watermark import ReportWatermark
from phasecast.processors.source_watermark import MAX_HOLD_MS, MAX_LAG_MS, SourceWatermark
from phasecast.schemas.metrics import HostSample, Progress
from phasecast.schemas.state import StoredState

YARN = ""  # the source name of the YARN collector; a host name cannot be empty
MAX_HOSTS = 50_000  # in one cluster
MAX_INTERVAL_MS = 86_400_000  # a longer sampling interval counts as unknown
_MEDIAN_UPDATE_INTERVAL_MS = 1_000
_NO_SOURCE = SourceWatermark(-1, 0)


class ClusterWatermark(StoredState, kw_only=True, dict=True):
    """Decides when a cluster's windows close. Nothing else writes its sources.

    Attributes:
        sources: Each source's progress, by host name or `YARN`.
        next_source_index: The index of the next new source.
        last_closed_end_ms: The end of the latest closed window.
        resumed_ms: The arrival time of the first message after all sources were idle.
        median_ms: The median watermark of the active sources, capped at the arrival time.
        next_median_update_ms: The arrival time from which `median_ms` is next computed.
        yarn_gaps: Event-time intervals from a final YARN `Progress` to the next YARN message.
        reports: The progress of task reports. It holds windows open only while no source is
            active, so that a slow master never delays a cluster's labels.
    """

    sources: dict[str, SourceWatermark] = {}
    next_source_index: int = 0
    last_closed_end_ms: int = -1
    resumed_ms: int = 0
    median_ms: int = -1
    next_median_update_ms: int = 0
    yarn_gaps: list[tuple[int, int]] = []
    reports: ReportWatermark = field(default_factory=ReportWatermark)

    def __post_init__(self) -> None:
        # A cache, not state. It avoids a scan of every source after every sample: no window can
        # close until `_lagging_source` reaches `_due_ms`, or the arrival time `_recheck_ms`.
        self._lagging_source = _NO_SOURCE
        self._due_ms = self._recheck_ms = 0
        self._candidates: list[SourceWatermark] = []

    def observe_sample(self, sample: HostSample, arrival_ms: int) -> SourceWatermark | None:
        """Advance a host's watermark to `sample`, which arrived at `arrival_ms`.

        Returns:
            The host's source, or None if the sample is out of order or exceeds `MAX_HOSTS`.
        """
        time_ms = sample.time_ms
        source = self.sources.get(sample.host)
        if source is None or source.final:
            if not (source := self._activate_source(sample.host, time_ms, arrival_ms)):
                return None
        source.last_arrival_ms = arrival_ms
        step_ms = time_ms - source.last_time_ms
        if step_ms <= 0:
            return None

        if not (interval_ms := sample.interval_ms):
            # The shorter of two steps is the interval, since the other may span an outage.
            interval_ms = min(step_ms, source.last_step_ms)
            source.last_step_ms = step_ms if source.last_time_ms >= 0 else 0
        elif interval_ms > step_ms and interval_ms > 4 * step_ms:  # the first test is cheaper
            interval_ms = step_ms  # the declared interval is implausible
        if interval_ms != source.interval_ms:
            source.interval_ms = interval_ms if interval_ms <= MAX_INTERVAL_MS else 0
            if source is self._lagging_source:
                self._recheck_ms = 0
        source.last_time_ms = time_ms
        if time_ms > source.watermark_ms:
            source.watermark_ms = time_ms
        return source

    def rewind_source(self, source: SourceWatermark, time_ms: int) -> None:
        """Move the watermark of `source`, whose clock was set back, to a sample at `time_ms`."""
        source.watermark_ms, self._recheck_ms = time_ms, 0

    def observe_event(self, time_ms: int, arrival_ms: int) -> bool:
        """Advance YARN's watermark to an event at `time_ms`, which arrived at `arrival_ms`.

        Returns:
            Whether the event continues YARN's stream, as opposed to being earlier history.
        """
        source = self._activate_source(YARN, time_ms, arrival_ms)
        assert source, "MAX_HOSTS does not apply to YARN"
        self._advance_source(source, time_ms - 1, arrival_ms)  # events can share a millisecond
        return time_ms >= source.watermark_ms - MAX_LAG_MS

    def observe_progress(self, progress: Progress, arrival_ms: int) -> bool:
        """Apply `progress`, which arrived at `arrival_ms`. False if it exceeds `MAX_HOSTS`."""
        if not (
            source := self._activate_source(progress.host or YARN, progress.time_ms, arrival_ms)
        ):
            return False
        self._advance_source(source, progress.time_ms, arrival_ms)
        source.final = progress.final
        return True

    def has_active_input(self, arrival_ms: int, idle_timeout_ms: int) -> bool:
        """Check whether any source or task report is within `idle_timeout_ms` at `arrival_ms`."""
        has_reports = arrival_ms < self.reports.get_idle_deadline_ms(idle_timeout_ms)
        return has_reports or self.has_active_source(arrival_ms, idle_timeout_ms)

    def has_active_source(self, arrival_ms: int, idle_timeout_ms: int) -> bool:
        """Check whether any source is within `idle_timeout_ms` at `arrival_ms`."""
        sources = self.sources.values()
        return any(arrival_ms < source.get_idle_deadline_ms(idle_timeout_ms) for source in sources)

    def has_yarn_coverage(self, start_ms: int, end_ms: int) -> bool:
        """Check whether YARN reported on any part of the window from `start_ms` to `end_ms`."""
        source = self.sources.get(YARN)
        if not source or source.first_time_ms > end_ms or source.watermark_ms <= start_ms:
            return False
        return not any(first <= start_ms and end_ms < last for first, last in self.yarn_gaps)

    def pop_yarn_gap_ms(self, time_ms: int) -> int:
        """Remove the gaps in YARN's data that end by `time_ms`, and return the longest length."""
        lengths_ms = [last - first for first, last in self.yarn_gaps if last <= time_ms]
        del self.yarn_gaps[: len(lengths_ms)]
        return max(lengths_ms, default=0)

    def needs_check(self, arrival_ms: int) -> bool:
        """Check whether the last result of `is_window_due` may have changed by `arrival_ms`."""
        return arrival_ms >= self._recheck_ms or self._lagging_source.watermark_ms >= self._due_ms

    def invalidate_cache(self) -> None:
        """Make `needs_check` true, because the oldest open window may have changed."""
        self._recheck_ms = 0

    def is_awaiting_sources(self, arrival_ms: int, idle_timeout_ms: int) -> bool:
        """Check whether `arrival_ms` is within `idle_timeout_ms` of the cluster's resumption.

        Sources that have not sent anything yet get that long to do so.
        """
        deadline_ms = self.resumed_ms + idle_timeout_ms
        if arrival_ms >= deadline_ms or not self.has_active_input(arrival_ms, idle_timeout_ms):
            return False
        self._update_median(arrival_ms, idle_timeout_ms)
        self._lagging_source, self._due_ms = _NO_SOURCE, 0
        self._recheck_ms = min(deadline_ms, self.next_median_update_ms)
        return True

    def get_hold_deadline_ms(self, opened_ms: int, window_ms: int) -> int:
        """Get the arrival time by which a `window_ms` window opened at `opened_ms` must close."""
        return max(opened_ms, self.resumed_ms) + MAX_HOLD_MS + window_ms

    def is_window_due(
        self, end_ms: int, arrival_ms: int, idle_timeout_ms: int, deadline_ms: int
    ) -> bool:
        """Check whether every source that can hold a window open has passed its end.

        Args:
            end_ms: The window's end.
            arrival_ms: The current arrival time.
            idle_timeout_ms: The time without a message after which a source is idle.
            deadline_ms: The arrival time from which the window is due regardless.
        """
        self._recheck_ms = 0
        if arrival_ms >= deadline_ms:
            return True
        self._update_median(arrival_ms, idle_timeout_ms)

        def find_lagging_source() -> SourceWatermark | None:
            while self._candidates:
                source = self._candidates[-1]
                is_active = arrival_ms < source.get_idle_deadline_ms(idle_timeout_ms)
                if is_active and self._holds_window(source, end_ms):
                    return source
                self._candidates.pop()
            return None

        if not (source := find_lagging_source()):
            self._candidates = [s for s in self.sources.values() if s.watermark_ms < end_ms]
            if not (source := find_lagging_source()):
                return (
                    self.reports.watermark_ms >= end_ms
                    or arrival_ms >= self.reports.get_idle_deadline_ms(idle_timeout_ms)
                    or self.has_active_source(arrival_ms, idle_timeout_ms)
                )
        self._lagging_source, self._due_ms = source, self._get_due_ms(source, end_ms)
        self._recheck_ms = min(
            source.get_idle_deadline_ms(idle_timeout_ms), deadline_ms, self.next_median_update_ms
        )
        return False

    def mark_closed(self, end_ms: int) -> None:
        """Record that the window ending at `end_ms` has closed."""
        self.last_closed_end_ms = end_ms

    def mark_resumed(self, arrival_ms: int) -> None:
        """Record that a message arrived at `arrival_ms` while every source was idle."""
        self.resumed_ms, self._recheck_ms = arrival_ms, 0

    def finalize_sources(self) -> None:
        """Treat every source as finished, so that all windows are due."""
        for source in self.sources.values():
            source.final = True
        self.reports = ReportWatermark()

    def evict_expired_sources(self, arrival_ms: int) -> None:
        """Remove the sources that have sent nothing for `STATE_TTL_MS` before `arrival_ms`."""
        self.sources = {
            name: source
            for name, source in self.sources.items()
            if arrival_ms - source.last_arrival_ms <= STATE_TTL_MS
        }

    def _activate_source(self, name: str, time_ms: int, arrival_ms: int) -> SourceWatermark | None:
        if (source := self.sources.get(name)) is None:
            if name != YARN and len(self.sources) - (YARN in self.sources) >= MAX_HOSTS:
                return None
            source = self.sources[name] = SourceWatermark(
                self.next_source_index, time_ms, delay_ms=arrival_ms - time_ms
            )
            self.next_source_index += 1
        if name == YARN and source.final and time_ms > source.watermark_ms:
            self.yarn_gaps.append((source.watermark_ms, time_ms))
        source.final = False
        return source

    def _advance_source(self, source: SourceWatermark, time_ms: int, arrival_ms: int) -> None:
        source.last_arrival_ms, source.watermark_ms = arrival_ms, max(source.watermark_ms, time_ms)
        self._recheck_ms = 0

    def _update_median(self, arrival_ms: int, idle_timeout_ms: int) -> None:
        """Refresh `median_ms` and the sources' delays, at most once per interval."""
        if arrival_ms < self.next_median_update_ms:
            return
        watermarks_ms = []
        for source in self.sources.values():
            source.update_delay(arrival_ms)
            if arrival_ms < source.get_idle_deadline_ms(idle_timeout_ms):
                watermarks_ms.append(source.watermark_ms)
        # With the cap, a source whose clock is ahead cannot make punctual ones look late.
        self.median_ms = min(median_high(watermarks_ms or [-1]), arrival_ms)
        self.next_median_update_ms = arrival_ms + _MEDIAN_UPDATE_INTERVAL_MS

    def _get_due_ms(self, source: SourceWatermark, end_ms: int) -> int:
        """Get the watermark at which `source` has no further sample for the window at `end_ms`."""
        return end_ms - source.interval_ms // 2 if self.median_ms >= end_ms else end_ms

    def _holds_window(self, source: SourceWatermark, end_ms: int) -> bool:
        lag_cutoff_ms = self.last_closed_end_ms - MAX_HOLD_MS
        if not lag_cutoff_ms < source.watermark_ms < self._get_due_ms(source, end_ms):
            return False
        is_catching_up = source.catch_up_deadline_ms > self.next_median_update_ms
        next_sample_ms = min(source.watermark_ms + source.interval_ms, end_ms)
        return is_catching_up or next_sample_ms + MAX_LAG_MS >= self.median_ms
