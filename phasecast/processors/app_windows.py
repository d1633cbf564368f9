"""A window's application aggregates, as messages that stay under the size limit."""

from collections.abc import Iterable

from phasecast.schemas.applications import AppAggregate, AppWindow
from phasecast.schemas.results import build_result_id
from phasecast.schemas.serialization import MAX_MESSAGE_BYTES, encode_json

_MAX_CHUNK_BYTES = MAX_MESSAGE_BYTES // 2


def build_app_windows(
    cluster: str, span_ms: tuple[int, int], aggregates: Iterable[AppAggregate]
) -> list[AppWindow]:
    """Split `cluster`'s `aggregates` for the window `span_ms` into messages, if there are any."""
    start_ms, end_ms = span_ms
    chunks: list[list[AppAggregate]] = []
    free_bytes = 0
    for aggregate in aggregates:
        if (size := len(encode_json(aggregate)) + 1) > free_bytes:
            chunks.append([])
            free_bytes = _MAX_CHUNK_BYTES
        chunks[-1].append(aggregate)
        free_bytes -= size
    return [
        AppWindow(
            cluster=cluster,
            id=f"{build_result_id(cluster, 'app_window', end_ms)}/{index}",
            start_ms=start_ms,
            end_ms=end_ms,
            chunk_index=index,
            apps=tuple(chunk),
        )
        for index, chunk in enumerate(chunks)
    ]
