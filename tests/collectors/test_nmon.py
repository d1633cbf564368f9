"""`collect nmon --follow`, through new files and restarts."""

import json
import os
import signal
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from lab.processes import wait_until
from phasecast.collectors import nmon
from phasecast.collectors.nmon import NmonSource
from phasecast.kafka.topics import ensure_topics
from phasecast.readers.recording import RecordingMetadata
from phasecast.schemas.metrics import HostSample, Progress
from tests.support.commands import append_text, require_programs
from tests.support.metric_files import (
    make_nmon_header,
    make_nmon_snapshot,
)
from tests.support.topics import read_messages


def test_collector_resumes_after_sigkill_and_opens_new_files(settings, services, tmp_path):
    ensure_topics(settings, ["metrics"])
    (directory := tmp_path / "nmon").mkdir()
    start = datetime.now(UTC) - timedelta(minutes=1)
    command = ("collect", "nmon", directory, "--follow", "--cluster=c", "--timezone=UTC")

    def write_snapshots(name, *numbers):
        header = "" if (directory / name).exists() else make_nmon_header()
        append_text(
            directory / name,
            header + "".join(make_nmon_snapshot(n, start + timedelta(seconds=n)) for n in numbers),
        )

    def wait_for_snapshots(last):
        def read_snapshot_numbers():
            return {
                m["cpu_pct"] - 1.5
                for m in read_messages(settings, "metrics")
                if m["type"] == "host"
            }

        wait_until(
            lambda: read_snapshot_numbers() == set(range(2, last + 1)), f"snapshots 2 to {last}", 20
        )

    write_snapshots("monday.nmon", 1, 2, 3)
    collector = services.start(*command, settings=settings)
    wait_for_snapshots(3)
    wait_until(lambda: list(tmp_path.glob("state/*.json")), "a saved position")
    collector.kill()
    write_snapshots("monday.nmon", 4, 5)
    write_snapshots("tuesday.nmon", 6)
    services.start(*command, settings=settings)
    wait_for_snapshots(6)
    write_snapshots("wednesday.nmon", 7, 8)
    wait_for_snapshots(8)


def test_nmon_is_restarted_after_it_exits(services, tmp_path):
    require_programs("nmon")
    directory = tmp_path / "nmon"
    collector = services.start(
        "collect", "nmon", directory, "--start-nmon=1", "--cluster=c", "--stdout"
    )

    def read_samples():
        return [
            json.loads(line)
            for line in collector.read_log().splitlines()
            if '"type":"host"' in line
        ]

    wait_until(read_samples, "a sample", 20)
    os.kill(int((directory / ".nmon.pid").read_text()), signal.SIGKILL)
    wait_until(lambda: len(list(directory.glob("*.nmon"))) == 2, "a second nmon", 20)
    previous_count = len(read_samples())
    wait_until(lambda: len(read_samples()) > previous_count, "more samples", 20)
    collector.terminate()
    assert collector.wait(10) == 0
    assert abs(read_samples()[-1]["time_ms"] / 1000 - datetime.now().timestamp()) < 10


def append_snapshots(path, start, seconds, first_number=2):
    header = "" if path.exists() else make_nmon_header()
    snapshots = (
        make_nmon_snapshot(number, start + timedelta(seconds=second))
        for number, second in enumerate(seconds, first_number)
    )
    append_text(path, header + "".join(snapshots))


def start_source(directory, positions):
    source = NmonSource([directory], "c", RecordingMetadata(timezone="UTC"))
    source.start(positions)
    return closing(source)


def poll_messages(source, message_type):
    return [m for batch in source.poll() for m in batch if isinstance(m, message_type)]


@pytest.mark.parametrize("is_mtime_set_back", [False, True])
def test_restart_sends_samples_written_after_the_clock_was_set_back(tmp_path, is_mtime_set_back):
    start, path = datetime.now(UTC) - timedelta(minutes=5), tmp_path / "a.nmon"
    append_snapshots(path, start, [100, 101])
    with start_source(tmp_path, {}) as source:
        assert len(poll_messages(source, HostSample)) == 2
    append_snapshots(path, start, [42, 43], first_number=4)
    if is_mtime_set_back:
        os.utime(path, (start.timestamp() + 43,) * 2)
    with start_source(tmp_path, source.get_positions()) as source:
        assert [sample.cpu_pct for sample in poll_messages(source, HostSample)] == [5.5, 6.5]


def test_heartbeat_stops_at_the_last_sample_and_is_final_once_overdue(tmp_path, monkeypatch):
    monkeypatch.setattr(nmon, "_HEARTBEAT_INTERVAL_S", 0)
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=5)  # a slow host clock
    append_snapshots(tmp_path / "a.nmon", start, [0])
    with start_source(tmp_path, {}) as source:
        heartbeats = poll_messages(source, Progress)
        later_s = time.monotonic() + 60
        monkeypatch.setattr(nmon, "time", SimpleNamespace(monotonic=lambda: later_s))
        heartbeats += poll_messages(source, Progress) + poll_messages(source, Progress)
    time_ms = start.timestamp() * 1000
    assert [(m.time_ms, m.final) for m in heartbeats] == [(time_ms, False), (time_ms, True)]
