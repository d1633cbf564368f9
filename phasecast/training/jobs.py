"""The jobs and task times in a recording's Spark event logs and MapReduce job histories."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phasecast.readers import files
from phasecast.readers.spark.application import Application
from phasecast.readers.spark.layouts import find_logs
from phasecast.readers.spark.log import read_application
from phasecast.readers.yarn.job_history import JobHistory, read_job_history
from phasecast.schemas.errors import NotAnEventLogError, PhasecastError
from phasecast.schemas.labels import Tag

log = logging.getLogger(__name__)

Spans = NDArray[np.int64]  # (n, 2): start and end, in epoch milliseconds


@dataclass(frozen=True)
class Job:
    """A MapReduce job, or one attempt of a Spark application.

    Attributes:
        id: An identifier that is unique in the recording.
        name: The name that the user gave it.
        start_ms: Its start time.
        end_ms: Its end time, or the last time in its log.
        start_tag: The label of the interval before its first task.
        end_tag: The label of the interval after its last task.
        task_spans: The time spans of its tasks, by phase.
        app_id: The id of its application, which is YARN's if it ran on YARN.
        complete_until_ms: For an incomplete log, the time before which it has every task, or 0 if
            there is no such time. None for a complete log.
    """

    id: str
    name: str | None
    start_ms: int
    end_ms: int
    start_tag: Tag
    end_tag: Tag
    task_spans: dict[Tag, Spans]
    app_id: str = ""
    complete_until_ms: int | None = None

    @property
    def all_task_spans(self) -> Spans:
        """The time spans of its tasks in all phases."""
        return np.concatenate(list(self.task_spans.values()))


def read_jobs(directory: Path) -> list[Job]:
    """Return the jobs under `directory` by start time. Unreadable logs are logged and skipped."""
    # Of several copies of a log, the most complete one is kept.
    copies = sorted(_iter_jobs(directory), key=lambda j: (j.complete_until_ms is None, j.end_ms))
    jobs = {job.id: job for job in copies}
    return sorted(jobs.values(), key=lambda job: job.start_ms)


def build_mapreduce_job(history: JobHistory) -> Job:
    """Convert `history`. A reduce attempt counts as shuffling only after the last map has ended."""
    maps = [(a.start_ms, a.end_ms) for a in history.attempts if a.is_map]
    last_map_end_ms = max((end_ms for _, end_ms in maps), default=0)
    reducers = [attempt for attempt in history.attempts if not attempt.is_map]
    shuffles = [(max(a.start_ms, last_map_end_ms), a.shuffled_ms or a.end_ms) for a in reducers]
    reduces = [(a.shuffled_ms, a.end_ms) for a in reducers if a.shuffled_ms]
    return Job(
        id=history.job_id,
        name=history.name,
        start_ms=history.start_ms,
        end_ms=max([history.end_ms or history.start_ms, *(a.end_ms for a in history.attempts)]),
        start_tag=Tag.HDJSTART,
        end_tag=Tag.HDJEND,
        task_spans={
            Tag.HDMAP: _select_valid_spans(maps),
            Tag.HDSHUF: _select_valid_spans(shuffles),
            Tag.HDRED: _select_valid_spans(reduces),
        },
        app_id=history.job_id.replace("job_", "application_", 1),
        complete_until_ms=None if history.end_ms else 0,
    )


def build_spark_job(application: Application) -> Job | None:
    """Convert `application`, or return None if its log has no timestamp."""
    tasks = application.tasks
    spans = np.column_stack((tasks["launch_ms"], tasks["finish_ms"]))
    reads_shuffle = tasks["shuffle_read_records"] > 0
    times_ms = [time_ms for time_ms in (application.start_ms, application.end_ms) if time_ms]
    if len(valid_spans := _select_valid_spans(spans)):
        times_ms += [int(valid_spans.min()), int(valid_spans.max())]
    if not times_ms:
        return None
    return Job(
        id=f"{application.app_id or application.path}/{application.attempt}",
        name=application.name,
        start_ms=min(times_ms),
        end_ms=max(times_ms),
        start_tag=Tag.SPJSTART,
        end_tag=Tag.SPJEND,
        task_spans={
            Tag.SPSTAGE: _select_valid_spans(spans[~reads_shuffle]),
            Tag.SPSHUF: _select_valid_spans(spans[reads_shuffle]),
        },
        app_id=application.app_id or application.path,
        complete_until_ms=None if application.complete else _find_complete_until_ms(application),
    )


def _find_complete_until_ms(application: Application) -> int:
    """Spark numbers tasks in launch order, so no task is missing before the first absent id."""
    task_ids, first_indices = np.unique(application.tasks["task_id"], return_index=True)
    prefix = first_indices[task_ids == np.arange(len(task_ids))]
    return int(application.tasks["launch_ms"][prefix].max(initial=0))


def _iter_jobs(directory: Path) -> Iterator[Job]:
    for candidate in find_logs(str(directory)):
        path = Path(candidate.url)
        try:
            kind = files.detect_file_kind(path) if path.is_file() else None
            if kind == files.FileKind.JOB_HISTORY:
                yield build_mapreduce_job(read_job_history(path))
            elif kind is None and (job := build_spark_job(read_application(candidate))):
                yield job
        except NotAnEventLogError:
            continue
        except PhasecastError as error:
            log.warning("skipping an unreadable job log: %s", error)


def _select_valid_spans(times_ms: ArrayLike) -> Spans:
    spans = np.asarray(times_ms, dtype=np.int64).reshape(-1, 2)
    return spans[(spans[:, 0] > 0) & (spans[:, 0] < spans[:, 1])]
