"""Deployment diagnostics: each component between the collectors and the results, in order."""

from collections.abc import Iterator
from pathlib import Path

from confluent_kafka import KafkaException

from phasecast.doctor import flow, setup
from phasecast.doctor.finding import Finding
from phasecast.kafka.topics import connect_admin, count_partitions, get_remediation
from phasecast.processors.topology import get_output_topics, get_stream_topics
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.settings import Settings


def run_checks(settings: Settings, model_directory: Path | None) -> Iterator[Finding]:
    """Check the deployment in `settings`, with the model in `model_directory` (None: bundled)."""
    yield setup.check_model(settings, model_directory)
    try:
        admin, metadata = connect_admin(settings)
    except PhasecastError as error:
        yield Finding.from_error("broker", error)
        return
    yield Finding("broker", f"{len(metadata.brokers)} broker(s) respond at {settings.brokers}")
    topics = {*get_stream_topics(settings), *get_output_topics()}
    partition_counts = count_partitions(settings, metadata, topics)
    checks = {
        "topics": setup.check_topics(settings, admin, partition_counts),
        "workers": setup.check_workers(settings, admin, partition_counts),
        "metrics": flow.check_metrics(settings, partition_counts),
        "dead letters": flow.check_dead_letters(settings, partition_counts),
        "labels": flow.check_labels(settings, partition_counts),
    }
    for name, findings in checks.items():
        try:
            yield from findings
        except KafkaException as error:
            cause = error.args[0]
            yield Finding(name, f"cannot check the {name}: {cause.str()}", get_remediation(cause))
        except PhasecastError as error:
            yield Finding.from_error(name, error)
