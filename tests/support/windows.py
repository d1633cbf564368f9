"""Driving the window processor."""

from phasecast.processors.base import RejectedRecord
from phasecast.schemas.applications import AppWindow
from phasecast.schemas.metrics import ContainerEvent
from phasecast.schemas.results import Window
from tests.support.factories import T0


def process_live(processor, messages, delay_s=0):
    """Each message arrives `delay_s` after its own time. Application aggregates are omitted."""
    return [
        output
        for m in messages
        for output in processor.process_messages([m], m.time_ms + round(delay_s * 1000))
        if not isinstance(output, AppWindow)
    ]


def get_window_ends(outputs):
    return [(output.end_ms - T0) / 1000 for output in outputs if isinstance(output, Window)]


def get_causes(outputs):
    return [output.cause for output in outputs if isinstance(output, RejectedRecord)]


def make_container_event(second, number, event, duration_ms=None):
    names = {"cluster": "c", "app": "app", "container": f"c{number}"}
    return ContainerEvent(**names, time_ms=T0 + second * 1000, event=event, duration_ms=duration_ms)
