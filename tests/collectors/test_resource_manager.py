"""Unusual and failing responses, from a stub server. tests/lab uses a real ResourceManager."""

import json
import re
import ssl
import threading
import time
from base64 import b64decode
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from phasecast.collectors import resource_manager
from phasecast.collectors.resource_manager import Access, ResourceManager
from phasecast.schemas.errors import PhasecastError
from tests.support.commands import make_private_ca

ACTIVE = {
    "/ws/v1/cluster/info": {"clusterInfo": {"haState": "ACTIVE"}},
    "/ws/v1/cluster/metrics": {
        "clusterMetrics": {"containersAllocated": 7, "containersPending": -2}
    },
    "/ws/v1/cluster/apps": {"apps": None},
}
STANDBY = {"/ws/v1/cluster/info": {"clusterInfo": {"haState": "STANDBY"}}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        server.authorization = self.headers["Authorization"]
        time.sleep(server.delay_s)
        body = server.responses.get(self.path.partition("?")[0])
        self.send_response(server.default_status if body is None else 200)
        self.send_header("Location", server.location)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def start_server():
    def start_stub(responses, default_status=403, location="", delay_s=0, context=None):
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        vars(server).update(
            responses=responses, default_status=default_status, location=location, delay_s=delay_s
        )
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield start_stub


def test_empty_app_list_forbidden_jmx_and_negative_gauge_are_tolerated(start_server):
    gauges = ResourceManager([start_server(ACTIVE).url], "c").fetch_gauges(1)
    assert (gauges.running_containers, gauges.apps) == (7, ())
    assert gauges.pending_containers is gauges.containers_allocated_total is None


def test_failover_switches_to_the_new_active_url(start_server):
    first, second = start_server(ACTIVE, 307), start_server(STANDBY, 307)
    manager = ResourceManager([first.url, second.url], "c")
    manager.fetch_gauges(1)
    first.responses, second.responses = STANDBY, ACTIVE
    with pytest.raises(PhasecastError, match="307"):
        manager.fetch_gauges(2)
    assert manager.fetch_gauges(3).running_containers == 7


def test_credentials_do_not_follow_a_redirect(start_server):
    target = start_server(ACTIVE)
    origin = start_server({}, 307, target.url)
    with pytest.raises(PhasecastError, match="no active"):
        ResourceManager([origin.url], "c", Access(user="ops")).fetch_gauges(1)
    assert (origin.requests, target.requests) == (["/ws/v1/cluster/info?user.name=ops"], [])


@pytest.mark.parametrize(
    ("server", "reason"),
    [
        ({"responses": {}, "default_status": 401}, "--kerberos"),
        (
            {"responses": ACTIVE | {"/ws/v1/cluster/metrics": b"This is standby RM."}},
            "no valid response",
        ),
        ({"responses": ACTIVE | {"/ws/v1/cluster/metrics": b""}}, "no valid response"),
        ({"responses": ACTIVE, "delay_s": 0.5}, "timed out"),
    ],
)
def test_error_states_the_cause_without_the_password(start_server, server, reason, monkeypatch):
    monkeypatch.setattr(resource_manager, "TIMEOUT_S", 0.2 if "delay_s" in server else 5)
    url = start_server(**server).url.replace("//", "//me:hunter2@")
    with pytest.raises(PhasecastError, match=reason) as caught:
        ResourceManager([url], "c").fetch_gauges(1)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "password", ["qq/zz", "qq@zz", "97/zz@x", "qq?zz", "qq#zz", "qq:zz", "qq@zz/x?y", "qq%2Fzz"]
)
def test_password_with_url_delimiters_is_sent_whole_and_never_printed(start_server, password):
    server = start_server({}, 401)
    with pytest.raises(PhasecastError, match="HTTP 401") as caught:
        ResourceManager([server.url.replace("//", f"//me:{password}@")], "c").fetch_gauges(1)
    assert b64decode(server.authorization.split()[1]).decode() == f"me:{unquote(password)}"
    assert not re.search("qq|zz|:97/", str(caught.value))


@pytest.mark.parametrize("query", ["token=qq%2Fzz", "token=qq/zz&user.name=ops@REALM"])
def test_query_is_sent_with_every_request_and_never_printed(start_server, query):
    server = start_server(ACTIVE)
    manager = ResourceManager([f"{server.url}/?{query}"], "c")
    assert manager.fetch_gauges(1).running_containers == 7
    assert [path.partition("?")[2][: len(query)] for path in server.requests] == [query] * 4
    assert "&states=NEW_SAVING," in server.requests[2]
    server.responses = {}
    with pytest.raises(PhasecastError, match="HTTP 403") as caught:
        manager.fetch_gauges(2)
    assert not re.search("qq|zz", str(caught.value))


def test_counts_hidden_by_missing_view_rights_are_null(start_server):
    apps = [
        {"id": "hidden", "startedTime": 0, "runningContainers": 0},
        {"id": "absent", "startedTime": 0},
        {"id": "queued", "startedTime": 5, "runningContainers": 0},
        {"id": "running", "startedTime": 5, "runningContainers": 3},
    ]
    server = start_server(ACTIVE | {"/ws/v1/cluster/apps": {"apps": {"app": apps}}})
    statuses = ResourceManager([server.url], "c").fetch_gauges(9).apps
    assert [(app.started_ms, app.containers) for app in statuses] == [
        (None, None),
        (None, None),
        (5, 0),
        (5, 3),
    ]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"apps": {}}, ()),
        ({}, None),
        ({"RemoteException": {}}, None),
        ({"apps": {"app": [{}]}}, None),
        (b"<html>", None),
        (None, None),  # HTTP 403
    ],
)
def test_unusable_application_list_is_null_and_keeps_the_gauges(start_server, body, expected):
    server = start_server(ACTIVE | {"/ws/v1/cluster/apps": body})
    gauges = ResourceManager([server.url], "c").fetch_gauges(1)
    assert (gauges.running_containers, gauges.apps) == (7, expected)


def test_private_ca_is_accepted_with_chain_and_host_name_verified(start_server, tmp_path):
    make_private_ca(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    port = start_server(ACTIVE, context=context).server_port

    def fetch_gauges(host, ca_file):
        manager = ResourceManager([f"https://{host}:{port}"], "c", Access(ca_file=ca_file))
        return manager.fetch_gauges(1)

    assert fetch_gauges("localhost", tmp_path / "ca").running_containers == 7
    with pytest.raises(PhasecastError, match="mismatch"):
        fetch_gauges("127.0.0.1", tmp_path / "ca")
    with pytest.raises(PhasecastError, match="local issuer"):
        fetch_gauges("localhost", None)
