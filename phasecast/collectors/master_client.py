"""Requests to MapReduce masters and Spark drivers, bounded in rate, duration and size."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy
from typing import Any, Protocol

import httpx
import msgspec

from phasecast.collectors.access import Access, describe_http_error
from phasecast.schemas.errors import PhasecastError

POLL_INTERVAL_S = 1
POLL_LEAD_S = 0.15  # polls precede whole seconds, at which windows end
MAX_RESPONSE_BYTES = 4 << 20
MAX_BUFFERED_BYTES = 32 << 20  # of all responses in progress


class RequestError(PhasecastError):
    """A request that gave no usable response.

    Args:
        message: The cause, without any secret.
        status: The HTTP status, if there was one.
        location: The path of a redirect's target.
    """

    def __init__(self, message: str, status: int | None = None, location: str = "") -> None:
        super().__init__(message)
        self.status, self.location = status, location


class RequestTimeoutError(RequestError):
    """The response was not complete after the client's `timeout_s`."""


class ConnectionFailedError(RequestError):
    """Nothing accepts connections at the address."""


class ResponseTooLargeError(RequestError):
    """The response exceeds `MAX_RESPONSE_BYTES`."""


class FetchJson(Protocol):
    """Fetches `endpoint`, a path and query of one master, and decodes it as `response_type`."""

    def __call__[T](self, endpoint: str, response_type: type[T]) -> Coroutine[Any, Any, T]: ...


class RateLimiter:
    """Admits callers in arrival order, at most `rate_per_s` a second, with no bursts."""

    def __init__(self, rate_per_s: float) -> None:
        self._interval_s, self._next_s = 1 / rate_per_s, 0.0
        self._lock = asyncio.Lock()

    async def acquire_permit(self) -> None:
        """Wait until the caller may proceed."""
        async with self._lock:
            await asyncio.sleep(self._next_s - time.monotonic())
            self._next_s = time.monotonic() + self._interval_s


class _AuthCookiePolicy(DefaultCookiePolicy):
    """Stores only Hadoop's session cookie. The proxy relays any cookie that a master sets."""

    def set_ok(self, cookie: Cookie, request: Any) -> bool:
        is_session = (cookie.name, cookie.path) == ("hadoop.auth", "/")
        return is_session and super().set_ok(cookie, request)


async def _discard_challenge_body(response: httpx.Response) -> None:
    """httpx reads a 401 `response` whole, with no size limit, before it answers the challenge."""
    if response.status_code == 401 and isinstance(response.stream, httpx.AsyncByteStream):
        await response.stream.aclose()
        response.stream = httpx.ByteStream(b"")


class MasterClient:
    """An HTTP client that keeps one request budget for all masters. It follows no redirect.

    Args:
        access: The credentials and the trusted certificates.
        requests_per_s: The request budget.
        timeout_s: The limit on each request, up to the end of its response.
    """

    def __init__(self, access: Access, requests_per_s: float, timeout_s: float) -> None:
        self._limiter, self._poll_queue = RateLimiter(requests_per_s), asyncio.Lock()
        self._timeout_s, self._buffered_bytes = timeout_s, 0
        self._http = httpx.AsyncClient(
            **access.build_client_options(),
            cookies=CookieJar(_AuthCookiePolicy()),
            event_hooks={"response": [_discard_challenge_body]},
            timeout=None,  # httpx's timeouts are per read, so `_fetch_json` sets a total one
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=8),
        )
        self._http.headers["Accept-Encoding"] = "identity"  # the size limit is on decoded bytes

    def start_poll(
        self, build_url: Callable[[str], httpx.URL], on_start: Callable[[], None] = lambda: None
    ) -> FetchJson:
        """Get the fetch function for one poll of a master.

        Polls start in arrival order. A poll's further requests precede the waiting polls, so that
        its responses describe one moment even when the budget is exhausted.

        Args:
            build_url: Locates an endpoint of the master.
            on_start: Called when the budget admits the poll's first request.
        """
        has_started = False

        async def fetch_json[T](endpoint: str, response_type: type[T]) -> T:
            nonlocal has_started
            if has_started:
                await self._limiter.acquire_permit()
            else:
                async with self._poll_queue:
                    await self._limiter.acquire_permit()
                has_started = True
                on_start()
            return await self._fetch_json(build_url(endpoint), response_type)

        return fetch_json

    async def close(self) -> None:
        """Close the connections."""
        await self._http.aclose()

    async def _fetch_json[T](self, url: httpx.URL, response_type: type[T]) -> T:
        try:
            async with asyncio.timeout(self._timeout_s), self._http.stream("GET", url) as response:
                body = await self._read_body(response)
            for _ in response.history:  # a Kerberos challenge took a request of its own
                await self._limiter.acquire_permit()
            if not response.is_success:
                location = response.headers.get("Location", "").partition("?")[0]
                raise RequestError(f"HTTP {response.status_code}", response.status_code, location)
            return msgspec.json.decode(body, type=response_type)
        except TimeoutError:
            raise RequestTimeoutError(f"no response in {self._timeout_s} s") from None
        except httpx.ConnectError as error:
            raise ConnectionFailedError(str(error)) from None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, RecursionError) as error:
            raise RequestError(f"invalid response: {describe_http_error(error)}") from None

    async def _read_body(self, response: httpx.Response) -> bytearray:
        body = bytearray()
        try:
            async for chunk in response.aiter_raw():
                body += chunk
                self._buffered_bytes += len(chunk)
                if len(body) > MAX_RESPONSE_BYTES or self._buffered_bytes > MAX_BUFFERED_BYTES:
                    raise ResponseTooLargeError(f"a response is too large at {len(body):,} bytes")
            return body
        finally:
            self._buffered_bytes -= len(body)
