"""Starts subprocesses, waits for them to be ready, and guarantees their termination."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path


def find_free_port() -> int:
    """Return a TCP port that is currently unused on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def start_process(
    command: Sequence[str | Path],
    log_path: Path,
    env: Mapping[str, str] | None = None,
    working_directory: Path | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a process until the context exits, then kill its process group.

    Args:
        command: The program and its arguments.
        log_path: The file to which standard output and standard error are appended.
        env: Environment variables to add to the current ones.
        working_directory: Where to run it, if not in the current directory.
    """
    with log_path.open("ab") as log_file:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(env or {})},
            cwd=working_directory,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_until(condition: Callable[[], object], description: str, timeout_s: float = 90) -> None:
    """Poll until a condition is true.

    Args:
        condition: The predicate to poll.
        description: What is awaited, for the error message.
        timeout_s: How long to poll before raising TimeoutError.
    """
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {timeout_s} s waiting for {description}")
        time.sleep(0.2)
