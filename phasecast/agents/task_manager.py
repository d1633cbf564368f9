"""Runs a processor as a Faust agent, with its state in a table.

Recovery is exact because of this order:

1. Process a batch of records, and produce the outputs.
2. Every few seconds, take the snapshot and the next offset together.
3. Wait until Kafka has acknowledged every output produced so far.
4. Write that checkpoint to the table.

After a crash, the records since the last checkpoint are processed again, and give the same
results with the same ids.
"""

import asyncio
import logging
import time
from collections.abc import Iterable
from typing import Any

import faust
from faust.types import TP, StreamT

from phasecast.agents.checkpoint import (
    Checkpoint,
    decode_checkpoint,
    encode_checkpoint,
    list_chunk_keys,
)
from phasecast.agents.faust_patches import (
    RAW_SERIALIZERS,
    AppConsumer,
    ChangelogTable,
    RecordBatch,
)
from phasecast.agents.monitor import Monitor
from phasecast.agents.partition_task import PartitionTask
from phasecast.kafka.producer import MessageProducer
from phasecast.models.bundle import Bundle
from phasecast.processors.snapshots import StateRestoreError
from phasecast.processors.topology import ProcessorNode
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import Message
from phasecast.schemas.settings import Settings
from phasecast.schemas.topics import get_checkpoint_topic, get_topic

log = logging.getLogger(__name__)

_MAX_CHECKPOINT_CPU_FRACTION = 0.03


class PartitionCountError(PhasecastError):
    """A topic's partition count changed, so clusters would move away from their state.

    Args:
        topic: The topic's full name.
        expected_count: The count that the state or the other topics have.
        actual_count: The count that `topic` has.
    """

    def __init__(self, topic: str, expected_count: int, actual_count: int) -> None:
        super().__init__(
            f"{topic} has {actual_count} partitions where {expected_count} were expected",
            "to change the partition count, deploy again under another prefix",
        )


