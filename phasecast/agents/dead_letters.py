"""Dead letters, as every consumer builds them."""

from phasecast.schemas.results import DeadLetter
from phasecast.schemas.serialization import DecodeFailure

UNKNOWN_CLUSTER = "unknown"
_EXCERPT_BYTES = 2000


def build_dead_letter(
    cluster: str,
    topic: str,
    partition: int,
    offset: int,
    id_suffix: str,
    failure: DecodeFailure,
    cause: str = "invalid",
) -> DeadLetter:
    """Build a dead letter whose id is the same whenever the record is processed.

    Args:
        cluster: The cluster that the record belongs to, or `UNKNOWN_CLUSTER`.
        topic: The record's topic.
        partition: The record's partition.
        offset: The record's offset.
        id_suffix: Distinguishes the dead letters of one record.
        failure: The rejected value and the reason.
        cause: One word that classifies the reason.
    """
    return DeadLetter(
        cluster=cluster,
        id=f"{topic}/{partition}/{offset}/{id_suffix}",
        cause=cause,
        reason=failure.reason,
        topic=topic,
        partition=partition,
        offset=offset,
        value=failure.value[:_EXCERPT_BYTES].decode(errors="replace") or None,
    )
