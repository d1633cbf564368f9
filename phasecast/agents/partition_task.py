"""A processor on one partition: Kafka records in, messages and dead letters out."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from phasecast.agents.dead_letters import UNKNOWN_CLUSTER, build_dead_letter
from phasecast.processors.base import (
    Output,
    PendingOutput,
    Processor,
    RejectedRecord,
    resolve_outputs,
)
from phasecast.schemas.metrics import Message
from phasecast.schemas.results import DeadLetter
from phasecast.schemas.serialization import (
    MAX_MESSAGE_BYTES,
    DecodeFailure,
    MessageDecoder,
    encode_json,
)

log = logging.getLogger(__name__)


class Record(Protocol):
    """The attributes of a Kafka record that a task reads."""

    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...


type _SubmittedRecord = tuple[
    Record, Sequence[Message], Sequence[DecodeFailure], list[PendingOutput]
]


class PartitionTask:
    """Feeds one partition to a processor, exactly once for each offset.

    Args:
        processor: The processor, with this partition's state.
        input_type: The message type, or union of types, in the partition.
        topic: The topic's full name.
        partition: The partition's number.

    Attributes:
        next_offset: The first offset that has not been processed.
    """

    def __init__(
        self, processor: Processor[Any, Any], input_type: Any, topic: str, partition: int
    ) -> None:
        self.processor = processor
        self.topic = topic
        self.partition = partition
        self.next_offset = 0
        self._decoder: MessageDecoder[Message] = MessageDecoder(input_type)

    def process_records(self, records: Iterable[Record]) -> list[Message]:
        """Process those `records` that are at or after `next_offset`, as one batch."""
        outputs: list[Message] = []
        for record, messages, failures, pending_outputs in self._submit_records(records):
            try:
                results = resolve_outputs(pending_outputs)
            except Exception as error:
                results = self._reject_after_error(record, messages, error)
            rejections = [("invalid", failure) for failure in failures]
            for result in results:
                if isinstance(result, RejectedRecord):
                    failure = DecodeFailure(encode_json(result.message), result.reason)
                    rejections.append((result.cause, failure))
                else:
                    outputs.append(result)
            for index, rejection in enumerate(rejections):
                outputs.append(self._reject_input(record, index, *rejection))
        return outputs

    def skip_deleted_records(self, earliest_offset: int) -> list[Message]:
        """Advance to `earliest_offset`, and report the records that retention deleted unread."""
        first_offset, self.next_offset = self.next_offset, earliest_offset
        if not first_offset:  # a new task starts at the earliest offset
            return []
        reason = (
            f"offsets {first_offset} to {earliest_offset - 1} were deleted before they were "
            "processed; increase the topic's retention"
        )
        return [self.report_loss("lost", first_offset, earliest_offset - first_offset, reason)]

    def report_loss(self, cause: str, offset: int, count: int, reason: str) -> DeadLetter:
        """Log and count a loss that concerns the whole partition, and build its dead letter.

        Args:
            cause: The outcome to count it under.
            offset: The offset at which it occurred.
            count: The amount to count.
            reason: The explanation for the user.
        """
        log.error("%s[%d]: %s", self.topic, self.partition, reason)
        self.processor.counts[cause] += count
        failure = DecodeFailure(b"", reason)
        return build_dead_letter(
            UNKNOWN_CLUSTER, self.topic, self.partition, offset, cause, failure, cause
        )

    def _submit_records(self, records: Iterable[Record]) -> list[_SubmittedRecord]:
        """Submit the new `records` to the processor, and return those that have an output."""
        submitted: list[_SubmittedRecord] = []
        submit_messages, decode = self.processor.submit_messages, self._decoder.decode_strict
        next_offset, accepted_count = self.next_offset, 0
        messages: Sequence[Message]
        failures: Sequence[DecodeFailure]
        for record in records:
            offset, value = record.offset, record.value
            if offset < next_offset:
                continue
            next_offset = offset + 1
            try:  # the fast path: one valid message with the right key
                message = decode(value if value and len(value) <= MAX_MESSAGE_BYTES else b"")
                is_valid = message.cluster.encode() == record.key
            except ValueError, RecursionError, AttributeError:
                is_valid = False
            if is_valid:
                messages, failures = (message,), ()
            else:
                messages, failures = self._validate_record(record)
            accepted_count += len(messages)
            try:
                outputs = submit_messages(messages, record.timestamp) if messages else []
            except Exception as error:
                outputs = [*self._reject_after_error(record, messages, error)]
            if outputs or failures:
                submitted.append((record, messages, failures, outputs))
        self.next_offset = next_offset
        self.processor.counts["taken"] += accepted_count
        return submitted

    def _reject_after_error(
        self, record: Record, messages: Sequence[Message], error: Exception
    ) -> list[Output]:
        """A defect in a processor must not stop the partition."""
        log.error(
            "failed on %s[%d] offset %d", self.topic, self.partition, record.offset, exc_info=error
        )
        reason = f"internal error: {error!r}"
        return [RejectedRecord(message, "internal", reason) for message in messages]

    def _validate_record(self, record: Record) -> tuple[Sequence[Message], list[DecodeFailure]]:
        messages, failures = self._decoder.decode(record.value)
        if not messages and not failures:
            return (), [DecodeFailure(b"[]", "the record is an empty array")]
        key = record.key
        mismatches = [_build_key_failure(key, m) for m in messages if m.cluster.encode() != key]
        if mismatches:
            messages = [message for message in messages if message.cluster.encode() == key]
        return messages, [*failures, *mismatches]

    def _reject_input(
        self, record: Record, index: int, cause: str, failure: DecodeFailure
    ) -> DeadLetter:
        self.processor.counts[cause] += 1
        cluster = _decode_key(record.key) if record.key else UNKNOWN_CLUSTER
        return build_dead_letter(
            cluster, self.topic, self.partition, record.offset, str(index), failure, cause
        )


def _build_key_failure(key: bytes | None, message: Message) -> DecodeFailure:
    found = "the record has no key" if key is None else f"the record key is {_decode_key(key)!r}"
    reason = f"{found}, and cluster is {message.cluster!r}; set the key to the cluster name"
    return DecodeFailure(encode_json(message), reason)


def _decode_key(key: bytes) -> str:
    return key[:255].decode(errors="replace")
