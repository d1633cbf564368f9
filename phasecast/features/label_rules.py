"""The rules that turn task times into labels, for the ground truth and for observed labels."""

from collections.abc import Mapping

from phasecast.schemas.labels import ENTRY_TRANSITIONS, MAX_PAUSE_MS, Tag
from phasecast.schemas.state import StoredState

START_TAGS = frozenset((Tag.HDJSTART, Tag.SPJSTART))


def find_dominant_phase(task_ms: Mapping[Tag, int]) -> Tag | None:
    """Find the phase with the most `task_ms`, if any has some. The earlier phase wins a tie."""
    phase = max(ENTRY_TRANSITIONS, key=lambda phase: task_ms.get(phase, 0))
    return phase if task_ms.get(phase) else None


def is_boundary_visible(other_app_count: int, is_first_window: bool) -> bool:
    """Check whether an application's start or end marks a window of its cluster.

    Args:
        other_app_count: How many other applications run tasks in the window.
        is_first_window: Whether the start or end begins in the window.
    """
    return other_app_count == 0 or (other_app_count == 1 and is_first_window)


class PhaseState(StoredState, gc=False):
    """What the next label of an application, or of a cluster, depends on.

    Attributes:
        phase: Its latest phase, or None before its first window.
        active_ms: The end of the latest window in which it ran a task or was starting.
    """

    phase: Tag | None = None
    active_ms: int = 0

    def select_label(
        self, boundary: Tag | None, task_ms: Mapping[Tag, int], is_live: bool, end_ms: int
    ) -> Tag:
        """Advance through one window, and select its label.

        Args:
            boundary: The job start or job end that marks the window, if one does.
            task_ms: The window's task time in each phase.
            is_live: Whether an application runs in the window.
            end_ms: The window's end.
        """
        previous_phase = self.phase
        if phase := find_dominant_phase(task_ms):
            self.phase, self.active_ms = phase, end_ms
        elif not (is_live and end_ms - self.active_ms <= MAX_PAUSE_MS):
            self.phase = Tag.IDLE
        if boundary:
            if boundary in START_TAGS:
                self.phase, self.active_ms = boundary.phase, end_ms
            return boundary
        if phase and previous_phase not in (None, phase):
            return ENTRY_TRANSITIONS[phase]
        return self.phase or Tag.IDLE
