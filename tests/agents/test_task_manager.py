"""A real worker that starts from checkpoints which it did not write."""

from operator import itemgetter

import httpx
import pytest
from confluent_kafka.admin import NewTopic
from msgspec.structs import replace

from lab.processes import find_free_port, wait_until
from phasecast.agents.checkpoint import Checkpoint, encode_checkpoint
from phasecast.kafka.topics import connect_admin, ensure_topics
from phasecast.processors.topology import TOPOLOGY, get_stream_topics
from phasecast.schemas.serialization import encode_json
from phasecast.schemas.topics import get_checkpoint_topic
from tests.formats.resume import RELEASED, assert_same_results, load_documents, load_messages
from tests.support.commands import run_phasecast
from tests.support.factories import make_progress, make_sample
from tests.support.topics import create_raw_producer, index_by_id, read_messages

PARTITION = 2  # of the key "c", among 8
RELEASED_NODES = [node for node in TOPOLOGY if (RELEASED / f"{node.name}.checkpoint").exists()]
RELEASED_TOPICS = ["windows", "changes", "labels", "forecasts", "dead-letters"]


@pytest.fixture
def produce_record(settings):
    """Create topics with the released checkpoints' partition count, and return a send function."""
    # The metrics topic takes the producer's timestamps, to reproduce the stored arrival times.
    topic = NewTopic(settings.get_topic_name("metrics"), 8, config={"retention.ms": "-1"})
    admin, _ = connect_admin(settings)
    admin.create_topics([topic])[topic.topic].result()
    checkpoint_topics = [get_checkpoint_topic(node.name) for node in RELEASED_NODES]
    ensure_topics(replace(settings, partitions=8), [*checkpoint_topics, *RELEASED_TOPICS])
    producer = create_raw_producer(settings)

    def produce_record(name, key, value, timestamp=0):
        producer.produce(settings.get_topic_name(name), value, key, PARTITION, timestamp=timestamp)
        assert producer.flush(30) == 0

    return produce_record


def test_worker_resumes_from_released_checkpoints_mid_recording(produce_record, settings, services):
    for node in RELEASED_NODES:
        [name] = node.get_input_topics(settings)
        for _ in range(100):  # these become dead letters unless the offset is restored
            produce_record(name, "c", b"[]")
        row = (RELEASED / f"{node.name}.checkpoint").read_bytes()
        key = f"{settings.get_topic_name(name)}/{PARTITION}"
        produce_record(get_checkpoint_topic(node.name), key, row)
    for metric in load_messages(RELEASED / "metrics.jsonl.gz"):
        produce_record("metrics", "c", encode_json(metric), metric.time_ms)

    services.start_worker(replace(settings, grace_s=10), "--model", RELEASED / "model")
    expected = load_documents(RELEASED / "results.jsonl.gz")
    wait_until(
        lambda: len(read_messages(settings, *RELEASED_TOPICS)) >= len(expected), "the results"
    )
    assert_same_results(
        *(
            sorted(results, key=itemgetter("id"))
            for results in (read_messages(settings, *RELEASED_TOPICS), expected)
        )
    )
    wait_until(lambda: read_messages(settings, "applications"), "the results of the new agent")
    assert set(ensure_topics(settings, get_stream_topics(settings)).values()) == {8}


def test_unrestorable_state_is_reported_once_and_rebuilt(produce_record, settings, services):
    for metric in (*map(make_sample, range(1, 21)), make_progress(20, final=True)):
        produce_record("metrics", "c", encode_json(metric))
    key = f"{settings.get_topic_name('metrics')}/{PARTITION}"
    [row] = encode_checkpoint(key.encode(), Checkpoint(12, 8, b"not a snapshot")).values()
    produce_record(get_checkpoint_topic("window"), key, row)

    port = find_free_port()
    worker = services.start_worker(settings, "--listen", port)
    wait_until(lambda: len(read_messages(settings, "forecasts")) == 4, "every window's forecast")
    [dead_letter] = index_by_id(read_messages(settings, "dead-letters")).values()
    assert (dead_letter["cause"], dead_letter["partition"]) == ("state_lost", PARTITION)
    assert "cannot be restored" in worker.read_log()
    assert "cannot be restored" in httpx.get(f"http://127.0.0.1:{port}/health").text
    exposition = httpx.get(f"http://127.0.0.1:{port}/metrics").text
    assert 'phasecast_state_restore_failures_total{stage="window"} 1.0' in exposition
    assert "cannot be restored" in run_phasecast("doctor", settings=settings, fails=True).stdout
