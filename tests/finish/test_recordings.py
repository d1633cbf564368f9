"""Finish times of real jobs."""

import json
from compression import zstd
from random import Random

import pytest

from lab.processes import wait_until
from phasecast.client import Client
from phasecast.processors.pipeline import BatchWindowProcessor, run_inference
from phasecast.schemas.results import Application
from phasecast.schemas.settings import Settings
from tests.support.applications import make_report
from tests.support.commands import RECORDINGS, parse_json_lines, run_phasecast
from tests.support.encodings import read_metrics
from tests.support.factories import T0
from tests.support.topics import read_messages

LOGS = RECORDINGS / "spark" / "wordcount"
LOG = LOGS / "large-wide.zstd"  # the last of them to run


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    path = tmp_path_factory.mktemp("finish") / "catalog.db"
    run_phasecast("spark", "cluster", LOGS, "--catalog", path)
    return path


@pytest.fixture(scope="module")
def run():
    [run] = parse_json_lines(run_phasecast("spark", "describe", LOG, "--json"))
    return run


def predict(log, catalog, at_ms):
    arguments = "--catalog", catalog, "--at", at_ms, "--json"
    [prediction] = parse_json_lines(run_phasecast("spark", "predict", log, *arguments))
    return prediction


def get_event_time(event):
    task, stage = event.get("Task Info", {}), event.get("Stage Info", {})
    times = (event.get(key) for key in ("Timestamp", "Submission Time", "Completion Time"))
    return max(
        filter(
            None,
            (
                *times,
                task.get("Launch Time"),
                task.get("Finish Time"),
                stage.get("Completion Time"),
            ),
        ),
        default=0,
    )


@pytest.mark.parametrize("share", [0.01, 0.3, 0.8])
def test_prediction_ignores_later_events_and_later_runs(catalog, run, tmp_path, share):
    at_ms = run["start_ms"] + int(share * run["duration_ms"])
    lines = zstd.decompress(LOG.read_bytes()).splitlines(keepends=True)
    cut = tmp_path / "app.inprogress"
    cut.write_bytes(b"".join(line for line in lines if get_event_time(json.loads(line)) <= at_ms))
    prediction = predict(LOG, catalog, at_ms)
    assert predict(cut, catalog, at_ms) == prediction | {"path": str(cut)}
    assert (prediction["past_runs"], prediction["family"], prediction["ended"]) == (8, 1, False)
    assert (
        at_ms < prediction["finish_low_ms"] < prediction["finish_ms"] < prediction["finish_high_ms"]
    )


def test_ended_application_has_its_real_end_and_is_found_by_id(catalog, run):
    end_ms = run["start_ms"] + run["duration_ms"]
    prediction = predict(run["app_id"], catalog, end_ms + 5)
    assert (prediction["finish_ms"], prediction["ended"]) == (end_ms, True)
    early = run_phasecast("spark", "predict", LOG, "--at", run["start_ms"] // 1000, fails=True)
    assert "epoch milliseconds" in early.stderr


def test_streaming_log_has_no_finish_time(run, tmp_path):
    content = zstd.decompress(LOG.read_bytes())
    log = tmp_path / "stream"
    log.write_bytes(
        content.replace(b'"Properties":{', b'"Properties":{"sql.streaming.queryId":"q",')
    )
    output = run_phasecast("spark", "predict", log, "--at", run["start_ms"] + 3000).stdout
    assert "has no finish time" in output


def test_cutting_the_input_changes_no_earlier_estimate(bundle):
    metrics = read_metrics(RECORDINGS / "train" / "recurring-26")

    def replay(count):
        windows = BatchWindowProcessor(5000).process_batches([[m] for m in metrics[:count]], 2 * T0)
        outputs = run_inference(windows, bundle, Settings())
        return [output for output in outputs if isinstance(output, Application)]

    complete = replay(len(metrics))
    assert sum(result.late is not None for result in complete) > 100
    for count in Random(0).sample(range(len(metrics) // 3, len(metrics)), 4):
        results = replay(count)
        assert len(results) > 50
        assert results == complete[: len(results)]


def test_seeded_worker_estimates_the_first_run_that_it_sees(catalog, run, settings, services):
    services.start_worker(settings)
    seeding = run_phasecast("spark", "seed", "--catalog", catalog, "--cluster=c", settings=settings)
    assert "sent 9 run(s)" in seeding.stderr
    start_s = (run["start_ms"] - T0) // 1000 + 3600
    fields = {"name": "wordcount", "started_ms": T0 + 1000 * start_s, "stages": ()}
    with Client(settings=settings) as client:

        def produce_report(seconds=iter(range(1, 1000))):  # noqa: B008
            client.produce(make_report(start_s + next(seconds), **fields))
            client.flush()
            return read_messages(settings, "applications")

        wait_until(produce_report, "an application result")
    first = read_messages(settings, "applications")[0]
    assert (first["family"], first["late"] is not None) == (1, True)
    assert read_messages(settings, "dead-letters") == []
