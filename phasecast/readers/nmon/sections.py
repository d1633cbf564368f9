"""A row parser for each section of an nmon file, built from the section's header row."""

from collections.abc import Callable, Sequence
from math import nan

from phasecast.readers.nmon import devices
from phasecast.readers.nmon.columns import ColumnTracker
from phasecast.schemas.errors import PhasecastError

# Maps a row's cells to one or two values. NaN is unmeasured; a malformed row raises ValueError.
RowParser = Callable[[list[bytes]], tuple[float, ...]]

_KB, _MB = 1024, 1024 * 1024


def create_cpu_parser(header: list[str]) -> RowParser:
    """Create a parser of (busy, iowait) percentages from the CPU_ALL `header`."""
    user, system, wait, idle = map(header.index, ("User%", "Sys%", "Wait%", "Idle%"))

    def parse_row(cells: list[bytes]) -> tuple[float, ...]:
        if not idle < len(cells) <= len(header) + 2:
            raise ValueError(f"the row has {len(cells)} cells for {len(header)} columns")
        return float(cells[user]) + float(cells[system]), float(cells[wait])

    return parse_row


def create_memory_parser(header: list[str]) -> RowParser:
    """Create a parser of (active, total) bytes from the MEM `header`."""
    if "active" in header:
        active, total = header.index("active"), header.index("memtotal")

        def parse_linux_row(cells: list[bytes]) -> tuple[float, ...]:
            _check_cell_count(cells, len(header))
            return float(cells[active]) * _MB, float(cells[total]) * _MB

        return parse_linux_row

    if "Real total(MB)" not in header:
        raise ValueError("the MEM header has neither `active` nor `Real total(MB)`")
    free, total = 2, 4  # by index, since v8b's header omits a separator

    def parse_aix_row(cells: list[bytes]) -> tuple[float, ...]:
        _check_cell_count(cells, max(len(header), 6))
        return (float(cells[total]) - float(cells[free])) * _MB, float(cells[total]) * _MB

    return parse_aix_row


def create_network_parser(
    header: list[str], patterns: Sequence[str] | None
) -> tuple[RowParser, ColumnTracker]:
    """Create a parser of (read, write) bytes/s from the NET `header` and interface `patterns`."""
    names = [name.rpartition("-read")[0] for name in header[: len(header) // 2]]
    selected = devices.select_interfaces(names, patterns)
    if patterns and not selected:
        raise PhasecastError(
            f"--interfaces {','.join(patterns)} matches none of: {', '.join(names)}"
        )
    loopbacks = [index for index, name in enumerate(names) if name in ("lo", "lo0")]
    tracker = ColumnTracker(
        len(names),
        selected,
        permanent={*selected, *loopbacks, *devices.select_interfaces(names, None)},
        is_append_only=loopbacks == [0],  # other kernels order interfaces by a hash of the name
        cells_per_device=2,
    )

    def parse_row(cells: list[bytes]) -> tuple[float, ...]:
        if len(cells) == tracker.steady_cell_count:
            tracker.reference_cells, columns = cells, tracker.columns
        else:
            columns = tracker.locate_columns(cells)
        if not columns:
            return nan, nan
        write_offset = len(cells) >> 1
        read_kb = write_kb = 0.0
        for column in columns:
            read_kb += float(cells[column])
            write_kb += float(cells[write_offset + column])
        return read_kb * _KB, write_kb * _KB

    return parse_row, tracker


def create_disk_parser(header: list[str], all_disks: list[str]) -> tuple[RowParser, ColumnTracker]:
    """Create a parser of (bytes/s,) from a disk `header`. `all_disks` spans all sections."""
    selected = devices.select_disks(header, all_disks)
    initial_kb = 0.0 if devices.select_disks(all_disks, all_disks) else nan
    tracker = ColumnTracker(
        len(header), selected, permanent=(), is_append_only=True, cells_per_device=1
    )
    # A change shifts disks from one section into the next, which a single row doesn't show.
    tracker.can_realign = len(header) == len(all_disks)

    def parse_row(cells: list[bytes]) -> tuple[float, ...]:
        if len(cells) == tracker.steady_cell_count:
            tracker.reference_cells, columns = cells, tracker.columns
        else:
            columns = tracker.locate_columns(cells)
        if columns is None:
            return (nan,)
        for column in tracker.unnamed_columns:
            if float(cells[column]):  # either a new disk, or a new volume on a known disk
                return (nan,)
        total_kb = initial_kb
        for column in columns:
            total_kb += float(cells[column])
        return (total_kb * _KB,)

    return parse_row, tracker


def _check_cell_count(cells: list[bytes], expected_count: int) -> None:
    if len(cells) != expected_count:
        raise ValueError(f"the row has {len(cells)} cells, expected {expected_count}")
