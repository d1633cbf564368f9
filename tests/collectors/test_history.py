"""History is sent only if a worker can turn it into results."""

import time
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from lab.processes import wait_until
from phasecast.client import Client
from phasecast.collectors.runner import run_collector
from phasecast.collectors.source import Source
from phasecast.kafka.producer import MessageProducer
from phasecast.kafka.topics import ensure_topics
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.features import Features
from phasecast.schemas.results import Window
from tests.support.commands import run_phasecast
from tests.support.factories import T0, make_progress, make_sample
from tests.support.metric_files import (
    make_container_transition,
    make_nmon_header,
    make_nmon_snapshot,
)
from tests.support.topics import read_messages

START = datetime.fromtimestamp(T0 / 1000, UTC)


class SampleSource(Source):
    is_history = True

    def __init__(self, seconds, **fields):
        self.samples = [make_sample(second, **fields) for second in seconds]
        self.final = make_progress(seconds[-1], host=fields.get("host", "a"), final=True)

    def poll(self):
        yield [*self.samples, self.final]


def send_history(settings, first, last, **fields):
    return run_collector(SampleSource(range(first, last + 1), **fields), settings)


def publish_windows(settings, end_seconds, cluster="c"):
    ensure_topics(settings, ["windows"])
    producer = MessageProducer(settings)
    for end_ms in (T0 + 1000 * second for second in end_seconds):
        bounds = {"start_ms": end_ms - 5000, "end_ms": end_ms}
        producer.send(
            "windows", Window(cluster=cluster, id="w", hosts=1, features=Features(), **bounds)
        )
    producer.flush()


def write_nmon(path, first, last, host="a", start=START):
    snapshots = (
        make_nmon_snapshot(n + 1, start + timedelta(seconds=n)) for n in range(first, last + 1)
    )
    path.write_text(make_nmon_header(host) + "".join(snapshots))
    return path


@pytest.mark.parametrize("host", ["a", "b"])
@pytest.mark.parametrize("first", [-100, 40, 110])
def test_older_history_fails_before_any_worker_has_run(settings, first, host):
    send_history(settings, 1, 30)
    send_history(settings, 101, 130)
    sent = read_messages(settings, "metrics")
    with pytest.raises(PhasecastError, match="already at 2023-11-14 22:15:30 UTC"):
        send_history(settings, first, 200, host=host, cpu=1)
    assert read_messages(settings, "metrics") == sent


def test_windows_are_found_behind_other_clusters_records(settings):
    settings = replace(settings, partitions=1)
    publish_windows(settings, [100])
    publish_windows(settings, range(5, 10_000, 5), cluster="other")
    with pytest.raises(PhasecastError, match=r"data for 2023-11-14 22:13:21 .* at .* 22:15:00"):
        send_history(settings, 1, 30)
    assert send_history(settings, 101, 130) == 30


def test_history_may_continue_within_the_last_window_or_repeat_a_prefix(settings):
    assert send_history(settings, 1, 32) == 32
    assert send_history(settings, 33, 62) == 30
    assert send_history(settings, 1, 90) == 28


def test_history_that_fits_in_the_last_closed_window_fails(settings):
    send_history(settings, 1, 32)
    with pytest.raises(PhasecastError, match="already at"):
        send_history(settings, 33, 35)


def test_history_that_was_sent_into_a_gap_has_no_results_to_report(settings):
    publish_windows(settings, [5, 100])
    with Client(settings=settings) as client:
        client.produce(*SampleSource(range(40, 60)).samples)
    with pytest.raises(PhasecastError, match="already at"):
        send_history(settings, 40, 59)


def test_second_host_may_join_only_within_the_grace_period(settings):
    with Client(settings=settings) as client:
        client.produce(*SampleSource(range(1, 31)).samples)
    time.sleep(settings.grace_s)
    with pytest.raises(PhasecastError, match="already at"):
        send_history(settings, 1, 30, host="b")
    assert send_history(replace(settings, grace_s=60), 1, 30, host="b") == 30


def test_commands_give_results_or_fail_with_a_remediation_that_works(settings, services, tmp_path):
    def collect(command, path, cluster="c", fails=False):
        arguments = ("collect", *command.split(), path, f"--cluster={cluster}", "--timezone=UTC")
        return run_phasecast(*arguments, settings=settings, fails=fails).stderr

    def count_windows(cluster):
        return sum(window["cluster"] == cluster for window in read_messages(settings, "windows"))

    services.start_worker(settings)
    old, new = write_nmon(tmp_path / "old", 1, 30), write_nmon(tmp_path / "new", 101, 130)
    (log := tmp_path / "log").write_text(make_container_transition(START, 1, "ACQUIRED", "RUNNING"))
    collect("recording", new)
    wait_until(lambda: count_windows("c") == 6, "the windows")
    sent = read_messages(settings, "metrics")
    assert "its results already exist" in collect("recording", new)
    assert "another --cluster name" in collect("recording", old, fails=True)
    assert "another --cluster name" in collect("yarn --log", log, fails=True)
    assert read_messages(settings, "metrics") == sent
    collect("recording", old, cluster="d")
    wait_until(lambda: count_windows("d") == 6, "the windows under another name")
    assert read_messages(settings, "dead-letters") == []


def test_collectors_started_together_share_every_window(settings, services, tmp_path):
    settings = replace(settings, grace_s=4)
    services.start_worker(settings)
    for first in (1, 31):
        paths = [write_nmon(tmp_path / host, first, first + 29, host) for host in "ab"]
        collectors = [
            services.start(
                "collect", "nmon", path, "--cluster=c", "--timezone=UTC", settings=settings
            )
            for path in paths
        ]
        assert [collector.wait(60) for collector in collectors] == [0, 0]
    wait_until(lambda: len(read_messages(settings, "windows")) == 12, "the windows")
    assert {window["hosts"] for window in read_messages(settings, "windows")} == {2}
    assert read_messages(settings, "dead-letters") == []


def test_history_that_ends_in_the_future_sends_nothing(settings, tmp_path):
    path = write_nmon(tmp_path / "a", 1, 3000, start=datetime.now(UTC) - timedelta(seconds=2500))
    arguments = ("collect", "nmon", path, "--cluster=c", "--timezone=UTC")
    assert "in the future" in run_phasecast(*arguments, settings=settings, fails=True).stderr
    assert read_messages(settings, "metrics") == []
