"""JSON Schemas of the messages, generated from their types."""

from functools import reduce
from operator import or_
from typing import Any, get_args

import msgspec

from phasecast.schemas.applications import AppWindow
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import Metric
from phasecast.schemas.results import PUBLISHED
from phasecast.schemas.runs import RunProfile
from phasecast.schemas.spark import LogNotice, SparkRun

MESSAGE_TYPES = {
    str(message_type.__struct_config__.tag): message_type
    for message_type in (*get_args(Metric), *PUBLISHED, AppWindow, RunProfile, LogNotice, SparkRun)
}


def build_json_schema(type_name: str | None = None) -> dict[str, Any]:
    """Build the schema of the messages whose `type` is `type_name`, or of all messages."""
    if type_name and type_name not in MESSAGE_TYPES:
        raise PhasecastError(
            f"unknown message type {type_name!r}", f"choose from {', '.join(MESSAGE_TYPES)}"
        )
    message_type = MESSAGE_TYPES[type_name] if type_name else reduce(or_, MESSAGE_TYPES.values())
    schema = msgspec.json.schema(message_type)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
