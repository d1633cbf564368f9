"""Task reports from YARN's application masters, polled through the web proxy."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any
from urllib.parse import quote

import httpx

from phasecast.collectors import master_client
from phasecast.collectors.access import Access
from phasecast.collectors.mapreduce_tasks import JobTracker
from phasecast.collectors.master_client import (
    FetchJson,
    MasterClient,
    RateLimiter,
    RequestError,
    RequestTimeoutError,
)
from phasecast.collectors.positions import get_current_time_ms
from phasecast.collectors.spark_stages import StageTracker
from phasecast.collectors.url import ServiceUrl
from phasecast.schemas.metrics import TaskReport

log = logging.getLogger(__name__)

TIMEOUT_S = 3
MAX_BACKOFF_S = 120
MAX_STARTING_POLLS = 60
MAX_UNDELIVERED_REPORTS = 2  # of one master
# The proxy holds a thread for 60 s for each request to a hung master, whatever its client does.
TIMEOUT_RETRIES_PER_S = 0.5

type _FetchFields = Callable[[FetchJson], Awaitable[dict[str, Any]]]

_FETCHER_FACTORIES: dict[str, Callable[[str], _FetchFields]] = {
    "MAPREDUCE": lambda _: JobTracker().fetch_job_fields,
    "SPARK": lambda app_id: StageTracker(app_id).fetch_stage_fields,
}
_REMEDIATIONS = {
    "forbidden": "give the collector's user view rights, with --user or --kerberos",
    "no_ui": "enable its web UI, or give --proxy-url if the web proxy runs on its own",
}


@dataclass
class _Master:
    """The polling state of one application. `reports` are those not yet taken."""

    app: str
    app_type: str
    fetch_fields: _FetchFields
    reports: deque[TaskReport] = field(default_factory=deque)
    poll_ms: int = 0
    unavailable: str | None = None
    has_reported: bool = False
    has_timed_out: bool = False
    starting_count: int = 0
    failure_count: int = 0  # consecutive, not counting those while it is starting

    def stamp_poll(self) -> None:
        self.poll_ms = get_current_time_ms()


class MasterPoller:
    """Polls the masters of running applications concurrently, on a background thread.

    A master with `MAX_UNDELIVERED_REPORTS` is not polled again until they are taken.

    Args:
        cluster: The cluster name of the reports.
        access: The credentials and the trusted certificates.
        requests_per_s: The request budget for all masters together.
        proxy_url: The web proxy. The default is the active ResourceManager.
    """

    def __init__(
        self, cluster: str, access: Access, requests_per_s: float, proxy_url: ServiceUrl | None
    ) -> None:
        self._cluster, self._proxy_url, self._requests_per_s = cluster, proxy_url, requests_per_s
        self._params = access.user_params | {"proxyapproved": "true"}
        self._client = MasterClient(access, requests_per_s, TIMEOUT_S)
        self._retry_limiter = RateLimiter(TIMEOUT_RETRIES_PER_S)
        self._masters: dict[str, tuple[_Master, Future[None]]] = {}
        self._logged_reasons: set[str] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="masters", daemon=True)
        self._thread.start()

    def set_apps(
        self, app_types: Mapping[str, str], manager_url: ServiceUrl, follow: bool = True
    ) -> None:
        """Poll these applications and no others.

        Args:
            app_types: YARN's type of each running application. Other frameworks are ignored.
            manager_url: The active ResourceManager.
            follow: Whether to poll repeatedly. If False, poll once and wait for the reports.
        """
        # The proxy logs a request's query and forwards it to the master, which is a user's code.
        self._base_url = self._proxy_url or manager_url.filter_query("user.name")
        for app in self._masters.keys() - app_types.keys():
            self._masters.pop(app)[1].cancel()
        poll_master = self._follow_master if follow else self._poll_master
        for app, app_type in app_types.items():
            if app not in self._masters and (factory := _FETCHER_FACTORIES.get(app_type.upper())):
                master = _Master(app, app_type.upper(), factory(app))
                future = asyncio.run_coroutine_threadsafe(poll_master(master), self._loop)
                self._masters[app] = master, future
        if not follow:
            wait([future for _, future in self._masters.values()])

    def pop_reports(self, until_ms: int) -> list[TaskReport]:
        """Remove and return the reports with times up to `until_ms`, in time order."""
        reports = []
        for master, future in self._masters.values():
            if future.done():
                future.result()  # raises a defect of the background thread in the caller's
            while master.reports and master.reports[0].time_ms <= until_ms:
                reports.append(master.reports.popleft())
        return sorted(reports, key=attrgetter("time_ms"))

    def close(self) -> None:
        """Cancel the polls, and stop the thread."""
        asyncio.run_coroutine_threadsafe(self._cancel_polls(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _cancel_polls(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=TIMEOUT_S)
        await self._client.close()

    async def _follow_master(self, master: _Master) -> None:
        while True:
            if master.has_timed_out and master.failure_count > 1:
                await self._retry_limiter.acquire_permit()
            if len(master.reports) < MAX_UNDELIVERED_REPORTS:
                await self._poll_master(master)
            await asyncio.sleep(self._compute_delay_s(master))

    def _compute_delay_s(self, master: _Master) -> float:
        """Schedule the next poll so that a round of all masters ends just before a whole second."""
        interval_s = master_client.POLL_INTERVAL_S
        lead_s = master_client.POLL_LEAD_S + (len(self._masters) - 1) / self._requests_per_s
        # The first failures add no delay: a driver's first response often takes seconds.
        exponent = min(max(master.failure_count - 2, 0), 16)
        backoff_s: float = min(interval_s * 2**exponent, MAX_BACKOFF_S)
        return backoff_s - (time.time() + min(lead_s, 0.7 * interval_s)) % interval_s

    async def _poll_master(self, master: _Master) -> None:
        try:
            fields = await master.fetch_fields(
                self._client.start_poll(partial(self._build_url, master.app), master.stamp_poll)
            )
        except RequestError as error:
            master.has_timed_out = isinstance(error, RequestTimeoutError)
            if (reason := _classify_error(error, master)) == "starting":
                master.starting_count += 1
            else:
                master.failure_count += 1
            if reason == master.unavailable:
                return
            self._log_reason(reason, master, error)
            master.unavailable, fields = reason, {"unavailable": reason}
        else:
            master.unavailable, master.failure_count, master.has_reported = None, 0, True
        master.reports.append(
            TaskReport(
                cluster=self._cluster,
                app=master.app,
                app_type=master.app_type,
                time_ms=master.poll_ms,
                **fields,
            )
        )

    def _build_url(self, app: str, endpoint: str) -> httpx.URL:
        return self._base_url.join_endpoint(f"/proxy/{quote(app, safe='')}{endpoint}", self._params)

    def _log_reason(self, reason: str, master: _Master, error: RequestError) -> None:
        """Log the first occurrence of each `reason` that an operator can remedy."""
        if reason in _REMEDIATIONS.keys() - self._logged_reasons:
            self._logged_reasons.add(reason)
            log.warning(
                "%r gives no task report (%s); %s", master.app, error, _REMEDIATIONS[reason]
            )


def _classify_error(error: RequestError, master: _Master) -> str:
    """Get the `TaskReport.unavailable` value for a failed poll of `master`."""
    if error.status in (401, 403):
        return "forbidden"
    if error.location.endswith(f"/app/{master.app}"):  # YARN's own page: there is no tracking URL
        return "finished" if master.has_reported else "no_ui"
    if error.location:
        # For an ended application the proxy appends the endpoint to the final tracking URL.
        is_endpoint = "/ws/v1/mapreduce/" in error.location or "/api/v1/" in error.location
        if not is_endpoint:
            return "forbidden"  # a login page
        if f"/proxy/{master.app}/" not in error.location:
            return "finished"
    if master.has_timed_out:
        return "timeout"
    if master.has_reported:
        return "error"
    return "starting" if master.starting_count < MAX_STARTING_POLLS else "no_ui"
