"""The interface between a collector's input and the runner."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from phasecast.schemas.metrics import Message


class Source(Protocol):
    """An input of a collector. Subclass it to inherit the defaults, and implement `poll`.

    The runner calls `start`, then `poll` once or at every interval, and finally `close`.

    Attributes:
        poll_interval_s: The time between polls, or None for a bounded source, polled once.
        poll_lead_s: How long each poll precedes a multiple of `poll_interval_s` on the clock.
        identity: What distinguishes the source's position file, beginning with its kind. None
            stores no positions. The file name hashes the tuple's `repr`, so it must not change.
        topic: The destination, without the prefix. None is the first metric topic.
        is_history: Whether the source yields one cluster's past metrics in event-time order,
            which are then checked against that cluster's stream before they are sent.
        has_peers: Whether such history is only part of its cluster's input, so that other
            collectors may be sending the same period at the same time.
        sends_single_samples: Whether a batch is usually one host sample, too small to compress.
    """

    poll_interval_s: float | None = None
    poll_lead_s: float = 0
    identity: tuple[object, ...] | None = None
    topic: str | None = None
    is_history: bool = False
    has_peers: bool = False
    sends_single_samples: bool = False

    def start(self, positions: Mapping[str, int]) -> None:
        """Open the input, to resume after the stored `positions`. They are empty at first."""
        return

    def poll(self) -> Iterator[Sequence[Message]]:
        """Yield batches of the messages that have become available since the last poll."""
        ...

    def get_positions(self) -> Mapping[str, int]:
        """Get the positions to store once every batch yielded so far has been delivered."""
        return {}

    def close(self) -> None:
        """Release the input."""
        return
