"""What the hosts have transferred since an application's first worker started.

A Spark job reads a shuffle only after writing one, which may be many windows earlier.
"""

from collections.abc import Mapping
from operator import attrgetter

from phasecast.features.yarn_app import OTHER_FRAMEWORK
from phasecast.features.yarn_state import YarnState

_RATE_BY_TOTAL = {
    "net_read_bytes": "net_read_bytes_per_s",
    "disk_write_bytes": "disk_write_bytes_per_s",
    "net_peak_s": "net_of_peak",
    "disk_write_peak_s": "disk_write_of_peak",
}


class TransferTotals:
    """The totals of the applications that `state` has at `end_ms`, whatever happens to it later."""

    def __init__(self, state: YarnState, end_ms: int) -> None:
        apps = [app for app in state.apps.values() if app.get_framework(end_ms) != OTHER_FRAMEWORK]
        apps.sort(key=attrgetter("started_ms"))
        spark_apps = [app for app in apps if app.get_framework(end_ms) == "spark"]
        self._working_totals = [app.transferred_bytes for app in apps if app.first_worker_ms]
        self._selected_apps = {"newest": apps[-1:], "spark": spark_apps[:1]}

    def add_window(self, host_values: Mapping[str, float], window_ms: int) -> dict[str, float]:
        """Add the rates in `host_values` over `window_ms`, and return the totals as features."""
        for name, rate_name in _RATE_BY_TOTAL.items():
            if (rate := host_values.get(rate_name)) is not None:
                for totals in self._working_totals:
                    totals[name] = totals.get(name, 0) + rate * (window_ms / 1000)
        return {
            f"{prefix}_{name}": total
            for prefix, apps in self._selected_apps.items()
            for app in apps
            for name, total in app.transferred_bytes.items()
        }
