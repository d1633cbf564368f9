"""Untrained baselines that use only what YARN says of a cluster's applications."""

from collections.abc import Sequence

import numpy as np

from phasecast.features.label_rules import PhaseState
from phasecast.features.yarn_phases import EXECUTOR_STARTUP_MS
from phasecast.schemas.features import Features
from phasecast.schemas.labels import ENTRY_TRANSITIONS, TAG_INDEX, Tag
from phasecast.schemas.results import Window
from phasecast.training.scoring import Flags, Labels


def flag_application_events(windows: Sequence[Window]) -> Flags:
    """Return whether an application started or finished in each of `windows`."""
    return np.array([bool(w.features.apps_started or w.features.apps_finished) for w in windows])


def predict_from_yarn(windows: Sequence[Window]) -> Labels:
    """Label consecutive `windows` from their applications' types, workers and progress."""
    state, labels = PhaseState(), []
    for window in windows:
        features = window.features
        workers = _count_workers_by_phase(features)
        boundary = None if any(workers.values()) else _select_boundary(features, state.phase)
        is_live = bool(features.mapreduce_apps or features.spark_apps)
        label = state.select_label(boundary, workers, is_live, window.end_ms)
        labels.append(Tag.UNKNOWN if features.running_containers is None else label)
    return np.array([TAG_INDEX[label] for label in labels])


def _count_workers_by_phase(features: Features) -> dict[Tag, int]:
    workers = (
        features.map_workers,
        features.shuffle_workers,
        features.reduce_workers,
        features.spark_task_workers,
    )
    return {
        phase: round(count or 0) for phase, count in zip(ENTRY_TRANSITIONS, workers, strict=False)
    }


def _select_boundary(features: Features, phase: Tag | None) -> Tag | None:
    if features.spark_apps and 1000 * (features.spark_working_s or 0) <= EXECUTOR_STARTUP_MS:
        return Tag.SPJSTART
    if features.mapreduce_apps and not features.mapreduce_peak_workers:
        return Tag.HDJSTART
    if features.apps_finished:
        return Tag.SPJEND if phase == Tag.SPSTAGE else Tag.HDJEND
    return None
