"""The window processor: metrics in, observation windows and per-application aggregates out."""

from collections.abc import Iterator, Sequence

from phasecast.features.applications import APP_TIMEOUT_MS
from phasecast.features.host import compute_host_features
from phasecast.features.packed_samples import SAMPLE_COLUMNS, pack_sample
from phasecast.features.yarn_state import MAX_APPS
from phasecast.processors import rejections
from phasecast.processors.base import PendingOutput, Processor
from phasecast.processors.batching import BatchFunction
from phasecast.processors.deduplication import hash_event, hash_samples
from phasecast.processors.migrations import migrate_window_v1
from phasecast.processors.panes import PaneBuffer, compute_end_ms
from phasecast.processors.snapshots import Columns, SnapshotSchema, remap_columns
from phasecast.processors.watermarks import MAX_HOSTS
from phasecast.processors.window_state import WindowState
from phasecast.schemas.metrics import (
    EPOCH_SECONDS,
    HostSample,
    Metric,
    Progress,
    TaskReport,
    YarnMetric,
)

MAX_AHEAD_MS = 15 * 60_000  # of event time over arrival time
MAX_CLUSTERS = 20_000  # in one partition
MAX_BUFFERED_MESSAGES = 750_000  # in one cluster's open windows
MAX_REPORT_DELAY_MS = 30_000  # a report this late for its window counts in the next open one
_EPOCH_SECONDS_START, _EPOCH_SECONDS_END = EPOCH_SECONDS.start, EPOCH_SECONDS.stop
_MAX_BATCH_BYTES = 1 << 17  # of samples, whose features are computed together


