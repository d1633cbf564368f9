"""Consumers that read by offset or timestamp, without joining a consumer group."""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from confluent_kafka import (
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
    murmur2,
)

from phasecast.kafka.config import build_client_config
from phasecast.kafka.topics import TIMEOUT_S, get_remediation
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.settings import Settings

_RETRY_INTERVAL_S = 0.2
_FIRST_CHUNK_RECORDS = 16
_MAX_CHUNK_BYTES = 16 << 20
_RECORD_OVERHEAD_BYTES = 64


def create_consumer(settings: Settings, **overrides: object) -> Consumer:
    """Create a consumer for manually assigned partitions, which commits no offsets.

    Args:
        settings: The broker addresses and credentials.
        **overrides: As for `build_client_config`.
    """
    config = build_client_config(
        settings,
        group_id=settings.get_topic_name("subscriber"),  # required, but never joined
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        fetch_queue_backoff_ms=10,
        queued_max_messages_kbytes=8 << 10,
        **overrides,
    )
    return Consumer(config)


def compute_start_ms(since_s: float) -> int:
    """Compute the timestamp of `since_s` seconds ago. `math.inf` gives 0."""
    return int(max(time.time() - since_s, 0) * 1000)


def find_start_offsets(
    consumer: Consumer, partitions: list[TopicPartition], since_ms: int
) -> list[TopicPartition]:
    """Find each partition's first record at or after `since_ms`, or else its end.

    Args:
        consumer: The client that sends the requests.
        partitions: The partitions to look up. Their offsets are ignored.
        since_ms: The earliest record timestamp.
    """
    # End offsets come first, so that a record appended between the two requests is not skipped.
    ends = _find_offsets_for_time(consumer, partitions, OFFSET_END)
    starts = _find_offsets_for_time(consumer, partitions, since_ms)
    return [start if start.offset >= 0 else end for start, end in zip(starts, ends, strict=True)]


def read_recent_records(
    settings: Settings, name: str, since_s: float, max_count: int
) -> Iterator[Message]:
    """Read the newest records of a topic, up to its current end.

    Args:
        settings: The connection settings and the topic prefix.
        name: The topic, without the prefix.
        since_s: The maximum age of a record.
        max_count: The maximum number of records from each partition.
    """
    topic = settings.get_topic_name(name)
    with closing(_create_bounded_consumer(settings)) as consumer:
        partition_count = _count_topic_partitions(consumer, topic)
        partitions = [TopicPartition(topic, index) for index in range(partition_count)]
        starts = find_start_offsets(consumer, partitions, compute_start_ms(since_s))
        ends = {p.partition: p.offset for p in _find_offsets_for_time(consumer, starts, OFFSET_END)}
        for start in starts:
            start.offset = max(start.offset, ends[start.partition] - max_count)
        yield from _read_ranges(consumer, starts, ends)


