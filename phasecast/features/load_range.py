"""The working hosts' load relative to the cluster's own recent peak, whatever its hardware."""

from collections.abc import Mapping

from phasecast.schemas.state import StoredState

PEAK_HALF_LIFE_MS = 15 * 60_000
# The working hosts of an idle cluster stay below both. A job that waits on its driver can stay
# below the first.
MAX_QUIET_PCT, MAX_QUIET_NET_BYTES_PER_S = 15, 1e6  # CPU plus I/O wait; reads plus writes

_RELATIVE_FEATURES = {  # feature: (its value's source, the source of the peak that divides it)
    "cpu_of_peak": ("cpu_pct", "cpu_pct"),
    "net_of_peak": ("net_bytes_per_s", "net_bytes_per_s"),
    "last_net_of_peak": ("last_net_read_bytes_per_s", "net_read_bytes_per_s"),
    "disk_read_of_peak": ("disk_read_bytes_per_s", "disk_read_bytes_per_s"),
    "disk_write_of_peak": ("disk_write_bytes_per_s", "disk_write_bytes_per_s"),
    "last_disk_write_of_peak": ("last_disk_write_bytes_per_s", "disk_write_bytes_per_s"),
}
_PEAK_SOURCES = tuple(dict.fromkeys(source for _, source in _RELATIVE_FEATURES.values()))
_ABSOLUTE_FEATURES = ("cpu_pct", "iowait_pct", "first_cpu_pct", "last_cpu_pct", "lowest_cpu_pct")
_MAX_RATIO = 10  # of one raw sample to the peak of the window means


class LoadRange(StoredState, kw_only=True, gc=False):
    """One cluster's recent load.

    Attributes:
        peaks: The exponentially decaying maximum of each window mean.
        end_ms: The end of the latest window.
        loaded_ms: The end of the latest window that was not quiet, or else the first's start.
    """

    peaks: dict[str, float] = {}
    end_ms: int = 0
    loaded_ms: int = 0

    def compute_features(
        self, working: Mapping[str, float], start_ms: int, end_ms: int
    ) -> dict[str, float]:
        """Advance through one window, and compute its load features.

        Args:
            working: The window's measured means over the working hosts.
            start_ms: The window's start.
            end_ms: The window's end.
        """
        decay = 0.5 ** (max(end_ms - self.end_ms, 0) / PEAK_HALF_LIFE_MS)
        peaks = self.peaks = {
            name: max(self.peaks.get(name, 0) * decay, working.get(name, 0))
            for name in _PEAK_SOURCES
        }
        self.end_ms, self.loaded_ms = end_ms, self.loaded_ms or start_ms
        values = {f"working_{n}": working[n] for n in _ABSOLUTE_FEATURES if n in working}
        for feature, (source, peak_source) in _RELATIVE_FEATURES.items():
            if source in working:
                peak = peaks[peak_source]
                values[feature] = min(working[source] / peak, _MAX_RATIO) if peak else 0
        if "cpu_pct" in working:
            load_pct, rate = (
                working["cpu_pct"] + working.get("iowait_pct", 0),
                working.get("net_bytes_per_s", 0),
            )
            if load_pct > MAX_QUIET_PCT or rate > MAX_QUIET_NET_BYTES_PER_S:
                self.loaded_ms = end_ms
            values["quiet_s"] = (end_ms - self.loaded_ms) / 1000
        return values