class WindowProcessor(Processor[Metric, WindowState]):
    """Aggregates metrics into tumbling event-time windows.

    Args:
        window_ms: The window length. Windows widen to the hosts' sampling interval.
        idle_timeout_ms: The arrival time without a message after which a source stops holding
            windows open: the `grace_s` setting.
    """

    def __init__(self, window_ms: int, idle_timeout_ms: int) -> None:
        columns = {"samples": SAMPLE_COLUMNS}
        super().__init__(SnapshotSchema(WindowState, [migrate_window_v1], columns))
        self.window_ms = window_ms
        self._idle_timeout_ms = idle_timeout_ms
        self._host_features = BatchFunction(compute_host_features, _MAX_BATCH_BYTES)

    def submit_messages(self, messages: Sequence[Metric], arrival_ms: int) -> list[PendingOutput]:
        """Buffer `messages`, received at `arrival_ms`, and close the windows that are then due."""
        outputs: list[PendingOutput] = []
        cluster = messages[0].cluster
        if arrival_ms >= self._store.next_eviction_ms:
            outputs += self._evict_expired_state(arrival_ms)
        state = self._store.states.get(cluster)
        if state is None or arrival_ms - state.last_arrival_ms >= self._idle_timeout_ms:
            if not (state := self._resume_cluster(cluster, arrival_ms, outputs)):
                return outputs + [rejections.reject_cluster(m, MAX_CLUSTERS) for m in messages]
        state.last_arrival_ms = arrival_ms
        watermark, buffer = state.watermark, state.buffer

        for message in messages:
            time_ms = message.time_ms
            if time_ms > arrival_ms and time_ms - arrival_ms > MAX_AHEAD_MS:
                outputs.append(rejections.reject_future(message, arrival_ms))
            elif _EPOCH_SECONDS_END > time_ms >= _EPOCH_SECONDS_START:
                outputs.append(rejections.reject_epoch_seconds(message))
            elif type(message) is HostSample:  # the hot path
                source = watermark.observe_sample(message, arrival_ms)
                if source is None or time_ms <= watermark.last_closed_end_ms:
                    outputs += self._add_irregular_sample(state, message, arrival_ms)
                elif buffer.add_sample(
                    time_ms, pack_sample(source.index, source.interval_ms, message), arrival_ms
                ):
                    watermark.invalidate_cache()
            elif isinstance(message, Progress):
                if message.tasks:
                    state.end_reports(message, arrival_ms)
                elif not watermark.observe_progress(message, arrival_ms):
                    outputs.append(rejections.reject_host(message, MAX_HOSTS))
            elif isinstance(message, TaskReport):
                outputs += self._add_report(state, message, arrival_ms)
            elif not isinstance(message, HostSample):
                outputs += self._add_event(state, message, arrival_ms)

        if watermark.needs_check(arrival_ms) or buffer.message_count > MAX_BUFFERED_MESSAGES:
            outputs += self._close_due_windows(cluster, state, arrival_ms, await_sources=True)
        return outputs

    def _adapt_state(self, state: WindowState, stored_columns: Columns) -> None:
        for pane in state.buffer.panes.values():
            pane.samples[:] = remap_columns(pane.samples, stored_columns["samples"], SAMPLE_COLUMNS)
        if state.buffer.pane_ms != self.window_ms:
            state.buffer.resize_panes(self.window_ms)

    def _add_irregular_sample(
        self, state: WindowState, sample: HostSample, arrival_ms: int
    ) -> list[PendingOutput]:
        """Handle a `sample` that is late, out of order, a duplicate, or over the host limit."""
        watermark, time_ms = state.watermark, sample.time_ms
        if not (source := watermark.sources.get(sample.host)):
            return [rejections.reject_host(sample, MAX_HOSTS)]
        row = pack_sample(source.index, source.interval_ms, sample)
        if time_ms <= watermark.last_closed_end_ms:
            if not state.duplicates.has_fingerprint(time_ms, hash_samples(row)):
                return [rejections.reject_late(sample, watermark.last_closed_end_ms)]
        elif not state.buffer.has_sample(time_ms, row):
            state.buffer.add_sample(time_ms, row, arrival_ms)
            watermark.rewind_source(source, time_ms)
            return []
        self.counts["resent"] += 1
        return []

    def _add_event(
        self, state: WindowState, event: YarnMetric, arrival_ms: int
    ) -> list[PendingOutput]:
        watermark = state.watermark
        continues_stream = watermark.observe_event(event.time_ms, arrival_ms)
        if event.time_ms > watermark.last_closed_end_ms:
            if state.buffer.add_event(event, arrival_ms):
                return []
        elif not state.duplicates.has_fingerprint(event.time_ms, hash_event(event)):
            # It is too late for its window, but it may still change what is running.
            if continues_stream or state.yarn.is_ended_by(event):
                state.reset_yarn_after_gap(event.time_ms)
                state.yarn.apply_late_event(event)
            return [rejections.reject_late(event, watermark.last_closed_end_ms)]
        self.counts["resent"] += 1
        return []

    def _add_report(
        self, state: WindowState, report: TaskReport, arrival_ms: int
    ) -> list[PendingOutput]:
        closed_end_ms, time_ms = state.watermark.last_closed_end_ms, report.time_ms
        if time_ms > closed_end_ms or not state.duplicates.has_fingerprint(
            time_ms, hash_event(report)
        ):
            if time_ms < closed_end_ms - MAX_REPORT_DELAY_MS:
                return [rejections.reject_late(report, closed_end_ms)]
            if not state.applications.has_capacity_for(report.app):
                return [rejections.reject_application(report, MAX_APPS)]
            if state.buffer.add_event(report, arrival_ms, closed_end_ms + 1):
                state.watermark.reports.observe_report(report, arrival_ms)
                state.watermark.invalidate_cache()
                return []
        self.counts["resent"] += 1
        return []

    def _resume_cluster(
        self, cluster: str, arrival_ms: int, outputs: list[PendingOutput]
    ) -> WindowState | None:
        """Get the state of a new or recently silent `cluster`, or None past `MAX_CLUSTERS`."""
        states = self._store.states
        if (state := states.get(cluster)) is None:
            if len(states) >= MAX_CLUSTERS:
                return None
            buffer = PaneBuffer(pane_ms=self.window_ms, window_ms=self.window_ms)
            state = states[cluster] = WindowState(buffer=buffer)
        if not state.watermark.has_active_input(arrival_ms, self._idle_timeout_ms):
            # Close the windows that were due at the last arrival, then await the other sources.
            outputs += self._close_due_windows(cluster, state, state.last_arrival_ms)
            state.watermark.mark_resumed(arrival_ms)
        return state

    def _evict_expired_state(self, arrival_ms: int) -> Iterator[PendingOutput]:
        for cluster, state in self._store.evict_expired_keys(arrival_ms).items():
            state.watermark.finalize_sources()
            yield from self._close_due_windows(cluster, state, state.last_arrival_ms)
        for cluster, state in self._store.states.items():
            watermark, last_arrival_ms = state.watermark, state.last_arrival_ms
            watermark.evict_expired_sources(arrival_ms)
            if (
                watermark.reports.arrivals_ms
                and arrival_ms - last_arrival_ms >= APP_TIMEOUT_MS
                and not watermark.has_active_source(last_arrival_ms, self._idle_timeout_ms)
            ):  # only drivers reported, so no other message will close their last window
                time_ms = watermark.reports.watermark_ms + 1
                progress = Progress(cluster=cluster, time_ms=time_ms, final=True, tasks=True)
                state.end_reports(progress, last_arrival_ms)
                yield from self._close_due_windows(cluster, state, last_arrival_ms)
            elif watermark.reports.arrivals_ms:
                watermark.reports.evict_applications(last_arrival_ms - APP_TIMEOUT_MS)

    def _close_due_windows(
        self, cluster: str, state: WindowState, arrival_ms: int, await_sources: bool = False
    ) -> Iterator[PendingOutput]:
        watermark, buffer, timeout_ms = state.watermark, state.buffer, self._idle_timeout_ms
        watermark.invalidate_cache()
        for pane_end_ms in buffer.iterate_pane_ends():
            is_full = buffer.message_count > MAX_BUFFERED_MESSAGES
            opened_ms = buffer.get_first_opened_ms()
            deadline_ms = watermark.get_hold_deadline_ms(opened_ms, buffer.window_ms)
            if not is_full and (
                (await_sources and watermark.is_awaiting_sources(arrival_ms, timeout_ms))
                or not watermark.is_window_due(pane_end_ms, arrival_ms, timeout_ms, deadline_ms)
            ):
                return
            window_ms = buffer.compute_window_ms(pane_end_ms)
            end_ms = compute_end_ms(pane_end_ms, window_ms)
            if not (
                is_full
                or end_ms == pane_end_ms
                or watermark.is_window_due(end_ms, arrival_ms, timeout_ms, deadline_ms + window_ms)
            ):
                watermark.invalidate_cache()  # any further sample may change `window_ms`
                return
            yield from state.close_window(cluster, end_ms, window_ms, self._host_features)
