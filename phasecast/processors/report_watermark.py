"""The event-time progress of a cluster's task reports, from any number of collectors."""

from phasecast.features.yarn_state import MAX_APPS
from phasecast.schemas.metrics import TaskReport
from phasecast.schemas.state import StoredState


class ReportWatermark(StoredState):
    """Replaces the `Progress` messages that driver collectors do not send.

    Attributes:
        watermark_ms: The time just before the latest report.
        arrivals_ms: The arrival time of each unfinished application's latest report, ascending.
    """

    watermark_ms: int = -1
    arrivals_ms: dict[str, int] = {}

    def observe_report(self, report: TaskReport, arrival_ms: int) -> None:
        """Advance to `report`, but not past `arrival_ms`, since its clock may be ahead."""
        self.watermark_ms = max(self.watermark_ms, min(report.time_ms, arrival_ms) - 1)
        self.arrivals_ms.pop(report.app, None)
        if report.unavailable != "finished":
            self.arrivals_ms[report.app] = arrival_ms
        if len(self.arrivals_ms) > MAX_APPS:
            self.arrivals_ms = dict(list(self.arrivals_ms.items())[MAX_APPS // 2 :])

    def get_idle_deadline_ms(self, idle_timeout_ms: int) -> int:
        """Get the arrival time at which all reports are `idle_timeout_ms` old, or -1 if none."""
        if not self.arrivals_ms:
            return -1
        return next(reversed(self.arrivals_ms.values())) + idle_timeout_ms

    def evict_applications(self, cutoff_ms: int) -> None:
        """Remove the applications whose latest report arrived at or before `cutoff_ms`."""
        self.arrivals_ms = {app: ms for app, ms in self.arrivals_ms.items() if ms > cutoff_ms}
