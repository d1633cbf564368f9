import base64
import io
import traceback
import zipfile

import pytest

from phasecast.readers.spark.layouts import find_logs
from phasecast.readers.spark.storage import MissingFileError, TransientReadError
from phasecast.schemas.errors import PhasecastError
from tests.support.spark_logs import describe_logs, make_spark_log, serve_http


def build_zip(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("app-1", content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content", [make_spark_log(), build_zip(make_spark_log())], ids=["log", "zip"]
)
@pytest.mark.parametrize("password", ["SECRET", "SEC/RET", "SEC@R/ET", "SEC#R?ET"])
def test_credentials_reach_the_server_but_not_the_run(content, password):
    authorization = f"Basic {base64.b64encode(f'user:{password}'.encode()).decode()}"

    def respond(request):
        credentials = request.path, request.headers["Authorization"]
        return (200, content) if credentials == ("/app?sig=SECRET/", authorization) else (403, b"")

    with serve_http(respond) as address:
        url = f"http://user:{password}@{address}/app?sig=SECRET/#SECRET"
        [run] = describe_logs(url)
        assert "SEC" not in repr(find_logs(url))
    assert (run.path, run.tasks) == (f"http://{address}/app", 4)


@pytest.mark.parametrize("successful_requests", [0, 2, 4])
@pytest.mark.parametrize(
    ("status", "error_type", "text"),
    [
        (503, TransientReadError, "HTTP 503"),
        (403, TransientReadError, "HTTP 403"),
        (404, MissingFileError, "does not exist"),
    ],
)
def test_http_error_is_classified_and_holds_no_credential(
    status, error_type, text, successful_requests
):
    statuses = [200] * successful_requests
    with (
        serve_http(lambda _: (statuses.pop() if statuses else status, make_spark_log())) as address,
        pytest.raises(PhasecastError, match=text) as raised,
    ):
        describe_logs(f"http://user:{'secret'.upper()}@{address}/app?sig={'secret'.upper()}")
    assert raised.type is error_type
    assert "SECRET" not in "".join(traceback.format_exception(raised.value))


def test_driver_exception_text_is_not_echoed_for_a_url_with_credentials(monkeypatch):
    def raise_error(self, path):
        raise RuntimeError("the signature SECRET is wrong")

    monkeypatch.setattr("fsspec.implementations.memory.MemoryFileSystem.info", raise_error)
    with pytest.raises(TransientReadError, match=r"^cannot read memory://logs: RuntimeError$"):
        find_logs("memory://logs?sig=SECRET")
