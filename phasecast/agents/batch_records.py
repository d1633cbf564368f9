"""Polling, committing and dead-lettering, for the batch consumer and the clusterer."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka import Message as KafkaRecord

from phasecast.agents.dead_letters import build_dead_letter
from phasecast.kafka.producer import MessageProducer
from phasecast.schemas.serialization import DecodeFailure
from phasecast.schemas.topics import TOPIC_BY_TYPE
from phasecast.schemas.urls import redact_text

logger = logging.getLogger(__name__)

_MAX_TEXT_LENGTH = 8_000


class Record(NamedTuple):
    """A consumed record: its `topic`, `partition`, `offset` and `value`."""

    topic: str
    partition: int
    offset: int
    value: bytes | None


def poll_records(consumer: Consumer, max_count: int, timeout_s: float) -> list[Record]:
    """Return up to `max_count` records from `consumer` within `timeout_s`, and log its errors."""
    records: list[KafkaRecord] = consumer.consume(max_count, timeout_s)
    for error in filter(None, (record.error() for record in records)):
        logger.warning("Kafka: %s", error.str())
    return [
        Record(record.topic() or "", record.partition() or 0, record.offset() or 0, record.value())
        for record in records
        if not record.error()
    ]


def commit_offsets(consumer: Consumer, topic: str, next_offsets: Mapping[int, int]) -> bool:
    """Commit, and return whether that succeeded. If not, the records may be processed again.

    Args:
        consumer: The consumer whose group the offsets belong to.
        topic: The full topic name.
        next_offsets: By partition, the first offset that has not been processed.
    """
    offsets = [TopicPartition(topic, *item) for item in next_offsets.items()]
    try:
        consumer.commit(offsets=offsets, asynchronous=False)
    except KafkaException as error:  # for example, during a rebalance
        logger.warning("cannot commit offsets of %s: %s", topic, error.args[0].str())
        return False
    return True


def publish_dead_letters(
    producer: MessageProducer,
    record: Record,
    cluster: str,
    failures: Sequence[tuple[str, DecodeFailure]],
    id_prefix: str = "",
) -> None:
    """Log and publish why parts of one record were rejected, without any URL's credentials.

    Args:
        producer: Queues the dead letters.
        record: The input.
        cluster: The dead letters' key.
        failures: Each one-word cause, with the rejected value and the reason.
        id_prefix: Distinguishes several calls for one record.
    """
    position = record.topic, record.partition, record.offset
    for index, (cause, failure) in enumerate(failures):
        value = redact_text(failure.value[:_MAX_TEXT_LENGTH].decode(errors="replace"))
        redacted = DecodeFailure(value.encode(), redact_text(failure.reason[:_MAX_TEXT_LENGTH]))
        logger.warning("%s[%d] offset %d: %s", *position, redacted.reason)
        letter = build_dead_letter(cluster, *position, f"{id_prefix}{index}", redacted, cause)
        producer.send(TOPIC_BY_TYPE["dead_letter"], letter)
