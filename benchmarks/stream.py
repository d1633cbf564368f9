"""The whole worker on Apache Kafka, compared with engines that compute only the window features.

CPU time is counted from the moment that an engine is ready, which excludes its startup.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from math import inf, isclose, prod
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from confluent_kafka import Consumer, TopicPartition

from benchmarks.load import START_MS, Load
from benchmarks.measure import PHASECAST, ROOT, print_summary
from lab.kafka import start_kafka_cluster
from lab.processes import start_process
from phasecast.kafka.config import build_client_config
from phasecast.kafka.consumer import read_recent_records
from phasecast.kafka.topics import ensure_topics
from phasecast.schemas.settings import Settings

MAIN_LOAD = Load(cluster_count=8, host_count=1000, duration_s=151)
OTHER_LOADS = {
    "100 samples a message": Load(8, 1000, 101, samples_per_message=100),
    "5,000 one-host clusters": Load(5000, 1, 16),
    "one cluster of 20,000 hosts": Load(1, 20_000, 31),
}
# The module in `benchmarks.engines` of each baseline, by its key in the summary.
BASELINE_MODULES = {"bytewax": "bytewax", "quix": "quix", "ceiling": "bare_consumer"}
ENGINES = ("phasecast", *BASELINE_MODULES)
ROUND_COUNT = 5
_RESULT_TIMEOUT_S = 240
_LIVE_PRODUCER_COUNT = 25
_LATENCY_RUN_S = 60  # with one producer, since many saturate a small machine
_LIVE_SAMPLES_PER_S = 10_000
_BYTEWAX_PYTHON = str(ROOT / ".venv-bytewax" / "bin" / "python")


class StreamBenchmark:
    """Runs engines on one set of topics. An engine is "phasecast" or a key of `BASELINE_MODULES`.

    Args:
        directory: Where engines write their state and logs.
        brokers: Kafka's bootstrap servers.
        prefix: The prefix of the topics, which are created.
    """

    def __init__(self, directory: Path, brokers: str, prefix: str) -> None:
        self.directory, self.settings = directory, Settings(brokers=brokers, prefix=prefix)
        ensure_topics(self.settings, ["metrics", "forecasts", *BASELINE_MODULES])

    def measure_throughput(self, engine: str, load: Load, title: str = "") -> float:
        """Print and return the samples that an engine processes per CPU-second.

        Args:
            engine: The engine to run.
            load: The samples, which must already be in the metrics topic.
            title: The printed title. The default is the engine's name.
        """
        with self._subscribe(engine) as consumer, self._start_engine(engine) as process:
            start_cpu_s = sum(process.cpu_times()[:2])
            pending_count = load.cluster_count * (load.duration_s // 5)
            deadline = time.monotonic() + _RESULT_TIMEOUT_S
            while pending_count > 0:
                assert time.monotonic() < deadline, f"{engine}: {pending_count} windows missing"
                pending_count -= len(consumer.consume(pending_count, 0.05))
            rate = load.sample_count / (sum(process.cpu_times()[:2]) - start_cpu_s)
            resident_mb = process.memory_info().rss / 2**20
        print(
            f"{title or engine:<30} {rate:9,.0f} samples per CPU-second {resident_mb:5.0f} MB",
            flush=True,
        )
        return rate

    def verify_windows(self, baseline: str) -> None:
        """Assert that `baseline` produced the same windows and features as phasecast."""
        expected, actual = self._read_features("windows"), self._read_features(baseline)
        assert expected.keys() == actual.keys(), f"{baseline} produced a different set of windows"
        for key, features in actual.items():
            for name, value in features.items():
                assert isclose(value, expected[key][name]), f"{baseline}: {name} differs in {key}"

    def measure_live_run(
        self, engine: str, duration_s: int, producer_count: int = _LIVE_PRODUCER_COUNT
    ) -> tuple[float, list[float]]:
        """Feed `engine` from `producer_count` producers for `duration_s`.

        Returns:
            Its CPU-seconds, and each window's latency in ms, from the last sample to the forecast,
            or for a baseline to the features.
        """
        shape = MAIN_LOAD.cluster_count, MAIN_LOAD.host_count
        event_s = duration_s * _LIVE_SAMPLES_PER_S // prod(shape)
        load = Load(*shape, duration_s=event_s, producer_count=producer_count)
        receive_times_s = {}
        with (
            self._subscribe(engine) as consumer,
            self._start_engine(engine, is_live=True) as process,
            ProcessPoolExecutor(1, get_context("spawn")) as pool,
        ):
            pool.submit(replace(load, duration_s=0).produce_samples, self.settings).result()
            start_cpu_s = sum(process.cpu_times()[:2])
            producer = pool.submit(load.produce_samples, self.settings, _LIVE_SAMPLES_PER_S)
            while (record := consumer.poll(0.2)) or not producer.done():
                if record:
                    result = json.loads(record.value() or b"")
                    receive_times_s[result["cluster"], result["end_ms"]] = time.monotonic()
            cpu_s = sum(process.cpu_times()[:2]) - start_cpu_s
            resident_mb = process.memory_info().rss / 2**20
        expected_count = load.cluster_count * ((event_s - 1) // 5)
        assert len(receive_times_s) >= expected_count, f"{engine} did not keep up"
        send_times_s = producer.result()
        latencies_ms = [
            1000 * (receive_s - send_times_s[cluster, end_ms])
            for (cluster, end_ms), receive_s in receive_times_s.items()
            if end_ms > START_MS + 5000
        ]
        title = f"{engine}, live"
        print(f"{title:<30} {cpu_s:9.2f} CPU-seconds {resident_mb:18.0f} MB", flush=True)
        return cpu_s, latencies_ms

    @contextmanager
    def _subscribe(self, engine: str) -> Iterator[Consumer]:
        topic = self.settings.get_topic_name("forecasts" if engine == "phasecast" else engine)
        with closing(Consumer(build_client_config(self.settings, group_id="bench"))) as consumer:
            partitions = range(self.settings.partitions)
            consumer.assign([TopicPartition(topic, partition, 0) for partition in partitions])
            yield consumer

    @contextmanager
    def _start_engine(self, engine: str, is_live: bool = False) -> Iterator[psutil.Process]:
        settings, state_directory = self.settings, tempfile.mkdtemp(dir=self.directory)
        if engine == "phasecast":
            command = [*PHASECAST, "worker", f"--brokers={settings.brokers}"]
        else:
            module = f"benchmarks.engines.{BASELINE_MODULES[engine]}"
            topics = settings.get_topic_name("metrics"), settings.get_topic_name(engine)
            command = [
                _get_python(engine),
                "-m",
                module,
                settings.brokers,
                *topics,
                state_directory,
            ]
        log_path = Path(f"{state_directory}.log")
        # No window closes in the first `grace_s`, and a small backlog arrives in 0.1 s.
        env = {"PHASECAST_PREFIX": settings.prefix, "PHASECAST_GRACE_S": "0.01"}
        with start_process(command, log_path, env) as process:
            if is_live:  # a baseline is ready only when it has seen a sample
                Load(cluster_count=1, host_count=1, duration_s=1).produce_samples(settings)
            while "ready" not in log_path.read_text():
                if process.poll() is not None:
                    raise SystemExit(log_path.read_text())
                time.sleep(0.005)
            yield psutil.Process(process.pid)

    def _read_features(self, topic: str) -> dict[tuple[str, int], dict[str, float]]:
        records = read_recent_records(self.settings, topic, inf, 10**9)
        windows = (json.loads(record.value() or b"") for record in records)
        return {(window["cluster"], window["end_ms"]): window["features"] for window in windows}


def get_engine_order(round_index: int) -> tuple[str, ...]:
    """Rotate the engines by `round_index`, so that each runs at every position."""
    offset = round_index % len(ENGINES)
    return ENGINES[offset:] + ENGINES[:offset]


def print_ratios(title: str, values: dict[str, list[float]]) -> None:
    """Print the median and range over rounds of phasecast's `values` over each baseline's."""
    for baseline in BASELINE_MODULES:
        ratios = np.divide(values["phasecast"], values[baseline])
        print(
            f"{title}, over {baseline}'s: {np.median(ratios):.2f} "
            f"({ratios.min():.2f} to {ratios.max():.2f})"
        )


def main(directory: Path, live_duration_s: int) -> None:
    """Run the benchmark in the empty `directory`, with live runs of `live_duration_s`."""
    for engine in ENGINES:
        print(
            f"{engine}: {subprocess.check_output([_get_python(engine), '-V'], text=True).strip()}"
        )
    rates, live_cpu_s, latencies_ms = (
        {engine: list[float]() for engine in ENGINES} for _ in range(3)
    )
    with start_kafka_cluster(directory) as kafka:
        for round_index in range(ROUND_COUNT):
            benchmark = StreamBenchmark(directory, kafka.address, f"backlog{round_index}")
            MAIN_LOAD.produce_samples(benchmark.settings)
            for engine in get_engine_order(round_index):
                rates[engine].append(benchmark.measure_throughput(engine, MAIN_LOAD))
            for baseline in BASELINE_MODULES:
                benchmark.verify_windows(baseline)
        for index, (title, load) in enumerate(OTHER_LOADS.items()):
            benchmark = StreamBenchmark(directory, kafka.address, f"other{index}")
            load.produce_samples(benchmark.settings)
            benchmark.measure_throughput("phasecast", load, title)
        for round_index in range(ROUND_COUNT):
            for engine in get_engine_order(round_index):
                benchmark = StreamBenchmark(directory, kafka.address, f"{engine}{round_index}")
                cpu_s, run_latencies_ms = benchmark.measure_live_run(engine, live_duration_s)
                live_cpu_s[engine].append(cpu_s)
                latencies_ms[engine] += run_latencies_ms
        benchmark = StreamBenchmark(directory, kafka.address, "latency")
        _, single_latencies_ms = benchmark.measure_live_run("phasecast", _LATENCY_RUN_S, 1)
    print_ratios("phasecast's rate on a backlog", rates)
    print_ratios("phasecast's CPU time live", live_cpu_s)
    for engine, values in latencies_ms.items():
        print(
            f"{engine}, live: median {median(live_cpu_s[engine]):.2f} CPU-seconds; latency of "
            f"{len(values)} results: median {median(values):.0f} ms, "
            f"p99 {np.quantile(values, 0.99):.0f} ms"
        )
    median_ms, p99_ms = np.quantile(single_latencies_ms, [0.5, 0.99]).tolist()
    print(f"phasecast, one producer: latency median {median_ms:.0f} ms, p99 {p99_ms:.0f} ms")
    medians = {engine: median(values) for engine, values in rates.items()}
    print_summary(**medians, p99_ms=p99_ms)


def _get_python(engine: str) -> str:
    return _BYTEWAX_PYTHON if engine == "bytewax" else sys.executable


if __name__ == "__main__":  # the optional argument is `live_duration_s`
    with tempfile.TemporaryDirectory() as temp_directory:
        main(Path(temp_directory), int(sys.argv[1]) if sys.argv[1:] else 13)
