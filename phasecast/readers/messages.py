"""Saved input messages: JSON lines, such as a collector's `--stdout`, or a JSON document."""

import heapq
import json
import logging
import re
import tempfile
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import islice
from math import isfinite
from operator import attrgetter, itemgetter
from typing import Any

import msgspec

from phasecast.readers import files
from phasecast.readers.recording import InputFile
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import EPOCH_SECONDS, HostSample, Metric, Progress, is_yarn_message
from phasecast.schemas.serialization import MAX_MESSAGE_BYTES, MessageDecoder, encode_json

log = logging.getLogger(__name__)

MAX_DOCUMENT_BYTES = 64 << 20
MAX_FAILURE_COUNT = 10_000  # above this, a file of mostly invalid messages is rejected

get_time_ms = attrgetter("time_ms")
_MAX_RUN_LENGTH = 200_000
_NON_SPACE = re.compile(r"\S")
_decoder: MessageDecoder[Metric] = MessageDecoder(Metric)


def read_first_cluster(file: InputFile) -> str | None:
    """Return the cluster of the first valid message in `file`, or None if it has none."""
    return next((message.cluster for message in _read_unsorted(file, warn=False)), None)


def read_messages(file: InputFile) -> Iterator[Metric]:
    """Yield the messages in `file` by time. Large files use an external merge sort."""
    messages = _read_unsorted(file, warn=True)
    yarn_end_ms: dict[str, int] = {}
    with ExitStack() as stack:
        runs: list[Iterator[Metric]] = []
        while run := sorted(islice(messages, _MAX_RUN_LENGTH), key=get_time_ms):
            for message in run:
                if type(message) is not HostSample and is_yarn_message(message):
                    last_ms = yarn_end_ms.get(message.cluster, 0)
                    yarn_end_ms[message.cluster] = max(last_ms, message.time_ms)
            if len(run) < _MAX_RUN_LENGTH:
                runs.append(iter(run))
                continue
            spill_file = stack.enter_context(tempfile.TemporaryFile())
            spill_file.write(msgspec.json.Encoder().encode_lines(run))
            spill_file.seek(0)
            runs.append(map(msgspec.json.Decoder(Metric).decode, spill_file))
        final_watermarks = [
            Progress(cluster=cluster, time_ms=time_ms, final=True)
            for cluster, time_ms in sorted(yarn_end_ms.items(), key=itemgetter(1))
        ]
        yield from heapq.merge(*runs, final_watermarks, key=get_time_ms)


def _read_unsorted(file: InputFile, warn: bool) -> Iterator[Metric]:
    is_document = _is_document(file)
    unit = "element" if is_document else "line"
    message_count, failure_count, summary = 0, 0, ""
    for number, value in _read_elements(file) if is_document else _read_lines(file):
        messages, reasons = _decode_value(value)
        for message in messages:
            if message.time_ms in EPOCH_SECONDS:
                reasons = [*reasons, _describe_epoch_seconds(message.time_ms)]
                continue
            # Files may be concatenated. YARN's final watermark stays, since it marks a gap.
            if type(message) is Progress and message.final and not is_yarn_message(message):
                message = msgspec.structs.replace(message, final=False)
            message_count += 1
            yield message
        if reasons:
            failure_count += len(reasons)
            summary = summary or f"the first on {unit} {number}: {reasons[0]}"
            if failure_count > max(MAX_FAILURE_COUNT, 10 * message_count):
                raise PhasecastError(
                    f"{file.name} has over {MAX_FAILURE_COUNT:,} invalid messages, {summary}"
                )
    if failure_count and warn:
        log.warning("%s: skipped %d invalid message(s), %s", file.name, failure_count, summary)


def _decode_value(value: bytes) -> tuple[Sequence[Metric], Sequence[str]]:
    """Return the valid messages in one JSON value, and the reason for each invalid one."""
    messages, failures = _decoder.decode(value)
    if not failures:
        return messages, ()
    if len(value) <= MAX_MESSAGE_BYTES:
        try:
            normalized = encode_json(json.loads(value, object_hook=_round_integer_fields))
        except ValueError, RecursionError, OverflowError:
            pass
        else:
            messages, failures = _decoder.decode(normalized)
    return messages, [failure.reason for failure in failures]


def _round_integer_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Accept `time.time() * 1000`, and the floats that pandas writes for integer columns."""
    return fields | {
        name: round(value)
        for name, value in fields.items()
        if type(value) is float and isfinite(value) and (name.endswith("_ms") or value.is_integer())
    }


def _describe_epoch_seconds(time_ms: int) -> str:
    month = f"{datetime.fromtimestamp(time_ms // 1000, UTC):%B %Y}"
    return f"time_ms={time_ms} is in {month} and looks like seconds; multiply it by 1000"


def _is_document(file: InputFile) -> bool:
    """Return whether the first JSON value spans lines, or is an array too long for a message."""
    blocks = islice(files.read_blocks(file.path, True), 2 * MAX_MESSAGE_BYTES // files.BLOCK_BYTES)
    lines = filter(None, map(bytes.strip, files.split_lines(blocks)))
    line = next(lines, b"").removeprefix(BOM_UTF8)
    if line[:1] == b"[" and line[1:].lstrip()[:1] in (b"", b"{"):
        return not line.endswith(b"]") or len(line) > MAX_MESSAGE_BYTES
    return line == b"{"


def _read_lines(file: InputFile) -> Iterator[tuple[int, bytes]]:
    lines = files.split_lines(files.limit_line_length(files.read_blocks(file.path), file.name))
    for number, line in filter(itemgetter(1), enumerate(map(bytes.strip, lines), 1)):
        if line := line.removeprefix(BOM_UTF8):  # concatenated files each have one
            yield number, line


def _read_elements(file: InputFile) -> Iterator[tuple[int, bytes]]:
    """Yield the top-level values of a document, with arrays flattened."""
    content = bytearray()
    for block in files.read_blocks(file.path):
        content += block
        if len(content) > MAX_DOCUMENT_BYTES:
            raise PhasecastError(
                f"{file.name} is a JSON document over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB",
                "write one message per line",
            )
    elements: list[Any] = []
    decoder, index = json.JSONDecoder(), 0  # unlike msgspec, it accepts Python's NaN
    try:
        text = content.decode("utf-8-sig")
        while match := _NON_SPACE.search(text, index):
            value, index = decoder.raw_decode(text, match.start())
            elements += value if isinstance(value, list) else [value]
        yield from enumerate(map(encode_json, elements), 1)
    except (ValueError, RecursionError, OverflowError) as error:
        raise PhasecastError(f"{file.name} is not a valid JSON document: {error}") from error
