"""`collect yarn --url` polling masters, against a mock of the web proxy."""

import json
import time
from collections import Counter
from contextlib import closing
from itertools import pairwise

import psutil
import pytest

from phasecast.collectors import master_client, masters, yarn
from phasecast.collectors.access import Access
from phasecast.collectors.masters import MasterPoller
from phasecast.collectors.resource_manager import ResourceManager
from phasecast.collectors.yarn import YarnHistorySource, YarnSource
from phasecast.schemas.metrics import Progress, TaskCounts, TaskReport, YarnGauges
from phasecast.schemas.settings import Settings
from tests.support.commands import parse_json_lines, run_phasecast
from tests.support.masters import (
    HANG,
    Response,
    SparkDriver,
    make_job_response,
    make_stage,
    start_mock_cluster,
)
from tests.support.topics import read_messages


@pytest.fixture
def cluster():
    with start_mock_cluster() as cluster:
        yield cluster


@pytest.fixture
def source(cluster, monkeypatch):
    """A following source that polls each master every 20 ms."""
    monkeypatch.setattr(master_client, "POLL_INTERVAL_S", 0.02)
    with follow_cluster(cluster, 200) as source:
        yield source


def follow_cluster(cluster, requests_per_s):
    poller = MasterPoller("c", Access(), requests_per_s, None)
    source = YarnSource("c", None, None, ResourceManager([cluster.url], "c"), poller)
    source.start({})
    return closing(source)


def poll_until(source, condition):
    """Poll `source` until `condition` holds for the task reports so far. Return all messages."""
    messages, deadline_s = [], time.monotonic() + 20
    while not condition(select_reports(messages)):
        assert time.monotonic() < deadline_s, messages[-5:]
        messages += [message for batch in source.poll() for message in batch]
        time.sleep(0.01)
    return messages


def select_reports(messages):
    return [message for message in messages if isinstance(message, TaskReport)]


def poll_once(cluster):
    poller = MasterPoller("c", Access(), 200, None)
    with closing(YarnHistorySource("c", [], ResourceManager([cluster.url], "c"), poller)) as source:
        return select_reports(message for batch in source.poll() for message in batch)


def run_collector(url, *options, settings=None):
    arguments = ("collect", "yarn", "--url", url, "--cluster=c", "--stdout", *options)
    return run_phasecast(*arguments, settings=settings)


def add_busy_apps(cluster):
    """Add 2,000 applications with long names, of which every tenth hangs."""
    for index in range(2_000):
        app_id = f"application_1700000000000_{index:04}"
        master = SparkDriver(app_id, [make_stage(0, "ACTIVE"), make_stage(1, "PENDING")])
        text = {"name": "n" * 300, "user": "ann", "queue": "root.etl", "diagnostics": "d" * 1_000}
        cluster.add_app(app_id, master if index % 10 else HANG, "SPARK", **text)


def assert_budget_is_kept(requests, requests_per_s):
    """Any run of requests takes its share of time, less 0.5 s for the mock's own delays."""
    slack_s = [request.time_s - index / requests_per_s for index, request in enumerate(requests)]
    assert all(min(slack_s[index:]) > value_s - 0.5 for index, value_s in enumerate(slack_s))


def test_one_shot_reports_running_masters_between_the_gauges_and_the_final_watermark(cluster):
    cluster.add_app("mr", make_job_response(), name="sort", user="ann", queue="root.etl")
    cluster.add_app("spark", SparkDriver("spark", [make_stage(0, "ACTIVE")]), "SPARK")
    cluster.add_app("tez", HANG, "TEZ")
    cluster.add_app("queued", HANG, state="ACCEPTED")
    result = run_collector(cluster.url)
    gauges, *reports, watermark = messages = parse_json_lines(result)
    assert [gauges["apps"][0][key] for key in ("name", "user", "queue")] == [
        "sort",
        "ann",
        "root.etl",
    ]
    job, spark = sorted(reports, key=lambda report: report["app"])
    assert job["maps"] == {"total": 10, "completed": 4, "running": 2, "progress_pct": 47.5}
    assert job["reduces"] == {"total": 3, "completed": 0, "running": 1, "progress_pct": 4.25}
    assert [stage["status"] for stage in spark["stages"]] == ["active"]
    assert watermark["final"]
    assert all(first["time_ms"] <= second["time_ms"] for first, second in pairwise(messages))
    assert len(cluster.get_proxy_requests()) == 3  # the job, the stages and the executors
    assert "secret" not in result.stdout


