"""The reasons for which the window processor rejects a metric."""

from phasecast.processors.base import RejectedRecord
from phasecast.schemas.metrics import Metric
from phasecast.schemas.units import format_utc_time


def reject_late(message: Metric, closed_end_ms: int) -> RejectedRecord:
    """Reject `message` because windows are closed up to `closed_end_ms`."""
    reason = (
        f"late: time_ms is {format_utc_time(message.time_ms)}, and windows are closed up to "
        f"{format_utc_time(max(closed_end_ms, 0))}; check the source's clock, or send history "
        "under another cluster name"
    )
    return RejectedRecord(message, "late", reason)


def reject_future(message: Metric, arrival_ms: int) -> RejectedRecord:
    """Reject `message` because its time is too far ahead of `arrival_ms`."""
    reason = (
        f"from the future: time_ms is {format_utc_time(message.time_ms)}, and the record arrived "
        f"at {format_utc_time(arrival_ms)}; check the source's clock and --timezone"
    )
    return RejectedRecord(message, "ahead", reason)


def reject_epoch_seconds(message: Metric) -> RejectedRecord:
    """Reject `message` because its time is in seconds."""
    reason = f"time_ms is {message.time_ms}, in 1970; send epoch milliseconds, not seconds"
    return RejectedRecord(message, "invalid", reason)


def reject_host(message: Metric, max_hosts: int) -> RejectedRecord:
    """Reject `message` because its cluster already has `max_hosts` other hosts."""
    reason = f"cluster {message.cluster!r} has reached the limit of {max_hosts:,} hosts; split it"
    return RejectedRecord(message, "limit", reason)


def reject_application(message: Metric, max_apps: int) -> RejectedRecord:
    """Reject `message` because its cluster already has `max_apps` other applications."""
    reason = (
        f"cluster {message.cluster!r} has reached the limit of {max_apps:,} running applications; "
        "split it"
    )
    return RejectedRecord(message, "limit", reason)


def reject_cluster(message: Metric, max_clusters: int) -> RejectedRecord:
    """Reject `message` because its partition already has `max_clusters` other clusters."""
    reason = (
        f"the partition of cluster {message.cluster!r} has reached the limit of {max_clusters:,} "
        "clusters; deploy with more partitions"
    )
    return RejectedRecord(message, "limit", reason)
