import threading
import time
from itertools import count

import pytest
from msgspec.structs import replace

from lab.processes import wait_until
from phasecast.client import Client
from phasecast.kafka.topics import ensure_topics
from phasecast.processors.topology import get_output_topics, get_stream_topics
from phasecast.schemas.metrics import HostSample
from phasecast.training.time_map import TimeMap
from tests.support.commands import SAMPLES
from tests.support.encodings import read_metrics
from tests.support.topics import RESULT_TOPICS, compute_expected_results, index_by_id, read_messages

CLUSTERS = [f"cluster{n}" for n in range(6)]


class LoadGenerator:
    """Six clusters that each replay the sample recording in a loop, at ten times real time."""

    def __init__(self, settings, bundle):
        self.settings, self._bundle = settings, bundle
        ensure_topics(settings, {*get_stream_topics(settings), *get_output_topics()})
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._produce_metrics)
        self._thread.start()

    def stop(self):
        self._stop.set()
        self._thread.join()

    def wait_for_new_forecasts(self):
        start_s = time.monotonic()
        sent_ms = self._time_ms

        def get_forecast_clusters():
            return {
                m["cluster"]
                for m in read_messages(self.settings, "forecasts")
                if m["end_ms"] > sent_ms
            }

        wait_until(lambda: get_forecast_clusters() >= set(CLUSTERS), "forecasts for every cluster")
        return time.monotonic() - start_s

    def collect_results(self, require_equal_duplicates=True):
        """Stop, wait for every expected id, and return the published and the expected results."""
        self.stop()
        expected = compute_expected_results(self.settings, self._bundle)

        def read_published():
            return index_by_id(
                read_messages(self.settings, *RESULT_TOPICS), require_equal_duplicates
            )

        wait_until(lambda: read_published().keys() >= expected.keys(), "every result")
        assert len(expected) > 6 * len(CLUSTERS)
        assert any(
            r["type"] == "application" and r["basis"] == "observed" for r in expected.values()
        )
        return read_published(), expected

    def assert_results_are_exact(self):
        published, expected = self.collect_results()
        assert published == expected

    def _produce_metrics(self):
        metrics = [m for m in read_metrics(SAMPLES / "stream") if not getattr(m, "final", False)]
        span_ms = metrics[-1].time_ms - metrics[0].time_ms + 1000
        with Client(settings=self.settings) as client:
            for iteration, metric in ((iteration, m) for iteration in count(-100) for m in metrics):
                shifted = TimeMap(iteration * span_ms).map_message(metric)
                self._time_ms = shifted.time_ms
                client.produce(*(replace(shifted, cluster=cluster) for cluster in CLUSTERS))
                if isinstance(metric, HostSample) and self._stop.wait(0.1):
                    return


@pytest.fixture
def start_load(bundle):
    loads = []

    def start_load(settings):
        loads.append(LoadGenerator(settings, bundle))
        return loads[-1]

    yield start_load
    for load in loads:
        load.stop()


@pytest.fixture
def load(start_load, settings):
    return start_load(settings)
