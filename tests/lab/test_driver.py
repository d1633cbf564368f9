"""A real Spark driver in local mode, through `collect driver`, a worker and `apps`."""

import sys
import time
from itertools import groupby

import pytest

from lab.processes import find_free_port, wait_until
from tests.support.commands import parse_json_lines, require_programs, run_phasecast
from tests.support.topics import read_messages

pytestmark = pytest.mark.lab

# Each of the two stages runs two tasks at a time for 24 s.
SPARK_PROGRAM = """
import sys, time
from pyspark import SparkConf, SparkContext

settings = {"spark.ui.port": sys.argv[1], "spark.driver.host": "127.0.0.1"}
context = SparkContext("local[2]", "two-stages", conf=SparkConf().setAll(settings.items()))
context.setJobDescription("SELECT secret")
time.sleep(8)

def delay_partition(rows):
    time.sleep(6)
    return rows

pairs = context.parallelize(range(64), 8).mapPartitions(delay_partition).map(lambda n: (n, n))
pairs.partitionBy(8).mapPartitions(delay_partition).count()
context.stop()
"""


def test_apps_shows_each_phase_of_a_local_driver(settings, services):
    require_programs("java")
    services.start_worker(settings)
    url = f"http://127.0.0.1:{(port := find_free_port())}"
    services.start(
        "collect", "driver", f"--url={url}", "--cluster=k8s", "--follow", settings=settings
    )
    env = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    driver = services.start("-c", SPARK_PROGRAM, port, program=[sys.executable], env=env)
    listed = []
    while driver.poll() is None:
        listed += parse_json_lines(run_phasecast("apps", "--json", settings=settings))
        time.sleep(2)
    assert driver.returncode == 0
    assert {(result["name"], result["basis"]) for result in listed} == {("two-stages", "observed")}
    assert {"SPSTAGE", "SPSHUF"} <= {result["label"] for result in listed}

    def read_results():
        return read_messages(settings, "applications")

    wait_until(lambda: read_results()[-1]["final"], "the last result")
    labels = [label for label, _ in groupby(result["label"] for result in read_results())]
    print(labels)
    assert labels == ["SPJSTART", "SPSTAGE", "SPSTSTEND", "SPSHUF", "SPJEND"]
    assert parse_json_lines(run_phasecast("apps", "--json", settings=settings)) == []
    assert "secret" not in str(read_messages(settings, "metrics"))
