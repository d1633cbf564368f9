from math import inf

from confluent_kafka import Producer, TopicPartition
from msgspec.structs import replace

from phasecast.kafka.config import build_client_config
from phasecast.kafka.consumer import read_key_backward, read_next_records, read_recent_records
from phasecast.kafka.producer import MessageProducer
from phasecast.kafka.topics import ensure_topics


def test_reads_skip_aborted_records_and_transaction_markers(settings):
    settings = replace(settings, partitions=1)
    ensure_topics(settings, ["metrics"])
    topic = settings.get_topic_name("metrics")
    producer = Producer(build_client_config(settings, transactional_id=settings.prefix))
    producer.init_transactions(60)
    for value in (b"aborted", b"committed", b"aborted"):  # at offsets 0, 2 and 4
        producer.begin_transaction()
        producer.produce(topic, value, "c")
        producer.flush()
        (producer.abort_transaction if value == b"aborted" else producer.commit_transaction)(30)
    for records in (
        read_recent_records(settings, "metrics", inf, 100),
        read_key_backward(settings, "metrics", "c", 0, 10**6),
        read_next_records(settings, [TopicPartition(topic, 0, offset) for offset in (0, 3)]),
    ):
        assert [record.value() for record in records] == [b"committed"]


def test_backward_read_returns_one_keys_records_newest_first(settings):
    ensure_topics(settings, ["metrics"])
    producer = MessageProducer(settings)
    for index in range(2000):
        producer.send_bytes("metrics", "abcdefgh"[index % 8], b"%d" % index)
    producer.flush()
    for first, key in enumerate("abc"):
        records = read_key_backward(settings, "metrics", key, 0, 10**6)
        assert [int(record.value()) for record in records] == list(range(first, 2000, 8))[::-1]
    assert 0 < len(list(read_key_backward(settings, "metrics", "a", 0, 2000))) < 250
    assert list(read_key_backward(settings, "missing", "a", 0, 10**6)) == []
