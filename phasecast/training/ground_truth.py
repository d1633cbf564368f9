"""The true label of each window, derived from job logs and never from the models' inputs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from phasecast.features.label_rules import PhaseState, is_boundary_visible
from phasecast.schemas.labels import ENTRY_TRANSITIONS, MAX_PAUSE_MS, Tag
from phasecast.training.jobs import Job, Spans

_PHASES = tuple(ENTRY_TRANSITIONS)


def compute_true_labels(jobs: Sequence[Job], windows: Spans) -> list[Tag]:
    """Label `windows`, which are in time order and may have gaps, from the tasks of `jobs`."""
    task_ms_by_phase = np.array(
        [compute_overlap_ms(_get_task_spans(jobs, phase), windows) for phase in _PHASES]
    )
    has_job = compute_overlap_ms(np.array([(j.start_ms, j.end_ms) for j in jobs]), windows) > 0
    boundaries, state = _label_job_boundaries(jobs, windows), PhaseState()
    rows = zip(task_ms_by_phase.T.tolist(), has_job.tolist(), windows[:, 1].tolist(), strict=True)
    return [
        state.select_label(
            boundaries.get(index), dict(zip(_PHASES, task_ms, strict=True)), is_live, end_ms
        )
        for index, (task_ms, is_live, end_ms) in enumerate(rows)
    ]


def compute_overlap_ms(spans: Spans, windows: Spans) -> NDArray[np.int64]:
    """Return, for each of `windows`, the sum of its overlaps with all `spans`."""
    origin_ms = windows[0, 0]
    spans, windows = spans.reshape(-1, 2).astype(np.int64) - origin_ms, windows - origin_ms

    def sum_elapsed_ms(times_ms: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return, at each window edge, the total time since those of `times_ms` before it."""
        times_ms = np.sort(times_ms)
        earlier_counts = np.searchsorted(times_ms, windows)
        prefix_sums = np.concatenate(([0], times_ms.cumsum()))
        elapsed_ms: NDArray[np.int64] = earlier_counts * windows - prefix_sums[earlier_counts]
        return elapsed_ms

    cumulative_ms: NDArray[np.int64] = sum_elapsed_ms(spans[:, 0]) - sum_elapsed_ms(spans[:, 1])
    return np.diff(cumulative_ms)[:, 0]


def _label_job_boundaries(jobs: Sequence[Job], windows: Spans) -> dict[int, Tag]:
    """Return the job start and job end labels by window index. A start overrides an end."""
    working_counts = np.zeros(len(windows), dtype=int)
    for job in jobs:
        if overlapped := _find_overlapped_windows(windows, job.start_ms, job.end_ms):
            working_counts[overlapped] += (
                compute_overlap_ms(job.all_task_spans, windows[overlapped]) > 0
            )
    starts: dict[int, Tag] = {}
    ends: dict[int, Tag] = {}
    for job in jobs:
        if not len(tasks := job.all_task_spans):
            continue
        first_task_ms, last_task_ms = int(tasks.min()), int(tasks.max())
        for labels, tag, start_ms, end_ms in (
            (starts, job.start_tag, max(job.start_ms, first_task_ms - MAX_PAUSE_MS), first_task_ms),
            (ends, job.end_tag, last_task_ms, min(job.end_ms, last_task_ms + MAX_PAUSE_MS)),
        ):
            if indices := _find_overlapped_windows(windows, start_ms, end_ms):
                is_working = compute_overlap_ms(tasks, windows[indices]) > 0
                other_counts = (working_counts[indices] - is_working).tolist()
                labels |= {
                    index: tag
                    for index, other_count in zip(indices, other_counts, strict=True)
                    if is_boundary_visible(other_count, index == indices.start)
                }
    return ends | starts


def _find_overlapped_windows(windows: Spans, start_ms: int, end_ms: int) -> range:
    return range(np.searchsorted(windows[:, 1], start_ms), np.searchsorted(windows[:, 0], end_ms))


def _get_task_spans(jobs: Sequence[Job], phase: Tag) -> Spans:
    empty = np.zeros((0, 2), dtype=np.int64)
    return np.concatenate([empty, *(job.task_spans.get(phase, empty) for job in jobs)])
