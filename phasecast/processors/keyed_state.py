"""Processor state, keyed by cluster name."""

from collections.abc import Callable

from phasecast.schemas.results import Result
from phasecast.schemas.state import StoredState

STATE_TTL_MS = 24 * 3_600_000
_EVICTION_INTERVAL_MS = 60_000
_MAX_GAP_WINDOWS = 3


class ClusterState(StoredState, kw_only=True):
    """The state of one cluster, whose latest record has the Kafka timestamp `last_arrival_ms`."""

    last_arrival_ms: int = 0


class SequenceState(ClusterState, kw_only=True):
    """The state of a sequence of consecutive windows, the latest of which ends at `end_ms`."""

    end_ms: int = 0


class KeyedStateStore[StateT: ClusterState](StoredState):
    """The state of each cluster that has sent a record within `STATE_TTL_MS`.

    Attributes:
        states: The state by cluster name.
        next_eviction_ms: The arrival time from which expired keys are next evicted.
    """

    states: dict[str, StateT] = {}
    next_eviction_ms: int = 0

    def evict_expired_keys(self, arrival_ms: int, ttl_ms: int = STATE_TTL_MS) -> dict[str, StateT]:
        """Remove and return the states older than `ttl_ms` at `arrival_ms`, once per interval."""
        if arrival_ms < self.next_eviction_ms:
            return {}
        self.next_eviction_ms = arrival_ms + _EVICTION_INTERVAL_MS
        cutoff_ms = arrival_ms - ttl_ms
        expired = [key for key, state in self.states.items() if state.last_arrival_ms < cutoff_ms]
        return {key: self.states.pop(key) for key in expired}

    def get_or_reset_state[SequenceT: SequenceState](
        self: KeyedStateStore[SequenceT],
        result: Result,
        arrival_ms: int,
        create_state: Callable[[], SequenceT],
    ) -> SequenceT | None:
        """Get the state that `result` continues, or None if `result` is a duplicate.

        Args:
            result: A per-window result.
            arrival_ms: Its Kafka timestamp.
            create_state: Called for a new cluster, and after a gap of over three windows.
        """
        state = self.states.get(result.cluster)
        if state and result.end_ms <= state.end_ms:
            return None
        max_gap_ms = _MAX_GAP_WINDOWS * (result.end_ms - result.start_ms)
        if not state or result.start_ms - state.end_ms > max_gap_ms:
            state = self.states[result.cluster] = create_state()
        state.end_ms, state.last_arrival_ms = result.end_ms, arrival_ms
        self.evict_expired_keys(arrival_ms)  # last, so that a delayed result keeps its state
        return state
