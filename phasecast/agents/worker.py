"""The worker process: one Faust agent for each node of the topology."""

import asyncio
import gc
import logging
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import uvloop
from aiokafka.errors import KafkaError
from faust.types import TP
from msgspec.structs import replace

from phasecast.agents.faust_app import create_faust_app
from phasecast.agents.faust_patches import AppConsumer, install_batch_transport
from phasecast.agents.model_watcher import ModelWatcher
from phasecast.agents.monitor import Monitor
from phasecast.agents.task_manager import PartitionCountError, TaskManager
from phasecast.kafka.producer import MessageProducer
from phasecast.kafka.topic_config import enforce_topic_configs
from phasecast.kafka.topics import ensure_topics
from phasecast.processors.topology import TOPOLOGY, get_stream_topics
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.settings import Settings
from phasecast.schemas.topics import TOPIC_BY_TYPE, get_checkpoint_topic

log = logging.getLogger(__name__)

_OFFSET_CHECK_INTERVAL_S = 5
_MODEL_CHECK_INTERVAL_S = 2
_SHUTDOWN_TIMEOUT_S = 5


def run_worker(
    settings: Settings, model_directory: Path | None, listen_address: tuple[str, int] | None
) -> None:
    """Create the topics, and run the agents until SIGINT or SIGTERM.

    Args:
        settings: The worker's settings.
        model_directory: Holds the models, which may be replaced. None is the bundled model.
        listen_address: The host and port for `/metrics` and `/health`, or None to serve neither.
    """
    models = ModelWatcher(model_directory, settings)
    stream_topics = get_stream_topics(settings)
    partition_counts = ensure_topics(settings, {*stream_topics, *TOPIC_BY_TYPE.values()})
    enforce_topic_configs(settings, stream_topics)
    settings = replace(
        settings, partitions=partition_counts[get_checkpoint_topic(TOPOLOGY[0].name)]
    )
    for topic in stream_topics:
        if (count := partition_counts[topic]) != settings.partitions:
            raise PartitionCountError(settings.get_topic_name(topic), settings.partitions, count)
    monitor = Monitor([node.name for node in TOPOLOGY])
    if listen_address:
        monitor.serve_http(*listen_address)

    async def run_agents(data_directory: str) -> None:  # Faust binds to the running event loop
        await _Worker(settings, models, monitor, data_directory).run()

    with tempfile.TemporaryDirectory() as data_directory:
        uvloop.run(run_agents(data_directory))


class _Worker:
    def __init__(
        self, settings: Settings, models: ModelWatcher, monitor: Monitor, data_directory: str
    ) -> None:
        self._settings, self._models, self._monitor = settings, models, monitor
        self._app = app = create_faust_app(settings, data_directory)
        self._consumer = AppConsumer(app)
        producer = MessageProducer(settings)
        self._managers = [
            TaskManager(app, node, models.bundle, settings, producer, monitor) for node in TOPOLOGY
        ]
        self._input_topics = {topic for manager in self._managers for topic in manager.topics}
        install_batch_transport(
            app, self._input_topics, self._get_next_offsets, lambda: producer.last_send_s
        )
        app.on_rebalance_complete.connect(self._restore_tasks)
        self._fatal_error = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        gc.freeze()  # excludes the libraries' objects from later collections
        sys.setswitchinterval(0.0005)  # the consumer thread needs the GIL often and briefly

        stop_requested = asyncio.Event()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, stop_requested.set)
        main_tasks = [asyncio.create_task(c) for c in (stop_requested.wait(), self._run_app())]
        background_tasks = [
            self._fatal_error,
            asyncio.create_task(self._run_offset_check_loop()),
            asyncio.create_task(self._run_model_check_loop()),
            *(asyncio.create_task(manager.run_checkpoint_loop()) for manager in self._managers),
        ]
        done, _ = await asyncio.wait(
            [*main_tasks, *background_tasks], return_when=asyncio.FIRST_COMPLETED
        )
        for task in background_tasks:
            task.cancel()
        if stop_requested.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(_SHUTDOWN_TIMEOUT_S):
                    for manager in self._managers:
                        await manager.write_checkpoints()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._app.stop(), _SHUTDOWN_TIMEOUT_S)
        for task in done:
            task.result()

    async def _run_app(self) -> None:
        await self._app.start()
        await self._app.wait_for_stopped(asyncio.Event().wait())  # also returns after a crash
        if error := self._app.crash_reason:
            raise error

    async def _restore_tasks(self, *_: object, **__: object) -> None:
        try:
            self._check_partition_counts()
            for manager in self._managers:
                await manager.restore_tasks()
        except PhasecastError as error:  # Faust would log it with a traceback
            for manager in self._managers:
                manager.tasks = {}
            if not self._fatal_error.done():
                self._fatal_error.set_exception(error)
            return
        partitions = sorted({tp.partition for tp in self._get_next_offsets()})
        version = self._models.bundle.manifest.version
        log.info("ready, with model %s and partitions %s", version, partitions)

    def _get_next_offsets(self) -> dict[TP, int]:
        return {
            tp: task.next_offset for manager in self._managers for tp, task in manager.tasks.items()
        }

    def _check_partition_counts(self) -> None:
        for topic in sorted(self._input_topics):
            count = self._consumer.get_partition_count(topic)
            if count and count > self._settings.partitions:
                raise PartitionCountError(topic, self._settings.partitions, count)

    async def _run_model_check_loop(self) -> None:
        while True:
            self._monitor.record_model(self._models.bundle.manifest.version, self._models.error)
            await asyncio.sleep(_MODEL_CHECK_INTERVAL_S)
            if bundle := await asyncio.to_thread(self._models.load_replacement):
                for manager in self._managers:
                    manager.replace_bundle(bundle)
                log.info("changed to model %s", bundle.manifest.version)

    async def _run_offset_check_loop(self) -> None:
        while True:
            await asyncio.sleep(_OFFSET_CHECK_INTERVAL_S)
            if self._app.rebalancing or not self._app.started:
                continue
            self._check_partition_counts()
            offsets = self._get_next_offsets()
            with suppress(KafkaError, TimeoutError):
                async with asyncio.timeout(_OFFSET_CHECK_INTERVAL_S):
                    end_offsets = await self._consumer.fetch_end_offsets(offsets)
                self._monitor.record_offsets(
                    {
                        tp: (offset, max(end_offsets[tp] - offset, 0))
                        for tp, offset in offsets.items()
                    }
                )
