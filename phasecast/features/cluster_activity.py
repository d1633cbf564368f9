"""What a cluster's applications did together in one window."""

from collections import Counter
from collections.abc import Sequence
from heapq import nlargest
from typing import NamedTuple

from phasecast.features.label_rules import START_TAGS, find_dominant_phase, is_boundary_visible
from phasecast.schemas.applications import AppAggregate
from phasecast.schemas.labels import Tag
from phasecast.schemas.metrics import MAX_COUNT
from phasecast.schemas.results import MAX_NAMED_APPS, AppReference, ClusterActivity, Outlook


class AppStep(NamedTuple):
    """An application's `aggregate` and `outlook`, and its previous window's boundary and phase."""

    aggregate: AppAggregate
    outlook: Outlook | None
    previous_boundary: Tag | None
    previous_phase: Tag | None

    @property
    def is_new_boundary(self) -> bool:
        """Whether its start or its end begins in this window."""
        return self.aggregate.activity.boundary not in (None, self.previous_boundary)


def compute_cluster_activity(
    steps: Sequence[AppStep], hidden_worker_count: int, window_ms: int, has_reports: bool
) -> ClusterActivity:
    """Combine the applications of one window.

    Args:
        steps: Every application in the window.
        hidden_worker_count: The workers of applications that YARN does not list.
        window_ms: The window's length.
        has_reports: Whether the cluster's masters have recently reported tasks.
    """
    task_ms: Counter[Tag] = Counter()
    reported_weight, unreported_weight, working_count = 0.0, float(hidden_worker_count), 0
    for step in steps:
        activity, containers = step.aggregate.activity, step.aggregate.containers
        worker_count = 1 if containers is None else max(containers - 1, 0)
        if activity.basis == "observed" and activity.task_ms:
            task_ms.update(activity.task_ms)
            reported_weight += max(worker_count, sum(activity.task_ms.values()) / window_ms)
        elif activity.task_ms or (activity.reason and not step.aggregate.final):
            unreported_weight += worker_count
        working_count += bool(activity.task_ms)

    def is_visible(step: AppStep) -> bool:
        other_count = working_count - bool(step.aggregate.activity.task_ms)
        return is_boundary_visible(other_count, step.is_new_boundary)

    marking = [step for step in steps if step.aggregate.activity.boundary and is_visible(step)]
    boundary = (
        max(marking, key=_get_boundary_priority).aggregate.activity.boundary if marking else None
    )
    total_weight = reported_weight + unreported_weight
    observed_share = reported_weight / total_weight if total_weight else 1
    has_phases = any(not step.aggregate.activity.reason for step in steps)
    phase = find_dominant_phase(task_ms)
    causes = marking or _find_phase_causes(steps, phase)
    lead = phase and max(steps, key=lambda step: step.aggregate.activity.task_ms.get(phase, 0))
    return ClusterActivity(
        observed_share=round(observed_share, 4) if has_reports and has_phases else 0,
        boundary=boundary,
        task_ms={phase: min(total_ms, MAX_COUNT) for phase, total_ms in task_ms.items()},
        is_live=any(_is_running(step.aggregate) for step in steps),
        outlook=lead.outlook if lead else None,
        apps=tuple(
            AppReference(step.aggregate.app, step.aggregate.name, step.aggregate.user)
            for step in causes[:MAX_NAMED_APPS]
        ),
    )


def _get_boundary_priority(step: AppStep) -> tuple[bool, int]:
    """A start overrides an end, and a later application overrides an earlier one."""
    return step.aggregate.activity.boundary in START_TAGS, step.aggregate.started_ms


def _is_running(app: AppAggregate) -> bool:
    return app.activity.is_live or not app.final


def _find_phase_causes(steps: Sequence[AppStep], phase: Tag | None) -> list[AppStep]:
    """Find the applications whose own phase changed, or else those that run the most of `phase`."""

    def get_task_ms(step: AppStep) -> int:
        return step.aggregate.activity.task_ms.get(phase, 0) if phase else 0

    changed = [
        step
        for step in steps
        if step.is_new_boundary
        or find_dominant_phase(step.aggregate.activity.task_ms) != step.previous_phase
    ]
    return nlargest(MAX_NAMED_APPS, changed or filter(get_task_ms, steps), key=get_task_ms)
