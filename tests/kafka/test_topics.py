from unittest.mock import Mock

import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic
from msgspec.structs import replace

from phasecast.kafka.topic_config import enforce_topic_configs
from phasecast.kafka.topics import connect_admin, ensure_topics
from phasecast.schemas.errors import PhasecastError


def create_default_topics(settings, *names):
    """Create topics with the broker's default configuration, as auto-creation does."""
    admin, _ = connect_admin(settings)
    topics = [NewTopic(settings.get_topic_name(name), settings.partitions) for name in names]
    for future in admin.create_topics(topics).values():
        future.result()


def read_property(settings, name, key):
    admin, _ = connect_admin(settings)
    resource = ConfigResource("topic", settings.get_topic_name(name))
    return admin.describe_configs([resource])[resource].result()[key].value


def test_worker_corrects_topics_that_have_broker_defaults(settings, services):
    create_default_topics(settings, "metrics", "label-checkpoints")
    assert read_property(settings, "metrics", "message.timestamp.type") == "CreateTime"
    services.start_worker(settings)
    assert read_property(settings, "metrics", "message.timestamp.type") == "LogAppendTime"
    for name in ("label-checkpoints", "window-checkpoints"):
        assert read_property(settings, name, "cleanup.policy") == "compact"
        assert int(read_property(settings, name, "segment.bytes")) >= 50 << 20


def test_topic_that_cannot_be_corrected_is_an_error(settings, monkeypatch):
    create_default_topics(settings, "metrics")
    denied = KafkaException(KafkaError(KafkaError.TOPIC_AUTHORIZATION_FAILED))
    monkeypatch.setattr(AdminClient, "incremental_alter_configs", Mock(side_effect=denied))
    with pytest.raises(PhasecastError, match=r"requires message\.timestamp\.type=LogAppendTime"):
        enforce_topic_configs(settings, ["metrics"])


def test_replication_factor_is_the_brokers_default_unless_it_is_set(settings, monkeypatch):
    factors, create_topics = [], AdminClient.create_topics

    def record_factors(admin, topics):
        factors.extend(topic.replication_factor for topic in topics)
        return create_topics(admin, topics)

    monkeypatch.setattr(AdminClient, "create_topics", record_factors)
    ensure_topics(settings, ["metrics"])
    with pytest.raises(PhasecastError, match=r"(?i)replication factor"):  # there is one broker
        ensure_topics(replace(settings, replication_factor=3), ["windows"])
    assert factors == [-1, 3]
