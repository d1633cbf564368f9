"""The forecaster's inputs from task reports. Bundles depend on their order and definitions."""

from collections.abc import Mapping
from math import log1p

from phasecast.schemas.labels import ENTRY_TRANSITIONS, Tag
from phasecast.schemas.results import Outlook

_REMAINING_LIMITS_S = (3, 8, 15, 25, 50)
_OUTLOOK_INPUT_COUNT = 10 + len(_REMAINING_LIMITS_S)
TASK_INPUT_COUNT = 1 + len(ENTRY_TRANSITIONS) + _OUTLOOK_INPUT_COUNT


def encode_tasks(phase_shares: Mapping[Tag, float] | None, outlook: Outlook | None) -> list[float]:
    """Encode an observed label's `phase_shares` and `outlook`. An inferred one gives zeros."""
    shares = [(phase_shares or {}).get(phase, 0) for phase in ENTRY_TRANSITIONS]
    return [phase_shares is not None, *shares, *_encode_outlook(outlook)]


def _encode_outlook(outlook: Outlook | None) -> list[float]:
    if not outlook:
        return [0] * _OUTLOOK_INPUT_COUNT
    remaining_s = outlook.remaining_s
    return [
        1,
        2 * outlook.done_share - 1,
        min(log1p(outlook.elapsed_s), 5) - 2.5,
        min(log1p(outlook.remaining_waves), 3) - 1,
        outlook.remaining_waves <= 1,
        outlook.pending_stages > 0,
        outlook.pending_stages > 1,
        outlook.writes_output,
        remaining_s is not None,
        0 if remaining_s is None else min(log1p(remaining_s), 5) - 2.5,
        *(remaining_s is not None and remaining_s < limit_s for limit_s in _REMAINING_LIMITS_S),
    ]
