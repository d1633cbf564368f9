import asyncio
from collections import Counter
from types import SimpleNamespace

import httpx
import pytest
from msgspec.structs import replace

from phasecast.agents import gauges
from phasecast.agents import monitor as monitor_module
from phasecast.agents.monitor import Monitor
from phasecast.schemas.labels import Tag
from tests.support.applications import make_application
from tests.support.results import make_forecast, make_label


@pytest.fixture
def clock(monkeypatch):
    """Replace the monitor's monotonic clock with `clock.now_s`."""
    clock = SimpleNamespace(now_s=0)
    clock.monotonic = lambda: clock.now_s
    clock.time = clock.monotonic
    monkeypatch.setattr(monitor_module, "time", clock)
    monkeypatch.setattr(gauges, "time", clock)
    return clock


def test_worker_is_unhealthy_only_with_lag_and_no_progress(clock):
    monitor = Monitor(["window"])

    def get_error_after(elapsed_s, offset, lag):
        clock.now_s += elapsed_s
        monitor.record_offsets({("metrics", 0): (offset, lag)})
        return monitor.get_health_error()

    assert not any(get_error_after(99, offset, lag) for offset, lag in [(5, 0), (5, 0), (6, 3)])
    assert "stuck at offset 6" in get_error_after(99, 6, 3)
    assert not get_error_after(1, 7, 3)


def test_record_batch_adds_counts_then_clears_them():
    monitor, counts = Monitor(["window"]), Counter(taken=3)
    monitor.record_batch("window", counts, 0, [])
    monitor.record_batch("window", counts, 0, [])
    labels = {"stage": "window", "outcome": "taken"}
    assert monitor.registry.get_sample_value("phasecast_inputs_total", labels) == 3


def test_gauges_expire_when_results_and_offsets_stop(clock):
    monitor = Monitor(["label"])

    def collect_gauges():
        return {
            (metric.name, *sample.labels.values()): sample.value
            for metric in monitor.registry.collect()
            for sample in metric.samples
            if metric.name in ("phasecast_label", "phasecast_drift", "phasecast_lag_records")
        }

    results = [make_label(5000, Tag.HDMAP), make_label(10_000), make_forecast(10_000)]
    monitor.record_batch("label", Counter(), 0, results)
    monitor.record_offsets({("windows", 0): (2, 0)})
    clock.now_s += 10
    assert collect_gauges() == {
        ("phasecast_label", "c", "IDLE"): 0.9,
        ("phasecast_drift", "c"): 0,
        ("phasecast_lag_records", "windows", "0"): 0,
    }
    clock.now_s += 70
    assert collect_gauges() == {}


def test_application_metrics_have_no_series_for_a_single_application():
    monitor = Monitor(["label"])
    observed = replace(make_label(5000), basis="observed", phase_shares={Tag.HDMAP: 1})
    results = [make_application(5, f"app{n}", final=n < 2, name=f"job{n}") for n in range(50)]
    monitor.record_batch("label", Counter(), 0, [observed, *results])

    def get_value(name, **labels):
        return monitor.registry.get_sample_value(f"phasecast_{name}", labels)

    assert get_value("application_results_total", label="SPSTAGE", basis="observed") == 50
    assert get_value("applications_ended_total", outcome="unknown") == 2
    assert get_value("labels_total", basis="observed") == 1
    assert [get_value("phase_share", cluster="c", phase=p) for p in ("HDMAP", "HDRED")] == [1, 0]
    monitor.record_batch("label", Counter(), 0, [make_label(10_000)])
    assert get_value("phase_share", cluster="c", phase="HDMAP") is None


def test_health_responds_while_the_callers_event_loop_is_blocked(clock):
    async def get_health_while_blocking():
        with Monitor(["window"]).serve_http("127.0.0.1", 0) as server:
            clock.now_s += 99
            return httpx.get(f"http://127.0.0.1:{server.port}/health")  # blocks this loop

    response = asyncio.run(get_health_while_blocking())
    assert response.status_code == 503
    assert "blocked" in response.text


def test_restore_failures_are_counted_and_listed_once_per_partition():
    monitor = Monitor(["window", "label"])
    with monitor.serve_http("127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.port}"
        assert httpx.get(f"{url}/health").text == "ok\n"
        for partition in (0, 0, 1):
            monitor.record_restore_failure("window", "metrics", partition, "unknown\nversion 9")
        health, metrics = httpx.get(f"{url}/health"), httpx.get(f"{url}/metrics").text
    assert health.status_code == 200
    assert health.text.splitlines() == [
        "ok",
        "warning: the window state of metrics[0] was not restored: unknown version 9",
        "warning: the window state of metrics[1] was not restored: unknown version 9",
    ]
    assert 'phasecast_state_restore_failures_total{stage="window"} 3.0' in metrics
    assert 'phasecast_state_restore_failures_total{stage="label"} 0.0' in metrics


def test_late_applications_are_counted_in_each_window():
    monitor, counts = Monitor(["application"]), []
    for second, late_count, final_count in ((5, 2, 0), (10, 3, 0), (15, 3, 3)):
        for n in range(4):
            result = make_application(second, f"app{n}", late=n < late_count, final=n < final_count)
            monitor.record_batch("application", Counter(), 0, [result])
        counts.append(
            monitor.registry.get_sample_value("phasecast_late_applications", {"cluster": "c"})
        )
    assert counts == [2, 3, 0]
