"""The destinations of a collector's messages: standard output and Kafka."""

import sys
from collections.abc import Sequence
from typing import Protocol

import msgspec

from phasecast.kafka.producer import MessageProducer
from phasecast.kafka.topics import ensure_topics
from phasecast.schemas.metrics import Message
from phasecast.schemas.serialization import encode_json
from phasecast.schemas.settings import Settings
from phasecast.schemas.spark import LogNotice

_encode_lines = msgspec.json.Encoder().encode_lines


class Sink(Protocol):
    """A destination for messages."""

    def send_batch(self, batch: Sequence[Message]) -> None:
        """Send or queue the messages in `batch`, in order."""
        ...

    def flush(self) -> None:
        """Block until every message is delivered."""
        ...


class StdoutSink(Sink):
    """Writes JSON lines to standard output."""

    def send_batch(self, batch: Sequence[Message]) -> None:
        sys.stdout.buffer.write(_encode_lines(batch))
        self.flush()  # a reader of the pipe gets each batch at once

    def flush(self) -> None:
        sys.stdout.buffer.flush()


class KafkaSink(Sink):
    """Produces to `topic` on the brokers in `settings`, creating it if it is missing.

    `is_compressed` is passed to `MessageProducer`.
    """

    def __init__(self, settings: Settings, topic: str, is_compressed: bool = True) -> None:
        ensure_topics(settings, [topic])
        self._producer, self._topic = MessageProducer(settings, is_compressed), topic

    def send_batch(self, batch: Sequence[Message]) -> None:
        by_cluster: dict[str, list[Message]] = {}
        for message in batch:
            if type(message) is LogNotice:  # keyed by path, to spread over the batch consumers
                self._producer.send_bytes(self._topic, message.path, encode_json(message))
            else:
                by_cluster.setdefault(message.cluster, []).append(message)
        for messages in by_cluster.values():
            self._producer.send_batch(self._topic, messages)

    def flush(self) -> None:
        self._producer.flush()
