"""The source of task reports from a Spark driver's own address."""

import asyncio
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from phasecast.collectors import master_client
from phasecast.collectors.access import Access
from phasecast.collectors.app_list import truncate_text
from phasecast.collectors.master_client import (
    ConnectionFailedError,
    FetchJson,
    MasterClient,
    RequestError,
    RequestTimeoutError,
)
from phasecast.collectors.positions import get_current_time_ms
from phasecast.collectors.source import Source
from phasecast.collectors.spark_stages import StageTracker
from phasecast.collectors.url import ServiceUrl
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import Millis, Name, TaskReport

log = logging.getLogger(__name__)

TIMEOUT_S = 15  # a driver initializes its REST API during the first request
MAX_SILENCE_S = 120  # a deleted pod's address may drop packets, or be behind a gateway
_MAX_CONNECTION_FAILURES = 2  # consecutive


class _Attempt(Struct, rename="camel"):
    completed: bool = False
    spark_user: str | None = None
    start_time_epoch: Millis | None = None


class _Application(Struct):
    id: Name
    attempts: list[_Attempt]
    name: str | None = None


@dataclass
class _Driver:
    """The state of one application. `template` has the fields that all its reports share."""

    template: TaskReport
    tracker: StageTracker
    last_response_s: float = field(default_factory=time.monotonic)
    unavailable: str | None = None
    connection_failure_count: int = 0

    def build_report(self, **fields: Any) -> TaskReport:
        return replace(self.template, time_ms=get_current_time_ms(), **fields)


class DriverSource(Source):
    """Polls whichever Spark driver is at an address.

    It sends no watermark, since other collectors may report other applications of the cluster.

    Args:
        url: The driver's web UI.
        cluster: The cluster name of the reports.
        access: The credentials and the trusted certificates.
        requests_per_s: The request budget.
        follow: Whether to poll repeatedly, and to wait while there is no driver.
    """

    def __init__(
        self, url: ServiceUrl, cluster: str, access: Access, requests_per_s: float, follow: bool
    ) -> None:
        self._url, self._cluster, self._params = url, cluster, access.user_params
        self._client = MasterClient(access, requests_per_s, TIMEOUT_S)
        self._runner = asyncio.Runner()
        self.poll_interval_s = master_client.POLL_INTERVAL_S if follow else None
        self.poll_lead_s = master_client.POLL_LEAD_S
        self._driver: _Driver | None = None
        self._logged_error: str | None = None

    def poll(self) -> Iterator[list[TaskReport]]:
        if report := self._runner.run(self._fetch_report()):
            yield [report]

    def close(self) -> None:
        with self._runner:
            self._runner.run(self._client.close())

    async def _fetch_report(self) -> TaskReport | None:
        fetch_json = self._client.start_poll(
            lambda endpoint: self._url.join_endpoint(endpoint, self._params)
        )
        try:
            driver = self._driver = self._driver or await self._find_driver(fetch_json)
            fields = await driver.tracker.fetch_stage_fields(fetch_json)
        except RequestError as error:
            if not self.poll_interval_s:
                raise PhasecastError(
                    f"no Spark driver answers at {self._url.name}: {error}",
                    "give the address of a running driver's web UI, and credentials that may "
                    "view it; --follow waits for a driver",
                ) from None
            if self._driver:
                return await self._report_failure(self._driver, error, fetch_json)
            if error.message != self._logged_error:
                log.warning("waiting for a Spark driver at %s: %s", self._url.name, error)
            self._logged_error = error.message
            return None
        driver.last_response_s, driver.connection_failure_count = time.monotonic(), 0
        driver.unavailable = self._logged_error = None
        return driver.build_report(**fields)

    async def _find_driver(self, fetch_json: FetchJson) -> _Driver:
        apps = await fetch_json("/api/v1/applications?limit=2", list[_Application])
        if len(apps) != 1 or not apps[0].attempts or apps[0].attempts[0].completed:
            raise RequestError("it does not list exactly one running application")
        app, attempt = apps[0], apps[0].attempts[0]
        template = TaskReport(
            cluster=self._cluster,
            app=app.id,
            app_type="SPARK",
            time_ms=0,
            name=truncate_text(app.name),
            user=truncate_text(attempt.spark_user),
            started_ms=attempt.start_time_epoch,
        )
        return _Driver(template, StageTracker(app.id))

    async def _report_failure(
        self, driver: _Driver, error: RequestError, fetch_json: FetchJson
    ) -> TaskReport | None:
        if isinstance(error, ConnectionFailedError):
            driver.connection_failure_count += 1
        else:
            driver.connection_failure_count = 0
        if error.status in (401, 403):
            reason, driver.last_response_s = "forbidden", time.monotonic()
        elif (
            driver.connection_failure_count >= _MAX_CONNECTION_FAILURES
            or time.monotonic() - driver.last_response_s > MAX_SILENCE_S
            or (error.status == 404 and await self._is_replaced(driver, fetch_json))
        ):
            reason, self._driver = "finished", None
        else:
            reason = "timeout" if isinstance(error, RequestTimeoutError) else "error"
        if reason == driver.unavailable:
            return None
        driver.unavailable = reason
        return driver.build_report(unavailable=reason)

    async def _is_replaced(self, driver: _Driver, fetch_json: FetchJson) -> bool:
        """Whether another application than that of `driver` is at the address."""
        try:
            return (await self._find_driver(fetch_json)).template.app != driver.template.app
        except RequestError:
            return False
