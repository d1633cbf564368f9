"""Moves messages in time, and renames their ids."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

_TIME_FIELDS = ("time_ms", "started_ms", "submitted_ms", "first_task_ms", "completed_ms")
_DURATION_FIELDS = ("interval_ms", "duration_ms")
_ID_FIELDS = ("app", "container", "host")
_NESTED_FIELDS = ("apps", "ended_apps", "stages")


@dataclass(frozen=True)
class TimeMap:
    """Multiplies the distance of each time from `origin_ms` by `scale`, then adds `shift_ms`."""

    shift_ms: int = 0
    scale: float = 1
    origin_ms: int = 0

    def map_message[S: Struct](self, message: S, id_prefix: str = "") -> S:
        """Map every time and duration in `message`, and add `id_prefix` to every id."""
        changes: dict[str, object] = {}
        for name in _list_mapped_fields(type(message)):
            if not (value := getattr(message, name)):
                continue
            if name in _TIME_FIELDS:
                mapped_ms = self.origin_ms + round(self.scale * (value - self.origin_ms))
                changes[name] = max(mapped_ms + self.shift_ms, 1)
            elif name in _DURATION_FIELDS:
                changes[name] = round(self.scale * value)
            elif name in _NESTED_FIELDS:
                changes[name] = tuple(self.map_message(part, id_prefix) for part in value)
            elif id_prefix:
                changes[name] = id_prefix + value
        return replace(message, **changes)

    def invert_times(self, times_ms: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the times that were mapped to `times_ms`."""
        distances_ms = (times_ms - self.shift_ms - self.origin_ms) / self.scale
        return self.origin_ms + distances_ms.round().astype(np.int64)


@cache
def _list_mapped_fields(message_type: type[Struct]) -> list[str]:
    mapped = {*_TIME_FIELDS, *_DURATION_FIELDS, *_ID_FIELDS, *_NESTED_FIELDS}
    return [name for name in message_type.__struct_fields__ if name in mapped]
