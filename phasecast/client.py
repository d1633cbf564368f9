"""Subscribe to phasecast's results, and produce metrics for it."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, Self, overload

import msgspec
from confluent_kafka import KafkaException, TopicPartition

from phasecast.kafka.consumer import compute_start_ms, create_consumer, find_start_offsets
from phasecast.kafka.producer import MessageProducer
from phasecast.kafka.topics import ensure_topics
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.labels import Tag
from phasecast.schemas.metrics import HostSample, Message, Metric, Progress, group_by_cluster
from phasecast.schemas.results import (
    PUBLISHED,
    Application,
    Change,
    DeadLetter,
    Forecast,
    Label,
    Result,
    Window,
)
from phasecast.schemas.serialization import MessageDecoder, encode_json
from phasecast.schemas.settings import Settings, load_settings
from phasecast.schemas.spark import Family
from phasecast.schemas.topics import get_topic

__all__ = [
    "Application",
    "Change",
    "Client",
    "DeadLetter",
    "Family",
    "Forecast",
    "HostSample",
    "Label",
    "PhasecastError",
    "Progress",
    "Tag",
    "Window",
]

log = logging.getLogger(__name__)

_FETCH_LINGER_S = 0.01  # one fetch's topics are queued separately, and must be sorted together
_MAX_SEEN_IDS = 100_000
_decode_metrics = msgspec.json.Decoder(list[Metric]).decode


class Client:
    """Produces metrics and subscribes to results. Leaving a `with` block flushes it.

    Args:
        brokers: Kafka's bootstrap addresses. The other settings come from `PHASECAST_*` variables.
        settings: All settings, in place of `brokers` and the variables.
    """

    def __init__(self, brokers: str | None = None, settings: Settings | None = None) -> None:
        self.settings = settings or load_settings(brokers=brokers)
        self._producer: MessageProducer | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def produce(self, *metrics: Metric) -> None:
        """Validate and queue `metrics`. Each source must produce its own in time order."""
        try:
            _decode_metrics(encode_json(metrics))
        except (msgspec.ValidationError, TypeError) as error:
            raise PhasecastError(f"invalid metric: {error}") from error
        topic = self.settings.metric_topics[0]
        if not self._producer:
            ensure_topics(self.settings, [topic])
            self._producer = MessageProducer(self.settings)
        for cluster_metrics in group_by_cluster(metrics):
            self._producer.send_batch(topic, cluster_metrics)

    def flush(self) -> None:
        """Block until Kafka has acknowledged every queued metric."""
        if self._producer:
            self._producer.flush()

    @overload
    def subscribe[A: Message](self, first: type[A], /, **options: Any) -> Iterator[A]: ...
    @overload
    def subscribe[A: Message, B: Message](
        self, first: type[A], second: type[B], /, **options: Any
    ) -> Iterator[A | B]: ...
    @overload
    def subscribe(self, /, *types: type[Message], **options: Any) -> Iterator[Message]: ...
    def subscribe(self, /, *types: Any, **options: Any) -> Iterator[Message]:
        """Iterate over results as they arrive, without duplicates.

        Args:
            *types: The message types. The default is `Label` and `Forecast`.
            **options: `cluster`, `since_s` and `idle_s`, as for `Subscription`.
        """
        return iter(Subscription(self.settings, types or (Label, Forecast), **options))


class Subscription:
    """A deduplicated stream of results, to iterate over or to poll.

    Args:
        settings: The connection settings and the topic prefix.
        message_types: The types of message to receive.
        cluster: The only cluster to receive, or None for all.
        since_s: How many seconds in the past to start. `math.inf` is the earliest offset.
        idle_s: Iteration ends after this many seconds without a result. None never ends.
    """

    def __init__(
        self,
        settings: Settings,
        message_types: Iterable[type[Message]],
        cluster: str | None = None,
        since_s: float = 0,
        idle_s: float | None = None,
    ) -> None:
        self._cluster, self._idle_s = cluster, idle_s
        self._latest_ms: dict[tuple[str, type], int] = {}
        self._latest_app_ms: dict[tuple[str, str], int] = {}  # least recently updated first
        self._seen_ids: dict[str, None] = {}
        types = {get_topic(message_type): message_type for message_type in message_types}
        self._decoders = {
            settings.get_topic_name(name): MessageDecoder[Message](message_type)
            for name, message_type in types.items()
        }
        since_ms = compute_start_ms(since_s)
        partitions = [
            TopicPartition(settings.get_topic_name(name), index)
            for name, partition_count in ensure_topics(settings, types).items()
            for index in range(partition_count)
        ]
        self._consumer = create_consumer(settings)
        self._consumer.assign(find_start_offsets(self._consumer, partitions, since_ms))

    def __iter__(self) -> Iterator[Message]:
        with closing(self):
            last_result_s = time.monotonic()
            while self._idle_s is None or time.monotonic() - last_result_s < self._idle_s:
                if messages := self.poll(0.2):
                    yield from messages
                    last_result_s = time.monotonic()

    def poll(self, timeout_s: float) -> list[Message]:
        """Return the available results in event-time order, waiting up to `timeout_s` for one."""
        first = self._consumer.poll(timeout_s)
        results: list[Message] = []
        linger_s = _FETCH_LINGER_S if len(self._decoders) > 1 else 0
        for record in [first, *self._consumer.consume(500, linger_s)] if first is not None else ():
            if error := record.error():
                log.warning("Kafka: %s", error.str())
                continue
            messages, failures = self._decoders[record.topic() or ""].decode(record.value())
            for failure in failures:
                log.warning(
                    "skipped %s offset %s: %s", record.topic(), record.offset(), failure.reason
                )
            results += filter(self._is_new, messages)
        return sorted(results, key=_get_sort_key)

    def is_connected(self) -> bool:
        """Return whether a broker responds. The subscription reconnects by itself."""
        try:
            self._consumer.list_topics(next(iter(self._decoders)), 2)
        except KafkaException:
            return False
        return True

    def close(self) -> None:
        """Disconnect from Kafka."""
        self._consumer.close()

    def _is_new(self, message: Message) -> bool:
        if self._cluster not in (None, message.cluster):
            return False
        if isinstance(message, Application):
            app_key = message.cluster, message.app
            if message.end_ms <= self._latest_app_ms.get(app_key, -1):
                return False
            _append_entry(self._latest_app_ms, app_key, message.end_ms)
        elif isinstance(message, Result):
            key = message.cluster, type(message)
            if message.end_ms <= self._latest_ms.get(key, -1):
                return False
            self._latest_ms[key] = message.end_ms
        elif isinstance(message, Family | DeadLetter):
            if message.id in self._seen_ids:
                return False
            _append_entry(self._seen_ids, message.id, None)
        return True


def _append_entry[K, V](entries: dict[K, V], key: K, value: V) -> None:
    """Make `key` the newest of `entries`, and evict the older half at `_MAX_SEEN_IDS`."""
    entries.pop(key, None)
    if len(entries) == _MAX_SEEN_IDS:
        for old_key in list(entries)[: _MAX_SEEN_IDS // 2]:
            del entries[old_key]
    entries[key] = value


def _get_sort_key(message: Message) -> tuple[int, int]:
    """Order by window, then by pipeline stage: a fetch returns records grouped by topic."""
    return (
        (message.end_ms, PUBLISHED.index(type(message))) if isinstance(message, Result) else (0, 0)
    )
