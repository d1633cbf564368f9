"""The commands, the client and the HTTP API, at a usual size and at ten times that size.

The other benchmarks cover the worker, the readers and the catalog's queries.
"""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from statistics import median
from urllib.parse import quote

import httpx
from msgspec.structs import replace

from benchmarks.files import write_nmon
from benchmarks.load import Load
from benchmarks.measure import PHASECAST, ROOT, compare_commands, print_summary
from benchmarks.spark import CORPUS, run_in_child, write_catalog, write_log
from lab.kafka import start_kafka_cluster
from lab.processes import wait_until
from phasecast.client import Application, Client, Forecast, Label
from phasecast.kafka.producer import MessageProducer
from phasecast.kafka.topics import ensure_topics
from phasecast.schemas.results import Change, Window
from phasecast.schemas.serialization import MessageDecoder
from phasecast.schemas.settings import Settings
from phasecast.schemas.spark import SparkRun
from phasecast.schemas.topics import get_topic

SCALES = (1, 10)
_CLUSTER_COUNT, _HOST_COUNT, _RUN_COUNT, _LOG_GB, _WORKLOAD_COUNT = 5, 10, 1000, 0.02, 3
_RECORDING = ROOT / "recordings" / "test" / "busy-22"
_RESULT_TYPES = (Change, Label, Forecast, Application)


def write_inputs(directory: Path, scale: int) -> None:
    """Write an hour of nmon files, a long event log, short ones and a catalog to `directory`."""
    for name in ("hosts", "logs"):
        (directory / name).mkdir(parents=True)
    for index in range(_HOST_COUNT * scale):
        write_nmon(directory / "hosts" / f"{index}.nmon", f"host{index}", 720, 5)
    for workload in sorted(filter(Path.is_dir, CORPUS.iterdir()))[: _WORKLOAD_COUNT * scale]:
        workload.copy_into(directory / "logs")
    write_log(directory / "log", _LOG_GB * scale, CORPUS / "cube" / "large-wide.zstd")
    write_catalog(directory / "catalog", _RUN_COUNT * scale)


def publish_results(settings: Settings, catalog_path: Path, scale: int) -> None:
    """Publish a recording's results, as of now, under many cluster names, and a catalog's runs."""
    from phasecast.spark.catalog import open_catalog
    from phasecast.spark.clustering import ClusteringConfig

    output = subprocess.check_output([*PHASECAST, "replay", _RECORDING, "--json"])
    decode = MessageDecoder(Window | Change | Label | Forecast | Application).decode_strict
    results = [each for each in map(decode, output.splitlines()) if type(each) is not Window]
    shift_ms = round(time.time() * 1000) - results[len(results) * 3 // 4].end_ms
    ensure_topics(settings, [*map(get_topic, (*_RESULT_TYPES, SparkRun))])
    producer = MessageProducer(settings)
    for result in results[: len(results) * 3 // 4]:  # while applications are still running
        times = {"start_ms": result.start_ms + shift_ms, "end_ms": result.end_ms + shift_ms}
        for index in range(_CLUSTER_COUNT * scale):
            producer.send(get_topic(type(result)), replace(result, cluster=f"c{index}", **times))
    with open_catalog(catalog_path) as catalog:
        for run in catalog.load_runs(ClusteringConfig(method="base")):  # with their statistics
            producer.send(get_topic(SparkRun), run)
    producer.flush()


def build_commands(directory: Path, settings: Settings) -> dict[str, tuple[object, ...]]:
    """Return the arguments of each command, by title, for the inputs in `directory`."""
    hosts, logs, log = directory / "hosts", directory / "logs", directory / "log"
    catalog, report = f"--catalog={directory / 'catalog'}", f"--html={directory / 'report.html'}"
    (config_path := directory / "settings.toml").write_text(
        f'brokers = "{settings.brokers}"\nprefix = "{settings.prefix}"\n'
    )
    config = f"--config={config_path}"
    return {
        "replay --html": ("replay", hosts, report),
        "collect recording": ("collect", "recording", hosts, "--cluster=c", config),
        "collect spark": ("collect", "spark", logs, "--stdout"),
        "spark describe": ("spark", "describe", logs),
        "spark diagnose --catalog --html": ("spark", "diagnose", logs, catalog, report),
        "spark cluster --html": ("spark", "cluster", logs, report),
        "spark compare": ("spark", "compare", log, log),
        "spark seed": ("spark", "seed", catalog, "--cluster=c", config),
        "apps": ("apps", config),
        "watch --from-start --idle 1": ("watch", "--from-start", "--idle=1", config),
    }


@contextmanager
def measure_time(title: str) -> Iterator[None]:
    """Print the time that the block takes, after `title`."""
    start_s = time.perf_counter()
    yield
    print(f"{title:<48} {time.perf_counter() - start_s:6.2f} s", flush=True)


def measure_client(settings: Settings, scale: int) -> None:
    """Time producing one sample a call, and reading every published result."""
    messages = list(Load(1, 1000, 20 * scale).generate_messages())
    with measure_time(f"Client.produce, {len(messages):,}"), Client(settings=settings) as client:
        for message in messages:
            client.produce(*message)
    with measure_time("Client.subscribe, idle_s=1"):
        result_count = sum(1 for _ in client.subscribe(*_RESULT_TYPES, since_s=inf, idle_s=1))
    print(f"  {result_count:,} results")


def measure_api(settings: Settings, scale: int) -> None:
    """Time the dashboard until it serves every run, and then each of its endpoints."""
    from phasecast.web.api import ENDPOINTS
    from phasecast.web.dashboard import serve_dashboard

    with (
        serve_dashboard(settings, "127.0.0.1", 0) as url,
        httpx.Client(base_url=f"{url}api/v1", timeout=120) as api,
    ):
        with measure_time("dashboard, until it serves every run"):
            wait_until(lambda: api.get("runs").json()["total"] == _RUN_COUNT * scale, "the runs")
        time.sleep(scale)  # for the stream's results, which are read after the runs
        app = api.get("applications").json()["items"][0]["latest"]["app"]
        for endpoint in ENDPOINTS:
            collection, _, parameter = endpoint.path[1:].partition("/")
            run_id = api.get(collection).json()["items"][0]["id"] if parameter == "{id}" else None
            path = endpoint.path.format(cluster="c0", app=app, id=quote(str(run_id), safe=""))
            query = {"cluster": "c0"} if collection in ("labels", "forecasts") else {}
            responses = [api.get(path, params=query).raise_for_status() for _ in range(5)]
            median_ms = 1000 * median(response.elapsed.total_seconds() for response in responses)
            print(f"{'GET ' + endpoint.path:<48} {median_ms:6.1f} ms")


def main(directory: Path) -> None:
    """Run the benchmark, with its broker and its generated input in the empty `directory`."""
    usages = []
    with start_kafka_cluster(directory) as kafka:
        for scale in SCALES:
            print(f"At {scale} times the usual size:", flush=True)
            inputs = directory / f"inputs-{scale}"
            settings = Settings(brokers=kafka.address, prefix=f"scale-{scale}")
            run_in_child(write_inputs, inputs, scale)
            run_in_child(publish_results, settings, inputs / "catalog", scale)
            commands = build_commands(inputs, settings)
            usages.append(
                compare_commands(
                    {title: (*PHASECAST, *arguments) for title, arguments in commands.items()}, 1
                )
            )
            run_in_child(measure_client, settings, scale)
            run_in_child(measure_api, settings, scale)
    print_summary(
        highest_cpu_ratio=max(
            large.cpu_s / small.cpu_s for small, large in zip(*usages, strict=True)
        )
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        main(Path(temp_directory))
