"""Messages as bytes: one JSON object, or an array of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from phasecast.schemas.metrics import Message

MAX_MESSAGE_BYTES = 1_000_000
_MAX_REASON_LENGTH = 300

encode_json = msgspec.json.Encoder().encode


class DecodeFailure(NamedTuple):
    """A `value` that is not a valid message, and the `reason`."""

    value: bytes
    reason: str


class MessageDecoder[MessageT: Message]:
    """Decodes records that hold `message_type`, which may be a union.

    Attributes:
        decode_strict: Decodes a message or a list of them, and raises on any invalid one.
    """

    def __init__(self, message_type: Any) -> None:
        self._decode_message = msgspec.json.Decoder(message_type).decode
        self.decode_strict = msgspec.json.Decoder(message_type | list[message_type]).decode

    def decode(self, value: bytes | None) -> tuple[Sequence[MessageT], Sequence[DecodeFailure]]:
        """Decode a record's `value`. An invalid element of an array does not affect the others."""
        if not value:
            return (), [DecodeFailure(b"", "the message is empty")]
        if len(value) > MAX_MESSAGE_BYTES:
            reason = f"the message has {len(value):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}"
            return (), [DecodeFailure(value, reason)]
        try:
            decoded = self.decode_strict(value)
            return decoded if type(decoded) is list else (decoded,), ()
        except (ValueError, RecursionError) as error:
            record_failure = DecodeFailure(value, _describe_error(error))
        try:
            elements = msgspec.json.decode(value, type=list[msgspec.Raw])
        except ValueError, RecursionError:
            return (), [record_failure]
        messages, failures = [], []
        for element in elements:
            try:
                messages.append(self._decode_message(element))
            except (ValueError, RecursionError) as error:
                failures.append(DecodeFailure(bytes(element), _describe_error(error)))
        return messages, failures


def _describe_error(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the message is nested too deeply"
    is_version_error = str(error).endswith(".v`")  # msgspec gives the path only in its message
    return f"{'unknown version: ' if is_version_error else ''}{error}"[:_MAX_REASON_LENGTH]
