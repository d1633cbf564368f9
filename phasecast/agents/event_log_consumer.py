"""The batch consumer: it reads announced event logs, and publishes their descriptions.

Logs are read on worker threads, and the main thread keeps polling, so a slow log causes no
rebalance. An offset is committed only when every notice before it has a published result. A notice
that awaits a retry therefore survives a restart, while later notices are processed.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from confluent_kafka import Consumer, TopicPartition
from msgspec.structs import replace

from phasecast.agents.batch_records import (
    Record,
    commit_offsets,
    poll_records,
    publish_dead_letters,
)
from phasecast.agents.dead_letters import UNKNOWN_CLUSTER
from phasecast.agents.log_roots import ForbiddenPathError, InternalError, LogRoots
from phasecast.kafka.config import build_client_config
from phasecast.kafka.producer import MessageProducer
from phasecast.kafka.topics import ensure_topics
from phasecast.readers.spark.storage import MissingFileError, TransientReadError
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.serialization import (
    MAX_MESSAGE_BYTES,
    DecodeFailure,
    MessageDecoder,
    encode_json,
)
from phasecast.schemas.settings import Settings
from phasecast.schemas.spark import LogNotice, SparkRun
from phasecast.schemas.topics import SPARK_LOGS, SPARK_RUNS, TOPIC_BY_TYPE

logger = logging.getLogger(__name__)

RETRY_TIMEOUT_S = 7 * 86_400
REQUEUE_AFTER_S = 600  # bounds the notices that a restart processes again
_MAX_RETRY_DELAY_S = 30
_MAX_UNREAD_NOTICES = 1_000
_THREADS_PER_POOL = 2
_POLL_TIMEOUT_S = 0.1
_CAUSES = {
    ForbiddenPathError: "forbidden",
    InternalError: "internal",
    MissingFileError: "missing",
    TransientReadError: "unreadable",
}
_notice_decoder: MessageDecoder[LogNotice] = MessageDecoder(LogNotice)


@dataclass(eq=False)
class _PendingNotice:
    record: Record
    notice: LogNotice
    id_prefix: str
    future: Future[list[PhasecastError]] | None = None
    failure_count: int = 0
    retry_at_s: float = 0
    requeue_at_s: float = float("inf")


class EventLogConsumer:
    """One member of the consumer group that describes logs.

    Args:
        settings: The Kafka connection.
        roots: The directories that notices may name.
        stop: Ends `run` when set.
    """

    def __init__(self, settings: Settings, roots: Sequence[str], stop: threading.Event) -> None:
        self._settings, self._roots, self._stop = settings, LogRoots(roots), stop
        ensure_topics(settings, [SPARK_LOGS, SPARK_RUNS, TOPIC_BY_TYPE["dead_letter"]])
        self._topic = settings.get_topic_name(SPARK_LOGS)
        self._producer = MessageProducer(settings)
        self._pending: list[_PendingNotice] = []
        self._next_offsets: dict[int, int] = {}
        self._committed_offsets: dict[int, int] = {}
        # By root and by whether it is a retry, so that timeouts in one pool delay no other.
        self._pools: dict[tuple[str | None, bool], ThreadPoolExecutor] = defaultdict(
            lambda: ThreadPoolExecutor(_THREADS_PER_POOL)
        )

    def run(self, max_poll_interval_ms: int = 300_000) -> None:
        """Consume until stopped. `max_poll_interval_ms` is the Kafka consumer's setting."""
        config = build_client_config(
            self._settings,
            group_id=self._settings.get_topic_name("describers"),
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            partition_assignment_strategy="range,roundrobin",
            session_timeout_ms=6000,
            heartbeat_interval_ms=1000,
            max_poll_interval_ms=max_poll_interval_ms,
        )
        consumer = Consumer(config)
        consumer.subscribe([self._topic], on_revoke=self._on_revoke)
        try:
            while not self._stop.is_set():
                self._poll_notices(consumer)
                self._pending = [
                    entry for entry in self._pending if not self._advance_notice(entry)
                ]
                self._commit_progress(consumer)
        finally:
            self._stop.set()
            for pool in self._pools.values():
                pool.shutdown(cancel_futures=True)
            consumer.close()

    def _poll_notices(self, consumer: Consumer) -> None:
        unread_count = sum(not entry.failure_count for entry in self._pending)
        set_flow = consumer.pause if unread_count >= _MAX_UNREAD_NOTICES else consumer.resume
        set_flow(consumer.assignment())
        for record in poll_records(consumer, _MAX_UNREAD_NOTICES, _POLL_TIMEOUT_S):
            notices, failures = _notice_decoder.decode(record.value)
            cluster = notices[0].cluster if notices else UNKNOWN_CLUSTER
            invalid = [("invalid", failure) for failure in failures]
            publish_dead_letters(self._producer, record, cluster, invalid)
            for index, notice in enumerate(notices):
                id_prefix = f"{index}." if len(notices) + len(failures) > 1 else ""
                self._pending.append(_PendingNotice(record, notice, id_prefix))
            self._next_offsets[record.partition] = record.offset + 1

    def _on_revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """An eager rebalance revokes all partitions. Each resumes at its committed offset."""
        for entry in self._pending:
            if entry.future:
                entry.future.cancel()
        self._pending, self._next_offsets, self._committed_offsets = [], {}, {}

    def _advance_notice(self, entry: _PendingNotice) -> bool:
        """Start or finish an attempt if one is due, and return whether `entry` is done."""
        if entry.future is None and time.monotonic() >= entry.retry_at_s:
            is_retry = entry.notice.first_failure_ms is not None
            pool = self._pools[self._roots.find_root(entry.notice.path), is_retry]
            entry.future = pool.submit(self._publish_runs, entry.notice)
        if entry.future is None or not entry.future.done():
            return False
        errors, entry.future = entry.future.result(), None
        transient = [error for error in errors if isinstance(error, TransientReadError)]
        now_ms = round(time.time() * 1000)
        first_failure_ms = entry.notice.first_failure_ms or now_ms
        if transient and now_ms - first_failure_ms < RETRY_TIMEOUT_S * 1000:
            entry.notice = replace(entry.notice, first_failure_ms=first_failure_ms)
            return self._schedule_retry(entry, transient[0])
        value = encode_json(entry.notice)
        failures = [
            (_CAUSES.get(type(error), "invalid"), DecodeFailure(value, str(error)))
            for error in errors
        ]
        publish_dead_letters(
            self._producer, entry.record, entry.notice.cluster, failures, entry.id_prefix
        )
        return True

    def _schedule_retry(self, entry: _PendingNotice, error: PhasecastError) -> bool:
        """Return whether the notice was requeued at the end of the topic, to free its offset."""
        now_s = time.monotonic()
        if not entry.failure_count:
            logger.warning("%s (retrying)", error)
            entry.requeue_at_s = now_s + REQUEUE_AFTER_S
        elif now_s >= entry.requeue_at_s:
            self._producer.send_bytes(SPARK_LOGS, entry.notice.path, encode_json(entry.notice))
            return True
        entry.retry_at_s = now_s + min(2**entry.failure_count, _MAX_RETRY_DELAY_S)
        entry.failure_count += 1
        return False

    def _publish_runs(self, notice: LogNotice) -> list[PhasecastError]:
        errors = []
        for result in self._roots.describe_logs(notice):
            if not isinstance(result, SparkRun):
                errors.append(result)
            elif (size := len(encode_json(result))) > MAX_MESSAGE_BYTES:
                errors.append(PhasecastError(f"{result.path} gives a message of {size:,} bytes"))
            else:
                self._producer.send(SPARK_RUNS, result)
        return errors

    def _commit_progress(self, consumer: Consumer) -> None:
        offsets = dict(self._next_offsets)
        for entry in reversed(self._pending):  # each partition's earliest notice comes last
            offsets[entry.record.partition] = entry.record.offset
        if offsets != self._committed_offsets:
            self._producer.flush()
            if commit_offsets(consumer, self._topic, offsets):
                self._committed_offsets = offsets
