"""Gauges and application types from a ResourceManager's REST and JMX endpoints."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import httpx
import msgspec
from msgspec import Struct

from phasecast.collectors.access import Access, describe_http_error
from phasecast.collectors.app_list import (
    MAX_ENDED_APPS,
    OUTCOMES,
    ListedApp,
    build_app_statuses,
    drop_negative,
)
from phasecast.collectors.url import ServiceUrl, parse_service_url
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import AppStatus, EndedApp, YarnGauges

log = logging.getLogger(__name__)

TIMEOUT_S = 3
_APPS_ENDPOINT = "/ws/v1/cluster/apps"
_APPS_PARAMS = {"states": "NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING", "deSelects": "resourceRequests"}
_ENDED_APPS_PARAMS = _APPS_PARAMS | {"states": "FINISHED,FAILED,KILLED"}
_ENDED_LOOKBACK_MS = 30_000
_ROOT_QUEUE_BEAN = "Hadoop:service=ResourceManager,name=QueueMetrics,q0=root"


class _Metrics(Struct, rename="camel"):
    containers_allocated: int | None = None
    containers_pending: int | None = None
    apps_running: int | None = None
    apps_pending: int | None = None
    allocated_mb: int | None = msgspec.field(default=None, name="allocatedMB")
    total_mb: int | None = msgspec.field(default=None, name="totalMB")


class _MetricsResponse(Struct, rename="camel"):
    cluster_metrics: _Metrics


class _Apps(Struct):
    app: list[ListedApp] | None = None


class _AppsResponse(Struct):
    apps: _Apps | None  # required: YARN writes null or {} when there are none


class _Queue(Struct, rename="pascal"):
    aggregate_containers_allocated: int | None = None
    aggregate_containers_released: int | None = None


class _JmxResponse(Struct):
    beans: list[_Queue] = []


class _Info(Struct, rename="camel"):
    ha_state: str = "ACTIVE"


class _InfoResponse(Struct, rename="camel"):
    cluster_info: _Info


class ResourceManager:
    """A client of the active ResourceManager. It follows no redirect, to protect credentials.

    Args:
        urls: The base URL of each ResourceManager of the cluster.
        cluster: The cluster name of the gauges.
        access: The credentials and the trusted certificates.

    Attributes:
        active_url: The ResourceManager that answered the last poll, if one did.
        running_app_types: The type of each application that has a registered master, by id, as
            of the last poll that gave an application list.
    """

    def __init__(self, urls: Sequence[str], cluster: str, access: Access | None = None) -> None:
        access = access or Access()
        self.cluster = cluster
        self._urls = [parse_service_url(url, f"--url number {n}") for n, url in enumerate(urls, 1)]
        self.active_url: ServiceUrl | None = None
        self.running_app_types: dict[str, str] = {}
        self._user_params = access.user_params
        self._has_app_list = True
        self._live_ids: set[str] = set()
        self._http = httpx.Client(timeout=TIMEOUT_S, **access.build_client_options())

    def fetch_gauges(self, time_ms: int) -> YarnGauges:
        """Poll the cluster metrics and the live applications, and stamp them with `time_ms`."""
        url, self.active_url = self.active_url or self._find_active_url(), None
        metrics = self._fetch_json(url, "/ws/v1/cluster/metrics", _MetricsResponse).cluster_metrics
        self.active_url = url
        apps = self._fetch_apps(url)
        try:
            beans = self._fetch_json(url, "/jmx", _JmxResponse, qry=_ROOT_QUEUE_BEAN).beans
        except PhasecastError:  # /jmx is often restricted to administrators
            beans = []
        queue = beans[0] if beans else _Queue()
        return YarnGauges(
            cluster=self.cluster,
            time_ms=time_ms,
            running_containers=drop_negative(metrics.containers_allocated),
            pending_containers=drop_negative(metrics.containers_pending),
            running_apps=drop_negative(metrics.apps_running),
            pending_apps=drop_negative(metrics.apps_pending),
            allocated_mb=drop_negative(metrics.allocated_mb),
            total_mb=drop_negative(metrics.total_mb),
            containers_allocated_total=drop_negative(queue.aggregate_containers_allocated),
            containers_released_total=drop_negative(queue.aggregate_containers_released),
            apps=apps,
            ended_apps=() if apps is None else self._fetch_ended_apps(url, apps, time_ms),
        )

    def _fetch_ended_apps(
        self, url: ServiceUrl, live_apps: Sequence[AppStatus], time_ms: int
    ) -> tuple[EndedApp, ...]:
        """Fetch the outcomes of the previous poll's applications that are not in `live_apps`."""
        previous_ids, self._live_ids = self._live_ids, {status.app for status in live_apps}
        if not (ended_ids := sorted(previous_ids - self._live_ids)[:MAX_ENDED_APPS]):
            return ()
        params = _ENDED_APPS_PARAMS | {"finishedTimeBegin": str(time_ms - _ENDED_LOOKBACK_MS)}
        outcomes = {}
        with suppress(PhasecastError):
            listed = self._fetch_json(url, _APPS_ENDPOINT, _AppsResponse, **params).apps or _Apps()
            outcomes = {app.id: OUTCOMES.get(app.final_status) for app in listed.app or ()}
        return tuple(EndedApp(app=app_id, outcome=outcomes.get(app_id)) for app_id in ended_ids)

    def _fetch_apps(self, url: ServiceUrl) -> tuple[AppStatus, ...] | None:
        """Fetch the live applications. None means unknown: an empty list would end them all."""
        try:
            response = self._fetch_json(url, _APPS_ENDPOINT, _AppsResponse, **_APPS_PARAMS)
            apps = (response.apps and response.apps.app) or []
            statuses = build_app_statuses(apps)
        except PhasecastError as error:
            if self._has_app_list:
                log.warning("sending gauges without the application list: %s", error)
            self._has_app_list = False
            return None
        self._has_app_list = True
        self.running_app_types = {
            app.id: app.application_type or "" for app in apps if app.state == "RUNNING"
        }
        return statuses

    def _find_active_url(self) -> ServiceUrl:
        errors = []
        for url in self._urls:
            try:
                info = self._fetch_json(url, "/ws/v1/cluster/info", _InfoResponse).cluster_info
            except PhasecastError as error:
                errors.append(error)
                continue
            if info.ha_state == "ACTIVE":
                return url
            message = f"{url.name} is {info.ha_state}"
            errors.append(PhasecastError(message, "give a --url for each ResourceManager"))
        raise PhasecastError(
            f"no active ResourceManager: {', and '.join(error.message for error in errors)}",
            next(filter(None, (error.remediation for error in errors)), None),
        )

    def _fetch_json[T](
        self, url: ServiceUrl, path: str, response_type: type[T], **params: str
    ) -> T:
        try:
            response = self._http.get(url.join_endpoint(path, params | self._user_params))
            if not response.is_success:
                is_denied = response.status_code in (401, 403)
                raise PhasecastError(
                    f"{url.name} returned HTTP {response.status_code} for {path}",
                    "give --user, or --kerberos after kinit" if is_denied else None,
                )
            return msgspec.json.decode(response.content, type=response_type)
        except (httpx.HTTPError, ValueError, RecursionError) as error:
            reason = describe_http_error(error)
            raise PhasecastError(f"{url.name} gave no valid response: {reason}") from None
