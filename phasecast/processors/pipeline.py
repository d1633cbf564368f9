"""Runs the topology in one process, for `replay`, `train` and `evaluate`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain, islice

from phasecast.models.bundle import Bundle
from phasecast.processors.base import Output, resolve_outputs
from phasecast.processors.topology import TOPOLOGY
from phasecast.processors.window import WindowProcessor
from phasecast.schemas.metrics import Metric, group_by_cluster
from phasecast.schemas.settings import Settings

_BATCH_SIZE = 64


class BatchWindowProcessor(WindowProcessor):
    """Builds windows of `window_ms` from batches that are already in event-time order.

    Each batch counts as 1 ms of arrival time, so a source is idle after two batches without it.
    """

    def __init__(self, window_ms: int) -> None:
        super().__init__(window_ms, idle_timeout_ms=2)

    def process_batches(self, batches: Iterable[Sequence[Metric]], now_ms: int) -> Iterator[Output]:
        """Process `batches`, the first of which counts as arriving at `now_ms`."""
        for arrival_ms, batch in enumerate(batches, now_ms):
            for messages in group_by_cluster(batch):
                yield from self.process_messages(messages, arrival_ms)


def run_inference(
    outputs: Iterable[Output], bundle: Bundle, settings: Settings
) -> Iterator[Output]:
    """Follow each of the window processor's outputs with everything derived from it.

    Args:
        outputs: The window processor's outputs.
        bundle: The models.
        settings: The processors' settings.
    """
    processors = [
        (node.input_type, node.create_processor(bundle, settings))
        for node in TOPOLOGY
        if node.input_type is not Metric
    ]

    def derive_outputs(inputs: Sequence[Output]) -> list[list[Output]]:
        """Return each of `inputs` with what is derived from it. Each stage is one batch."""
        pending = [
            [
                pending_output
                for input_type, processor in processors
                if isinstance(message, input_type)
                for pending_output in processor.submit_messages([message], 0)
            ]
            for message in inputs
        ]
        children = list(map(resolve_outputs, pending))
        subtrees = iter(derive_outputs(list(chain(*children))) if any(children) else ())
        return [
            [message, *chain(*islice(subtrees, len(each)))]
            for message, each in zip(inputs, children, strict=True)
        ]

    batches = batched(outputs, _BATCH_SIZE, strict=False)
    return (output for batch in batches for output in chain(*derive_outputs(batch)))
