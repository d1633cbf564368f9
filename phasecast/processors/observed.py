"""A cluster's observed label, which the label processor publishes and a cluster is trained on."""

from phasecast.features.label_rules import PhaseState
from phasecast.processors.evidence import check_observed_idle
from phasecast.schemas.labels import Tag
from phasecast.schemas.results import ClusterActivity, Window

_MIN_OBSERVED_SHARE = 0.5  # exclusive


def observe_label(window: Window, state: PhaseState) -> Tag | None:
    """Advance `state` and label `window`, if most of what runs in it reports its tasks."""
    if not (activity := window.activity) or activity.observed_share <= _MIN_OBSERVED_SHARE:
        return None
    label = state.select_label(activity.boundary, activity.task_ms, activity.is_live, window.end_ms)
    return None if label == Tag.IDLE and check_observed_idle(window.features) else label


def compute_phase_shares(activity: ClusterActivity) -> dict[Tag, float]:
    """Compute each phase's share of the task time in `activity`."""
    total_ms = sum(activity.task_ms.values())
    return {phase: round(ms / total_ms, 4) for phase, ms in activity.task_ms.items() if ms}
