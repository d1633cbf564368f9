"""The intervals of a recording that have no ground truth, because job logs are missing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from phasecast.processors.evidence import MAX_IDLE_HOST_PCT, has_low_cpu_load
from phasecast.schemas.features import Features
from phasecast.schemas.labels import MAX_PAUSE_MS
from phasecast.schemas.results import Window
from phasecast.training.ground_truth import compute_overlap_ms
from phasecast.training.jobs import Job, Spans
from phasecast.training.scoring import Flags
from phasecast.training.yarn_applications import Span, YarnApplicationIndex

_TYPES_WITH_JOB_LOGS = ("MAPREDUCE", "SPARK")
_MAX_DRIVER_LEAD_MS = 30_000  # a Spark job starts in its driver, before its YARN application
_MAX_PAUSE_WINDOWS = 2  # this many low-load windows within unexplained load are part of it


@dataclass(frozen=True)
class Gaps:
    """The intervals that are excluded from training and scoring.

    Attributes:
        spans: The intervals. They may overlap.
        applications: The ids of the applications in them whose job log is missing or incomplete.
        has_unexplained_load: Whether they include load that no known application accounts for.
    """

    spans: Spans
    applications: list[str]
    has_unexplained_load: bool


def find_gaps(jobs: Sequence[Job], yarn: YarnApplicationIndex, windows: Sequence[Window]) -> Gaps:
    """Find the intervals in which work ran that the job logs do not describe.

    Args:
        jobs: The jobs in the recording's job logs.
        yarn: The applications in the recording's YARN data.
        windows: The recording's windows, computed from all of its sources.
    """
    window_spans = np.array([(window.start_ms, window.end_ms) for window in windows])
    window_ms = windows[0].end_ms - windows[0].start_ms
    app_ids, spans = set(), []
    for app_id, (start_ms, end_ms) in _iter_unlogged_spans(jobs, yarn):
        if start_ms < end_ms and start_ms < windows[-1].end_ms and end_ms > windows[0].start_ms:
            app_ids.add(app_id)
            # The next window is a transition or not, depending on the phase within the gap.
            spans.append((start_ms, end_ms + window_ms))
    is_in_gap = flag_overlaps(spans, window_spans)

    # Load outside every logged job is real idle time only if YARN reports no container, and it is
    # not contiguous with a gap: a client's JVM runs before and after its application.
    is_unlogged = ~flag_overlaps([_extend_to_lifetime(job, yarn) for job in jobs], window_spans)
    has_load = is_unlogged & [_has_load(window.features) for window in windows]
    is_unexplained = has_load & ~is_in_gap & [w.features.running_containers != 0 for w in windows]
    is_pause = is_unlogged & ndimage.binary_closing(is_unexplained, np.ones(_MAX_PAUSE_WINDOWS + 1))
    is_added = (
        ndimage.binary_propagation(is_in_gap | is_unexplained | is_pause, mask=has_load)
        & ~is_in_gap
    )
    all_spans = np.concatenate((np.array(spans, np.int64).reshape(-1, 2), window_spans[is_added]))
    return Gaps(all_spans, sorted(app_ids), bool(is_unexplained.any()))


def flag_overlaps(spans: Sequence[Span] | Spans, windows: Spans) -> Flags:
    """Return, for each of `windows`, whether it overlaps any of `spans`."""
    return compute_overlap_ms(np.asarray(spans), windows) > 0


def _has_load(features: Features) -> bool:
    has_busy_host = (features.busiest_host_pct or 0) >= MAX_IDLE_HOST_PCT
    return has_busy_host or bool(features.unattributed_workers) or not has_low_cpu_load(features)


def _iter_unlogged_spans(
    jobs: Sequence[Job], yarn: YarnApplicationIndex
) -> Iterator[tuple[str, Span]]:
    """Yield each interval that an application's job log does not cover, with the application."""
    for job in jobs:
        if job.complete_until_ms is not None:
            start_ms, end_ms = job.start_ms, job.end_ms
            if job.app_id in yarn.applications:
                yarn_start_ms, yarn_end_ms = yarn.get_lifetime(job.app_id)
                start_ms, end_ms = min(start_ms, yarn_start_ms), max(end_ms, yarn_end_ms)
            yield job.app_id, (job.complete_until_ms or start_ms, end_ms)

    logged_ids = {job.app_id for job in jobs}
    for app_id, application in yarn.applications.items():
        if app_id in logged_ids:
            continue
        app_type = (application.app_type or "").upper()
        start_ms, end_ms = yarn.get_lifetime(app_id)
        if app_type and app_type not in _TYPES_WITH_JOB_LOGS:
            # No label marks its start or end, and a session can be idle for hours.
            yield from ((app_id, span) for span in yarn.get_worker_spans(app_id))
        elif start_ms < end_ms:
            lead_ms = 0 if app_type == "MAPREDUCE" else _MAX_DRIVER_LEAD_MS
            yield app_id, (start_ms - lead_ms, end_ms)


def _extend_to_lifetime(job: Job, yarn: YarnApplicationIndex) -> Span:
    """Return the span of `job`, including the startup and shutdown of its application's master."""
    if job.app_id not in yarn.applications:
        return job.start_ms, job.end_ms
    start_ms, end_ms = yarn.get_lifetime(job.app_id)
    return (
        min(job.start_ms, max(start_ms, job.start_ms - MAX_PAUSE_MS)),
        max(job.end_ms, min(end_ms, job.end_ms + MAX_PAUSE_MS)),
    )