def test_one_shot_delivers_its_reports_to_kafka(cluster, settings):
    cluster.add_app("mr", make_job_response())
    run_phasecast("collect", "yarn", "--url", cluster.url, "--cluster=c", settings=settings)
    types = [message["type"] for message in read_messages(settings, "metrics")]
    assert types[-3:] == ["yarn", "tasks", "progress"]


def test_budget_of_zero_polls_no_master(cluster):
    cluster.add_app("mr", make_job_response())
    result = run_collector(cluster.url, settings=Settings(master_requests_per_s=0))
    assert [message["type"] for message in parse_json_lines(result)] == ["yarn", "progress"]
    assert cluster.get_proxy_requests() == []


def test_credentials_reach_only_configured_addresses_and_no_token_reaches_a_master(cluster):
    with start_mock_cluster() as other:
        redirect = Response(302, headers={"Location": f"{other.url}/ws/v1/mapreduce/jobs"})
        cluster.add_app("mr", redirect, trackingUrl=f"{other.url}/proxy/mr/")
        url = cluster.url.replace("//", "//me:hunter2@") + "?token=hunter2&user.name=ops"
        run_collector(url)
        [request] = cluster.get_proxy_requests()
        assert request.query == {"user.name": ["ops"], "proxyapproved": ["true"]}
        assert request.headers["Authorization"] == "Basic bWU6aHVudGVyMg=="
        assert other.requests == []

        other.masters["mr"] = make_job_response()
        result = run_collector(url, "--user=ann", f"--proxy-url={other.url}?key=1")
        [request] = other.requests
        assert request.query == {"key": ["1"], "user.name": ["ann"], "proxyapproved": ["true"]}
        assert "Authorization" not in request.headers
        assert parse_json_lines(result)[1]["maps"]["total"] == 10


def test_each_failure_has_its_reason(cluster, monkeypatch, caplog):
    monkeypatch.setattr(masters, "TIMEOUT_S", 1)
    monkeypatch.setattr(master_client, "MAX_RESPONSE_BYTES", 10_000)
    cases = {
        "hung": (HANG, "timeout"),
        "denied": (Response(403), "forbidden"),
        "anonymous": (Response(401), "forbidden"),
        "login": (Response(302, headers={"Location": "/sso?next=/api/v1/"}), "forbidden"),
        "headless": (Response(302, headers={"Location": "/cluster/app/headless"}), "no_ui"),
        "ended": (Response(302, headers={"Location": "/job/1/ws/v1/mapreduce/jobs"}), "finished"),
        "html": (Response(200, b"<html>Spark is starting up"), "starting"),
        "error": (Response(500, {"RemoteException": {}}), "starting"),
        "empty": (Response(200, {"jobs": None}), "starting"),
        "new": (make_job_response(state="NEW"), "starting"),
        "negative": (make_job_response(mapsTotal=-1), "starting"),
        "nested": (Response(200, b'{"x":' + b"[" * 9_000), "starting"),
        "oversized": (make_job_response(name="x" * 10_000), "starting"),
        "healthy": (make_job_response(), None),
    }
    for app_id, (master, _) in cases.items():
        cluster.add_app(app_id, master)
    reasons = {report.app: report.unavailable for report in poll_once(cluster)}
    assert reasons == {app_id: reason for app_id, (_, reason) in cases.items()}
    assert caplog.text.count("view rights") == caplog.text.count("--proxy-url") == 1


def test_running_counts_are_those_of_attempts(cluster):
    cluster.add_app("mr", make_job_response(runningMapAttempts=3, runningReduceAttempts=0))
    [report] = poll_once(cluster)
    assert (report.maps.running, report.reduces.running) == (3, 0)


def test_running_counts_hidden_by_missing_view_rights_are_null(cluster):
    counts = dict.fromkeys(("mapsRunning", "mapsPending", "reducesRunning", "reducesPending"), 0)
    cluster.add_app("mr", make_job_response(**counts))
    assert poll_once(cluster)[0].maps == TaskCounts(total=10, completed=4, progress_pct=47.5)


