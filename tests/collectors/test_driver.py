"""`collect driver`, against a mock and against a real driver in local mode."""

import json
import sys
from contextlib import closing
from uuid import uuid4

import pytest

from lab.processes import find_free_port, wait_until
from phasecast.collectors import driver
from phasecast.collectors.access import Access
from phasecast.collectors.driver import DriverSource
from phasecast.collectors.url import parse_service_url
from tests.support.commands import parse_json_lines, require_programs, run_phasecast
from tests.support.masters import Response, SparkDriver, make_stage, start_mock_cluster

SPARK_JOB = """
import os, sys, time
from pyspark.sql import SparkSession

session = SparkSession.builder.master("local[2]").appName("etl")
context = session.config("spark.ui.port", sys.argv[1]).getOrCreate().sparkContext
context.setJobDescription("SELECT secret")
while not os.path.exists(sys.argv[2]):
    time.sleep(0.1)
pairs = context.parallelize(range(4), 4).map(lambda key: (key, time.sleep(2) or 1))
pairs.reduceByKey(max).count()
for _ in range(30):
    context.parallelize([1], 1).count()
    time.sleep(0.4)
time.sleep(5)
context.stop()
"""


def follow_port(port):
    url = parse_service_url(f"127.0.0.1:{port}", "--url")
    return closing(DriverSource(url, "c", Access(), 200, follow=True))


def poll_reasons(source, count=1):
    batches = [batch for _ in range(count) for batch in source.poll()]
    return [(report.app, report.unavailable) for batch in batches for report in batch]


def run_collector(url, fails=False):
    return run_phasecast("collect", "driver", "--url", url, "--cluster=c", "--stdout", fails=fails)


def test_one_shot_sends_one_report_and_no_watermark():
    with start_mock_cluster() as server:
        server.driver = SparkDriver("local-1", [make_stage(0, "ACTIVE")])
        result = run_collector(server.url)
    [report] = parse_json_lines(result)
    expected = {"type": "tasks", "app": "local-1", "name": "etl", "user": "ann", "started_ms": 1000}
    assert report.items() >= expected.items()
    assert report["stages"][0]["tasks"]["running"] == 2
    assert not report["streaming"]
    assert "secret" not in result.stdout


def test_streaming_query_is_flagged_without_its_description():
    description = f"secret\nid = {uuid4()}\nrunId = {uuid4()}\nbatch = 7"
    with start_mock_cluster() as server:
        server.driver = SparkDriver("local-1", [make_stage(0, "ACTIVE", description=description)])
        result = run_collector(server.url)
    assert parse_json_lines(result)[0]["streaming"]
    assert "secret" not in result.stdout


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (Response(403), "HTTP 403"),
        (Response(200, [{"id": "old", "attempts": [{"completed": True}]}]), "one running"),
    ],
)
def test_one_shot_error_states_the_cause_without_the_password(response, reason):
    with start_mock_cluster() as server:
        server.driver = response
        result = run_collector(server.url.replace("//", "//me:hunter2@"), fails=True)
    assert reason in result.stderr
    assert "hunter2" not in result.stderr


def test_follow_waits_for_a_driver_and_reports_the_end_of_each(caplog):
    with follow_port(port := find_free_port()) as source:
        assert poll_reasons(source, 3) == []
        assert caplog.text.count("waiting for a Spark driver") == 1
        with start_mock_cluster(port) as server:
            server.driver = SparkDriver("first")
            assert poll_reasons(source) == [("first", None)]
            server.driver = SparkDriver("second")
            assert poll_reasons(source, 2) == [("first", "finished"), ("second", None)]
        assert poll_reasons(source, 5) == [("second", "error"), ("second", "finished")]


def test_errors_end_an_application_only_after_the_silence_limit(monkeypatch):
    with start_mock_cluster() as server, follow_port(server.server_port) as source:
        server.driver = SparkDriver("app")
        poll_reasons(source)
        server.driver = Response(403)
        assert poll_reasons(source, 3) == [("app", "forbidden")]
        server.driver = Response(404)
        assert poll_reasons(source, 3) == [("app", "error")]
        monkeypatch.setattr(driver, "MAX_SILENCE_S", 0)
        assert poll_reasons(source, 3) == [("app", "finished")]


@pytest.mark.lab
def test_real_driver_reports_every_stage_and_its_end(services, tmp_path):
    require_programs("java")
    port, start_marker = find_free_port(), tmp_path / "start"
    arguments = ("collect", "driver", f"--url=127.0.0.1:{port}", "--cluster=c", "--stdout")
    collector = services.start(*arguments, "--follow")
    program, env = [sys.executable, "-c", SPARK_JOB], {"SPARK_LOCAL_IP": "127.0.0.1"}
    services.start(port, start_marker, program=program, env=env)
    wait_until(lambda: '"stages":[]' in collector.read_log(), "a report of the idle driver", 120)
    start_marker.touch()
    wait_until(lambda: '"finished"' in collector.read_log(), "the driver's end", 180)

    lines = map(json.loads, collector.read_log().splitlines())
    reports = [line for line in lines if "type" in line]  # the others are log records
    assert {(report["type"], report["name"]) for report in reports} == {("tasks", "etl")}
    assert reports[-1]["unavailable"] == "finished"
    stages = [stage for report in reports for stage in report["stages"] or ()]
    live_stages = {(s["stage_id"], s["status"], s["tasks"]["running"] > 0) for s in stages}
    assert live_stages >= {(0, "active", True), (1, "pending", False)}
    ended = sorted((s for s in stages if s["status"] == "complete"), key=lambda s: s["stage_id"])
    assert [stage["stage_id"] for stage in ended] == list(range(32))
    assert ended[0]["shuffle_write_bytes"] == ended[1]["shuffle_read_bytes"] > 0
    assert ended[0]["completed_ms"] - ended[0]["first_task_ms"] > 4_000
    assert "secret" not in collector.read_log()
