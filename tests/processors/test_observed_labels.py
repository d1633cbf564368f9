"""Cluster labels from task reports, through the whole topology."""

from operator import attrgetter

import pytest
from msgspec.structs import replace

from phasecast.processors.pipeline import run_inference
from phasecast.processors.window import WindowProcessor
from phasecast.schemas.metrics import TaskCounts
from phasecast.schemas.results import Change, Forecast, Label
from phasecast.schemas.settings import Settings
from tests.support.applications import make_poll, make_report, make_spark_run, make_stage
from tests.support.factories import T0, make_sample

SPARK_STATUS = {"app_type": "SPARK", "containers": 3}


@pytest.fixture
def process_messages(bundle):
    def process_messages(messages, result_type=Label):
        processor, messages = (
            WindowProcessor(5000, 4000),
            sorted(messages, key=attrgetter("time_ms")),
        )
        windows = (w for m in messages for w in processor.process_messages([m], m.time_ms))
        return [r for r in run_inference(windows, bundle, Settings()) if isinstance(r, result_type)]

    return process_messages


def make_map_reports(app, task_count, seconds):
    maps = TaskCounts(total=99, completed=1, running=task_count)
    return [make_report(n, app, "MAPREDUCE", started_ms=1, maps=maps) for n in seconds]


def make_idle_reports(seconds):
    return [make_report(n, started_ms=1, stages=()) for n in seconds]


def test_one_application_gives_the_cluster_its_labels_and_is_named_in_its_changes(process_messages):
    labels = process_messages(make_spark_run())
    expected = "SPJSTART SPJSTART SPSTAGE SPSTAGE SPSTSTEND SPSHUF SPSHUF SPSHUF SPJEND"
    assert [label.label for label in labels] == expected.split()
    assert {(label.basis, label.confidence, label.reason) for label in labels} == {
        ("observed", 1, None)
    }
    assert labels[4].phase_shares == {"SPSTAGE": 0.2, "SPSHUF": 0.8}
    changes = process_messages(make_spark_run(), Change)
    assert [change.label for change in changes] == ["SPJSTART", "SPSTSTEND", "SPJEND"]
    assert {(app.app, app.name, app.user) for c in changes for app in c.apps} == {
        ("app", "etl", "ann")
    }


@pytest.mark.parametrize(
    ("other_count", "expected"),
    [(1, ["SPJSTART", "HDJSTART", "HDMAP", "SPJEND"]), (2, ["HDMAP"] * 4)],
)
def test_start_and_end_mark_the_cluster_only_beside_at_most_one_working_application(
    process_messages, other_count, expected
):
    others = [r for n in range(other_count) for r in make_map_reports(f"mr{n}", 9, range(-9, 60))]
    labels = {
        label.end_ms - T0: label.label for label in process_messages(others + make_spark_run())
    }
    assert [labels[end_ms] for end_ms in (5000, 10_000, 15_000, 45_000)] == expected


def test_phase_change_names_the_application_that_left_the_dominant_phase(process_messages):
    stages = (make_stage(3, -20, input_bytes=1),)
    spark = [make_report(n, name="scan", started_ms=1, stages=stages) for n in range(1, 40)]
    maps = make_map_reports("mr", 9, range(1, 20)) + make_map_reports("mr", 0, range(20, 40))
    [change] = process_messages(spark + maps, Change)[:1]
    assert (change.label, change.previous, change.basis) == ("SPSTSTART", "HDMAP", "observed")
    assert [app.app for app in change.apps] == ["mr"]


@pytest.mark.parametrize(
    ("tez_containers", "basis", "confidence"), [(2, "observed", 0.9), (10, "inferred", 0)]
)
def test_label_is_observed_only_if_most_working_containers_are_reported(
    process_messages, tez_containers, basis, confidence
):
    statuses = (
        {"app": "mr", "app_type": "MAPREDUCE", "containers": 10},
        {"app": "tez", "app_type": "TEZ", "containers": tez_containers},
    )
    polls = [make_poll(n, *statuses) for n in range(1, 31)]
    label = process_messages(polls + make_map_reports("mr", 9, range(1, 31)))[-1]
    assert (label.basis, label.confidence) == (basis, confidence)
    assert (label.phase_shares is None) == (basis == "inferred")


def test_idle_session_with_many_executors_does_not_hide_unreported_work(process_messages):
    session, tez = (
        SPARK_STATUS | {"containers": 200},
        {"app": "tez", "app_type": "TEZ", "containers": 3},
    )
    polls = [make_poll(n, session, *[tez] * (n > 100)) for n in range(81, 121)]
    labels = process_messages(polls + make_idle_reports(range(81, 121)))
    assert [(label.label, label.basis) for label in (labels[3], labels[-1])] == [
        ("IDLE", "observed"),
        ("UNKNOWN", "inferred"),
    ]


@pytest.mark.parametrize(("cpu_pct", "expected"), [(5, "IDLE"), (95, "UNKNOWN")])
def test_idle_driver_without_yarn_data_makes_the_cluster_idle_unless_a_host_is_busy(
    process_messages, cpu_pct, expected
):
    samples = [make_sample(n, cpu=cpu_pct) for n in range(1, 31)]
    assert process_messages(samples + make_idle_reports(range(1, 31)))[-1].label == expected


def test_labels_are_inferred_again_once_reports_are_stale(process_messages):
    polls = [make_poll(n, SPARK_STATUS) for n in range(1, 91)]
    labels = process_messages(polls + make_spark_run()[:8])
    assert [label.basis for label in labels] == ["observed"] * 9 + ["inferred"] * 8


def test_observed_label_without_host_samples_is_forecast_to_persist(process_messages):
    forecast = process_messages(make_spark_run(), Forecast)[4]
    assert {step.label for step in forecast.steps} == {"SPSHUF"}
    assert (forecast.stable_for_s, forecast.retune) == (None, False)


def test_change_names_at_most_ten_of_many_applications(process_messages):
    reports = [replace(report, app=f"app{n}") for n in range(30) for report in make_spark_run()]
    assert {len(change.apps) for change in process_messages(reports, Change)} == {10}
