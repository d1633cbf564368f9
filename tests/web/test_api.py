"""The HTTP API on real results, checked against its own OpenAPI description."""

from urllib.parse import quote

import httpx
import jsonschema
import pytest
from msgspec.structs import replace

from phasecast.http_server import BackgroundServer, open_listener
from phasecast.models.bundle import load_bundle
from phasecast.processors.replay import replay_files
from phasecast.readers.recording import METRIC_FILE_KINDS, RecordingMetadata, find_input_files
from phasecast.schemas.settings import Settings
from phasecast.spark.assignment import build_unassigned_family
from phasecast.web.dashboard import build_application
from phasecast.web.result_store import ResultStore
from tests.support.commands import RECORDINGS, SAMPLES, parse_json_lines, run_phasecast
from tests.support.spark_logs import describe_logs

CLUSTER = "a/b {c} 100%?"
LOGS = SAMPLES / "spark", RECORDINGS / "problems/development/regression"


@pytest.fixture(scope="module")
def api():
    store = ResultStore(Settings(), 0)
    files = find_input_files([SAMPLES / "stream"], METRIC_FILE_KINDS, RecordingMetadata())
    for result in replay_files(files, CLUSTER, load_bundle(), Settings()):
        store.add_message(result)
    for index, run in enumerate(describe_logs(*LOGS)):  # each was alone when it was published
        store.add_message(run)
        store.add_message(replace(build_unassigned_family(run), family=index + 1, odd=True))
    application = build_application(store, "127.0.0.1")
    with (
        BackgroundServer(application, open_listener("127.0.0.1", 0)) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{server.port}/api/v1") as client,
    ):
        yield client


def list_items(api, path, **parameters):
    return api.get(path, params=parameters).raise_for_status().json()["items"]


def test_every_endpoint_responds_as_described(api):
    document = api.get("openapi.json").json()
    ids = {name: list_items(api, name)[0]["id"] for name in ("runs", "jobs", "families")}
    values = {"cluster": CLUSTER, "app": list_items(api, "applications")[0]["latest"]["app"]}
    assert len(document["paths"]) > 10
    for template, item in document["paths"].items():
        path = template.removeprefix("/api/v1/")
        values["id"] = ids.get(path.split("/")[0])
        required = [
            p["name"] for p in item["get"]["parameters"] if p["required"] and p["in"] == "query"
        ]
        response = api.get(
            path.format(**{name: quote(str(value), safe="") for name, value in values.items()}),
            params={name: values[name] for name in required},
        )
        schema = item["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(response.raise_for_status().json(), document | schema)


def test_pages_cover_a_list_once(api):
    labels, offset = [], 0
    while offset is not None:
        page = api.get("labels", params={"cluster": CLUSTER, "limit": 7, "offset": offset}).json()
        labels, offset = labels + page["items"], page["next_offset"]
    assert len(labels) == page["total"] > 14
    assert labels == list_items(api, "labels", cluster=CLUSTER, limit=10_000)
    period = {"since_ms": labels[3]["end_ms"], "until_ms": labels[1]["end_ms"]}
    assert list_items(api, "labels", cluster=CLUSTER, **period) == labels[1:3]


@pytest.mark.parametrize(
    ("url", "status"),
    [
        *(("labels", 400), ("runs?limit=0", 400), ("runs?limt=5", 400), ("families/x", 400)),
        *(("labels?cluster=x", 404), ("runs/x", 404), ("applications/x", 404), ("x", 404)),
    ],
)
def test_errors_have_a_status_and_a_json_body(api, url, status):
    response = api.get(url)
    assert (response.status_code, list(response.json())) == (status, ["error"])


def test_outliers_are_those_of_spark_cluster_whatever_was_published_first(api):
    expected = parse_json_lines(run_phasecast("spark", "cluster", *LOGS, "--json"))
    runs = list_items(api, "runs")
    assert {run["id"]: run["outlier_reason"] for run in runs} == {
        e["id"]: e["reason"] for e in expected
    }
    assert len(list_items(api, "families")) == len({each["family"] for each in expected})


def test_search_ignores_case_and_covers_log_names(api):
    assert len(list_items(api, "runs", q="KMEANS-large")) == 2
    assert [each["cluster"] for each in list_items(api, "clusters", q="A/B")] == [CLUSTER]


def test_a_job_has_its_regression_and_advice(api):
    [job] = list_items(api, "jobs", q="slower")
    detail = api.get(f"jobs/{job['id']}").json()
    assert [each["run"]["path"][-12:] for each in detail["regressions"]] == ["problem.zstd"]
    assert [each["objective"] for each in detail["advice"]] == ["time", "cost"]


def test_every_change_shows_what_moved_most(api):
    changes = api.get(f"clusters/{quote(CLUSTER, safe='')}").json()["changes"]
    assert len(changes) > 5
    assert {len(change["shifts"]) for change in changes[:-1]} == {3}
    assert "running_containers" in {
        shift["feature"] for each in changes for shift in each["shifts"]
    }
