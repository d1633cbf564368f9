"""The stream topology: the one definition that the worker, `replay`, `train` and `doctor` read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args

from phasecast.models.bundle import Bundle
from phasecast.processors.application import ApplicationProcessor
from phasecast.processors.base import Processor
from phasecast.processors.forecast import ForecastProcessor
from phasecast.processors.label import LabelProcessor
from phasecast.processors.window import WindowProcessor
from phasecast.schemas.applications import AppWindow
from phasecast.schemas.metrics import Message, Metric
from phasecast.schemas.results import Application, Change, DeadLetter, Forecast, Label, Window
from phasecast.schemas.runs import RunProfile
from phasecast.schemas.settings import Settings
from phasecast.schemas.topics import get_checkpoint_topic, get_topic


@dataclass(frozen=True)
class ProcessorNode:
    """One processor, and the messages that connect it to the others.

    Attributes:
        name: The name of its agent, of its checkpoint topic and of its `stage` in metrics.
        input_type: The message type, or union of types, that it consumes.
        output_types: The message types that it produces, besides dead letters.
        create_processor: Builds an instance with empty state.
    """

    name: str
    input_type: Any
    output_types: tuple[type[Message], ...]
    create_processor: Callable[[Bundle, Settings], Processor[Any, Any]]

    def get_input_topics(self, settings: Settings) -> tuple[str, ...]:
        """List the topics that the node consumes. `settings` names the metric topics."""
        if self.input_type is Metric:
            return settings.metric_topics
        return tuple({get_topic(each) for each in get_args(self.input_type) or [self.input_type]})


def get_window_ms(bundle: Bundle, settings: Settings) -> int:
    """Get the window length: `window_s` from `settings`, or else that of `bundle`."""
    return round(settings.window_s * 1000) if settings.window_s else bundle.manifest.window_ms


def _create_window_processor(bundle: Bundle, settings: Settings) -> WindowProcessor:
    return WindowProcessor(get_window_ms(bundle, settings), round(settings.grace_s * 1000))


TOPOLOGY = (
    ProcessorNode("window", Metric, (Window, AppWindow), _create_window_processor),
    ProcessorNode("label", Window, (Change, Label), LabelProcessor),
    ProcessorNode("forecast", Label, (Forecast,), ForecastProcessor),
    ProcessorNode(
        "application",
        AppWindow | RunProfile,
        (Application,),
        lambda _, settings: ApplicationProcessor(settings),
    ),
)


def validate_topology(bundle: Bundle, settings: Settings) -> None:
    """Raise PhasecastError if `settings` are incompatible with `bundle`."""
    for node in TOPOLOGY:
        node.create_processor(bundle, settings)


def get_input_topics(settings: Settings) -> list[str]:
    """List the topics that processors consume, given the metric topics in `settings`."""
    return [topic for node in TOPOLOGY for topic in node.get_input_topics(settings)]


def get_stream_topics(settings: Settings) -> list[str]:
    """List the input topics for `settings` and the checkpoint topics, which are co-partitioned."""
    return [*get_input_topics(settings), *(get_checkpoint_topic(node.name) for node in TOPOLOGY)]


def get_output_topics() -> list[str]:
    """List the topics that processors produce to."""
    output_types = [output_type for node in TOPOLOGY for output_type in node.output_types]
    return [*map(get_topic, output_types), get_topic(DeadLetter)]
