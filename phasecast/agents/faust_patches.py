"""All use of Faust's and aiokafka's internals. Both versions are pinned for it.

There are two main departures from Faust. A fetch from a partition becomes one event, because
Faust spends about 140 µs on each event. And consumption resumes from checkpoints, not from
committed offsets, which remain only for tools that show lag.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import faust
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import CorruptRecordException
from aiokafka.structs import ConsumerRecord
from faust.tables.recovery import ServiceStopped
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from phasecast.agents.partition_task import Record

RAW_SERIALIZERS: dict[str, Any] = {"key_serializer": "raw", "value_serializer": "raw"}

# (fetch_min_bytes, fetch_max_wait_ms). A broker serves one fetch at a time, so Faust's 1.5 s wait
# on an idle partition would stall busy ones. A fetch costs as much as hundreds of samples, so under
# load the broker batches for 20 ms, or for 5 ms while results pass from one agent to the next. The
# idle values apply once a fetch has waited 60 ms.
_IDLE_FETCH, _BUSY_FETCH, _URGENT_FETCH = (1, 100), (1 << 18, 20), (1 << 16, 5)
_IDLE_FETCH_DELAY_S = 0.06
_URGENT_PERIOD_S = 0.1  # after an output


class RecordBatch(NamedTuple):
    """The result of one fetch from one partition.

    Attributes:
        fetch_offset: The offset that was requested.
        first_offset: The first offset that the broker returned.
        next_offset: The offset after the last one returned, which may be a transaction marker.
        last_arrival_ms: The Kafka timestamp of the last record.
        records: The committed records, which can be iterated once.
    """

    fetch_offset: int
    first_offset: int
    next_offset: int
    last_arrival_ms: int
    records: Iterable[Record]


class ChangelogTable:
    """A Faust table of bytes whose writes are acknowledged and need no current event.

    Args:
        app: The Faust app.
        name: The table's name.
        topic: The full name of its changelog topic.
    """

    def __init__(self, app: faust.App, name: str, topic: str) -> None:
        self._changelog = app.topic(topic, acks=False, **RAW_SERIALIZERS)
        self._table = app.Table(
            name, key_type=bytes, value_type=bytes, changelog_topic=self._changelog
        )

    @property
    def rows(self) -> Mapping[bytes, bytes]:
        """The rows of the partitions assigned to this worker."""
        return self._table.data

    async def write_row(self, partition: int, key: bytes, value: bytes | None) -> None:
        """Write a row, and wait for the broker's acknowledgement.

        Args:
            partition: The changelog partition.
            key: The row's key.
            value: The row's value, or None to delete it.
        """
        await (await self._changelog.send(key=key, value=value, partition=partition))
        if value is None:
            self._table.data.pop(key, None)
        else:
            self._table.data[key] = value


class AppConsumer:
    """The Kafka consumer inside the Faust `app`."""

    def __init__(self, app: faust.App) -> None:
        self._app = app

    def get_assignment(self) -> set[TP]:
        """Get the partitions assigned to this worker."""
        return self._app.consumer.assignment()

    def get_partition_count(self, topic: str) -> int | None:
        """Get the partition count of `topic` in the latest metadata."""
        return self._app.consumer.topic_partitions(topic)

    async def fetch_end_offsets(self, partitions: Collection[TP]) -> Mapping[TP, int]:
        """Fetch the offset after the last record of each of `partitions`."""
        return await self._app.consumer.highwaters(*partitions) if partitions else {}

    async def fetch_earliest_offset(self, partition: TP) -> int:
        """Fetch the first offset of `partition` that retention has kept."""
        return (await self._app.consumer.earliest_offsets(partition))[partition]

    async def seek_partitions(self, offsets: Mapping[TP, int]) -> None:
        """Continue each assigned partition from its entry in `offsets`."""
        consumer: Any = self._app.consumer
        assigned = {tp: offset for tp, offset in offsets.items() if tp in consumer.assignment()}
        for tp in assigned:
            consumer._committed_offset[tp] = None
        await consumer.seek_wait(
            {driver.ensure_aiokafka_TP(tp): offset for tp, offset in assigned.items()}
        )


@dataclass(frozen=True)
class _ActivePartitions:
    """The partitions whose records Faust would keep at this moment.

    A fetch can outlast the start of a rebalance. Faust then empties its set of partitions, which
    aiokafka reads as "all", and discards the result. If that holds a checkpoint, recovery hangs.
    """

    consumer: Any
    partitions: Container[TP]

    def __contains__(self, tp: TP) -> bool:
        return bool(self.consumer.flow_active) and tp in self.partitions


def install_batch_transport(
    app: faust.App,
    topics: set[str],
    get_offsets: Callable[[], Mapping[TP, int]],
    get_last_output_s: Callable[[], float],
) -> None:
    """Replace the app's Kafka transport.

    Args:
        app: The Faust app, before it starts.
        topics: The topics whose events become one `RecordBatch` for each fetch.
        get_offsets: Gives the offsets to resume from after a rebalance.
        get_last_output_s: Gives the monotonic time at which an agent last published.
    """
    unpack_each_record = PartitionRecords._unpack_records

    def unpack_records(fetch: PartitionRecords) -> Iterator[Any]:
        return _unpack_batch(fetch) if fetch._tp.topic in topics else unpack_each_record(fetch)

    class ConsumerThread(driver.AIOKafkaConsumerThread):
        def _create_worker_consumer(self, transport: Any) -> Any:
            """Read committed records from the first fetch. Faust does so only for exactly_once."""
            consumer = super()._create_worker_consumer(transport)
            consumer._isolation_level = "read_committed"
            return consumer

        async def _fetch_records(self, consumer: Any, active: Any, /, **options: Any) -> Any:  # type: ignore[override]
            fetcher = consumer._fetcher
            partitions: Any = _ActivePartitions(self.consumer, active)
            is_urgent = time.monotonic() - get_last_output_s() < _URGENT_PERIOD_S
            _set_fetch_limits(fetcher, _URGENT_FETCH if is_urgent else _BUSY_FETCH)
            idle_timer = asyncio.get_running_loop().call_later(
                _IDLE_FETCH_DELAY_S, _set_fetch_limits, fetcher, _IDLE_FETCH
            )
            try:
                return await super()._fetch_records(consumer, partitions, **options)
            finally:
                idle_timer.cancel()

    class Consumer(driver.Consumer):
        def _new_consumer_thread(self) -> ConsumerThread:
            return ConsumerThread(self, loop=self.loop, beacon=self.beacon)

        async def perform_seek(self) -> None:
            await AppConsumer(app).seek_partitions(get_offsets())

        async def _add_gap(self, tp: TP, offset_from: int, offset_to: int) -> None:
            """Do nothing, since one event covers many offsets."""

        def _new_offset(self, tp: TP) -> int | None:
            self._acked_index[tp].clear()
            acked, self._acked[tp] = self._acked[tp], []
            return max(acked) + 1 if acked else None

        def verify_event_path(self, now: float, tp: TP) -> None:
            """Do nothing, since Faust's check logs idle partitions as errors."""

    class Transport(driver.Transport):
        pass

    ConsumerThread.logger = Consumer.logger = logging.getLogger(driver.__name__)
    for logger_name in ("aiokafka.consumer.group_coordinator", "asyncio"):
        logging.getLogger(logger_name).addFilter(_should_log_record)
    Transport.Consumer = Consumer
    PartitionRecords._unpack_records = unpack_records
    app.transport = Transport(app.conf.broker_consumer, app)


