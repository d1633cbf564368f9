"""A cluster trains its own model from Kafka, and a running worker changes to it."""

import shutil
import time
from itertools import batched, groupby, pairwise

import httpx
import pytest
from msgspec.structs import replace

from lab.processes import find_free_port, wait_until
from phasecast.client import Client, HostSample
from phasecast.models.bundle import load_bundle
from phasecast.training.cluster import HeldOutScore
from tests.formats.resume import RELEASED
from tests.support.commands import RECORDINGS, run_phasecast
from tests.support.encodings import read_metrics
from tests.support.topics import read_messages

RECORDING = RECORDINGS / "train" / "recurring-26"


def train_on_cluster(settings, directory, *options, fails=False):
    arguments = "--cluster=c", "--since=1h", "--needs-yarn", "--out", directory, *options
    return run_phasecast("train", *arguments, settings=settings, fails=fails)


def test_worker_changes_to_a_better_model_and_a_worse_one_is_refused(settings, services, tmp_path):
    directory, port = shutil.copytree(RELEASED / "model", tmp_path / "model"), find_free_port()
    old_version = load_bundle(directory).manifest.version
    worker = services.start_worker(settings, "--model", directory, "--listen", port)
    metrics = [replace(metric, cluster="c") for metric in read_metrics(RECORDING)]
    end_ms = max(metric.time_ms for metric in metrics if isinstance(metric, HostSample))
    split_index = len(metrics) * 9 // 10
    with Client(settings=settings) as client:
        for batch in batched(metrics[:split_index], split_index // 20, strict=False):
            client.produce(*batch)
            time.sleep(settings.grace_s / 8)  # no window closes within `grace_s` of the first one

    assert "Wrote model" in train_on_cluster(settings, directory).stdout
    manifest = load_bundle(directory).manifest
    assert (manifest.recordings, manifest.version != old_version) == (("c",), True)
    wait_until(lambda: f"changed to model {manifest.version}" in worker.read_log(), "the change")
    with Client(settings=settings) as client:
        for metric in metrics[split_index:]:
            client.produce(metric)

    def read_forecasts():
        return read_messages(settings, "forecasts")

    wait_until(lambda: read_forecasts()[-1]["end_ms"] > end_ms - 10_000, "forecasts")
    for results in (read_messages(settings, "labels"), read_forecasts()):
        assert all(first["end_ms"] == second["start_ms"] for first, second in pairwise(results))
        versions = [version for version, _ in groupby(result["model"] for result in results)]
        assert versions == [old_version, manifest.version]
    exposition = httpx.get(f"http://127.0.0.1:{port}/metrics").text
    assert f'phasecast_model_info{{version="{manifest.version}"}} 1.0' in exposition
    assert worker.read_log().count("ready") == 1

    # The bundled model was trained on this recording, so the paper's method cannot beat it.
    refused = train_on_cluster(settings, tmp_path / "unused", "--method=paper")
    assert "is not better" in refused.stdout
    assert load_bundle(tmp_path / "unused").manifest == load_bundle().manifest


@pytest.mark.parametrize(
    ("recording", "message"),
    [(None, "no host samples of cluster 'c'"), ("single-user-01", "cluster 'c' has 0")],
)
def test_cluster_without_observed_tasks_is_refused_with_the_cause(
    settings, tmp_path, recording, message
):
    if recording:
        path = RECORDINGS / "train" / recording
        run_phasecast("collect", "recording", path, "--cluster=c", settings=settings)
    assert message in train_on_cluster(settings, tmp_path / "model", fails=True).stderr
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("scores", "is_better"),
    [
        ((0.8, 0.3, 0.5), False),
        ((0.8, 0.3, 0.4), True),
        ((0.7, 0.3, 0.1), False),
        ((0.9, 0.2, 0.7), False),
    ],
)
def test_better_model_has_a_lower_loss_and_no_lower_accuracy(scores, is_better):
    assert HeldOutScore(*scores).is_better_than(HeldOutScore(0.8, 0.3, 0.5)) == is_better
