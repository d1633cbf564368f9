"""Checks of the recent records in the topics."""

import time
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

from phasecast.doctor.finding import Finding, format_name_list
from phasecast.doctor.masters import check_masters
from phasecast.kafka.consumer import read_recent_records
from phasecast.processors.evidence import count_supported_workers
from phasecast.schemas.applications import AppWindow
from phasecast.schemas.features import Features
from phasecast.schemas.metrics import HostSample, Message, Metric, TaskReport
from phasecast.schemas.results import DeadLetter, Forecast, Label
from phasecast.schemas.serialization import MessageDecoder
from phasecast.schemas.settings import Settings
from phasecast.schemas.topics import get_topic

_LOOKBACK_S = 900
_RETRAIN = "train on the cluster's own history, and give the workers --model"
_LOOKBACK = f"in the last {_LOOKBACK_S // 60} minutes"
_MAX_METRIC_RECORDS, _MAX_RESULT_RECORDS = 200_000, 5_000  # per partition
_MAX_APP_WINDOW_RECORDS = 200  # per partition, of up to 500 kB each
_MAX_CLOCK_SKEW_S = 30
_STATE_LOST = "state_lost"


class _HostStatus(NamedTuple):
    arrival_s: float
    skew_s: float
    interval_s: float


def check_metrics(settings: Settings, topics: Container[str]) -> Iterator[Finding]:
    """Check the hosts, clocks and masters in the metric `topics` that exist under `settings`."""
    hosts: dict[str, _HostStatus] = {}
    reported_causes: dict[str, str | None] = {}
    for name in filter(topics.__contains__, settings.metric_topics):
        for arrival_s, sample in _read_messages(settings, name, Metric, _MAX_METRIC_RECORDS):
            if isinstance(sample, HostSample):
                hosts[f"{sample.host} ({sample.cluster})"] = _HostStatus(
                    arrival_s, sample.time_ms / 1000 - arrival_s, (sample.interval_ms or 0) / 1000
                )
            elif isinstance(sample, TaskReport) and sample.unavailable != "finished":
                reported_causes[f"{sample.app} ({sample.cluster})"] = sample.unavailable
    # A collector reports each cause once, so an older one is only in the workers' aggregates.
    causes = reported_causes | _read_unavailable_causes(settings, topics)
    yield from check_masters(causes)
    if not hosts and None in causes.values():
        yield Finding("metrics", f"no host reported {_LOOKBACK}, so labels need task reports")
        return
    if not hosts:
        remediation = "start `phasecast collect nmon --follow` on each host, with the same prefix"
        yield Finding("metrics", f"no host reported {_LOOKBACK}", remediation)
        return
    yield Finding("metrics", f"{len(hosts)} host(s) reported {_LOOKBACK}")
    if silent := [
        name
        for name, host in hosts.items()
        if time.time() - host.arrival_s > 3 * (settings.grace_s + host.interval_s)
    ]:
        remediation = "check that nmon and the collector run there"
        yield Finding("silent hosts", f"stopped reporting: {format_name_list(silent)}", remediation)
    if skewed := [
        f"{name} {_format_skew(host.skew_s)}"
        for name, host in hosts.items()
        if abs(host.skew_s) > _MAX_CLOCK_SKEW_S
    ]:
        yield Finding(
            "clocks",
            f"sample times differ from arrival times: {format_name_list(skewed)}",
            "unless that is a backlog, check the collector's --timezone and the host's clock",
        )


def check_dead_letters(settings: Settings, topics: Container[str]) -> Iterator[Finding]:
    """Report lost state and rejected input, from the `topics` that exist under `settings`."""
    letters = {letter.id: letter for letter in _read_results(settings, topics, DeadLetter)}.values()
    if lost := [letter for letter in letters if letter.cause == _STATE_LOST]:
        partitions = format_name_list({f"{letter.topic}[{letter.partition}]" for letter in lost})
        yield Finding(
            "state",
            f"a worker could not restore its state for {partitions}: {lost[-1].reason}",
            "those partitions restarted without state, so expect a gap in their results; "
            "check that all workers run the same release, and see their logs",
        )
    if rejected := [letter for letter in letters if letter.cause != _STATE_LOST]:
        yield _summarize_rejections(rejected)
    else:
        yield Finding("dead letters", f"no input was rejected {_LOOKBACK}")


