"""The base classes of the stream processors."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from phasecast.processors.keyed_state import ClusterState, KeyedStateStore, SequenceState
from phasecast.processors.snapshots import Columns, SnapshotSchema
from phasecast.schemas.metrics import Message
from phasecast.schemas.results import Result


class RejectedRecord(NamedTuple):
    """An input that a processor cannot use. A worker publishes it as a dead letter.

    Attributes:
        message: The input.
        cause: One word, used as the `outcome` label of the input counter.
        reason: The explanation for the user.
    """

    message: Message
    cause: str
    reason: str


Output = Message | RejectedRecord
PendingOutput = Output | Callable[[], Sequence[Output]]  # a function completes deferred work


def resolve_outputs(pending_outputs: Iterable[PendingOutput]) -> list[Output]:
    """Replace each function in `pending_outputs` with its results."""
    outputs: list[Output] = []
    for pending in pending_outputs:
        outputs += pending() if callable(pending) else (pending,)
    return outputs


class Processor[InputT: Message, StateT: ClusterState](ABC):
    """Stream logic whose outputs and state depend only on its inputs and their arrival times.

    Args:
        snapshot_schema: How the state is stored and migrated.

    Attributes:
        counts: The number of inputs with each outcome, since the caller last cleared it.
    """

    def __init__(self, snapshot_schema: SnapshotSchema[StateT]) -> None:
        self.counts: Counter[str] = Counter()
        self._snapshot_schema = snapshot_schema
        self._store: KeyedStateStore[StateT] = KeyedStateStore()

    @abstractmethod
    def submit_messages(self, messages: Sequence[InputT], arrival_ms: int) -> list[PendingOutput]:
        """Process one Kafka record, but defer the work that is cheaper for many records at once.

        More records may be submitted before the outputs are resolved, which changes none of them.
        They must be resolved in order, and before the next snapshot.

        Args:
            messages: The record's messages: at least one, all of the same cluster.
            arrival_ms: The record's Kafka timestamp.
        """

    def process_messages(self, messages: Sequence[InputT], arrival_ms: int) -> list[Output]:
        """Submit `messages`, received at `arrival_ms`, and resolve their outputs."""
        return resolve_outputs(self.submit_messages(messages, arrival_ms))

    def snapshot_state(self) -> bytes:
        """Serialize the state of every cluster."""
        return self._snapshot_schema.encode_store(self._store)

    def restore_state(self, snapshot: bytes) -> None:
        """Replace the state with `snapshot`, from this release or an earlier one.

        Raises:
            StateRestoreError: The snapshot is invalid. The state is left unchanged.
            PhasecastError: The snapshot is from a later release.
        """
        self._store = self._snapshot_schema.decode_store(snapshot, self._adapt_state)

    @abstractmethod
    def _adapt_state(self, state: StateT, stored_columns: Columns) -> None:
        """Fit a restored `state`, packed as `stored_columns`, to this code and these settings."""


class SequenceProcessor[InputT: Result, StateT: SequenceState](Processor[InputT, StateT]):
    """A processor of per-window results. It drops duplicates, and resets its state after a gap."""

    def submit_messages(self, messages: Sequence[InputT], arrival_ms: int) -> list[PendingOutput]:
        """Submit those `messages`, received at `arrival_ms`, that are not duplicates."""
        outputs: list[PendingOutput] = []
        state_type = self._snapshot_schema.state_type
        for result in messages:
            if state := self._store.get_or_reset_state(result, arrival_ms, state_type):
                outputs.append(self._submit_result(result, state))
            else:
                self.counts["repeated"] += 1
        return outputs

    @abstractmethod
    def _submit_result(self, result: InputT, state: StateT) -> Callable[[], Sequence[Output]]:
        """Submit a cluster's next `result`, and return the function that updates its `state`."""
