"""Distinguishes a duplicate of a message in a closed window from a new, late message.

Event time alone cannot: history sent into a gap, and the samples of a host whose clock was set
back, are older than the source's latest message too.
"""

from bisect import bisect_left
from collections.abc import Iterable
from zlib import crc32

import numpy as np

from phasecast.features.packed_samples import SAMPLE_COLUMNS, unpack_samples
from phasecast.processors.panes import Event, build_event_key
from phasecast.schemas.state import StoredState

RETENTION_MS = 15 * 60_000  # of event time
MAX_FINGERPRINTS = 50_000  # in one cluster, unless the latest window alone has more
_FINGERPRINT_BYTES = 4
# Odd multipliers for a multiply-shift hash. The inferred interval, in column 0, is left out.
_MULTIPLIERS = np.array(
    [0, *(pow(0x9E3779B97F4A7C15, n, 2**64) for n in range(1, len(SAMPLE_COLUMNS)))], np.uint64
)


class DuplicateFilter(StoredState):
    """The fingerprints of the messages in a cluster's latest closed windows.

    Attributes:
        window_ends_ms: The end of each window, in ascending order.
        fingerprints: The concatenated fingerprints of each window.
    """

    window_ends_ms: list[int] = []
    fingerprints: list[bytes] = []

    def add_window(self, end_ms: int, samples: bytes, events: Iterable[Event]) -> None:
        """Add a window that has closed, and evict the oldest ones.

        Args:
            end_ms: The window's end.
            samples: Its packed host samples.
            events: Its YARN messages and task reports.
        """
        self.window_ends_ms.append(end_ms)
        self.fingerprints.append(hash_samples(samples) + b"".join(map(hash_event, events)))
        excess_bytes = sum(map(len, self.fingerprints)) - MAX_FINGERPRINTS * _FINGERPRINT_BYTES
        while len(self.fingerprints) > 1 and (
            excess_bytes > 0 or self.window_ends_ms[0] < end_ms - RETENTION_MS
        ):
            excess_bytes -= len(self.fingerprints.pop(0))
            del self.window_ends_ms[0]

    def has_fingerprint(self, time_ms: int, fingerprint: bytes) -> bool:
        """Check whether the window that covers `time_ms` had a message with this `fingerprint`."""
        index = bisect_left(self.window_ends_ms, time_ms)
        return index < len(self.fingerprints) and fingerprint in self.fingerprints[index]


def hash_samples(rows: bytes) -> bytes:
    """Compute the concatenated fingerprints of packed `rows`."""
    hashes = unpack_samples(rows).view("<u8") @ _MULTIPLIERS
    return bytes((hashes >> 32).astype("<u4").data)


def hash_event(event: Event) -> bytes:
    """Compute the fingerprint of `event`."""
    return crc32(f"{event.time_ms} {build_event_key(event)}".encode()).to_bytes(_FINGERPRINT_BYTES)
