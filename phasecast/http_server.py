"""Serves an aiohttp application on a background thread."""

import asyncio
import socket
import threading
from typing import Self

from aiohttp import web

from phasecast.schemas.errors import PhasecastError

_SHUTDOWN_TIMEOUT_S = 1


def open_listener(host: str, port: int) -> socket.socket:
    """Listen on `host` (an IPv4 address or a host name) and `port` (0 for any free port).

    Raises:
        PhasecastError: The address cannot be bound.
    """
    try:
        return socket.create_server((host, port))
    except OSError as error:
        raise PhasecastError(
            f"cannot listen on {host}:{port}: {error.strerror}", "set --listen to another address"
        ) from error


class BackgroundServer:
    """An HTTP server with its own thread and event loop, so a blocked caller does not stall it.

    Args:
        application: The application to serve until `close` or process exit.
        listener: A socket from `open_listener`. The server closes it.

    Attributes:
        port: The bound port.
    """

    def __init__(self, application: web.Application, listener: socket.socket) -> None:
        self.port: int = listener.getsockname()[1]
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(
            target=asyncio.run,
            args=[self._serve_until_stopped(application, listener)],
            kwargs={"loop_factory": lambda: self._loop},
            name="http-server",
            daemon=True,
        )
        self._thread.start()

    def close(self) -> None:
        """Stop serving and release the port."""
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _serve_until_stopped(
        self, application: web.Application, listener: socket.socket
    ) -> None:
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=_SHUTDOWN_TIMEOUT_S)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await self._stop.wait()
        await runner.cleanup()
