"""A loopback mock of a ResourceManager, its web proxy, and the masters behind it."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

HANG = object()  # a response that never arrives


class Request(NamedTuple):
    time_s: float
    path: str
    query: dict
    headers: dict


class Response(NamedTuple):
    status: int
    body: object = b""
    headers: dict = {}


def make_job_response(**fields):
    """Build a MapReduce master's job list, with `fields` in place of the defaults."""
    job = {
        "id": "job_1_0001",
        "state": "RUNNING",
        "name": "SELECT secret",
        "mapsTotal": 10,
        "mapsCompleted": 4,
        "mapsRunning": 2,
        "mapsPending": 4,
        "reducesTotal": 3,
        "reducesCompleted": 0,
        "reducesRunning": 1,
        "reducesPending": 2,
        "mapProgress": 47.5,
        "reduceProgress": 4.25,
    }
    return Response(200, {"jobs": {"job": [job | fields]}})


def make_stage(stage_id, status, **fields):
    """Build Spark's stage `stage_id` with `status`, and `fields` in place of the defaults."""
    text = {"name": "secret.py:1", "description": "SELECT secret", "details": "secret " * 400}
    counts = {"numTasks": 4, "numActiveTasks": 2 * (status == "ACTIVE"), "numCompleteTasks": 1}
    return {"stageId": stage_id, "attemptId": 0, "status": status} | text | counts | fields


class SparkDriver:
    """The REST API of the application `app_id`, which has the given `stages`."""

    def __init__(self, app_id, stages=()):
        self.app_id, self.stages, self.task_count = app_id, list(stages), 1

    def __call__(self, path, query):
        match path.removeprefix("/api/v1/").split("/"):
            case ["applications"]:
                attempt = {"completed": False, "sparkUser": "ann", "startTimeEpoch": 1_000}
                return Response(200, [{"id": self.app_id, "name": "etl", "attempts": [attempt]}])
            case ["applications", self.app_id, "executors"]:
                executor = {"maxTasks": 2, "totalTasks": self.task_count}
                return Response(200, [{"id": "driver", "maxTasks": 0}, executor])
            case ["applications", self.app_id, "stages"]:
                statuses = query.get("status")
                stages = [s for s in self.stages if not statuses or s["status"].lower() in statuses]
                return Response(200, stages[::-1])
            case ["applications", self.app_id, "stages", stage_id]:
                if attempts := [s for s in self.stages if s["stageId"] == int(stage_id)]:
                    return Response(200, attempts)
        return Response(404, b"unknown")


class MockCluster(ThreadingHTTPServer):
    """Serves `apps` and their `masters` as YARN does, and `driver` at `/api`.

    A master is a `Response`, `HANG`, or a function from a path and query to one of those.
    """

    request_queue_size = 256

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.apps, self.masters, self.driver, self.requests = [], {}, None, []
        self.ended_apps = []
        self.stop_event = threading.Event()

    def add_app(self, app_id, master, app_type="MAPREDUCE", **fields):
        """List the running application `app_id` of `app_type` with `fields`, served by `master`."""
        self.masters[app_id] = master
        self.apps.append({"id": app_id, "applicationType": app_type, "state": "RUNNING"} | fields)

    def get_proxy_requests(self, app_id=None):
        """Get the requests for the master of `app_id`, or for all masters."""
        prefix = f"/proxy/{app_id}/" if app_id else "/proxy/"
        return [request for request in self.requests if request.path.startswith(prefix)]

    def route_request(self, path, query):
        """Get the response for `path` and `query`."""
        match path.split("/", 3)[1:]:
            case ["proxy", app_id, endpoint]:
                master, path = self.masters.get(app_id, Response(404)), f"/{endpoint}"
            case ["api", *_]:
                master = self.driver
            case ["ws", "v1", "cluster/apps"]:
                is_ended = "FINISHED" in query["states"][0]
                return Response(200, {"apps": {"app": self.ended_apps if is_ended else self.apps}})
            case _:
                return Response(200, {"clusterInfo": {}, "clusterMetrics": {}})
        return master(path, query) if callable(master) else master


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        request = Request(time.monotonic(), url.path, parse_qs(url.query), dict(self.headers))
        self.server.requests.append(request)
        if (response := self.server.route_request(request.path, request.query)) is HANG:
            self.server.stop_event.wait(60)
            return
        status, body, headers = response
        with suppress(ConnectionError):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def start_mock_cluster(port=0):
    """Run a `MockCluster` on `port` until the context exits."""
    with MockCluster(port) as cluster:
        threading.Thread(target=cluster.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield cluster
        finally:
            cluster.stop_event.set()
            cluster.shutdown()
