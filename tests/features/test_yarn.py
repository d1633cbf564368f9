"""YARN features, computed through the window processor."""

from operator import attrgetter

import pytest
from msgspec.structs import replace

from phasecast.processors.window import WindowProcessor
from phasecast.schemas.metrics import AppEvent, AppStatus, YarnGauges
from tests.support.factories import T0, make_progress, make_sample
from tests.support.windows import get_causes, make_container_event, process_live


@pytest.fixture
def processor():
    return WindowProcessor(5000, 2000)


def make_app_event(second, event, app="app", app_type="SPARK"):
    return AppEvent(
        cluster="c", app=app, time_ms=T0 + 1000 * second, event=event, app_type=app_type
    )


def make_gauges(second, containers, listed=True, **fields):
    """A poll of one Spark application with this many `containers`, or of none."""
    status = AppStatus(app="app", app_type="SPARK", containers=containers)
    defaults = {
        "running_containers": containers,
        "running_apps": int(containers > 0),
        "apps": (status,) if containers and listed else (),
    }
    return YarnGauges(cluster="c", time_ms=T0 + 1000 * second, **defaults | fields)


def make_job_start(second, container_count=3):
    containers = [make_container_event(second, n, "started") for n in range(container_count)]
    return [make_app_event(second, "started"), *containers]


