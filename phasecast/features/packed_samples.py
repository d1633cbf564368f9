"""Host samples as packed rows.

They take a quarter of the memory of objects, go into a snapshot unchanged, and become an array
without a copy.
"""

import struct
from math import nan

import numpy as np
from numpy.typing import NDArray

from phasecast.schemas.metrics import HostSample

METRICS = (
    "cpu_pct",
    "iowait_pct",
    "mem_active_bytes",
    "mem_total_bytes",
    "net_read_bytes_per_s",
    "net_write_bytes_per_s",
    "disk_read_bytes_per_s",
    "disk_write_bytes_per_s",
)
SAMPLE_COLUMNS = ("interval_ms", "host_index", "time_ms", *METRICS)
_INTERVAL_COLUMN, HOST_COLUMN, TIME_COLUMN, FIRST_METRIC_COLUMN = range(4)

ROW_BYTES = 8 * len(SAMPLE_COLUMNS)
_pack_row = struct.Struct(f"<{len(SAMPLE_COLUMNS)}d").pack


def pack_sample(host_index: int, interval_ms: int, sample: HostSample) -> bytes:
    """Pack a sample as `SAMPLE_COLUMNS`, with NaN for null.

    Args:
        host_index: A number that identifies the host in its cluster.
        interval_ms: The host's sampling interval, or 0 if that is unknown.
        sample: The sample.
    """
    row = (
        interval_ms,
        host_index,
        sample.time_ms,
        sample.cpu_pct,
        sample.iowait_pct,
        sample.mem_active_bytes,
        sample.mem_total_bytes,
        sample.net_read_bytes_per_s,
        sample.net_write_bytes_per_s,
        sample.disk_read_bytes_per_s,
        sample.disk_write_bytes_per_s,
    )
    try:
        return _pack_row(*row)
    except struct.error:
        return _pack_row(*[nan if value is None else value for value in row])


def unpack_samples(rows: bytes | bytearray) -> NDArray[np.float64]:
    """View packed `rows` as an array of shape (samples, `SAMPLE_COLUMNS`)."""
    return np.frombuffer(rows, "<f8").reshape(-1, len(SAMPLE_COLUMNS))


def strip_interval(row: bytes) -> bytes:
    """Remove the interval from a packed `row`, since it may differ between duplicates."""
    return row[ROW_BYTES // len(SAMPLE_COLUMNS) :]


def get_median_interval_ms(rows: bytes | bytearray) -> float:
    """Get the lower median sampling interval of packed `rows`, or 0 if that is unknown."""
    intervals = unpack_samples(rows)[:, _INTERVAL_COLUMN]
    return float(np.sort(intervals)[(len(intervals) - 1) // 2])
