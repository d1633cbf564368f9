"""A worker's Prometheus metrics and health check."""

import collections
import time
from collections.abc import Iterable, Mapping, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info
from prometheus_client.aiohttp import make_aiohttp_handler
from prometheus_client.process_collector import ProcessCollector

from phasecast.agents.gauges import ExpiringGauge
from phasecast.http_server import BackgroundServer, open_listener
from phasecast.schemas.labels import ENTRY_TRANSITIONS
from phasecast.schemas.metrics import Message
from phasecast.schemas.results import Application, DeadLetter, Forecast, Label, get_result_ttl_s

STALL_TIMEOUT_S = 60
_LAG_TTL_S = 15  # three of the worker's calls to `record_offsets`
_INPUT_OUTCOMES = (
    "taken",
    "resent",
    "repeated",
    "late",
    "ahead",
    "invalid",
    "limit",
    "lost",
    "state_lost",
    "internal",
)


class _PartitionProgress(NamedTuple):
    next_offset: int
    updated_s: float  # when the offset last advanced or the lag was last 0


class Monitor:
    """Collects the metrics and health of a worker that runs the processors named in `stages`.

    The worker's event loop calls the `record_` methods. The HTTP thread only reads, and the
    dictionaries that it iterates are replaced, never modified.

    Attributes:
        registry: The Prometheus registry that holds every metric.
    """

    def __init__(self, stages: Iterable[str]) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        options: dict[str, Any] = {"namespace": "phasecast", "registry": self.registry}
        self._inputs = Counter(
            "inputs",
            f"Input messages. Outcomes: {', '.join(_INPUT_OUTCOMES)}",
            ["stage", "outcome"],
            **options,
        )
        self._results = Counter("results", "Published messages", ["type"], **options)
        self._dead_letters = Counter("dead_letters", "Published dead letters", **options)
        self._application_results = Counter(
            "application_results", "Published application results", ["label", "basis"], **options
        )
        self._final_results = Counter(
            "applications_ended",
            "Last application results. A null outcome is unknown",
            ["outcome"],
            **options,
        )
        self._labels = Counter("labels", "Published cluster labels", ["basis"], **options)
        self._restore_failures = Counter(
            "state_restore_failures", "Checkpoints that could not be restored", ["stage"], **options
        )
        self._model = Info("model", "The model in use, as the label version", **options)
        self._model_rejected = Gauge(
            "model_rejected", "1 while a replaced model is invalid", **options
        )
        self._latency = Histogram(
            "latency_seconds",
            "Time from an input's Kafka timestamp to its result",
            ["stage"],
            **options,
        )
        self._lag = ExpiringGauge(
            "phasecast_lag_records", "Unprocessed records", ["topic", "partition"]
        )
        self._label = ExpiringGauge(
            "phasecast_label", "Confidence of the current label", ["cluster", "label"]
        )
        self._drift = ExpiringGauge("phasecast_drift", "1 while model drift lasts", ["cluster"])
        self._phase_share = ExpiringGauge(
            "phasecast_phase_share", "Share of the observed task time", ["cluster", "phase"]
        )
        self._late = ExpiringGauge(
            "phasecast_late_applications", "Running applications that are late", ["cluster"]
        )
        self._late_windows: dict[str, tuple[int, int]] = {}  # by cluster: a window's end and count
        self._expiring_gauges = self._lag, self._label, self._drift, self._phase_share, self._late
        for gauge in self._expiring_gauges:
            self.registry.register(gauge)
        healthy = Gauge("healthy", "0 while there is input and no progress", **options)
        healthy.set_function(lambda: self.get_health_error() is None)
        for stage in stages:
            self._restore_failures.labels(stage)
            for outcome in _INPUT_OUTCOMES:
                self._inputs.labels(stage, outcome)
        self._progress: dict[tuple[str, int], _PartitionProgress] = {}
        self._warnings: dict[tuple[str, int], str] = {}
        self._offsets_recorded_s = time.monotonic()

    def record_batch(
        self,
        stage: str,
        counts: collections.Counter[str],
        arrival_ms: int,
        outputs: Sequence[Message],
    ) -> None:
        """Record one processed batch.

        Args:
            stage: The processor's name.
            counts: Input counts by outcome. They are added to the metrics, then cleared.
            arrival_ms: The Kafka timestamp of the batch's last record.
            outputs: The messages that the batch produced.
        """
        for outcome, count in counts.items():
            self._inputs.labels(stage, outcome).inc(count)
        counts.clear()
        if not outputs:
            return
        self._latency.labels(stage).observe(max(time.time() - arrival_ms / 1000, 0))
        type_counts = collections.Counter(output.__struct_config__.tag for output in outputs)
        for type_name, count in type_counts.items():
            self._results.labels(type_name).inc(count)
        for output in outputs:
            if isinstance(output, DeadLetter):
                self._dead_letters.inc()
            elif isinstance(output, Application):
                self._record_application(output)
            elif isinstance(output, Label):
                self._record_label(output)
            elif isinstance(output, Forecast):
                label_values, ttl_s = [output.cluster], get_result_ttl_s(output)
                self._drift.set_value(output.cluster, label_values, output.drift, ttl_s)

    def _record_application(self, result: Application) -> None:
        self._application_results.labels(result.label.value, result.basis).inc()
        if result.final:
            self._final_results.labels(result.outcome or "unknown").inc()
        cluster, is_late = result.cluster, bool(result.late and not result.final)
        end_ms, count = self._late_windows.pop(cluster, (0, 0))
        if count := count * (end_ms == result.end_ms) + is_late:
            self._late_windows[cluster] = result.end_ms, count
        self._late.set_value(cluster, [cluster], count, get_result_ttl_s(result))

    def _record_label(self, label: Label) -> None:
        cluster, ttl_s = label.cluster, get_result_ttl_s(label)
        self._labels.labels(label.basis).inc()
        self._label.set_value(cluster, [cluster, label.label.value], label.confidence, ttl_s)
        for phase in ENTRY_TRANSITIONS:
            if label.phase_shares is None:
                self._phase_share.remove_series((cluster, phase))
            else:
                share = label.phase_shares.get(phase, 0)
                self._phase_share.set_value((cluster, phase), [cluster, phase.value], share, ttl_s)

    def record_model(self, version: str, error: str | None) -> None:
        """Record the model's `version`, and any `error` that keeps its replacement out of use."""
        self._model.info({"version": version})
        self._model_rejected.set(error is not None)

    def record_offsets(self, progress: Mapping[tuple[str, int], tuple[int, int]]) -> None:
        """Record `progress`: (next offset, lag) for every assigned (topic, partition)."""
        now_s, updated = time.monotonic(), {}
        for partition, (offset, lag) in progress.items():
            self._lag.set_value(partition, list(map(str, partition)), lag, _LAG_TTL_S)
            previous = self._progress.get(partition)
            if lag and previous and previous.next_offset == offset:
                updated[partition] = previous
            else:
                updated[partition] = _PartitionProgress(offset, now_s)
        self._progress, self._offsets_recorded_s = updated, now_s
        for gauge in self._expiring_gauges:
            gauge.evict_expired()

    def record_restore_failure(self, stage: str, topic: str, partition: int, reason: str) -> None:
        """Count a checkpoint that could not be restored, and add a warning to `/health`.

        Args:
            stage: The processor's name.
            topic: The processor's input topic.
            partition: The partition whose state was discarded.
            reason: Why the checkpoint could not be restored.
        """
        self._restore_failures.labels(stage).inc()
        warning = f"the {stage} state of {topic}[{partition}] was not restored: {reason}"
        self._warnings = self._warnings | {(topic, partition): " ".join(warning.split())}

    def get_health_error(self) -> str | None:
        """Return why the worker is stalled, or None if it is healthy."""
        cutoff_s = time.monotonic() - STALL_TIMEOUT_S
        if self._offsets_recorded_s < cutoff_s:
            return f"the worker has been blocked or disconnected from Kafka for {STALL_TIMEOUT_S} s"
        for (topic, partition), (offset, updated_s) in self._progress.items():
            if updated_s < cutoff_s:
                return f"{topic}[{partition}] has unprocessed input and is stuck at offset {offset}"
        return None

    def serve_http(self, host: str, port: int) -> BackgroundServer:
        """Serve `/metrics` and `/health` on `host` and `port` until the server is closed."""
        application = web.Application()
        application.router.add_get("/metrics", make_aiohttp_handler(self.registry))
        application.router.add_get("/health", self._handle_health)
        return BackgroundServer(application, open_listener(host, port))

    async def _handle_health(self, _: web.Request) -> web.Response:
        error = self.get_health_error()
        lines = [error or "ok", *(f"warning: {warning}" for warning in self._warnings.values())]
        status = HTTPStatus.SERVICE_UNAVAILABLE if error else HTTPStatus.OK
        return web.Response(status=status, text="\n".join(lines) + "\n")