def _should_log_record(record: logging.LogRecord) -> bool:
    """Drop two harmless errors.

    A new Kafka cluster has no coordinator until its offsets topic exists, and aiokafka retries.
    And when Faust stops during recovery, it leaves a task's exception unretrieved.
    """
    is_shutdown = record.exc_info and isinstance(record.exc_info[1], ServiceStopped)
    return not is_shutdown and "CoordinatorNotAvailable" not in record.getMessage()


def _set_fetch_limits(fetcher: Any, limits: tuple[int, int]) -> None:
    fetcher._fetch_min_bytes, fetcher._fetch_max_wait_ms = limits


def _unpack_batch(fetch: PartitionRecords) -> Iterator[ConsumerRecord[Any, Any]]:
    """Wrap `fetch` as one record, so that the task reads from aiokafka's compiled parser."""
    fetch_offset, parser, batches = fetch.next_fetch_offset, fetch._records, []
    while parser.has_next():
        batch = parser.next_batch()
        if not batch.validate_crc():
            raise CorruptRecordException(f"Invalid CRC - {fetch._tp}")
        batches.append(batch)
    if batches:
        last, fetch.next_fetch_offset = batches[-1], batches[-1].next_offset
        records = chain.from_iterable(
            [batch for batch in batches if _is_committed_data(fetch, batch)]
        )
        value = RecordBatch(
            fetch_offset, batches[0].base_offset, last.next_offset, last.max_timestamp, records
        )
        yield ConsumerRecord(*fetch._tp, last.next_offset - 1, 0, 0, None, value, None, -1, -1, ())


def _is_committed_data(fetch: PartitionRecords, batch: Any) -> bool:
    """Exclude markers and aborted transactions. Call it on each `batch` of `fetch` in order."""
    if not batch.is_transactional:
        return not batch.is_control_batch
    fetch._consume_aborted_up_to(batch.base_offset)
    if batch.is_control_batch:  # it ends its producer's transaction
        fetch._aborted_producers.discard(batch.producer_id)
        return False
    return batch.producer_id not in fetch._aborted_producers
