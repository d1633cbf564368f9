"""What a log line shows about whether its writer is the active ResourceManager.

Only the active ResourceManager's log lists every application, so only its silence is evidence
that nothing runs. A standby, a NodeManager and a client log none of the ACTIVE lines.
"""

import re
from enum import Enum, auto


class Activity(Enum):
    """The writer's state at a line."""

    ACTIVE = auto()  # and was, since the previous line that showed a state
    ACTIVATED = auto()  # from this line on
    STOPPED = auto()  # it became standby or shut down at this line
    STARTING = auto()  # if it was active before, it died at an unknown time

    @property
    def is_active(self) -> bool:
        """Whether the writer is the active ResourceManager after the line."""
        return self in (Activity.ACTIVE, Activity.ACTIVATED)


_ACTIVE_LINE = re.compile(
    r"container_\w{1,100} Container Transitioned from"
    r"|app(?:lication|attempt)_\w{1,100} State change from"
    r"| Node Transitioned from|Allocated new applicationId"
)
_LIFECYCLE = {
    "Transitioned to active state": Activity.ACTIVATED,
    "Transitioning to standby state": Activity.STOPPED,
    "Transitioned to standby state": Activity.STOPPED,
    "SHUTDOWN_MSG": Activity.STOPPED,
    "STARTUP_MSG": Activity.STARTING,
    "registered UNIX signal handlers": Activity.STARTING,
    "Transitioning to active state": Activity.STARTING,
}
# The message must follow the logger's name: a failed application's diagnostics can quote it.
_LIFECYCLE_LINE = re.compile(
    r"ResourceManager(?:[:\]]| [-(\[:])(?:[^=]{0,100}?\s)??(" + "|".join(_LIFECYCLE) + ")"
    r"|(Transition(?:ed|ing) to (?:active|standby) state)\W*$"
)


def detect_activity(line: str) -> Activity | None:
    """Return what `line` shows about its writer, or None if it shows nothing."""
    if _ACTIVE_LINE.search(line):
        return Activity.ACTIVE
    match = _LIFECYCLE_LINE.search(line)
    return _LIFECYCLE[match[1] or match[2]] if match else None
