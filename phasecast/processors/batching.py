"""Array code that runs once for many windows. For one small window, its overhead dominates."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial

_MAX_BATCH_SIZE = 256  # so that a batch's arrays stay in the processor's cache


class BatchFunction[ArgumentT, ResultT]:
    """Collects arguments, and computes all their results when the first one is needed.

    Args:
        compute_results: Maps arguments to results, in order. No result may depend on another
            argument, even in its rounding, since batches differ between runs.
        max_size: A batch takes no more arguments once their sizes add up to this.
    """

    def __init__(
        self,
        compute_results: Callable[[list[ArgumentT]], Sequence[ResultT]],
        max_size: int = _MAX_BATCH_SIZE,
    ) -> None:
        self._compute_results, self._max_size = compute_results, max_size
        self._batch = _Batch(compute_results)

    def submit(self, argument: ArgumentT, size: int = 1) -> Callable[[], ResultT]:
        """Add `argument`, of `size`, to a batch, and return the function that gets its result."""
        if (batch := self._batch).size >= self._max_size or batch.is_closed:
            batch = self._batch = _Batch(self._compute_results)
        batch.arguments.append(argument)
        batch.size += size
        return partial(batch.get_result, len(batch.arguments) - 1)


class _Batch[ArgumentT, ResultT]:
    def __init__(self, compute_results: Callable[[list[ArgumentT]], Sequence[ResultT]]) -> None:
        self.arguments: list[ArgumentT] = []
        self.size, self.is_closed = 0, False
        self._compute_results = compute_results

    def get_result(self, index: int) -> ResultT:
        """If the batch fails, each argument is computed alone, so only a faulty one raises."""
        if results := self._results:
            return results[index]
        return self._compute_results([self.arguments[index]])[0]

    @cached_property
    def _results(self) -> Sequence[ResultT]:
        self.is_closed = True
        with suppress(Exception):
            return self._compute_results(self.arguments)
        return ()
