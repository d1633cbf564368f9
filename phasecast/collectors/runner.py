"""The life cycle of every collector: polling, delivery, positions and shutdown."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

from phasecast.collectors.history import validate_history
from phasecast.collectors.positions import PositionStore
from phasecast.collectors.sinks import KafkaSink, Sink, StdoutSink
from phasecast.collectors.source import Source
from phasecast.schemas.errors import BrokerUnavailableError
from phasecast.schemas.metrics import Message, Progress
from phasecast.schemas.settings import Settings

log = logging.getLogger(__name__)


def run_collector(
    source: Source, settings: Settings, stdout: bool = False, state_directory: Path | None = None
) -> int:
    """Deliver a source's messages until it ends or the process is interrupted.

    Args:
        source: The input.
        settings: The connection settings and the topic prefix.
        stdout: Whether to print the messages in place of producing them. No position is stored.
        state_directory: Where positions are stored. The default is the user's state directory.

    Returns:
        The number of messages delivered, not counting watermarks.
    """
    store = None
    if source.identity and not stdout:
        metric_topic = settings.get_topic_name(settings.metric_topics[0])
        directory = state_directory or user_state_path("phasecast")
        store = PositionStore(directory, *source.identity, metric_topic)
    source.start(store.offsets if store else {})
    with closing(source):
        sink = StdoutSink() if stdout else _connect_sink(source, settings)
        batches: Iterable[Sequence[Any]] = _poll_source(source)
        if source.is_history and not stdout:
            batches = validate_history(batches, settings, source.has_peers)
        if source.has_peers and not stdout:
            batches = _delay_final_watermarks(batches, settings.grace_s)
        try:
            return _deliver_batches(batches, source, sink, store)
        finally:
            if store:
                store.save_positions()


def _connect_sink(source: Source, settings: Settings) -> KafkaSink:
    """Connect to Kafka. An unbounded source waits for it, and a bounded one fails."""
    while True:
        try:
            topic = source.topic or settings.metric_topics[0]
            return KafkaSink(settings, topic, is_compressed=not source.sends_single_samples)
        except BrokerUnavailableError as error:
            if not source.poll_interval_s:
                raise
            log.warning("%s (retrying)", error)


def _poll_source(source: Source) -> Iterator[Sequence[Message]]:
    yield from source.poll()
    while interval_s := source.poll_interval_s:
        yield ()  # lets a pending position be saved while the source is idle
        time.sleep(interval_s - (time.time() + source.poll_lead_s) % interval_s)
        yield from source.poll()


def _deliver_batches(
    batches: Iterable[Sequence[Message]], source: Source, sink: Sink, store: PositionStore | None
) -> int:
    """With a `store`, each batch is acknowledged before the next is read.

    So a position never precedes its delivery, and during an outage the backlog stays in the input.
    """
    message_count = 0
    for batch in batches:
        if batch:
            sink.send_batch(batch)
            message_count += sum(not isinstance(message, Progress) for message in batch)
        if store:
            sink.flush()
            store.commit_positions(source.get_positions())
    sink.flush()
    return message_count


def _delay_final_watermarks(
    batches: Iterable[Sequence[Message]], grace_s: float
) -> Iterator[Sequence[Message]]:
    """Withhold the trailing final watermarks until `grace_s` after the first batch.

    All windows close once every known source is final, so collectors that were started together
    need that time to send their first messages. A final watermark that other messages follow
    marks a gap in YARN's coverage, and keeps its position.
    """
    final_watermarks: list[Message] = []
    first_sent_s = None
    for batch in batches:
        messages, final_watermarks = [*final_watermarks, *batch], []
        while messages and isinstance(messages[-1], Progress) and messages[-1].final:
            final_watermarks.append(messages.pop())
        final_watermarks.reverse()
        yield messages
        first_sent_s = first_sent_s or time.monotonic()
    time.sleep(max((first_sent_s or 0) + grace_s - time.monotonic(), 0))
    yield final_watermarks
