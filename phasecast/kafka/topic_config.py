"""Correction of topics that were created with a broker's defaults, as auto-created ones are."""

import logging
import time
from collections.abc import Iterable

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)

from phasecast.kafka.embedded import is_embedded_broker
from phasecast.kafka.topics import (
    TIMEOUT_S,
    build_topic_config,
    connect_admin,
    get_remediation,
    get_required_config,
)
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.settings import Settings

log = logging.getLogger(__name__)

_RETRY_INTERVAL_S = 0.2


def find_config_errors(admin: AdminClient, settings: Settings, name: str) -> dict[str, str]:
    """Find the required properties that a topic lacks, and return their required values.

    Args:
        admin: A connected admin client.
        settings: The topic names.
        name: An existing topic, without the prefix.
    """
    if not (required := get_required_config(name, settings)):
        return {}
    resource = ConfigResource(ResourceType.TOPIC, settings.get_topic_name(name))
    deadline_s = time.monotonic() + TIMEOUT_S
    while True:
        try:
            actual = admin.describe_configs([resource], request_timeout=TIMEOUT_S)[
                resource
            ].result()
        except KafkaException as error:
            # A topic that was just created may not have reached every broker.
            is_unknown = error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART
            if not is_unknown or time.monotonic() > deadline_s:
                raise
            time.sleep(_RETRY_INTERVAL_S)
        else:
            return {k: v for k, v in required.items() if k in actual and actual[k].value != v}


def format_config(config: dict[str, str]) -> str:
    """Format the properties in `config` as Kafka's command-line tools take them."""
    return ",".join(f"{key}={value}" for key, value in config.items())


def enforce_topic_configs(settings: Settings, names: Iterable[str]) -> None:
    """Correct the configuration of the existing topics `names` in `settings`, or raise."""
    admin, metadata = connect_admin(settings)
    if is_embedded_broker(metadata):
        return
    for name in names:
        topic = settings.get_topic_name(name)
        try:
            corrections = find_config_errors(admin, settings, name)
        except KafkaException as error:
            raise PhasecastError(
                f"cannot verify the configuration of topic {topic}: {error.args[0].str()}",
                get_remediation(error.args[0]),
            ) from error
        if not corrections:
            continue
        entries = [
            ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
            for key, value in build_topic_config(name, settings).items()
        ]
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=entries)
        try:
            admin.incremental_alter_configs([resource], request_timeout=TIMEOUT_S)[
                resource
            ].result()
        except KafkaException as error:
            raise PhasecastError(
                f"topic {topic} requires {format_config(corrections)}, which could not be set: "
                f"{error.args[0].str()}",
                f"set it with `kafka-configs.sh --alter --topic {topic} --add-config`",
            ) from error
        log.warning("corrected topic %s to %s", topic, format_config(corrections))
