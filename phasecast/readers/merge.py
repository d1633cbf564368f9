"""Recorded files as one stream of input messages, merged by time in bounded memory."""

import heapq
import logging
import resource
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched, groupby
from math import ceil

from msgspec.structs import replace

from phasecast.readers.files import FileKind
from phasecast.readers.messages import get_time_ms, read_first_cluster, read_messages
from phasecast.readers.nmon.hosts import read_host_streams
from phasecast.readers.prefetch import prefetch_messages
from phasecast.readers.recording import InputFile
from phasecast.readers.yarn.coverage import read_yarn_logs
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import HostSample, Metric, Progress, is_yarn_message

log = logging.getLogger(__name__)

_BATCH_SIZE = 1_000
_HOUR_MS = 3_600_000


class NoUsableInputError(PhasecastError):
    """None of the input files yielded a message."""


def merge_recordings(
    input_files: Sequence[InputFile], cluster: str | None, process_count: int = 0
) -> Iterator[list[Metric]]:
    """Merge files into time-ordered batches. The last batch ends every source's stream.

    Messages with equal timestamps are never split across batches.

    Args:
        input_files: The result of `find_input_files`.
        cluster: The cluster name for all messages. If None, saved messages keep their own
            and the other files take that of the first saved message.
        process_count: The most child processes to parse the files in. The result is the same.

    Raises:
        NoUsableInputError: There are files, and none of them yields a message.
    """
    _raise_open_file_limit()
    files_by_kind = {kind: [f for f in input_files if f.kind == kind] for kind in FileKind}
    message_files = files_by_kind[FileKind.MESSAGES]
    name = cluster or next(filter(None, map(read_first_cluster, message_files)), "local")
    streams: list[Iterator[Metric]] = [
        _read_message_files(message_files, cluster),
        *read_host_streams(files_by_kind[FileKind.NMON], name),
        read_yarn_logs(files_by_kind[FileKind.YARN_LOG], name),
    ]
    if process_count:  # merges are stable, so consecutive groups keep the order of equal times
        groups = batched(streams, ceil(len(streams) / process_count), strict=False)
        streams = [prefetch_messages(heapq.merge(*group, key=get_time_ms)) for group in groups]
    messages = heapq.merge(*streams, key=get_time_ms)
    return _require_messages(_split_into_batches(messages), input_files)


def _require_messages(
    batches: Iterable[list[Metric]], input_files: Sequence[InputFile]
) -> Iterator[list[Metric]]:
    for batch in batches:
        if batch:
            yield batch
        elif input_files:
            others = f" or {len(input_files) - 1} other file(s)" if len(input_files) > 1 else ""
            raise NoUsableInputError(f"found no usable data in {input_files[0].name}{others}")


def _read_message_files(input_files: Sequence[InputFile], cluster: str | None) -> Iterator[Metric]:
    messages: Iterable[Metric] = heapq.merge(*map(read_messages, input_files), key=get_time_ms)
    if cluster:
        messages = (replace(message, cluster=cluster) for message in messages)
    if len(input_files) > 1:  # one file may be a copy of another
        for _, simultaneous in groupby(messages, get_time_ms):
            yield from dict.fromkeys(simultaneous)
    else:
        yield from messages


def _split_into_batches(messages: Iterable[Metric]) -> Iterator[list[Metric]]:
    time_ranges: dict[tuple[str, str | None], list[int]] = {}  # by cluster and host; None is YARN
    is_yarn_open: dict[str, bool] = {}
    last_reports_ms: dict[str, int] = {}
    batch: list[Metric] = []
    latest_ms = 0
    for message in messages:
        time_ms = message.time_ms
        if time_ms > latest_ms:
            if len(batch) >= _BATCH_SIZE:  # advance YARN's watermark even without events
                open_clusters = [
                    cluster_name for cluster_name, is_open in is_yarn_open.items() if is_open
                ]
                yield batch + [
                    Progress(cluster=cluster_name, time_ms=latest_ms)
                    for cluster_name in open_clusters
                ]
                batch = []
            latest_ms = time_ms
        batch.append(message)
        host = message.host if isinstance(message, (HostSample, Progress)) else None
        if host is None and not is_yarn_message(message):
            last_reports_ms[message.cluster] = time_ms
            continue
        if time_range := time_ranges.get((message.cluster, host)):
            time_range[1] = time_ms
        else:
            time_ranges[message.cluster, host] = [time_ms, time_ms]
        if host is None:
            is_yarn_open[message.cluster] = not (isinstance(message, Progress) and message.final)
    _warn_if_disjoint(time_ranges)
    batch += [
        Progress(cluster=cluster, time_ms=last_ms, final=True, tasks=True)
        for cluster, last_ms in last_reports_ms.items()
    ]
    yield batch + [
        Progress(cluster=cluster, host=host, time_ms=last_ms, final=True)
        for (cluster, host), (_, last_ms) in time_ranges.items()
    ]


def _warn_if_disjoint(time_ranges: dict[tuple[str, str | None], list[int]]) -> None:
    for (cluster, host), (first_ms, last_ms) in time_ranges.items():
        if host is None and (
            host_ranges := [s for key, s in time_ranges.items() if key[0] == cluster and key[1]]
        ):
            hosts_first_ms, hosts_last_ms = (
                min(s[0] for s in host_ranges),
                max(s[1] for s in host_ranges),
            )
            if first_ms > hosts_last_ms or last_ms < hosts_first_ms:
                log.warning(
                    "the YARN data and the host samples don't overlap: they start %.1f hours "
                    "apart. If they were recorded together, check --timezone and the clocks",
                    abs(first_ms - hosts_first_ms) / _HOUR_MS,
                )


def _raise_open_file_limit() -> None:
    """A merge has one file open per host."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
