"""A window's YARN features."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from statistics import fmean

from phasecast.features.yarn_app import FRAMEWORKS, OTHER_FRAMEWORK, AppState
from phasecast.features.yarn_phases import summarize_phases
from phasecast.features.yarn_state import YarnState
from phasecast.schemas.metrics import ContainerEvent, YarnMetric
from phasecast.schemas.results import SampleStatistics

FeatureValues = dict[str, float | None]

_DURATION_FEATURES = {"started": "start_delay", "finished": "run_time"}  # by container event


def compute_yarn_features(
    state: YarnState, events: Sequence[YarnMetric], start_ms: int, end_ms: int
) -> tuple[FeatureValues, dict[str, SampleStatistics]]:
    """Advance `state` through one window, and compute the window's features and their statistics.

    There are none if YARN's messages give no view of the applications.

    Args:
        state: The cluster's applications at `start_ms`.
        events: The window's YARN messages, in any order.
        start_ms: The window's start.
        end_ms: The window's end.
    """
    events = sorted(events, key=attrgetter("time_ms"))
    counts = state.apply_events(events)
    state.evict_expired_state(start_ms, end_ms)
    gauges, has_log = state.gauges, state.has_current_log(end_ms)
    has_poll = gauges and (gauges.running_containers is not None or gauges.apps is not None)
    if state.has_polls and not (has_poll or has_log):
        return {}, {}

    values: FeatureValues = {
        "unattributed_workers": state.count_unattributed_workers(end_ms),
        "pending_containers": gauges.pending_containers if gauges else None,
        "apps_started": counts["apps_started"],
        "apps_finished": counts["apps_finished"],
        "since_app_finished_s": _compute_elapsed_s(state.app_finished_ms, end_ms),
        "since_worker_started_s": _compute_elapsed_s(state.worker_started_ms, end_ms),
        "since_worker_finished_s": _compute_elapsed_s(state.worker_finished_ms, end_ms),
        **_summarize_frameworks(state, end_ms),
    }
    if gauges and gauges.running_containers is not None:
        values["running_containers"] = gauges.running_containers
    else:
        values["running_containers"] = sum(a.count_containers(end_ms) for a in state.apps.values())

    statistics: dict[str, SampleStatistics] = {}
    if has_log or not gauges:
        container_values, statistics = _summarize_container_events(events, start_ms, end_ms)
        values |= container_values
    elif gauges.containers_allocated_total is not None:
        values["containers_started"] = counts["allocated"]
        values["containers_finished"] = counts["released"]
    return values, statistics


def _summarize_frameworks(state: YarnState, end_ms: int) -> FeatureValues:
    groups: dict[str, list[AppState]] = {
        name: [] for name in (*FRAMEWORKS.values(), OTHER_FRAMEWORK)
    }
    for app in state.apps.values():
        groups[app.get_framework(end_ms)].append(app)
    values: FeatureValues = {}
    for framework, apps in groups.items():
        values[f"{framework}_apps"] = len(apps)
        values[f"{framework}_workers"] = sum(app.worker_count for app in apps)
        if apps and framework != OTHER_FRAMEWORK:
            newest = max(apps, key=attrgetter("started_ms"))
            values[f"{framework}_age_s"] = _compute_elapsed_s(newest.started_ms, end_ms)
            values[f"{framework}_working_s"] = _compute_elapsed_s(newest.first_worker_ms, end_ms)
            values[f"{framework}_peak_workers"] = sum(app.peak_workers for app in apps)
    if apps := groups["mapreduce"]:
        values["mapreduce_progress_pct"] = max(apps, key=attrgetter("worker_count")).progress_pct
    return values | summarize_phases(groups["mapreduce"], groups["spark"], end_ms)


def _summarize_container_events(
    events: Sequence[YarnMetric], start_ms: int, end_ms: int
) -> tuple[FeatureValues, dict[str, SampleStatistics]]:
    values: FeatureValues = {}
    statistics: dict[str, SampleStatistics] = {}
    second_count = max((end_ms - start_ms) // 1000, 1)
    for event_type, duration_name in _DURATION_FEATURES.items():
        matches = [e for e in events if isinstance(e, ContainerEvent) and e.event == event_type]
        values[f"containers_{event_type}"] = len(matches)
        # The samples of a count are the counts in each second, scaled to the window's length.
        per_second = Counter((end_ms - event.time_ms) // 1000 for event in matches).values()
        sum_of_squares = second_count * (
            second_count * sum(count**2 for count in per_second) - len(matches) ** 2
        )
        statistics[f"containers_{event_type}"] = SampleStatistics(
            second_count, max(sum_of_squares, 0) / max(second_count - 1, 1)
        )
        if durations := [event.duration_ms for event in matches if event.duration_ms is not None]:
            mean = fmean(durations)
            variance = sum((value - mean) ** 2 for value in durations) / max(len(durations) - 1, 1)
            values[f"{duration_name}_ms"] = mean
            values[f"{duration_name}_rsd"] = variance**0.5 / mean if mean else 0
            statistics[f"{duration_name}_ms"] = SampleStatistics(len(durations), variance)
    return values, statistics


def _compute_elapsed_s(time_ms: int | None, end_ms: int) -> float | None:
    return None if time_ms is None else (end_ms - time_ms) / 1000