def read_key_backward(
    settings: Settings, name: str, key: str, since_ms: int, max_bytes: int
) -> Iterator[Message]:
    """Read the records that have one key, newest first. A missing topic has none.

    Args:
        settings: The connection settings and the topic prefix.
        name: The topic, without the prefix.
        key: The record key, which also selects the partition.
        since_ms: The earliest record timestamp.
        max_bytes: Reading stops after about this much of the partition, under any keys.
    """
    key_bytes = key.encode()
    with closing(_create_bounded_consumer(settings)) as consumer:
        if not (bounds := _find_key_range(consumer, settings.get_topic_name(name), key, since_ms)):
            return
        first, end_offset = bounds
        partition, chunk_size = TopicPartition(first.topic, first.partition), _FIRST_CHUNK_RECORDS
        while end_offset > first.offset and max_bytes > 0:
            partition.offset = max(end_offset - chunk_size, first.offset)
            records = list(_read_ranges(consumer, [partition], {partition.partition: end_offset}))
            yield from (record for record in reversed(records) if record.key() == key_bytes)
            byte_count = sum(map(len, records)) + chunk_size * _RECORD_OVERHEAD_BYTES
            end_offset, max_bytes = partition.offset, max_bytes - byte_count
            chunk_size = max(min(8 * chunk_size, chunk_size * _MAX_CHUNK_BYTES // byte_count), 1)


def read_key_forward(settings: Settings, name: str, key: str, since_ms: int) -> Iterator[Message]:
    """Read the records that have one key, up to the topic's current end. A missing topic has none.

    Args:
        settings: The connection settings and the topic prefix.
        name: The topic, without the prefix.
        key: The record key, which also selects the partition.
        since_ms: The earliest record timestamp.
    """
    key_bytes = key.encode()
    with closing(_create_bounded_consumer(settings)) as consumer:
        if bounds := _find_key_range(consumer, settings.get_topic_name(name), key, since_ms):
            first, end_offset = bounds
            records = _read_ranges(consumer, [first], {first.partition: end_offset})
            yield from (record for record in records if record.key() == key_bytes)


def read_next_records(settings: Settings, positions: list[TopicPartition]) -> Iterator[Message]:
    """Read the first committed record at or after each of `positions`, if there is one.

    Args:
        settings: The connection settings.
        positions: Partitions and offsets. An offset that has expired means the earliest.
    """
    with closing(_create_bounded_consumer(settings)) as consumer:
        for position in positions:
            [end] = _find_offsets_for_time(consumer, [position], OFFSET_END)
            yield from islice(_read_ranges(consumer, [position], {end.partition: end.offset}), 1)


def _create_bounded_consumer(settings: Settings) -> Consumer:
    # A new assignment waits for the fetch in flight, which blocks at the end of a partition.
    return create_consumer(settings, enable_partition_eof=True, fetch_wait_max_ms=10)


def _find_key_range(
    consumer: Consumer, topic: str, key: str, since_ms: int
) -> tuple[TopicPartition, int] | None:
    """Find the first position since `since_ms` in the partition of `key`, and its end offset."""
    if not (partition_count := _count_topic_partitions(consumer, topic)):
        return None
    partition = TopicPartition(topic, murmur2(key.encode(), partition_count))
    [first] = find_start_offsets(consumer, [partition], max(since_ms, 0))
    [end] = _find_offsets_for_time(consumer, [partition], OFFSET_END)
    return first, end.offset


def _count_topic_partitions(consumer: Consumer, topic: str) -> int:
    try:
        metadata = consumer.list_topics(topic, TIMEOUT_S).topics[topic]
    except KafkaException as error:
        raise _build_read_error(topic, error.args[0]) from error
    if metadata.error and metadata.error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        raise _build_read_error(topic, metadata.error)
    return len(metadata.partitions)


def _read_ranges(
    consumer: Consumer, starts: list[TopicPartition], ends: dict[int, int]
) -> Iterator[Message]:
    """Read one topic's partitions from `starts` to the exclusive offsets in `ends`.

    Transaction markers and aborted records have offsets but are never delivered, so a range can
    also end with a later record, or with the end of its partition.
    """
    starts = [start for start in starts if start.offset < ends[start.partition]]
    remaining = {start.partition for start in starts}
    consumer.assign(starts)
    while remaining:
        if (record := consumer.poll(TIMEOUT_S)) is None:
            raise _build_read_error(starts[0].topic, KafkaError(KafkaError._TIMED_OUT))
        partition, offset = record.partition() or 0, record.offset() or 0
        if error := record.error():
            if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise _build_read_error(starts[0].topic, error)
            if error.code() == KafkaError._PARTITION_EOF:
                remaining.discard(partition)
        elif partition in remaining:
            if offset < ends[partition]:
                yield record
            if offset + 1 >= ends[partition]:
                remaining.discard(partition)


def _build_read_error(topic: str, error: KafkaError) -> PhasecastError:
    return PhasecastError(f"cannot read topic {topic}: {error.str()}", get_remediation(error))


def _find_offsets_for_time(
    consumer: Consumer, partitions: list[TopicPartition], time_ms: int
) -> list[TopicPartition]:
    request = [TopicPartition(p.topic, p.partition, time_ms) for p in partitions]
    for _ in range(round(TIMEOUT_S / _RETRY_INTERVAL_S)):
        try:
            return consumer.offsets_for_times(request, TIMEOUT_S) if request else []
        except KafkaException as error:  # a new topic has no partition leaders at first
            reason = error.args[0].str()
            time.sleep(_RETRY_INTERVAL_S)
    raise PhasecastError(f"cannot look up offsets in topic {partitions[0].topic}: {reason}")
