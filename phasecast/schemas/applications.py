"""The per-application aggregates that the window processor sends to the application processor."""

from msgspec import Struct

from phasecast.schemas.labels import Basis, Tag
from phasecast.schemas.metrics import AppOutcome, Count, Millis, Name, Percent
from phasecast.schemas.results import Result
from phasecast.schemas.runs import RunSample


class AppActivity(Struct, kw_only=True, frozen=True, gc=False, omit_defaults=True):
    """What one application did in one window.

    Attributes:
        basis: Whether task reports show it, or YARN's data implies it.
        boundary: Its job start or job end, if that marks the window.
        task_ms: Its estimated task time in each phase.
        is_live: False if it is known to have been idle for long, or to have ended earlier.
        reason: Why its activity is not known, if it is not.
    """

    basis: Basis = "inferred"
    boundary: Tag | None = None
    task_ms: dict[Tag, Count] = {}
    is_live: bool = True
    reason: str | None = None


class AppAggregate(Struct, kw_only=True, frozen=True, gc=False, omit_defaults=True):
    """One application in one window. The other fields are as in `Application`.

    Attributes:
        started_ms: When it started, or else when it was first seen.
        activity: What it did.
        unavailable: Why its master gave no report at the latest attempt, or `stale` if it gave
            one, but too long ago.
        sample: Its stages, if the window has news of them.
        ended_ms: In its last window, when it ended, unless its data stopped first.
    """

    app: Name
    name: Name | None = None
    user: Name | None = None
    queue: Name | None = None
    app_type: Name | None = None
    started_ms: Millis
    activity: AppActivity
    progress_pct: Percent | None = None
    containers: Count | None = None
    unavailable: str | None = None
    final: bool = False
    outcome: AppOutcome | None = None
    sample: RunSample | None = None
    ended_ms: Millis | None = None


class AppWindow(Result, tag="app_window", kw_only=True, frozen=True):
    """Some of one window's `apps`. `chunk_index` numbers the window's messages from 0."""

    chunk_index: Count
    apps: tuple[AppAggregate, ...]
