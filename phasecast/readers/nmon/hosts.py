"""Grouping of nmon files by machine, and one time-ordered stream of samples per machine.

A host name doesn't identify a machine: cloned images are all called `localhost`. Nor do
overlapping files imply two machines: one may be a copy, or the next day's file started early.
"""

import heapq
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from operator import attrgetter

from msgspec.structs import replace

from phasecast.readers import files
from phasecast.readers.nmon.concatenation import split_concatenated_file
from phasecast.readers.nmon.reader import NmonReader
from phasecast.readers.recording import InputFile
from phasecast.schemas.metrics import HostSample

log = logging.getLogger(__name__)

_BLOCK_BYTES = 8 << 10  # a merge holds one block's samples for every host
_SIMULTANEOUS_START_MS = 10 * 60_000


@dataclass
class _NmonFile:
    file: InputFile
    first_sample: HostSample
    boot_time: str | None

    @property
    def start_ms(self) -> int:
        return self.first_sample.time_ms

    @cached_property
    def duration_ms(self) -> int:
        """An estimate from the number of snapshots, which is much cheaper than parsing."""
        blocks = files.read_blocks(self.file.path, ignore_errors=True)
        snapshot_count = sum(block.count(b"ZZZZ") for block in blocks)
        return max(snapshot_count - 1, 1) * (self.first_sample.interval_ms or 1000)

    def read_samples(self) -> Iterator[HostSample]:
        """Keep the file closed until the merge reaches its first sample, to save descriptors."""
        reader = _create_reader(self.file, self.first_sample.cluster, log.warning)
        samples = chain.from_iterable(_read_batches(self.file, reader, log.warning))
        return chain([self.first_sample], islice(samples, 1, None))


def read_host_streams(input_files: Sequence[InputFile], cluster: str) -> list[Iterator[HostSample]]:
    """Return one stream per machine in the nmon files `input_files`, for `cluster`.

    Machines that share a host name are called `name`, `name#2` and so on.
    """
    files_by_host: defaultdict[str, list[_NmonFile]] = defaultdict(list)
    for nmon_file in _probe_files(input_files, cluster):
        files_by_host[nmon_file.first_sample.host].append(nmon_file)
    streams = []
    for host, host_files in files_by_host.items():
        first_machine, *other_machines = _group_by_machine(host_files)
        streams.append(_merge_files(first_machine))
        for number, machine in enumerate(other_machines, 2):
            streams.append(_rename_host(_merge_files(machine), host, f"{host[:240]}#{number}"))
        if other_machines:
            log.warning(
                "%d machines have the same host name %r in simultaneous files, such as %s and %s; "
                "they are counted separately, with the suffixes #2 and up",
                len(other_machines) + 1,
                host,
                first_machine[0].file.name,
                other_machines[0][0].file.name,
            )
    return streams


def _group_by_machine(host_files: list[_NmonFile]) -> list[list[_NmonFile]]:
    machines: list[list[_NmonFile]] = []
    for nmon_file in sorted(host_files, key=attrgetter("start_ms")):
        directory = nmon_file.file.path.parent
        candidates = [machine for machine in machines if _is_same_machine(machine[-1], nmon_file)]
        siblings = [machine for machine in candidates if machine[-1].file.path.parent == directory]
        if candidates:
            (siblings or candidates)[0].append(nmon_file)
        else:
            machines.append([nmon_file])
    return machines


def _is_same_machine(earlier: _NmonFile, later: _NmonFile) -> bool:
    """Two files are from two machines if their origins differ and they mostly overlap."""
    if (earlier.first_sample, earlier.boot_time) == (later.first_sample, later.boot_time):
        return True  # a copy
    offset_ms = later.start_ms - earlier.start_ms
    if earlier.boot_time and later.boot_time:
        has_other_origin = earlier.boot_time != later.boot_time
    else:
        has_other_origin = earlier.file.path.parent != later.file.path.parent
    has_same_interval = earlier.first_sample.interval_ms == later.first_sample.interval_ms
    if not has_other_origin and not (has_same_interval and offset_ms < _SIMULTANEOUS_START_MS):
        return True
    overlap_ms = earlier.duration_ms - offset_ms
    return overlap_ms <= 0 or overlap_ms <= min(earlier.duration_ms, later.duration_ms) / 2


def _merge_files(machine: list[_NmonFile]) -> Iterator[HostSample]:
    streams = [nmon_file.read_samples() for nmon_file in machine]
    if len(streams) == 1:
        return streams[0]
    return _drop_duplicates(heapq.merge(*streams, key=attrgetter("time_ms")))


def _drop_duplicates(samples: Iterator[HostSample]) -> Iterator[HostSample]:
    time_ms, host = -1, ""
    for sample in samples:
        if sample.time_ms != time_ms or sample.host != host:
            time_ms, host = sample.time_ms, sample.host
            yield sample


def _rename_host(samples: Iterator[HostSample], host: str, alias: str) -> Iterator[HostSample]:
    return (replace(sample, host=alias) if sample.host == host else sample for sample in samples)


def _probe_files(input_files: Sequence[InputFile], cluster: str) -> Iterator[_NmonFile]:
    for file in input_files:
        if not (nmon_file := _probe_file(file, cluster)):
            continue
        # Looking for further headers takes a pass, so a file named after its host is trusted.
        is_single_host = re.match(rf"{re.escape(nmon_file.first_sample.host)}[._]", file.path.name)
        if parts := [] if is_single_host else split_concatenated_file(file):
            yield from filter(None, (_probe_file(part, cluster) for part in parts))
        else:
            yield nmon_file


def _probe_file(file: InputFile, cluster: str) -> _NmonFile | None:
    """Read a file up to its first sample. If it has none, report why."""
    warnings: list[str] = []
    reader = _create_reader(file, cluster, warnings.append)
    with closing(_read_batches(file, reader, warnings.append)) as batches:
        if first_sample := next(chain.from_iterable(batches), None):
            return _NmonFile(file, first_sample, reader.boot_time)
    for warning in warnings:
        log.warning(warning)
    log.warning("%s has no usable snapshot (on Linux the first is dropped)", file.name)
    return None


def _create_reader(file: InputFile, cluster: str, warn: Callable[[str], None]) -> NmonReader:
    return NmonReader(cluster, file.metadata.zone, file.metadata.interfaces, file.name, warn)


def _read_batches(
    file: InputFile, reader: NmonReader, warn: Callable[[str], None]
) -> Generator[list[HostSample]]:
    blocks = files.read_blocks(file.path, block_bytes=_BLOCK_BYTES)
    yield from map(reader.feed, files.limit_line_length(blocks, file.name))
    yield reader.finish()
    if skip_counts := +reader.skip_counts:
        summary = ", ".join(f"{cause}: {count}" for cause, count in skip_counts.items())
        warn(f"{file.name}: skipped malformed data ({summary})")
