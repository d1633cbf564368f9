"""Finish times of real Spark drivers in local mode, through `collect driver` and a worker."""

import sys
from collections import defaultdict
from statistics import median

import pytest

from lab.processes import find_free_port, wait_until
from tests.support.commands import require_programs, run_phasecast
from tests.support.topics import read_messages

pytestmark = pytest.mark.lab

SETUP = """
import sys, time
from pyspark.sql import SparkSession

name, port, argument = sys.argv[1:]
builder = SparkSession.builder.master("local[2]").appName(name).config("spark.ui.port", port)
builder = builder.config("spark.driver.host", "127.0.0.1")
"""
WAVE_COUNT = 12  # two stages of 12 tasks, in 2 slots
BATCH_PROGRAM = """
def delay_partition(rows):
    time.sleep(float(argument))
    return rows

context = builder.getOrCreate().sparkContext
pairs = context.parallelize(range(64), 12).mapPartitions(delay_partition).map(lambda n: (n, n))
pairs.partitionBy(12).mapPartitions(delay_partition).count()
context.stop()
"""
STREAMING_PROGRAM = """
settings = {"spark.eventLog.enabled": True, "spark.eventLog.dir": argument}
spark = builder.config(map=settings).getOrCreate()
query = spark.readStream.format("rate").load().writeStream.format("noop").start()
query.awaitTermination(25)
query.stop()
"""


@pytest.fixture
def run_driver(settings, services):
    """Return a function that runs one driver to its end, and returns its results."""
    require_programs("java")
    services.start_worker(settings)
    url = f"http://127.0.0.1:{(port := find_free_port())}"
    services.start(
        "collect", "driver", f"--url={url}", "--cluster=c", "--follow", settings=settings
    )
    env = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}

    def read_results(name):
        results = defaultdict(list)
        for result in read_messages(settings, "applications"):
            results[result["name"]].append(result)
        return results[name]

    def run_driver(program, name, argument):
        driver = services.start(
            "-c", SETUP + program, name, port, argument, program=[sys.executable], env=env
        )
        assert driver.wait(200) == 0
        wait_until(lambda: any(result["final"] for result in read_results(name)), "the last result")
        return read_results(name)

    return run_driver


@pytest.mark.timeout(600)
def test_job_slowed_threefold_is_late_before_one_and_a_half_usual_durations(run_driver, settings):
    def read_last_reports():
        reports = (r for r in read_messages(settings, "metrics") if r["stages"] is not None)
        return list({report["app"]: report for report in reports}.values())

    normal = [run_driver(BATCH_PROGRAM, f"nightly-2026-03-0{day}", 2) for day in (1, 2, 3)]
    usual_ms = median(report["time_ms"] - report["started_ms"] for report in read_last_reports())
    slowed = run_driver(BATCH_PROGRAM, "nightly-2026-03-04", 2 + 2 * usual_ms / 1000 / WAVE_COUNT)
    last_report = read_last_reports()[-1]
    slowed_ms = last_report["time_ms"] - last_report["started_ms"]
    late_ms = next(r["end_ms"] for r in slowed if r["late"]) - last_report["started_ms"]
    print(f"usual {usual_ms} ms, slowed {slowed_ms} ms, late at {late_ms} ms")
    assert 2.5 < slowed_ms / usual_ms < 3.5
    assert late_ms < 1.5 * usual_ms
    assert not any(result["late"] for results in normal for result in results)


def test_streaming_query_has_no_finish_time(run_driver, tmp_path):
    (log_directory := tmp_path / "events").mkdir()
    results = run_driver(STREAMING_PROGRAM, "clicks", log_directory)
    running = [result for result in results if result["label"] == "SPSTAGE"]
    assert {result["finish_ms"] for result in running} == {None}
    prediction = run_phasecast("spark", "predict", log_directory, "--at", running[-1]["start_ms"])
    assert "has no finish time" in prediction.stdout
