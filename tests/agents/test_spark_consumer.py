import os
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from random import Random

import pytest

from lab.processes import wait_until
from phasecast.agents import event_log_consumer, log_roots
from phasecast.kafka.producer import MessageProducer
from phasecast.kafka.topics import ensure_topics
from phasecast.schemas.spark import LogNotice
from tests.support.commands import RECORDINGS, run_phasecast
from tests.support.spark_logs import get_unprivileged_program, make_spark_log, serve_http
from tests.support.topics import index_by_id, read_messages, read_records


@pytest.fixture(autouse=True)
def create_topics(settings):
    ensure_topics(settings, ["spark-logs", "spark-runs", "families", "dead-letters"])


def announce_logs(settings, *paths, **fields):
    """The notices share a key, and so a partition."""
    producer = MessageProducer(settings)
    for path in paths:
        producer.send("spark-logs", LogNotice(cluster="c", path=str(path), **fields))
    producer.flush()


def get_described_paths(settings):
    return {run["path"] for run in read_messages(settings, "spark-runs")}


@contextmanager
def run_consumer(settings, root, *arguments):
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        consumer = event_log_consumer.EventLogConsumer(settings, [str(root)], stop)
        future = pool.submit(consumer.run, *arguments)
        try:
            yield
        finally:
            stop.set()
    future.result()


def test_sigkill_of_consumer_or_clusterer_loses_and_duplicates_no_run(settings, services, tmp_path):
    root, catalog, random = RECORDINGS / "spark", tmp_path / "db", Random(0)
    paths = set(map(str, root.glob("*/*")))
    run_phasecast("collect", "spark", root, "--state-dir", tmp_path, settings=settings)

    def kill_mid_batch(command, topic):
        initial_count = len(read_records(settings, topic))
        process = services.start(*command, settings=settings)
        while len(read_records(settings, topic)) == initial_count:
            assert process.poll() is None
        time.sleep(random.uniform(0, 0.02))
        process.kill()

    consumer = ("spark", "consume", "--root", root)
    clusterer = ("spark", "consume", "--catalog", catalog)
    for _ in range(2):
        kill_mid_batch(consumer, "spark-runs")
        kill_mid_batch(clusterer, "families")
    assert len(index_by_id(read_messages(settings, "families"))) < len(paths)

    for command in (consumer, consumer, clusterer):
        services.start(*command, settings=settings)
    wait_until(
        lambda: {family["path"] for family in read_messages(settings, "families")} == paths,
        "every run",
    )
    assert len(index_by_id(read_messages(settings, "families"))) == len(paths)
    with closing(sqlite3.connect(catalog)) as database:
        rows = database.execute("SELECT json_extract(document, '$.path') FROM runs").fetchall()
    assert sorted(path for (path,) in rows) == sorted(paths)
    assert "another clusterer" in run_phasecast(*clusterer, settings=settings, fails=True).stderr


def test_notice_without_a_readable_log_under_a_root_is_dead_lettered(settings, tmp_path):
    root = tmp_path / "logs"
    root.mkdir()
    for path in (root / "valid", tmp_path / "logs-private"):
        path.write_bytes(make_spark_log())
    (root / "link").symlink_to(tmp_path / "logs-private")
    (root / "text").write_text("not a log\n")
    cause_by_suffix = {
        **dict.fromkeys(("-private", "/../logs-private", "/link"), "forbidden"),
        "/text": "invalid",
        "/missing": "missing",
    }
    announce_logs(settings, *(f"{root}{suffix}" for suffix in cause_by_suffix), root / "valid")
    with run_consumer(settings, root):
        wait_until(
            lambda: len(read_messages(settings, "dead-letters", "spark-runs")) == 6, "six results"
        )
    assert get_described_paths(settings) == {str(root / "valid")}
    letters = sorted(read_messages(settings, "dead-letters"), key=lambda letter: letter["offset"])
    assert [letter["cause"] for letter in letters] == list(cause_by_suffix.values())


def test_log_slower_than_the_poll_interval_is_read_once(settings, tmp_path, monkeypatch, caplog):
    read_application = log_roots.read_application
    monkeypatch.setattr(
        log_roots, "read_application", lambda log: time.sleep(8) or read_application(log)
    )
    (tmp_path / "large").write_bytes(make_spark_log())
    announce_logs(settings, tmp_path / "large")
    with run_consumer(settings, tmp_path, 6000):
        wait_until(lambda: read_messages(settings, "spark-runs"), "the run")
    assert len(read_messages(settings, "spark-runs")) == 1
    assert caplog.text == ""  # a consumer that has left its group logs a warning


def test_permission_error_blocks_no_other_log_and_survives_a_restart(settings, services, tmp_path):
    (root := tmp_path / "logs").mkdir()
    denied, readable = root / "denied", root / os.fsdecode(b"readable\xff")
    for path in (denied, readable):
        path.write_bytes(make_spark_log())
    denied.chmod(0)
    announce_logs(settings, denied)
    run_phasecast("collect", "spark", readable, "--state-dir", tmp_path, settings=settings)
    announce_logs(settings, f"{root}/readable\\xff")  # behind `denied` in its partition
    program = get_unprivileged_program()
    process = services.start("spark", "consume", "--root", root, settings=settings, program=program)
    wait_until(lambda: len(read_messages(settings, "spark-runs")) == 2, "the readable log")
    time.sleep(0.5)  # time for a commit
    process.terminate()
    process.wait()
    assert get_described_paths(settings) == {f"{root}/readable\\xff"}
    denied.chmod(0o600)
    with run_consumer(settings, root):
        wait_until(lambda: str(denied) in get_described_paths(settings), "the denied log")
    assert read_messages(settings, "dead-letters") == []


def test_http_503_is_requeued_until_it_ends_or_times_out(settings, monkeypatch, caplog):
    monkeypatch.setattr(event_log_consumer, "REQUEUE_AFTER_S", 0)

    def respond(request):
        is_available = len(read_records(settings, "spark-logs")) > 2
        return (
            (200, make_spark_log())
            if is_available and request.path == "/logs/new?sig=SECRET"
            else (503, b"")
        )

    with serve_http(respond) as address:
        announce_logs(settings, f"http://{address}/logs/new")
        announce_logs(settings, f"http://{address}/logs/old", first_failure_ms=1)
        with run_consumer(settings, f"http://{address}/logs?sig=SECRET"):
            wait_until(lambda: get_described_paths(settings), "the run")
            wait_until(lambda: read_messages(settings, "dead-letters"), "the dead letter")
    assert get_described_paths(settings) == {f"http://{address}/logs/new"}
    [letter] = read_messages(settings, "dead-letters")
    assert (letter["cause"], letter["reason"]) == (
        "unreadable",
        f"cannot read http://{address}/logs/old: HTTP 503",
    )
    assert (
        "SECRET"
        not in f"{read_messages(settings, 'spark-logs', 'spark-runs')}{letter}{caplog.text}"
    )