class TaskManager:
    """Owns one task for each assigned partition of a node's input topics.

    Args:
        app: The Faust app on which to register the agent and its table.
        node: The processor to run.
        bundle: The models.
        settings: The worker's settings.
        producer: Receives the outputs.
        monitor: Receives the metrics.

    Attributes:
        topics: The full names of the input topics.
        tasks: The task of each assigned partition.
    """

    def __init__(
        self,
        app: faust.App,
        node: ProcessorNode,
        bundle: Bundle,
        settings: Settings,
        producer: MessageProducer,
        monitor: Monitor,
    ) -> None:
        self.topics = list(map(settings.get_topic_name, node.get_input_topics(settings)))
        self.tasks: dict[TP, PartitionTask] = {}
        self._app, self._node, self._bundle, self._settings = app, node, bundle, settings
        self._producer, self._monitor, self._consumer = producer, monitor, AppConsumer(app)
        self._checkpoint_offsets: dict[TP, int] = {}
        self._checkpoint_lock = asyncio.Lock()
        changelog_topic = settings.get_topic_name(get_checkpoint_topic(node.name))
        self._table = ChangelogTable(app, node.name, changelog_topic)
        app.agent(app.topic(*self.topics, **RAW_SERIALIZERS), name=node.name)(self._consume_stream)

    async def restore_tasks(self) -> None:
        """After a rebalance, give each assigned partition a task with its latest state."""
        assigned = [tp for tp in self._consumer.get_assignment() if tp.topic in self.topics]
        end_offsets = await self._consumer.fetch_end_offsets(assigned)
        self.tasks = {tp: self._restore_task(tp, end_offsets[tp]) for tp in assigned}

    def replace_bundle(self, bundle: Bundle) -> None:
        """Continue every task with `bundle`, from its present state and offset."""
        self._bundle = bundle
        for task in self.tasks.values():
            processor = self._node.create_processor(bundle, self._settings)
            processor.restore_state(task.processor.snapshot_state())
            processor.counts = task.processor.counts
            task.processor = processor

    async def run_checkpoint_loop(self) -> None:
        """Write checkpoints every `checkpoint_s`, or less often if snapshots are expensive."""
        cpu_s = 0.0
        while True:
            delay_s = max(self._settings.checkpoint_s, cpu_s / _MAX_CHECKPOINT_CPU_FRACTION)
            await asyncio.sleep(delay_s)
            cpu_s = await self.write_checkpoints()

    async def write_checkpoints(self) -> float:
        """Checkpoint every task that has advanced, and return the CPU seconds of the snapshots."""
        cpu_s = 0.0
        async with self._checkpoint_lock:
            for tp, task in list(self.tasks.items()):
                is_saved = task.next_offset == self._checkpoint_offsets.get(tp, 0)
                if is_saved or self.tasks.get(tp) is not task:
                    continue
                start_s = time.thread_time()
                snapshot = task.processor.snapshot_state()
                checkpoint = Checkpoint(task.next_offset, self._settings.partitions, snapshot)
                cpu_s += time.thread_time() - start_s
                while not await asyncio.to_thread(self._producer.wait_for_delivery, 1):
                    pass
                await self._write_checkpoint(tp, checkpoint)
        return cpu_s

    async def _consume_stream(self, stream: StreamT[Any]) -> None:
        async for event in stream.events():
            try:
                await self._process_batch(event.message.tp, event.message.value)
            except PhasecastError as error:  # Kafka rejects the outputs, so processing must stop
                await self._app.crash(error)

    async def _process_batch(self, tp: TP, batch: RecordBatch) -> None:
        if not (task := self.tasks.get(tp)):
            return
        if batch.first_offset > task.next_offset:
            earliest_offset = await self._consumer.fetch_earliest_offset(tp)
            if earliest_offset > task.next_offset:
                self._publish_outputs(task.skip_deleted_records(earliest_offset))
            if batch.fetch_offset > task.next_offset:  # Faust drops events around a rebalance
                await self._consumer.seek_partitions({tp: task.next_offset})
                return
        outputs = task.process_records(batch.records)
        task.next_offset = max(task.next_offset, batch.next_offset)
        self._publish_outputs(outputs)
        counts = task.processor.counts
        self._monitor.record_batch(self._node.name, counts, batch.last_arrival_ms, outputs)

    def _publish_outputs(self, outputs: Iterable[Message]) -> None:
        for output in outputs:
            self._producer.send(get_topic(type(output)), output)

    def _restore_task(self, tp: TP, end_offset: int) -> PartitionTask:
        """Choose the later of the running task and the checkpoint, or else a task at offset 0."""
        processor = self._node.create_processor(self._bundle, self._settings)
        new_task = PartitionTask(processor, self._node.input_type, *tp)
        task = self.tasks.get(tp, new_task)
        try:
            if not (checkpoint := decode_checkpoint(_build_row_key(tp), self._table.rows)):
                return task
            next_offset, partition_count, snapshot = checkpoint
            if partition_count != self._settings.partitions:
                raise PartitionCountError(tp.topic, partition_count, self._settings.partitions)
            if next_offset > end_offset:
                task = new_task  # the topic was recreated, so the running task is invalid too
                raise StateRestoreError(
                    f"the checkpoint is at offset {next_offset}, past the end offset {end_offset}"
                )
            if next_offset <= task.next_offset:
                return task
            processor.restore_state(snapshot)
        except StateRestoreError as error:
            self._report_restore_failure(task, end_offset, error)
            return task
        new_task.next_offset = self._checkpoint_offsets[tp] = next_offset
        return new_task

    def _report_restore_failure(
        self, task: PartitionTask, end_offset: int, error: StateRestoreError
    ) -> None:
        reason = (
            f"the {self._node.name} state cannot be restored, and is rebuilt from the retained "
            f"records: {error.message}"
        )
        self._publish_outputs([task.report_loss("state_lost", end_offset, 1, reason)])
        self._monitor.record_restore_failure(self._node.name, task.topic, task.partition, reason)

    async def _write_checkpoint(self, tp: TP, checkpoint: Checkpoint) -> None:
        key = _build_row_key(tp)
        tombstones = dict.fromkeys(list_chunk_keys(key, self._table.rows))
        rows = await asyncio.to_thread(encode_checkpoint, key, checkpoint)
        try:
            for row_key, value in (rows | tombstones).items():
                await self._table.write_row(tp.partition, row_key, value)
        except Exception as error:  # the previous checkpoint is still valid
            log.warning("the checkpoint of %s[%d] failed, and will be retried: %r", *tp, error)
        else:
            self._checkpoint_offsets[tp] = checkpoint.next_offset


def _build_row_key(tp: TP) -> bytes:
    return f"{tp.topic}/{tp.partition}".encode()
