"""Broker failures, and topics that change while workers run. Unmarked tests also run in CI."""

import time

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions
from msgspec.structs import replace

from lab.kafka import start_kafka_cluster
from lab.processes import wait_until
from phasecast.kafka.topics import connect_admin
from phasecast.processors.topology import get_stream_topics
from phasecast.schemas.settings import Settings
from tests.support.commands import require_programs, run_phasecast
from tests.support.topics import read_messages


@pytest.mark.parametrize(
    "broker_count", [1, pytest.param(3, marks=pytest.mark.faults)], ids=["restart", "leader loss"]
)
def test_broker_failure_loses_no_result(broker_count, start_load, services, tmp_path):
    require_programs("java", "mvn")
    with start_kafka_cluster(tmp_path, broker_count) as kafka:
        settings = Settings(brokers=kafka.address, partitions=3, grace_s=1, checkpoint_s=0.3)
        load, worker = start_load(settings), services.start_worker(settings)
        load.wait_for_new_forecasts()
        leader = connect_admin(settings)[1].topics["phasecast.metrics"].partitions[0].leader
        kafka.kill(leader)
        time.sleep(8)
        if broker_count == 1:
            kafka.start()
        load.wait_for_new_forecasts()
        load.assert_results_are_exact()
        assert worker.poll() is None


@pytest.mark.faults
def test_records_deleted_after_the_checkpoint_are_reported(load, settings, services):
    worker = services.start_worker(settings)
    load.wait_for_new_forecasts()
    worker.terminate()
    worker.wait()
    time.sleep(2)
    admin, _ = connect_admin(settings)
    end_offsets = [TopicPartition(settings.get_topic_name("metrics"), n, -1) for n in range(3)]
    for deletion in admin.delete_records(end_offsets).values():
        deletion.result()
    services.start_worker(settings)
    load.wait_for_new_forecasts()
    assert (
        "deleted before they were processed" in read_messages(settings, "dead-letters")[0]["reason"]
    )


@pytest.mark.faults
def test_changed_partition_count_stops_the_worker(load, settings, services):
    worker = services.start_worker(settings)
    load.wait_for_new_forecasts()
    admin, _ = connect_admin(settings)
    new_partitions = [
        NewPartitions(settings.get_topic_name(name), 5) for name in get_stream_topics(settings)
    ]
    for creation in admin.create_partitions(new_partitions).values():
        creation.result()
    assert worker.wait(60) == 1
    assert "has 5 partitions where 3" in worker.read_log()
    assert (
        "has 5 partitions where 3" in run_phasecast("worker", settings=settings, fails=True).stderr
    )


@pytest.mark.faults
def test_changed_window_length_leaves_no_gap_or_overlap(load, settings, services):
    worker = services.start_worker(settings)
    load.wait_for_new_forecasts()
    worker.terminate()
    worker.wait()
    services.start_worker(replace(settings, window_s=10))
    wait_until(
        lambda: "not 10 s" in str(read_messages(settings, "labels")[-1]["reason"]), "wider windows"
    )
    load.wait_for_new_forecasts()
    windows = [w for w in read_messages(settings, "windows") if w["cluster"] == "cluster0"]
    assert [w["start_ms"] for w in windows[1:]] == [w["end_ms"] for w in windows[:-1]]
    assert windows[-1]["end_ms"] - windows[-1]["start_ms"] == 10_000
