"""Checks of the model, the topics and the workers."""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from confluent_kafka import (
    ConsumerGroupState,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from phasecast.doctor.finding import Finding, format_name_list
from phasecast.kafka.consumer import read_next_records
from phasecast.kafka.topic_config import find_config_errors, format_config
from phasecast.kafka.topics import TIMEOUT_S
from phasecast.models.bundle import load_bundle
from phasecast.processors.topology import (
    get_input_topics,
    get_stream_topics,
    get_window_ms,
    validate_topology,
)
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.settings import Settings

_MAX_LAG_S = 60
# A cluster has no group coordinator until its first consumer group is created.
_NO_GROUP_ERRORS = (
    KafkaError.GROUP_ID_NOT_FOUND,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.NOT_COORDINATOR,
)


def check_model(settings: Settings, directory: Path | None) -> Finding:
    """Check that the model in `directory` loads and is compatible with `settings`."""
    try:
        bundle = load_bundle(directory)
        validate_topology(bundle, settings)
    except PhasecastError as error:
        return Finding.from_error("model", error)
    manifest = bundle.manifest
    message = f"model {manifest.version} was trained on {manifest.window_ms / 1000:g} s windows"
    if get_window_ms(bundle, settings) != manifest.window_ms:
        remediation = f"unset window_s, or train with --window {settings.window_s:g}"
        return Finding("model", f"{message}, but window_s is {settings.window_s:g}", remediation)
    return Finding("model", message)


def check_topics(
    settings: Settings, admin: AdminClient, partition_counts: Mapping[str, int]
) -> Iterator[Finding]:
    """Check that the stream's topics exist, are co-partitioned and are configured correctly.

    Args:
        settings: The topic names.
        admin: A connected admin client.
        partition_counts: The partition count of each topic that exists.
    """
    names = get_stream_topics(settings)
    if missing := [settings.get_topic_name(n) for n in names if n not in partition_counts]:
        remediation = "start `phasecast worker`, which creates them, or check the prefix setting"
        yield Finding("topics", f"missing topics: {format_name_list(missing)}", remediation)
    elif len(distinct_counts := {partition_counts[name] for name in names}) > 1:
        counts = ", ".join(f"{name} {partition_counts[name]}" for name in names)
        remediation = "they must be equal: start again under another prefix"
        yield Finding("topics", f"partition counts differ: {counts}", remediation)
    else:
        yield Finding("topics", f"the topics exist, with {distinct_counts.pop()} partition(s) each")
    for name in filter(partition_counts.__contains__, names):
        if corrections := find_config_errors(admin, settings, name):
            yield Finding(
                "topics",
                f"{settings.get_topic_name(name)} requires {format_config(corrections)}",
                "start or restart a worker, which corrects it, or set it with kafka-configs.sh",
            )


def check_workers(
    settings: Settings, admin: AdminClient, partition_counts: Mapping[str, int]
) -> Iterator[Finding]:
    """Check that the workers' consumer group has members and keeps up with its input.

    Args:
        settings: The topic and group names.
        admin: A connected admin client.
        partition_counts: The partition count of each topic that exists.
    """
    group = settings.get_topic_name("workers")
    futures = admin.describe_consumer_groups([group], request_timeout=TIMEOUT_S)
    description = _get_group_result(futures[group])
    if description and description.members:
        yield Finding("workers", f"{len(description.members)} worker(s) are running")
    else:
        yield Finding("workers", "no worker is running", "start `phasecast worker`")
    positions = [
        TopicPartition(settings.get_topic_name(name), index)
        for name in get_input_topics(settings)
        for index in range(partition_counts.get(name, 0))
    ]
    if description and description.state != ConsumerGroupState.DEAD and positions:
        request = [ConsumerGroupTopicPartitions(group, positions)]
        futures = admin.list_consumer_group_offsets(request, request_timeout=TIMEOUT_S)
        if committed := _get_group_result(futures[group]):
            positions = committed.topic_partitions
    yield from _check_lag(settings, positions)


def _get_group_result(future: Future[Any]) -> Any:
    """Get the result of a request about a consumer group, or None if it has never existed."""
    try:
        return future.result()
    except KafkaException as error:
        if error.args[0].code() in _NO_GROUP_ERRORS:
            return None
        raise


def _check_lag(settings: Settings, positions: list[TopicPartition]) -> Iterator[Finding]:
    """Measure lag by the age of the next record: offsets also count transaction markers."""
    starts = [TopicPartition(p.topic, p.partition, max(p.offset, 0)) for p in positions]
    lags_s = {
        f"{record.topic()}[{record.partition()}]": time.time() - record.timestamp()[1] / 1000
        for record in read_next_records(settings, starts)
    }
    if lagging := [name for name, lag_s in lags_s.items() if lag_s > _MAX_LAG_S]:
        yield Finding(
            "lag",
            f"records have waited up to {max(lags_s.values()):,.0f} s "
            f"in {format_name_list(lagging)}",
            "start more workers, up to one per partition, and see their logs",
        )