def check_labels(settings: Settings, topics: Container[str]) -> Iterator[Finding]:
    """Find clusters that the model cannot label, in the `topics` that exist under `settings`."""
    labels = {label.cluster: label for label in _read_results(settings, topics, Label)}
    if not labels:
        remediation = "fix any problem above; a cluster's first window also waits for grace_s"
        yield Finding("labels", f"no label was published {_LOOKBACK}", remediation)
        return
    yield Finding("labels", f"labels are published for {format_name_list(labels)}")
    unclassified: dict[tuple[str, str | None], list[str]] = {}
    for name, label in labels.items():
        if label.reason:
            remedy = suggest_label_remediation(label.features)
            unclassified.setdefault((label.reason, remedy), []).append(name)
    for (reason, remedy), names in unclassified.items():
        yield Finding(
            "fit", f"no phase is classified on {format_name_list(names)}: {reason}", remedy
        )
    forecasts = {result.cluster: result for result in _read_results(settings, topics, Forecast)}
    if drifting := [name for name, forecast in forecasts.items() if forecast.drift]:
        yield Finding("fit", f"the model has drifted on {format_name_list(drifting)}", _RETRAIN)


def suggest_label_remediation(features: Features) -> str | None:
    """Suggest a fix for an unclassified window's `features`, or None if nothing is wrong."""
    if features.running_containers is None:
        return f"run `phasecast collect yarn --follow`, or {_RETRAIN}"
    if features.cpu_pct is None:
        return "run `phasecast collect nmon --follow` on each host"
    if features.unattributed_workers:
        return "run `collect yarn` as a user who may view all applications"
    # Load from other frameworks, or from outside YARN, has no phase in any model.
    return _RETRAIN if count_supported_workers(features) else None


def _read_unavailable_causes(settings: Settings, topics: Container[str]) -> dict[str, str | None]:
    """Read why each running application had no report in its latest window, if it had none."""
    if (name := get_topic(AppWindow)) not in topics:
        return {}
    latest = {
        f"{app.app} ({window.cluster})": app
        for _, window in _read_messages(settings, name, AppWindow, _MAX_APP_WINDOW_RECORDS)
        for app in window.apps
    }
    return {
        key: app.unavailable for key, app in latest.items() if app.unavailable and not app.final
    }


def _summarize_rejections(letters: Sequence[DeadLetter]) -> Finding:
    """Count the dead letters, and quote one with the most frequent cause."""
    [(cause, _)] = Counter(letter.cause for letter in letters).most_common(1)
    reason = next(letter.reason for letter in letters if letter.cause == cause)
    return Finding(
        "dead letters",
        f"{len(letters):,} input(s) rejected, mostly: {reason}",
        "see them with `phasecast watch dead-letters --from-start`, and fix their producer",
    )


def _read_results[M: Message](
    settings: Settings, topics: Container[str], message_type: type[M]
) -> Iterator[M]:
    if (name := get_topic(message_type)) in topics:
        for _, message in _read_messages(settings, name, message_type, _MAX_RESULT_RECORDS):
            yield message


def _read_messages(
    settings: Settings, name: str, schema: Any, max_count: int
) -> Iterator[tuple[float, Any]]:
    """Yield the arrival time in seconds and the value of each recent valid message."""
    decoder: MessageDecoder[Any] = MessageDecoder(schema)
    for record in read_recent_records(settings, name, _LOOKBACK_S, max_count):
        for message in decoder.decode(record.value())[0]:
            yield record.timestamp()[1] / 1000, message


def _format_skew(skew_s: float) -> str:
    amount = f"{abs(skew_s) / 3600:.1f} hours" if abs(skew_s) > 1500 else f"{abs(skew_s):.0f} s"
    return f"is {amount} {'ahead' if skew_s > 0 else 'behind'}"
