"""`spark consume`: a batch consumer, the clusterer, or both in one process."""

import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path

from phasecast.agents.clusterer import run_clusterer
from phasecast.agents.event_log_consumer import EventLogConsumer
from phasecast.schemas.settings import Settings


def run_spark_service(settings: Settings, roots: Sequence[str], catalog: Path | None) -> None:
    """Run until interrupted, or until either role fails.

    Args:
        settings: The Kafka connection.
        roots: The directories that notices may name. If empty, no batch consumer runs.
        catalog: The catalog file. If None, no clusterer runs.
    """
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        try:
            futures = [pool.submit(EventLogConsumer(settings, roots, stop).run)] if roots else []
            futures += [pool.submit(run_clusterer, settings, catalog, stop)] if catalog else []
            wait(futures, return_when=FIRST_COMPLETED)
        finally:
            stop.set()
    for future in futures:
        future.result()
