"""librdkafka's mock broker, which needs no Java or Docker and retains a few MB per partition."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from confluent_kafka import Producer
from confluent_kafka.admin import ClusterMetadata

from phasecast.schemas.settings import Settings


@contextmanager
def start_embedded_broker(topics: Iterable[str]) -> Iterator[Settings]:
    """Run an in-process broker that has `topics`, and yield the settings that connect to it."""
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    broker = next(iter(owner.list_topics(timeout=10).brokers.values()))
    settings = Settings(brokers=f"{broker.host}:{broker.port}")
    for topic in topics:  # a metadata request creates the topic
        owner.list_topics(settings.get_topic_name(topic), timeout=10)
    yield settings


def is_embedded_broker(metadata: ClusterMetadata) -> bool:
    """Return whether `metadata` is the mock broker's, whose topics have no configuration."""
    return (metadata.cluster_id or "").startswith("mockCluster")
