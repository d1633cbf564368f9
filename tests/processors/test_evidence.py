"""IDLE needs a view of the applications, no worker container, and no busy host."""

import pytest
from msgspec.structs import replace

from phasecast.schemas.labels import Tag
from phasecast.schemas.metrics import (
    AppEvent,
    AppStatus,
    ContainerEvent,
    HostSample,
    YarnGauges,
)
from phasecast.schemas.results import Label


def add_idle_hosts(metrics, count):
    rates = dict.fromkeys((n for n in HostSample.__struct_fields__ if n.endswith("_per_s")), 0)
    result = []
    for metric in metrics:
        result.append(metric)
        if getattr(metric, "host", None):
            if isinstance(metric, HostSample):
                metric = replace(metric, cpu_pct=1, iowait_pct=0, **rates)
            result += (replace(metric, host=f"idle{n}") for n in range(count))
    return result


def keep_polls(metrics, transform=lambda gauges: gauges):
    """Drop the log's events, and transform each poll."""
    return [
        transform(metric) if isinstance(metric, YarnGauges) else metric
        for metric in metrics
        if not isinstance(metric, AppEvent | ContainerEvent)
    ]


def clear_gauges(gauges):
    return replace(gauges, running_containers=0, running_apps=0, pending_apps=0, apps=())


def count_workers(label):
    return label.features.mapreduce_workers + label.features.spark_workers


@pytest.fixture
def expected_labels(sample_metrics, compute_results):
    return compute_results(sample_metrics, Label)


def test_window_with_workers_is_never_idle_among_many_idle_hosts(sample_metrics, compute_results):
    labels = compute_results(add_idle_hosts(sample_metrics, 59), Label)
    working = [label for label in labels if count_workers(label)]
    assert len(working) > 80
    assert Tag.IDLE not in {label.label for label in working}
    assert Tag.IDLE in {label.label for label in labels}


@pytest.mark.parametrize("idle_host_count", [0, 59])
def test_host_metrics_alone_are_never_idle(sample_metrics, compute_results, idle_host_count):
    samples = [metric for metric in sample_metrics if getattr(metric, "host", None)]
    labels = compute_results(add_idle_hosts(samples, idle_host_count), Label)
    assert {(label.label, label.confidence) for label in labels} == {(Tag.UNKNOWN, 0)}


@pytest.mark.parametrize("idle_host_count", [0, 20])
@pytest.mark.parametrize(("cpu_pct", "iowait_pct"), [(90, 0), (5, 70)])
def test_busy_host_without_an_application_is_unknown_with_a_reason(
    sample_metrics, compute_results, idle_host_count, cpu_pct, iowait_pct
):
    metrics = [
        replace(m, cpu_pct=cpu_pct, iowait_pct=iowait_pct) if isinstance(m, HostSample) else m
        for m in keep_polls(sample_metrics, clear_gauges)
    ]
    labels = compute_results(add_idle_hosts(metrics, idle_host_count), Label)
    assert {(label.label, bool(label.reason)) for label in labels} == {(Tag.UNKNOWN, True)}


@pytest.mark.parametrize(
    "hide_apps",
    [
        lambda gauges: replace(gauges, apps=()),
        lambda gauges: replace(gauges, apps=None),
        lambda gauges: replace(gauges, apps=tuple(replace(a, containers=0) for a in gauges.apps)),
    ],
    ids=["filtered list", "no list", "zero containers"],
)
def test_hidden_applications_are_unknown_from_polls_and_classified_from_the_log(
    sample_metrics, compute_results, expected_labels, hide_apps
):
    working_ids = {label.id for label in expected_labels if count_workers(label)}

    def get_working_tags(metrics):
        return [label.label for label in compute_results(metrics, Label) if label.id in working_ids]

    polled = get_working_tags(add_idle_hosts(keep_polls(sample_metrics, hide_apps), 5))
    assert Tag.IDLE not in polled
    assert polled.count(Tag.UNKNOWN) > 0.9 * len(polled)
    logged = get_working_tags(
        [hide_apps(m) if isinstance(m, YarnGauges) else m for m in sample_metrics]
    )
    assert not {Tag.IDLE, Tag.UNKNOWN} & set(logged)


def test_idle_application_of_another_type_changes_no_label(
    sample_metrics, compute_results, expected_labels
):
    session = AppStatus(app="session", app_type="TEZ", started_ms=1, containers=1)
    metrics = [
        replace(
            m,
            apps=(*m.apps, session),
            running_apps=m.running_apps + 1,
            running_containers=m.running_containers + 1,
        )
        if isinstance(m, YarnGauges)
        else m
        for m in sample_metrics
    ]
    labels = compute_results(metrics, Label)
    assert [label.label for label in labels] == [label.label for label in expected_labels]


def test_one_log_event_changes_no_label_from_polls(sample_metrics, compute_results):
    metrics = keep_polls(sample_metrics)
    event = AppEvent(cluster="c", app="earlier", time_ms=metrics[0].time_ms, event="finished")
    labels, expected = (compute_results(m, Label) for m in ([event, *metrics], metrics))
    assert [label.label for label in labels] == [label.label for label in expected]
