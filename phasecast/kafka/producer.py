"""An idempotent producer: ordered, keyed by cluster, and with no delivery timeout."""

import logging
import time
from collections.abc import Sequence
from math import inf

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka import Message as KafkaMessage

from phasecast.kafka.config import build_client_config
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import Message
from phasecast.schemas.serialization import MAX_MESSAGE_BYTES, encode_json
from phasecast.schemas.settings import Settings

log = logging.getLogger(__name__)

_WARNING_INTERVAL_S = 30


class MessageProducer:
    """Produces to Kafka. Its methods take topic names without the prefix.

    Args:
        settings: The brokers and the prefix.
        is_compressed: Whether to use LZ4. For one small record at a time it costs every reader
            more time than it saves.

    Attributes:
        last_send_s: The monotonic time at which it last queued a record.
    """

    def __init__(self, settings: Settings, is_compressed: bool = True) -> None:
        self.last_send_s = -inf
        self._settings = settings
        self._delivery_error: str | None = None
        config = build_client_config(
            settings,
            partitioner="murmur2_random",  # the partitioner of the Java client and Faust
            enable_idempotence=True,
            message_timeout_ms=0,
            message_max_bytes=MAX_MESSAGE_BYTES + 2048,
            queue_buffering_max_kbytes=32 << 10,
            linger_ms=2,
            compression_type="lz4" if is_compressed else "none",
            allow_auto_create_topics=False,
            delivery_report_only_error=True,
            on_delivery=self._record_delivery_error,
        )
        self._producer = Producer(config)

    def send(self, topic: str, message: Message) -> None:
        """Queue `message` for `topic`, keyed by its cluster."""
        self.send_bytes(topic, message.cluster, encode_json(message))

    def send_batch(self, topic: str, messages: Sequence[Message]) -> None:
        """Queue one cluster's `messages` for `topic`, as one record if the size limit allows."""
        value = encode_json(messages if len(messages) > 1 else messages[0])
        if len(value) > MAX_MESSAGE_BYTES and (half := len(messages) // 2):
            self.send_batch(topic, messages[:half])
            self.send_batch(topic, messages[half:])
        else:
            self.send_bytes(topic, messages[0].cluster, value)

    def send_bytes(self, topic: str, key: str, value: bytes) -> None:
        """Queue one record, blocking while the queue is full.

        Args:
            topic: The destination topic.
            key: The record key, which selects the partition.
            value: The encoded message.
        """
        self.last_send_s = time.monotonic()
        while True:
            self._raise_delivery_error()
            try:
                self._producer.produce(self._settings.get_topic_name(topic), value, key)
                return
            except BufferError:
                self._producer.poll(0.05)
            except KafkaException as error:
                reason = error.args[0].str()
                raise PhasecastError(f"cannot produce to topic {topic}: {reason}") from error

    def wait_for_delivery(self, timeout_s: float) -> bool:
        """Wait up to `timeout_s`, and return whether every queued record is acknowledged."""
        pending_count = self._producer.flush(timeout_s)
        self._raise_delivery_error()
        return not pending_count

    def flush(self) -> None:
        """Block until every queued record is acknowledged."""
        waited_s = 0
        while not self.wait_for_delivery(1):
            if (waited_s := waited_s + 1) % _WARNING_INTERVAL_S == 0:
                log.warning("still waiting for Kafka after %d s; records stay queued", waited_s)

    def _record_delivery_error(self, error: KafkaError, message: KafkaMessage) -> None:
        self._delivery_error = f"Kafka rejected a record for {message.topic()}: {error.str()}"

    def _raise_delivery_error(self) -> None:
        if self._delivery_error:
            raise PhasecastError(self._delivery_error)
