"""The source of host samples from growing nmon files."""

import time
from collections.abc import Iterator, Mapping, Sequence
from math import inf
from pathlib import Path

from phasecast.collectors.nmon_process import NmonProcess
from phasecast.collectors.nmon_watcher import NmonWatcher
from phasecast.collectors.positions import get_current_time_ms
from phasecast.collectors.source import Source
from phasecast.readers.recording import RecordingMetadata
from phasecast.schemas.metrics import HostSample, Metric, Progress

_POLL_INTERVAL_S = 0.25
_SCAN_INTERVAL_S = 2
_HEARTBEAT_INTERVAL_S = 2
_SAMPLE_TIMEOUT_S = 5  # in addition to two sampling intervals


class NmonSource(Source):
    """Follows nmon files. A position is the time of a host's last sample.

    Args:
        paths: Files and directories.
        cluster: The cluster name of the samples.
        metadata: The time zone and the network interfaces.
        nmon_interval_s: If given, nmon is run at this interval, writing to the first path.
    """

    sends_single_samples = True

    def __init__(
        self,
        paths: Sequence[Path],
        cluster: str,
        metadata: RecordingMetadata,
        nmon_interval_s: int | None = None,
    ) -> None:
        self.poll_interval_s = _POLL_INTERVAL_S
        self.identity = ("nmon", cluster, *map(Path.resolve, paths))
        self._paths, self._cluster, self._metadata = paths, cluster, metadata
        self._process = (
            NmonProcess(paths[0].resolve(), nmon_interval_s) if nmon_interval_s else None
        )
        # By host: the time of its last sample, and the monotonic deadline for the next.
        self._live_hosts: dict[str, tuple[int, float]] = {}
        self._last_scan_s = self._last_heartbeat_s = -inf

    def start(self, positions: Mapping[str, int]) -> None:
        self._positions, self._resume_after_ms = dict(positions), dict(positions)
        since_ms = min(positions.values(), default=None)
        self._watcher = NmonWatcher(self._paths, self._cluster, self._metadata, since_ms)

    def poll(self) -> Iterator[Sequence[Metric]]:
        poll_start_s = time.monotonic()
        if poll_start_s - self._last_scan_s >= _SCAN_INTERVAL_S or not self._watcher.open_files:
            if self._process:
                self._process.ensure_running()
            self._watcher.scan_paths()
            self._last_scan_s = poll_start_s
        for samples, age_s in self._watcher.read_samples():
            for last in {sample.host: sample for sample in samples}.values():
                timeout_s = 2 * (last.interval_ms or 0) / 1000 + _SAMPLE_TIMEOUT_S
                self._live_hosts[last.host] = last.time_ms, time.monotonic() - age_s + timeout_s
            if samples := [sample for sample in samples if not self._was_delivered(sample)]:
                # A future time, from a wrong time zone, must not hide samples after its correction.
                now_ms = get_current_time_ms()
                self._positions |= {sample.host: min(sample.time_ms, now_ms) for sample in samples}
                yield samples
                if len(self._live_hosts) == 1:  # the sample serves as the heartbeat
                    self._last_heartbeat_s = time.monotonic()
        for host in self._live_hosts:  # its backlog has been read, so all that follows is new
            self._resume_after_ms.pop(host, None)
        if time.monotonic() - self._last_heartbeat_s >= _HEARTBEAT_INTERVAL_S:
            yield self._build_heartbeats(poll_start_s)
            self._last_heartbeat_s = time.monotonic()

    def get_positions(self) -> Mapping[str, int]:
        return self._positions

    def close(self) -> None:
        if self._process:
            self._process.close()
        self._watcher.close()

    def _was_delivered(self, sample: HostSample) -> bool:
        """Return whether `sample` precedes the stored position in file order.

        Times alone cannot tell: after a clock is set back, new samples are earlier than old ones.
        """
        position_ms = self._resume_after_ms.get(sample.host, -1)
        if sample.time_ms >= position_ms:
            self._resume_after_ms.pop(sample.host, None)
        return sample.time_ms <= position_ms

    def _build_heartbeats(self, read_s: float) -> list[Progress]:
        """Build the watermarks that hold windows open for a slow nmon, but not for a dead one.

        They never pass the last sample read. A host is final if it was already overdue at
        `read_s`, before the files were last read to their end.
        """
        heartbeats = []
        for host, (time_ms, deadline_s) in list(self._live_hosts.items()):
            if final := deadline_s < read_s:
                del self._live_hosts[host]
            heartbeats.append(
                Progress(cluster=self._cluster, host=host, time_ms=time_ms, final=final)
            )
        return heartbeats