def compute_features(processor, messages, last_second, first_second=1):
    """Process `messages` with a heartbeat each second, and index the features by window end."""
    heartbeats = [make_progress(n, host=None) for n in range(first_second, last_second + 1)]
    outputs = process_live(processor, sorted(messages + heartbeats, key=attrgetter("time_ms")))
    return {(window.end_ms - T0) // 1000: window.features for window in outputs}


def make_samples(last_second, first_second=1):
    return [make_sample(n) for n in range(first_second, last_second + 1)]


def test_container_events_give_the_papers_six_features(processor):
    events = [
        AppEvent(cluster="c", app="app", time_ms=T0 + 500, event="started", app_type="SPARK"),
        make_container_event(1, 1, "started", 100),
        make_container_event(2, 2, "started", 200),
        make_container_event(2, 3, "started", 300),
        make_container_event(2, 3, "started", 300),
        make_container_event(3, 3, "finished", 2000),
    ]
    [window] = process_live(
        processor, [*events, make_progress(4, host=None), make_progress(5, host=None)]
    )
    features = window.features
    assert (features.containers_started, features.start_delay_ms, features.start_delay_rsd) == (
        3,
        200,
        0.5,
    )
    assert (features.containers_finished, features.run_time_ms, features.run_time_rsd) == (
        1,
        2000,
        0,
    )
    assert (
        features.running_containers,
        features.spark_apps,
        features.spark_workers,
        features.spark_age_s,
    ) == (2, 1, 1, 4.5)


def test_transferred_bytes_accumulate_from_the_first_worker(processor):
    def make_poll(second):
        spark = AppStatus(app="a", app_type="SPARK", containers=3 if second > 5 else 1)
        mapreduce = AppStatus(app="b", app_type="MAPREDUCE", containers=2)
        apps = (spark, mapreduce) if second > 10 else (spark,)
        return YarnGauges(cluster="c", time_ms=T0 + 1000 * second, apps=apps)

    messages = [
        m for n in range(1, 17) for m in (make_sample(n, disk_write_bytes_per_s=100), make_poll(n))
    ]
    windows = [window.features for window in process_live(processor, messages)]
    assert [features.spark_disk_write_bytes for features in windows] == [None, 500, 1000]
    assert [features.newest_disk_write_bytes for features in windows] == [None, 500, 500]
    assert {features.spark_net_read_bytes for features in windows} == {None}


def test_polls_alone_give_counts_by_application_type(processor):
    apps = (AppStatus(app="app", app_type="Apache Flink", containers=4),)
    polls = [
        YarnGauges(
            cluster="c",
            time_ms=T0 + 1000 * n,
            running_containers=4,
            apps=apps,
            containers_allocated_total=2 * n,
        )
        for n in range(1, 7)
    ]
    features = process_live(processor, polls)[0].features
    assert (features.containers_started, features.other_apps, features.other_workers) == (8, 1, 3)
    assert features.spark_apps == features.mapreduce_apps == 0


def test_polls_replace_a_log_that_has_stopped(processor):
    polls = [
        make_gauges(n, 3 if n < 20 else 8, containers_allocated_total=3 if n < 20 else n)
        for n in range(2, 41)
    ]
    features = compute_features(processor, make_job_start(1) + polls, 40)
    assert [features[end].spark_workers for end in (15, 25, 40)] == [2, 7, 7]
    assert features[40].containers_started == 5


def test_log_event_of_another_application_does_not_disable_polls(processor):
    messages = [make_app_event(1, "finished", "earlier"), *(make_gauges(n, 4) for n in range(2, 6))]
    assert compute_features(processor, messages, 5)[5].spark_workers == 3


@pytest.mark.parametrize("has_log", [False, True])
def test_application_omitted_from_a_few_polls_does_not_end(processor, has_log):
    polls = [make_gauges(n, 3, listed=not 8 <= n <= 22) for n in range(2, 31)]
    features = compute_features(processor, make_job_start(1) * has_log + polls, 30).values()
    assert {(f.spark_workers, f.apps_finished) for f in features} == {(2, 0)}


@pytest.mark.parametrize(
    "apps", [(), (AppStatus(app="app", app_type="SPARK", containers=0),)], ids=["filtered", "zero"]
)
@pytest.mark.parametrize("has_log", [False, True])
def test_workers_hidden_from_the_poller_come_from_the_log_or_are_unattributed(
    processor, apps, has_log
):
    polls = [make_gauges(n, 3, apps=apps) for n in range(2, 101)]
    features = compute_features(processor, make_job_start(1) * has_log + polls, 100).values()
    expected = (2, 0) if has_log else (0, 2)
    assert {(f.spark_workers, f.unattributed_workers) for f in features} == {expected}


def test_complete_poll_ends_an_application_whose_end_was_not_logged(processor):
    polls = [make_gauges(n, 3 * (n < 8)) for n in range(2, 11)]
    features = compute_features(processor, make_job_start(1) + polls, 10)[10]
    assert (features.spark_apps, features.apps_finished) == (0, 1)


def test_application_expires_after_its_last_container_finishes(processor):
    finishes = [make_container_event(9, n, "finished") for n in range(3)]
    features = compute_features(processor, make_job_start(1) + finishes + make_samples(20), 20)
    assert [features[end].spark_apps for end in (5, 15, 20)] == [1, 1, 0]


def test_application_without_workers_or_polls_becomes_dormant_until_it_has_one(processor):
    messages = [*make_job_start(1, 1), make_container_event(72, 1, "started"), *make_samples(75)]
    features = compute_features(processor, messages, 75)
    counts = [(features[end].spark_apps, features[end].other_apps) for end in (60, 70, 75)]
    assert counts == [(1, 0), (0, 1), (1, 0)]


def test_restarted_resource_manager_ends_the_applications_that_it_did_not_recover(processor):
    old_id, new_id = f"application_{T0}_0001", f"application_{T0 + 20_000}_0001"
    messages = [replace(event, app=old_id) for event in make_job_start(1)]
    messages += [make_app_event(30, "started", new_id, "MAPREDUCE"), *make_samples(30)]
    features = compute_features(processor, messages, 30)
    assert [features[end].spark_workers for end in (25, 30)] == [2, 0]


def test_expired_polls_without_a_log_give_no_yarn_features(processor):
    features = compute_features(processor, [make_gauges(1, 3), *make_samples(50)], 50)
    assert (features[5].running_containers, features[50].running_containers) == (3, None)


def test_late_events_in_the_same_millisecond_all_apply(processor):
    compute_features(processor, make_job_start(1, 10) + make_samples(20), 20)
    finishes = [make_container_event(12, n, "finished") for n in range(1, 10)]
    assert get_causes(processor.process_messages(finishes, T0 + 20_000)) == ["late"] * 9
    assert compute_features(processor, make_samples(25, 21), 25, 21)[25].running_containers == 1


def test_rejected_history_does_not_change_the_live_applications(processor):
    compute_features(processor, make_job_start(1) + make_samples(20), 20)
    history = [replace(event, app="old") for event in make_job_start(-5000)]
    history += [make_gauges(-4000, 0), make_app_event(-3000, "finished")]
    assert get_causes(processor.process_messages(history, T0 + 20_000)) == ["late"] * 6
    features = compute_features(processor, make_samples(25, 21), 25, 21)[25]
    assert (features.spark_apps, features.spark_workers) == (1, 2)


def test_collector_that_starts_late_rebuilds_the_applications_from_its_backlog(processor):
    process_live(processor, make_samples(100))
    assert get_causes(processor.process_messages(make_job_start(1), T0 + 100_000)) == ["late"] * 4
    assert compute_features(processor, make_samples(105, 101), 105, 101)[105].spark_workers == 2
