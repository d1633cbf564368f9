import httpx
import pytest
from aiohttp import web

from phasecast.http_server import BackgroundServer, open_listener
from phasecast.schemas.errors import PhasecastError


def test_port_is_held_while_serving_and_released_on_close():
    with BackgroundServer(web.Application(), open_listener("127.0.0.1", 0)) as server:
        assert httpx.get(f"http://127.0.0.1:{server.port}/").status_code == 404
        with pytest.raises(PhasecastError, match=f"cannot listen on 127.0.0.1:{server.port}"):
            open_listener("127.0.0.1", server.port)
    open_listener("127.0.0.1", server.port).close()
