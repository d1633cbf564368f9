"""The ResourceManager's list of live applications, reduced to fit in one message."""

import re
from collections.abc import Sequence

from msgspec import Struct

from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import AppOutcome, AppStatus, Name
from phasecast.schemas.serialization import encode_json

OUTCOMES: dict[str | None, AppOutcome] = {  # by YARN's final status, or MapReduce's job state
    "SUCCEEDED": "succeeded",
    "FAILED": "failed",
    "KILLED": "failed",
}
MAX_LISTED_APPS = 4_000
MAX_ENDED_APPS = 250  # in one poll
MAX_LIST_BYTES = 900_000  # leaves room for the rest of a gauges message under 1 MB
# (name, user and queue) in characters. The first pair with which the list fits is used.
_LENGTH_LIMITS = ((255, 255), (128, 64), (64, 64), (32, 32), (16, 16), (0, 16), (0, 0))
# Hive names a MapReduce job with the text of its query, followed by the stage.
_HIVE_STAGE = re.compile(r"\(Stage-\d{1,9}\)$")


class ListedApp(Struct, rename="camel", gc=False):
    """An entry of `/ws/v1/cluster/apps`, with YARN's field names."""

    id: Name
    state: str | None = None
    final_status: str | None = None
    application_type: str | None = None
    started_time: int | None = None
    progress: float | None = None
    running_containers: int | None = None
    name: str | None = None
    user: str | None = None
    queue: str | None = None


def build_app_statuses(apps: Sequence[ListedApp]) -> tuple[AppStatus, ...]:
    """Convert `apps`, truncating their text to fit `MAX_LIST_BYTES`. Raise if they cannot fit."""
    if len(apps) > MAX_LISTED_APPS:
        raise PhasecastError(f"YARN lists {len(apps):,} applications, over {MAX_LISTED_APPS:,}")
    for limits in _LENGTH_LIMITS:
        statuses = tuple(_build_app_status(app, *limits) for app in apps)
        if len(encode_json(statuses)) <= MAX_LIST_BYTES:
            return statuses
    raise PhasecastError(f"the applications' ids and types take over {MAX_LIST_BYTES:,} bytes")


def truncate_text(text: str | None, max_length: int = 255) -> str | None:
    """Get the first `max_length` characters of `text`, or None if there are none."""
    return (text or "")[:max_length] or None


def drop_negative(value: int | None) -> int | None:
    """Replace a negative `value` with None: YARN reports -1 if unknown, and gauges can drift."""
    return None if value is None or value < 0 else value


def _build_app_status(app: ListedApp, name_length: int, owner_length: int) -> AppStatus:
    # Without view rights on an application, YARN leaves its start time and containers at 0.
    started_ms = drop_negative(app.started_time) or None
    containers = drop_negative(app.running_containers)
    hive_stage = _HIVE_STAGE.search(app.name or "")
    return AppStatus(
        app=app.id,
        app_type=truncate_text(app.application_type),
        started_ms=started_ms,
        progress_pct=app.progress if 0 <= (app.progress or 0) <= 100 else None,
        containers=containers if started_ms else containers or None,
        name=truncate_text(f"Hive query {hive_stage[0]}" if hive_stage else app.name, name_length),
        user=truncate_text(app.user, owner_length),
        queue=truncate_text(app.queue, owner_length),
    )
