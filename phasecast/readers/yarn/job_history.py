"""MapReduce job histories (`.jhist`): Avro, as JSON in Hadoop 2 and binary in Hadoop 3."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fastavro

from phasecast.readers import files
from phasecast.schemas.errors import PhasecastError


@dataclass(frozen=True)
class Attempt:
    """One task attempt. Times are epoch milliseconds.

    Attributes:
        is_map: Whether it is a map attempt rather than a reduce attempt.
        start_ms: Its start time.
        end_ms: Its finish time.
        shuffled_ms: Its shuffle finish time. None for a map, and for an unsuccessful reduce.
    """

    is_map: bool
    start_ms: int
    end_ms: int
    shuffled_ms: int | None


@dataclass(frozen=True)
class JobHistory:
    """One MapReduce job. Times are epoch milliseconds.

    Attributes:
        job_id: The id, such as `job_1416424547277_0002`.
        name: The job's name, if recorded.
        start_ms: Its submit time.
        end_ms: Its finish time. None if the history is truncated.
        attempts: Its finished task attempts.
    """

    job_id: str
    name: str | None
    start_ms: int
    end_ms: int | None
    attempts: list[Attempt]


def read_job_history(path: Path) -> JobHistory:
    """Parse the job history file at `path`."""
    job_id = name = start_ms = end_ms = None
    started_ms: dict[str, int] = {}
    attempts = []
    try:
        for event_type, event in _read_events(path):
            if event_type == "JOB_SUBMITTED":
                job_id, start_ms = str(event["jobid"]), int(event["submitTime"])
                name = event.get("jobName")
            elif event_type in ("JOB_FINISHED", "JOB_FAILED", "JOB_KILLED", "JOB_ERROR"):
                end_ms = int(event["finishTime"])
            elif event_type in ("MAP_ATTEMPT_STARTED", "REDUCE_ATTEMPT_STARTED"):
                started_ms[event["attemptId"]] = int(event["startTime"])
            elif "_ATTEMPT_" in event_type and (
                attempt_start_ms := started_ms.pop(event["attemptId"], None)
            ):
                shuffled_ms = int(event.get("shuffleFinishTime", 0)) or None
                attempt_end_ms = int(event["finishTime"])
                attempts.append(
                    Attempt(
                        event_type.startswith("MAP"), attempt_start_ms, attempt_end_ms, shuffled_ms
                    )
                )
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise PhasecastError(f"{path} is a corrupt job history: {error!r}") from error
    if job_id is None or start_ms is None:
        raise PhasecastError(f"{path} has no JOB_SUBMITTED event")
    return JobHistory(job_id, name, start_ms, end_ms, attempts)


def _read_events(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield (type, event) pairs. A truncated history yields its complete events."""
    file = io.BytesIO(b"".join(files.read_blocks(path)))
    encoding, schema = file.readline(), json.loads(file.readline())
    if b"Json" in encoding:
        for line in filter(bytes.strip, file):
            if line.endswith(b"\n") or line.rstrip().endswith(b"}}}"):
                record = json.loads(line)
                yield record["type"], next(iter(record["event"].values()))
        return
    try:
        parsed_schema = fastavro.parse_schema(schema)
    except (fastavro.schema.SchemaParseException, fastavro.schema.UnknownType) as error:
        raise ValueError("invalid Avro schema") from error
    with suppress(EOFError):
        while True:
            datum: Any = fastavro.schemaless_reader(file, parsed_schema, None)
            yield datum["type"], datum["event"]
