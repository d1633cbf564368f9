"""The observed labels of a sequence of windows."""

from collections.abc import Sequence

from phasecast.features.label_rules import PhaseState
from phasecast.processors.observed import observe_label
from phasecast.schemas.labels import Tag
from phasecast.schemas.results import Window

_MIN_TRUTH_SHARE = 0.9  # of the working containers, for an observed label to count as true


def list_observed_labels(windows: Sequence[Window]) -> list[Tag | None]:
    """List the label that a worker observes in each of `windows`, or None where it infers one."""
    state, labels = PhaseState(), []
    for window in windows:
        labels.append(observe_label(window, state))
        if labels[-1] is None:
            state = PhaseState(None if window.activity else Tag.IDLE)
    return labels


def compute_observed_truth(windows: Sequence[Window]) -> list[Tag]:
    """Label `windows` from task reports alone. A window that they do not describe is UNKNOWN."""
    return list(map(_select_true_label, windows, list_observed_labels(windows), strict=True))


def _select_true_label(window: Window, observed_label: Tag | None) -> Tag:
    if not window.activity:
        return Tag.IDLE if window.features.running_containers == 0 else Tag.UNKNOWN
    is_reliable = window.activity.observed_share >= _MIN_TRUTH_SHARE
    return observed_label if observed_label and is_reliable else Tag.UNKNOWN
