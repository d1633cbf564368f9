import json
import re

import httpx
from msgspec.structs import replace

from lab.processes import find_free_port, wait_until
from tests.support.commands import ROOT, SAMPLES, parse_json_lines, run_phasecast
from tests.support.topics import RESULT_TOPICS, index_by_id, read_messages


def test_results_through_kafka_equal_replay_results(settings, services):
    port, recording = find_free_port(), SAMPLES / "stream"
    worker = services.start_worker(settings, "--listen", port)
    run_phasecast("collect", "recording", recording, "--cluster=lab", settings=settings)
    expected = index_by_id(parse_json_lines(run_phasecast("replay", recording, "--json")))
    topics = [topic for topic in RESULT_TOPICS if topic != "app-windows"]  # it is internal
    wait_until(lambda: len(read_messages(settings, *topics)) >= len(expected), "the results")
    watch_output = run_phasecast(
        "watch", *topics, "--from-start", "--idle=1", "--json", settings=settings
    )
    assert index_by_id(parse_json_lines(watch_output)) == expected

    assert httpx.get(f"http://127.0.0.1:{port}/health").text == "ok\n"
    exposition = httpx.get(f"http://127.0.0.1:{port}/metrics").text
    label_count = sum(result["type"] == "label" for result in expected.values())
    assert f'phasecast_results_total{{type="label"}} {label_count}.0' in exposition
    failed_count = sum(result.get("outcome") == "failed" for result in expected.values())
    assert f'phasecast_applications_ended_total{{outcome="failed"}} {failed_count}.0' in exposition
    map_count = sum(
        "app" in r and (r["basis"], r["label"]) == ("observed", "HDMAP") for r in expected.values()
    )
    series = 'phasecast_application_results_total{basis="observed",label="HDMAP"}'
    assert f"{series} {map_count}.0" in exposition
    for file in ("alerts.yml", "grafana.json"):
        metric_names = set(
            re.findall(r"(?:phasecast|process)_\w+", (ROOT / "deploy" / file).read_text())
        )
        assert (
            {name for name in metric_names if not re.search(rf"\b{name}\b", exposition)}
            == set()
            != metric_names
        )

    worker.terminate()
    assert worker.wait(20) == 0
    assert {json.loads(line)["level"] for line in worker.read_log().splitlines()} == {"INFO"}


def test_one_worker_consumes_several_metric_topics(settings, services):
    services.start_worker(replace(settings, metric_topics=("east", "west")))
    for site in ("east", "west"):
        site_settings = replace(settings, metric_topics=(site,))
        run_phasecast(
            "collect", "recording", SAMPLES / "stream", f"--cluster={site}", settings=site_settings
        )
    wait_until(
        lambda: {m["cluster"] for m in read_messages(settings, "forecasts")} == {"east", "west"},
        "both",
    )
