"""Reading in child processes, since parsing is two thirds of a replay's CPU time."""

import signal
from collections.abc import Iterable, Iterator
from itertools import batched, chain
from multiprocessing import get_context
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

import msgspec

from phasecast.readers.forking import CAN_FORK
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import Metric

_BATCH_SIZE = 250  # a few batches fit in the pipe's buffer


def prefetch_messages(messages: Iterable[Metric]) -> Iterator[Metric]:
    """Start iterating `messages` in a forked process, which stays a few batches ahead."""
    if not CAN_FORK:
        return iter(messages)
    context = get_context("fork")
    receiver, sender = context.Pipe()

    def send_batches() -> None:
        receiver.close()
        for signal_number in (signal.SIGINT, signal.SIGPIPE):  # exit silently with the parent
            signal.signal(signal_number, signal.SIG_DFL)
        try:
            for batch in batched(messages, _BATCH_SIZE, strict=False):
                sender.send(msgspec.msgpack.encode(batch))
            sender.send(None)
        except (PhasecastError, OSError) as error:
            sender.send(error)

    (process := context.Process(target=send_batches, daemon=True)).start()
    sender.close()
    return chain.from_iterable(_receive_batches(receiver, process))


def _receive_batches(receiver: Connection, process: BaseProcess) -> Iterator[list[Metric]]:
    decode = msgspec.msgpack.Decoder(list[Metric]).decode
    try:
        while payload := receiver.recv():
            if isinstance(payload, Exception):
                raise payload
            yield decode(payload)
    except EOFError:
        process.join()
        raise PhasecastError(f"a reader process exited with code {process.exitcode}") from None
    finally:
        receiver.close()
