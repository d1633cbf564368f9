"""Tracking of device columns when a network interface or disk appears or disappears.

nmon writes its header once, but for every snapshot it lists the devices that are then in
/proc/net/dev and /proc/diskstats (the disks that have had any I/O), in the kernel's order.
So a change shifts the later columns, and only the row's length shows it. nmon also subtracts
the previous counters by index, so shifted columns are invalid in the first row after a change.
"""

from collections.abc import Callable, Collection
from itertools import accumulate
from math import inf, log1p

# For each column, the index of its device in the header, or _UNNAMED for a later device.
Layout = tuple[int, ...]
Levels = list[tuple[float, ...]]  # for each column, the logarithms of its rates

_UNNAMED = -1
_MAX_REALIGNED_DEVICES = 256  # inference takes quadratic time
_MAX_MEAN_DISTANCE = 0.7  # rates within a factor of two of the reference row match it
_DECISION_RATIO = 2  # a layout is ruled out by one that matches this many times better
_DEFAULT_MARGIN = 0.3  # and, for the default layout, by this much more


class ColumnTracker:
    """Locates the selected devices in the rows of one section.

    After a change, the layouts that one contiguous insertion or removal would give are compared
    with the last attributed row. Values are attributed only if that leaves one answer.

    Args:
        device_count: The number of devices in the header.
        selected: The header indices of the devices to sum.
        permanent: The header indices of the devices that are assumed never to disappear.
        is_append_only: Whether the kernel normally lists a new device last.
        cells_per_device: 2 if a row lists all reads and then all writes, otherwise 1.

    Attributes:
        columns: The selected devices' indices in the last attributed row.
        unnamed_columns: The indices in that row of the devices that are not in the header.
        steady_cell_count: A row of this length has the current layout. The caller stores it in
            `reference_cells` and uses `columns`. Any other row goes through `locate_columns`.
        reference_cells: The last row that had the current layout.
        can_realign: If false, no row of another length is attributed.
        on_change: Called when the number of devices changes.
    """

    def __init__(
        self,
        device_count: int,
        selected: list[int],
        permanent: Collection[int],
        is_append_only: bool,
        cells_per_device: int,
    ) -> None:
        self.columns: list[int] | None = selected
        self.unnamed_columns: list[int] = []
        self.steady_cell_count = -1
        self.reference_cells: list[bytes] = []
        self.can_realign = True
        self.on_change: Callable[[], None] = lambda: None
        self._selected, self._permanent = set(selected), set(permanent)
        self._is_append_only, self._cells_per_device = is_append_only, cells_per_device
        self._layout: Layout = tuple(range(device_count))
        self._previous_cell_count = self._repeat_count = 0
        self._has_missed_change = False

    def locate_columns(self, cells: list[bytes]) -> list[int] | None:
        """Return the selected devices' indices in the row `cells`, or None if they are unknown."""
        levels = self._compute_levels(cells)
        if not self.reference_cells:
            if len(levels) < len(self._layout):
                raise ValueError(f"the first row has only {len(levels)} devices")
            # AIX v8b writes one more cell than it has names. It is no device's.
            self._layout += tuple(range(len(self._layout), len(levels)))
            self._previous_cell_count, self._repeat_count = len(cells), 1
        elif len(cells) == self._previous_cell_count:
            self._repeat_count += 1
        else:
            self._has_missed_change |= self.steady_cell_count < 0 < self._repeat_count
            self.steady_cell_count = -1
            self._previous_cell_count, self._repeat_count = len(cells), 0
            self.on_change()
        layout = self._layout if len(levels) == len(self._layout) else self._infer_layout(levels)
        if not layout or not self._is_confirmed(layout, levels):
            return None
        if self._repeat_count:
            self._layout, self.reference_cells, self.steady_cell_count = layout, cells, len(cells)
            self._has_missed_change = False
        self.columns = self._get_columns(layout)
        self.unnamed_columns = [index for index, device in enumerate(layout) if device == _UNNAMED]
        return self.columns

    def _is_confirmed(self, layout: Layout, levels: Levels) -> bool:
        """Return whether the row's values are valid under `layout`."""
        columns, old_columns = self._get_columns(layout), self._get_columns(self._layout)
        if not self._repeat_count and columns != old_columns:
            return False
        # After a missed change, one transient device may have replaced another at any index.
        if self._has_missed_change and self._permanent and not self._permanent.issuperset(layout):
            if self._repeat_count > 1:
                return False
        elif self._repeat_count or self._is_removal_without_shift(levels):
            return True
        reference = self._compute_levels(self.reference_cells)
        return all(
            _compute_distance(reference[old_column], levels[column]) <= _MAX_MEAN_DISTANCE
            for old_column, column in zip(old_columns, columns, strict=True)
        )

    def _is_removal_without_shift(self, levels: Levels) -> bool:
        """Return whether devices disappeared that can only have been after the selected ones."""
        prefix = self._layout[: max(self._get_columns(self._layout), default=-1) + 1]
        is_removal = len(levels) < len(self._layout)
        return is_removal and bool(prefix) and self._permanent.issuperset(prefix)

    def _infer_layout(self, levels: Levels) -> Layout | None:
        is_reference_stale = self._repeat_count > 1
        is_too_wide = max(len(levels), len(self._layout)) > _MAX_REALIGNED_DEVICES
        if not self.can_realign or is_reference_stale or is_too_wide:
            return None
        if not (distances := self._score_layouts(levels)):
            return None
        best = min(distances, key=distances.__getitem__)
        if self._is_removal_without_shift(levels):
            return best
        if (default := self._get_default_layout(len(levels))) in distances:
            max_distance = _DECISION_RATIO * distances[best] + _DEFAULT_MARGIN
            return default if distances[default] <= max_distance else None
        columns = self._get_columns(best)
        runner_up = min(
            (value for layout, value in distances.items() if self._get_columns(layout) != columns),
            default=inf,
        )
        is_similar = distances[best] <= _MAX_MEAN_DISTANCE * len(levels)
        return best if is_similar and runner_up > _DECISION_RATIO * distances[best] + 1 else None

    def _get_default_layout(self, device_count: int) -> Layout:
        """Return the layout to assume unless the rates contradict it, or () if there is none."""
        if device_count < len(self._layout):  # the devices that appeared are gone again
            return tuple(device for device in self._layout if device != _UNNAMED)
        added = (_UNNAMED,) * (device_count - len(self._layout))
        return self._layout + added if self._is_append_only else ()

    def _score_layouts(self, levels: Levels) -> dict[Layout, float]:
        """Return each candidate layout's total distance from the reference row."""
        reference, layout = self._compute_levels(self.reference_cells), self._layout
        added_count = max(len(levels) - len(layout), 0)
        removed_count = max(len(layout) - len(levels), 0)
        # The columns before the change align from the left, and those after it from the right.
        left = _accumulate_distances(reference, levels)
        right = _accumulate_distances(reference[::-1], levels[::-1])
        distances: dict[Layout, float] = {}
        for index, distance in enumerate(map(sum, zip(left, reversed(right), strict=True))):
            if self._permanent.isdisjoint(layout[index : index + removed_count]):
                key = layout[:index] + (_UNNAMED,) * added_count + layout[index + removed_count :]
                distances[key] = min(distance, distances.get(key, inf))
        return distances

    def _get_columns(self, layout: Layout) -> list[int]:
        return [index for index, device in enumerate(layout) if device in self._selected]

    def _compute_levels(self, cells: list[bytes]) -> Levels:
        """Raise ValueError for a row that is malformed rather than of another length."""
        device_count, remainder = divmod(len(cells), self._cells_per_device)
        if remainder or not device_count:
            raise ValueError(f"the row has {len(cells)} cells")
        values = [log1p(rate) if (rate := float(cell)) > 0 else 0.0 for cell in cells]
        return [tuple(values[column::device_count]) for column in range(device_count)]


def _accumulate_distances(first: Levels, second: Levels) -> list[float]:
    return list(accumulate(map(_compute_distance, first, second, strict=False), initial=0.0))


def _compute_distance(first: tuple[float, ...], second: tuple[float, ...]) -> float:
    return sum(abs(a - b) for a, b in zip(first, second, strict=True)) / len(first)
