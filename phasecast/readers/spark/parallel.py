"""Reading many event logs on every core."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from phasecast.readers.forking import CAN_FORK
from phasecast.readers.spark.application import Application
from phasecast.readers.spark.layouts import EventLog
from phasecast.readers.spark.log import read_application
from phasecast.schemas.errors import PhasecastError

_MIN_PARALLEL_BYTES = 1 << 20


def map_event_logs[T](
    logs: Sequence[EventLog], transform: Callable[[Application], T]
) -> Iterator[T | PhasecastError]:
    """Read `logs` on every core, and yield the result of `transform`, or the error, in order."""
    task = partial(_read_and_transform, transform)
    process_count = min(os.process_cpu_count() or 1, len(logs))
    if process_count < 2 or sum(log.size for log in logs) < _MIN_PARALLEL_BYTES:
        yield from map(task, logs)
        return
    import multiprocessing  # most commands read one log, and these take 20 ms to import
    from concurrent.futures import ProcessPoolExecutor

    is_local = not any("://" in log.url for log in logs)  # remote file systems have threads
    context = multiprocessing.get_context("fork" if CAN_FORK and is_local else "spawn")
    pool = ProcessPoolExecutor(process_count, context)
    try:
        yield from pool.map(task, logs, chunksize=1 + len(logs) // 1000)
    finally:
        pool.shutdown(cancel_futures=True)


def _read_and_transform[T](
    transform: Callable[[Application], T], log: EventLog
) -> T | PhasecastError:
    try:
        return transform(read_application(log))
    except PhasecastError as error:
        return error
