"""Host samples from nmon's output, on Linux and AIX."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from functools import partial
from math import isnan, nan

from phasecast.readers.nmon import sections
from phasecast.readers.nmon.clock import NmonClock
from phasecast.readers.nmon.columns import ColumnTracker
from phasecast.readers.nmon.rows import Row, RowScanner
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import HostSample

log = logging.getLogger(__name__)

_TAG = re.compile(rb"T\d{1,9}")
_UNMEASURED = (nan, nan)

Snapshot = dict[bytes, tuple[float, ...]]  # by section


def has_nmon_header(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, contains an AAA row."""
    return bool(re.search(rb'(?:^|[\r\n]|\xef\xbb\xbf)"?AAA"?[,;\t]"?\w+"?[,;\t]', head))


class NmonReader:
    """An incremental parser of one nmon file.

    Args:
        cluster: The cluster name for the samples.
        zone: The zone of the file's local times. None is the system's.
        interfaces: Glob patterns of the network interfaces to sum. None is the physical ones.
        name: The file name for error messages.
        warn: Receives the warning that the host's devices changed.

    Attributes:
        host: The value of `AAA,host`, once it has been read.
        interval_ms: The value of `AAA,interval`, once it has been read.
        boot_time: The value of `AAA,boottime`, if the file has one.
        skip_counts: The number of skipped rows and snapshots, by cause.
    """

    def __init__(
        self,
        cluster: str,
        zone: tzinfo | None,
        interfaces: Sequence[str] | None,
        name: str,
        warn: Callable[[str], None] = log.warning,
    ) -> None:
        self.cluster = cluster
        self.name = name
        self.skip_counts: Counter[str] = Counter()
        self._zone, self._interfaces, self._warn = zone, interfaces, warn
        self._scanner = RowScanner(self.skip_counts)
        self._invalid_timestamp = b""
        self._reported_changes: set[str] = set()
        self._reset_file_state()

    def feed(self, block: bytes) -> list[HostSample]:
        """Parse the next `block`, of any size, and return the samples that it completes."""
        return list(self._process_rows(self._scanner.scan_block(block)))

    def pop_complete_snapshot(self) -> list[HostSample]:
        """Return the current snapshot if it has every section, without waiting for the next."""
        if len(self._snapshots.get(self._current_tag, ())) < len(self._headers):
            return []
        sample = self._pop_sample(self._current_tag)
        return [sample] if sample else []

    def finish(self) -> list[HostSample]:
        """Return the remaining samples. An unterminated line is used if its last cell is intact."""
        for tracker in self._trackers.values():
            # A short last row is truncated, not a device change.
            tracker.can_realign, tracker.on_change = False, lambda: None
        return [*self._process_rows(self._scanner.scan_last_line()), *self._pop_all_samples()]

    def _reset_file_state(self) -> None:
        self.host: str | None = None
        self.interval_ms: int | None = None
        self.boot_time: str | None = None
        self._clock = NmonClock(self._zone, self.name)
        self._is_aix = False
        self._headers: dict[bytes, list[str]] = {}
        self._parsers: dict[bytes, sections.RowParser] = {}
        self._trackers: dict[bytes, ColumnTracker] = {}
        self._disk_read_sections: list[bytes] = []
        self._disk_write_sections: list[bytes] = []
        self._timestamps: dict[bytes, bytes] = {}
        self._snapshots: dict[bytes, Snapshot] = {}
        self._current_tag, self._emitted_tag = b"T0", b""

    def _process_rows(self, rows: list[Row]) -> Iterator[HostSample]:
        for section, tag, cells in rows:
            snapshot = self._snapshots.get(tag)
            if section == b"AAA":
                value = cells.rstrip(b", \t").decode(errors="replace")
                yield from self._process_metadata(tag, value)
            elif snapshot is None and tag != self._current_tag and not _TAG.fullmatch(tag):
                self._process_header(section, cells)
            elif section == b"ZZZZ":
                # In a file sorted by section no snapshot is complete until the end.
                if len(self._snapshots) == 1 and self._current_tag in self._snapshots:
                    if sample := self._pop_sample(self._current_tag):
                        yield sample
                elif self._emitted_tag:  # a corrupt tag or time left an orphaned snapshot
                    yield from self._pop_all_samples()
                self._timestamps[tag], self._current_tag = cells, tag
            elif snapshot is not None or tag != self._emitted_tag:
                if snapshot is None:
                    snapshot = self._snapshots[tag] = {}
                try:
                    snapshot[section] = self._parsers[section](cells.rstrip(b",").split(b","))
                except KeyError, ValueError:
                    snapshot.setdefault(section, _UNMEASURED)
                    self.skip_counts["malformed rows"] += 1

    def _process_metadata(self, name: bytes, value: str) -> Iterator[HostSample]:
        has_snapshots = self._timestamps or self._emitted_tag
        if name == b"progname" and has_snapshots:  # concatenated files
            yield from self._pop_all_samples()
            self._reset_file_state()
        elif name == b"host":
            self.host = value.strip()[:255] or None
        elif name == b"date":
            self._clock.set_start_date(value)
        elif name == b"interval" and value.isdecimal() and 0 < len(value) < 7:
            self.interval_ms = int(value) * 1000 or None
        elif name == b"boottime":
            self.boot_time = value
        elif name == b"AIX":
            self._is_aix = True

    def _process_header(self, section: bytes, cells: bytes) -> None:
        if section == b"ZZZZ" or section in self._headers or self._emitted_tag:
            self.skip_counts["malformed rows"] += section == b"ZZZZ" or section not in self._headers
            return
        header = [name.strip() for name in cells.rstrip(b",").decode(errors="replace").split(",")]
        self._headers[section] = header
        try:
            if section == b"CPU_ALL":
                self._parsers[section] = sections.create_cpu_parser(header)
            elif section == b"MEM":
                self._parsers[section] = sections.create_memory_parser(header)
            elif section == b"NET":
                self._track_devices(
                    section, *sections.create_network_parser(header, self._interfaces)
                )
            else:
                self._add_disk_section(section)
        except ValueError:
            self.skip_counts["malformed rows"] += 1
        except PhasecastError as error:
            raise PhasecastError(f"{self.name}: {error}") from error

    def _add_disk_section(self, section: bytes) -> None:
        is_read = section.startswith(b"DISKREAD")
        siblings = self._disk_read_sections if is_read else self._disk_write_sections
        siblings.append(section)
        disks = [disk for sibling in siblings for disk in self._headers[sibling]]
        for sibling in siblings:
            self._track_devices(
                sibling, *sections.create_disk_parser(self._headers[sibling], disks)
            )

    def _track_devices(
        self, section: bytes, parser: sections.RowParser, tracker: ColumnTracker
    ) -> None:
        self._parsers[section], self._trackers[section] = parser, tracker
        tracker.on_change = partial(
            self._report_change, "interfaces" if section == b"NET" else "disks"
        )

    def _report_change(self, device_kind: str) -> None:
        if device_kind not in self._reported_changes:
            self._reported_changes.add(device_kind)
            self._warn(
                f"{self.name}: the {device_kind} changed after nmon wrote its header; "
                "rates that can't be attributed to a device in the header are null"
            )

    def _pop_all_samples(self) -> Iterator[HostSample]:
        tags = sorted(self._snapshots, key=lambda tag: int(tag[1:]))
        return filter(None, map(self._pop_sample, tags))

    def _pop_sample(self, tag: bytes) -> HostSample | None:
        if (snapshot := self._snapshots.pop(tag, None)) is None:
            return None
        self._emitted_tag = tag
        timestamp = self._timestamps.pop(tag, b"")
        if (time_ms := self._clock.parse_timestamp(timestamp)) is None:
            self._invalid_timestamp = self._invalid_timestamp or timestamp[:40]
            example = self._invalid_timestamp.decode(errors="replace")
            self.skip_counts[f"snapshots with an invalid time such as {example!r}"] += 1
            return None
        if not self._is_aix and int(tag[1:]) == 1:  # it covers a second, not an interval
            return None
        if not self.host:
            raise PhasecastError(f"{self.name} has no `AAA,host` row")
        cpu, iowait = snapshot.get(b"CPU_ALL", _UNMEASURED)
        active, total = snapshot.get(b"MEM", _UNMEASURED)
        net_read, net_write = snapshot.get(b"NET", _UNMEASURED)
        disk_read = _sum_sections(snapshot, self._disk_read_sections)
        disk_write = _sum_sections(snapshot, self._disk_write_sections)
        if isnan(cpu) and all(map(isnan, (iowait, active, total, net_read, disk_read, disk_write))):
            self.skip_counts["snapshots without a valid value"] += 1
            return None
        return HostSample(  # NaN fails every comparison
            cluster=self.cluster,
            host=self.host,
            time_ms=time_ms,
            interval_ms=self.interval_ms,
            cpu_pct=round(cpu * 1e6) / 1e6 if 0 <= cpu <= 101 else None,
            iowait_pct=iowait if 0 <= iowait <= 101 else None,
            mem_active_bytes=active if 0 <= active <= 1e18 else None,
            mem_total_bytes=total if 0 < total <= 1e18 else None,
            net_read_bytes_per_s=net_read if 0 <= net_read <= 1e18 else None,
            net_write_bytes_per_s=net_write if 0 <= net_write <= 1e18 else None,
            disk_read_bytes_per_s=disk_read if 0 <= disk_read <= 1e18 else None,
            disk_write_bytes_per_s=disk_write if 0 <= disk_write <= 1e18 else None,
        )


def _sum_sections(snapshot: Snapshot, disk_sections: list[bytes]) -> float:
    total = 0.0 if disk_sections else nan
    for section in disk_sections:
        total += snapshot.get(section, _UNMEASURED)[0]
    return total