def test_ended_applications_are_listed_once_with_their_outcomes(cluster):
    manager = ResourceManager([cluster.url], "c")
    for app_id in ("killed", "ok", "purged", "running"):
        cluster.add_app(app_id, HANG)
    assert manager.fetch_gauges(1).ended_apps == ()
    del cluster.apps[:3]
    statuses = {"killed": "KILLED", "ok": "SUCCEEDED", "older": "FAILED"}
    cluster.ended_apps = [{"id": app_id, "finalStatus": s} for app_id, s in statuses.items()]
    outcomes = {ended.app: ended.outcome for ended in manager.fetch_gauges(2).ended_apps}
    assert outcomes == {"killed": "failed", "ok": "succeeded", "purged": None}
    assert manager.fetch_gauges(3).ended_apps == ()


def test_reducers_are_looked_up_until_their_shuffles_end(cluster, source):
    job = {"mapsCompleted": 10, "reducesRunning": 2}
    attempts = [
        [{"state": "RUNNING", "shuffleFinishTime": 5}],
        [{"state": "FAILED", "shuffleFinishTime": 5}, {"state": "RUNNING", "shuffleFinishTime": 0}],
        [{"state": "UNASSIGNED"}],
    ]

    def serve_master(path, _):
        if not path.endswith("/attempts"):
            return make_job_response(**job)
        index = int(path.split("/")[-2].removeprefix("task_1_0001_r_"))
        return Response(200, {"taskAttempts": {"taskAttempt": attempts[index]}})

    def wait_for_shuffling_count(expected):
        poll_until(source, lambda reports: reports and reports[-1].shuffling_reduces == expected)

    cluster.add_app("mr", serve_master)
    wait_for_shuffling_count(1)
    attempts[1][1]["shuffleFinishTime"] = 9
    wait_for_shuffling_count(0)
    assert sum("r_000000" in request.path for request in cluster.get_proxy_requests()) == 1
    attempts[0] = [{"state": "KILLED", "shuffleFinishTime": 5}, {"state": "RUNNING"}]
    job["killedReduceAttempts"] = 1
    wait_for_shuffling_count(1)


def test_reducers_of_a_large_job_are_not_looked_up(cluster):
    cluster.add_app("mr", make_job_response(mapsCompleted=10, reducesTotal=500))
    assert poll_once(cluster)[0].shuffling_reduces is None
    assert len(cluster.get_proxy_requests()) == 1


def test_reason_is_reported_when_it_changes(cluster, source):
    statuses = iter([500, 500, 200, 500, 500, 403, 403, 200])
    cluster.add_app("mr", lambda *_: make_job_response()._replace(status=next(statuses, 200)))
    reports = select_reports(poll_until(source, lambda reports: len(reports) >= 5))
    expected = ["starting", None, "error", "forbidden", None]
    assert [report.unavailable for report in reports[:5]] == expected


def test_master_that_never_starts_has_no_ui(cluster, source, monkeypatch):
    monkeypatch.setattr(masters, "MAX_STARTING_POLLS", 3)
    cluster.add_app("mr", Response(404))
    reports = select_reports(poll_until(source, lambda reports: len(reports) == 2))
    assert [report.unavailable for report in reports] == ["starting", "no_ui"]


def test_failing_masters_back_off_and_unlisted_ones_are_not_polled(cluster, source):
    cluster.add_app("denied", Response(403))
    cluster.add_app("healthy", make_job_response())
    poll_until(source, lambda _: len(cluster.get_proxy_requests("denied")) == 8)
    times_s = [request.time_s for request in cluster.get_proxy_requests("denied")]
    assert times_s[7] - times_s[0] > 1  # 20 ms x (1 + 1 + 2 + 4 + 8 + 16 + 32)
    cluster.apps.clear()
    list(source.poll())
    time.sleep(0.2)
    request_count = len(cluster.get_proxy_requests())
    assert not select_reports(message for batch in source.poll() for message in batch)
    time.sleep(0.2)
    assert len(cluster.get_proxy_requests()) == request_count


def test_hung_masters_share_a_retry_rate(cluster, monkeypatch):
    monkeypatch.setattr(master_client, "POLL_INTERVAL_S", 0.02)
    monkeypatch.setattr(masters, "TIMEOUT_S", 0.1)
    for index in range(5):
        cluster.add_app(f"hung{index}", HANG)
    with follow_cluster(cluster, 200) as source:
        end_s = time.monotonic() + 1.2
        poll_until(source, lambda _: time.monotonic() > end_s)
    assert 5 <= len(cluster.get_proxy_requests()) <= 2 * 5 + 1


