"""Times, durations and sizes as text for people."""

from datetime import UTC, datetime
from itertools import pairwise

_DURATION_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))
_BYTE_UNITS = ("B", "kB", "MB", "GB", "TB", "PB", "EB")


def format_utc_time(time_ms: int) -> str:
    """Format the epoch time `time_ms` in UTC, to the second."""
    return f"{datetime.fromtimestamp(time_ms // 1000, UTC):%F %T} UTC"


def format_duration(duration_ms: float) -> str:
    """Format `duration_ms` in its two largest units, such as "2 h 15 min", "24 s" or "80 ms"."""
    if duration_ms < 0:
        return f"-{format_duration(-duration_ms)}"
    if duration_ms < 999.5:
        return f"{duration_ms:.0f} ms" if duration_ms else "0 s"
    if duration_ms < 59_500:
        return f"{round(duration_ms / 1000, int(duration_ms < 10_000)):g} s"
    (unit, unit_s), (minor_unit, minor_s) = next(
        pair for pair in pairwise(_DURATION_UNITS) if duration_ms >= pair[0][1] * 1000 - 500
    )
    count, minor_count = divmod(round(duration_ms / 1000 / minor_s), unit_s // minor_s)
    return f"{count} {unit}" + f" {minor_count} {minor_unit}" * bool(minor_count)


def format_bytes(byte_count: float) -> str:
    """Format `byte_count` with three significant digits and a decimal unit, such as "17.6 kB"."""
    exponent = sum(byte_count >= 999.5 * 1000**power for power in range(len(_BYTE_UNITS) - 1))
    return f"{byte_count / 1000**exponent:.3g} {_BYTE_UNITS[exponent]}"
