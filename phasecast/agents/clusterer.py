"""The clusterer: it maintains the catalog, and publishes each run's family and findings.

A run and its assignment are stored in one transaction, then the assignment is published, and then
the offset is committed. A crash can therefore repeat a message, but never change or lose one.
"""

import fcntl
import logging
import threading
import time
from collections import Counter
from contextlib import closing
from math import inf
from pathlib import Path

from confluent_kafka import OFFSET_STORED, Consumer, TopicPartition
from msgspec.structs import replace

from phasecast.agents.batch_records import (
    Record,
    commit_offsets,
    poll_records,
    publish_dead_letters,
)
from phasecast.agents.dead_letters import UNKNOWN_CLUSTER
from phasecast.kafka.config import build_client_config
from phasecast.kafka.producer import MessageProducer
from phasecast.kafka.topics import ensure_topics
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.serialization import DecodeFailure, MessageDecoder, encode_json
from phasecast.schemas.settings import Settings
from phasecast.schemas.spark import Family, SparkRun
from phasecast.schemas.topics import SPARK_RUNS, TOPIC_BY_TYPE
from phasecast.spark.assignment import assign_families, count_families_by_app
from phasecast.spark.catalog import Catalog, open_catalog
from phasecast.spark.clustering import ClusteringConfig, drop_failed_runs
from phasecast.spark.diagnosis.regression import add_regression
from phasecast.spark.feature_extraction import has_required_fields

logger = logging.getLogger(__name__)

_BATCH_SIZE = 500
_POLL_TIMEOUT_S = 0.5
_RECLUSTER_INTERVAL_S = 3600
# A run that fits no family triggers reclustering, if that is quick or within this share of time.
_MAX_RECLUSTER_SHARE = 0.05
_QUICK_RECLUSTER_S = 1
_INCOMPLETE_RUN = "tasks is not 0, but descriptor, statistics, profile or totals lacks a value"
_run_decoder: MessageDecoder[SparkRun] = MessageDecoder(SparkRun)


def run_clusterer(settings: Settings, path: Path, stop: threading.Event) -> None:
    """Consume described runs, and publish their families.

    Args:
        settings: The Kafka connection.
        path: The catalog, which only one clusterer may use at a time.
        stop: Ends the loop when set.
    """
    partition_counts = ensure_topics(
        settings, [SPARK_RUNS, TOPIC_BY_TYPE["family"], TOPIC_BY_TYPE["dead_letter"]]
    )
    with Path(f"{path}.lock").open("w") as lock, open_catalog(path) as catalog:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise PhasecastError(
                f"another clusterer has locked {path}", "start further consumers without --catalog"
            ) from error
        # Offsets belong to the catalog, so a new one is filled from the start of the topic.
        group_id = settings.get_topic_name(f"clusterer-{catalog.name}")
        config = build_client_config(
            settings, group_id=group_id, enable_auto_commit=False, auto_offset_reset="earliest"
        )
        topic, partitions = settings.get_topic_name(SPARK_RUNS), range(partition_counts[SPARK_RUNS])
        producer, clusterer = MessageProducer(settings), Clusterer(catalog)
        with closing(Consumer(config)) as consumer:
            consumer.assign([TopicPartition(topic, index, OFFSET_STORED) for index in partitions])
            while not stop.is_set():
                records = poll_records(consumer, _BATCH_SIZE, _POLL_TIMEOUT_S)
                runs = [run for record in records for run in _decode_runs(record, producer)]
                for assignment in clusterer.process_runs(runs):
                    producer.send(TOPIC_BY_TYPE["family"], assignment)
                if records:
                    producer.flush()
                    next_offsets = {record.partition: record.offset + 1 for record in records}
                    commit_offsets(consumer, topic, next_offsets)


class Clusterer:
    """Adds runs to `catalog`, and decides when to recluster it."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._clustering = catalog.load_clustering()
        self._counts_by_app: dict[str, Counter[int]] = {}
        self._is_stale = True
        self._clustered_at_s, self._duration_s = -inf, 0.0

    def process_runs(self, runs: list[SparkRun]) -> list[Family]:
        """Store `runs`, and return the assignments of those that have tasks."""
        elapsed_s = time.monotonic() - self._clustered_at_s
        is_due = self._is_stale and elapsed_s > _RECLUSTER_INTERVAL_S
        if not (runs or is_due):
            return []
        with self._catalog.transaction():
            self._is_stale |= self._catalog.add_runs(runs) > 0
            runs = [run for run in runs if run.tasks]
            budget_s = max(_QUICK_RECLUSTER_S, elapsed_s * _MAX_RECLUSTER_SHARE)
            may_recluster = self._is_stale and self._duration_s < budget_s
            if is_due or (may_recluster and self._has_unassigned_run(runs)):
                self._recluster()
            if not self._clustering:
                return []
            assignments = assign_families(runs, self._clustering, self._counts_by_app)
            return list(map(self._store_assignment, runs, assignments, strict=False))

    def _store_assignment(self, run: SparkRun, assignment: Family) -> Family:
        findings = add_regression(run, self._catalog.load_job_runs(run))
        return self._catalog.get_or_store_assignment(replace(assignment, findings=findings))

    def _has_unassigned_run(self, runs: list[SparkRun]) -> bool:
        return not self._clustering or any(
            assignment.family is None
            for assignment in assign_families(drop_failed_runs(runs), self._clustering, {})
        )

    def _recluster(self) -> None:
        started_s, self._is_stale = time.monotonic(), False
        stored = self._catalog.load_clustering()  # `spark cluster` may have changed the config
        config = stored.config if stored else ClusteringConfig()
        runs = self._catalog.load_runs(config)
        if runs and len(drop_failed_runs(runs)) >= (config.k or 0):
            self._clustering = self._catalog.recluster(runs, config)
            self._counts_by_app = count_families_by_app(runs, self._clustering)
            logger.info("%d runs are in %d families", len(runs), len(self._clustering.families))
        self._clustered_at_s = time.monotonic()
        self._duration_s = self._clustered_at_s - started_s


def _decode_runs(record: Record, producer: MessageProducer) -> list[SparkRun]:
    runs, decode_failures = _run_decoder.decode(record.value)
    valid_runs, failures = [], [("invalid", failure) for failure in decode_failures]
    for run in runs:
        if has_required_fields(run):
            valid_runs.append(run)
        else:
            failures.append(("invalid", DecodeFailure(encode_json(run), _INCOMPLETE_RUN)))
    publish_dead_letters(producer, record, runs[0].cluster if runs else UNKNOWN_CLUSTER, failures)
    return valid_runs