def test_master_is_not_polled_while_its_reports_are_undelivered(cluster, source):
    cluster.add_app("mr", make_job_response())
    list(source.poll())
    time.sleep(0.4)
    assert len(cluster.get_proxy_requests()) == masters.MAX_UNDELIVERED_REPORTS


def test_only_the_session_cookie_is_stored(cluster, source):
    cookies = iter(["hadoop.auth=token; Path=/", "other=1; Path=/", "hadoop.auth=x; Path=/proxy"])
    response = make_job_response()
    cluster.add_app("mr", lambda *_: response._replace(headers={"Set-Cookie": next(cookies, "")}))
    poll_until(source, lambda reports: len(reports) >= 4)
    assert cluster.get_proxy_requests()[3].headers["Cookie"] == "hadoop.auth=token"


def test_reports_are_in_order_and_after_every_watermark_when_the_clock_is_set_back(
    cluster, source, monkeypatch
):
    for index in range(5):
        cluster.add_app(f"mr{index}", make_job_response())
    messages = poll_until(source, lambda reports: len(reports) >= 20)
    assert all(first.time_ms <= second.time_ms for first, second in pairwise(messages))
    for module in (masters, yarn):
        monkeypatch.setattr(module, "get_current_time_ms", lambda: int(time.time() * 1000) - 5_000)
    messages += poll_until(source, lambda reports: len(reports) >= 20)
    watermark_ms = 0
    for message in messages:
        if isinstance(message, Progress):
            watermark_ms = max(watermark_ms, message.time_ms)
        assert not isinstance(message, TaskReport) or message.time_ms > watermark_ms


def test_exhausted_budget_is_shared_equally(cluster, monkeypatch):
    monkeypatch.setattr(master_client, "POLL_INTERVAL_S", 0.02)
    for index in range(20):
        cluster.add_app(f"mr{index}", make_job_response())
    with follow_cluster(cluster, 50) as source:
        reports = select_reports(poll_until(source, lambda reports: len(reports) >= 70))
    counts = Counter(report.app for report in reports)
    assert len(counts) == 20
    assert max(counts.values()) - min(counts.values()) <= 1
    assert_budget_is_kept(cluster.get_proxy_requests(), 50)


def test_hung_masters_among_2000_delay_neither_gauges_nor_other_masters(cluster):
    add_busy_apps(cluster)
    with follow_cluster(cluster, 50) as source:
        messages = []
        while len(select_reports(messages)) < 150:
            start_s = time.monotonic()
            messages += [message for batch in source.poll() for message in batch]
            assert time.monotonic() - start_s < masters.TIMEOUT_S
            time.sleep(0.5)
    # Polled in sequence, the 100 first reports would follow 11 timeouts.
    reports = select_reports(messages)
    assert sum(report.unavailable is not None for report in reports[:100]) < 10
    assert {len(m.apps) for m in messages if isinstance(m, YarnGauges)} == {2_000}
    assert_budget_is_kept(cluster.get_proxy_requests(), 50)


@pytest.mark.lab
@pytest.mark.parametrize("requests_per_s", [20, 200])
def test_collector_of_2000_applications_is_on_time_in_under_150_mb(
    cluster, services, requests_per_s
):
    add_busy_apps(cluster)
    arguments = ("collect", "yarn", "--url", cluster.url, "--cluster=c", "--follow", "--stdout")
    collector = services.start(*arguments, settings=Settings(master_requests_per_s=requests_per_s))
    peak_bytes = 0
    for _ in range(300):
        peak_bytes = max(peak_bytes, psutil.Process(collector.pid).memory_info().rss)
        time.sleep(0.1)
    messages = list(map(json.loads, collector.read_log().splitlines()[:-1]))
    gauge_times_ms = [message["time_ms"] for message in messages if message["type"] == "yarn"]
    max_gap_ms = max(second - first for first, second in pairwise(gauge_times_ms[1:]))
    requests = cluster.get_proxy_requests()
    rate_per_s = (len(requests) - 1) / (requests[-1].time_s - requests[0].time_s)
    print(f"{peak_bytes / 1e6:.0f} MB, {rate_per_s:.1f} requests/s, gauge gap {max_gap_ms} ms")
    assert peak_bytes < 150e6
    assert max_gap_ms < 1_500
    assert_budget_is_kept(requests, requests_per_s)
