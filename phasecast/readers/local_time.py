"""Conversion of local times, which nmon and YARN write without a zone, to epoch time."""

from datetime import datetime, tzinfo

_BACKWARD_TOLERANCE_MS = 60_000  # threads log slightly out of order, and NTP steps clocks


class LocalClock:
    """Converts one file's successive local times in `zone` (None: the system's) to epoch time.

    When daylight saving time ends, one hour occurs twice. A local time is assigned to the
    second occurrence (fold=1) if the first would make the file's timestamps decrease.
    """

    def __init__(self, zone: tzinfo | None) -> None:
        self.zone = zone
        self.latest_ms = 0

    def to_epoch_ms(self, local_time: datetime) -> int:
        """Convert `local_time`, the next naive time in the file, to epoch milliseconds."""
        time_ms = round(local_time.replace(tzinfo=self.zone).timestamp() * 1000)
        if time_ms < self.latest_ms - _BACKWARD_TOLERANCE_MS:
            folded_ms = round(local_time.replace(tzinfo=self.zone, fold=1).timestamp() * 1000)
            time_ms = max(time_ms, folded_ms)
        self.latest_ms = time_ms
        return time_ms
