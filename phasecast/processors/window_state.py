"""One cluster's state in the window processor, and the results of closing one of its windows."""

from msgspec import field

from phasecast.features.applications import ApplicationTracker
from phasecast.features.host import HostFeatures
from phasecast.features.load_range import LoadRange
from phasecast.features.transfers import TransferTotals
from phasecast.features.yarn import FeatureValues, compute_yarn_features
from phasecast.features.yarn_state import YarnState
from phasecast.processors.app_windows import build_app_windows
from phasecast.processors.base import PendingOutput
from phasecast.processors.batching import BatchFunction
from phasecast.processors.deduplication import DuplicateFilter
from phasecast.processors.keyed_state import ClusterState
from phasecast.processors.panes import Event, PaneBuffer
from phasecast.processors.watermarks import ClusterWatermark
from phasecast.schemas.features import Features
from phasecast.schemas.metrics import Progress, YarnMetric
from phasecast.schemas.results import SampleStatistics, Window, build_result_id

_MAX_YARN_GAP_MS = 60_000  # after a longer gap in YARN's data, the known applications are stale


class WindowState(ClusterState, kw_only=True, gc=False):
    """One cluster's state.

    Attributes:
        buffer: The input of its open windows.
        watermark: The progress of its sources.
        load: Its recent peak loads.
        yarn: YARN's applications, as of the latest closed window.
        applications: Those and the ones that only drivers report, with their task state.
        duplicates: The fingerprints of the input of its latest closed windows.
    """

    buffer: PaneBuffer
    watermark: ClusterWatermark = field(default_factory=ClusterWatermark)
    load: LoadRange = field(default_factory=LoadRange)
    yarn: YarnState = field(default_factory=YarnState)
    applications: ApplicationTracker = field(default_factory=ApplicationTracker)
    duplicates: DuplicateFilter = field(default_factory=DuplicateFilter)

    def close_window(
        self,
        cluster: str,
        end_ms: int,
        window_ms: int,
        host_features: BatchFunction[bytes, HostFeatures],
    ) -> list[PendingOutput]:
        """Close the oldest window, and return it with its application aggregates.

        What depends on the host features is deferred. That is `load` and the transfer totals,
        which no other code uses.

        Args:
            cluster: The cluster's name.
            end_ms: The window's end.
            window_ms: Its length.
            host_features: Aggregates its samples.
        """
        samples, events = self.buffer.pop_window(end_ms, window_ms)
        start_ms = max(end_ms - window_ms, self.watermark.last_closed_end_ms, 0)
        self.watermark.mark_closed(end_ms)
        self.duplicates.add_window(end_ms, samples, events)
        get_host_features = host_features.submit(samples, len(samples))
        yarn_values, yarn_statistics = self._advance_yarn(events, start_ms, end_ms)
        transfers = TransferTotals(self.yarn, end_ms) if yarn_values else None
        aggregates, activity = self.applications.aggregate_window(
            self.yarn, bool(yarn_values), events, (start_ms, end_ms)
        )

        def build_window() -> list[Window]:
            host_count, values, statistics, working = get_host_features()
            values |= self.load.compute_features(working, start_ms, end_ms)
            if transfers:
                values |= transfers.add_window(values, end_ms - start_ms)
            window = Window(
                cluster=cluster,
                id=build_result_id(cluster, "window", end_ms),
                start_ms=start_ms,
                end_ms=end_ms,
                hosts=host_count,
                features=Features(**values, **yarn_values),
                spreads=statistics | yarn_statistics,
                activity=activity,
            )
            return [window]

        return [build_window, *build_app_windows(cluster, (start_ms, end_ms), aggregates)]

    def end_reports(self, progress: Progress, arrival_ms: int) -> None:
        """End the task reports if `progress`, which arrived at `arrival_ms`, is final."""
        if not progress.final:
            return
        self.watermark.reports.evict_applications(arrival_ms)
        self.watermark.invalidate_cache()
        closed_end_ms = self.watermark.last_closed_end_ms
        if progress.time_ms > closed_end_ms or any(
            not app.is_on_yarn for app in self.applications.apps.values()
        ):
            self.buffer.add_event(progress, arrival_ms, closed_end_ms + 1)

    def reset_yarn_after_gap(self, time_ms: int) -> None:
        """Discard YARN's applications if a long gap in its data ends by `time_ms`."""
        if self.watermark.pop_yarn_gap_ms(time_ms) > _MAX_YARN_GAP_MS:
            self.yarn = YarnState()

    def _advance_yarn(
        self, events: list[Event], start_ms: int, end_ms: int
    ) -> tuple[FeatureValues, dict[str, SampleStatistics]]:
        yarn_events = [event for event in events if isinstance(event, YarnMetric)]
        if not (yarn_events or self.watermark.has_yarn_coverage(start_ms, end_ms)):
            return {}, {}
        self.reset_yarn_after_gap(end_ms)
        return compute_yarn_features(self.yarn, yarn_events, start_ms, end_ms)
