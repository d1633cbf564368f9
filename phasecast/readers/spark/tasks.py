"""A log's task-end events as columns. Parsing them dominates the cost of reading a log."""

import re

import msgspec
import numpy as np
from numpy.typing import NDArray

from phasecast.readers.spark.errors import TaskError, describe_task_failure
from phasecast.readers.spark.events import get_timestamp_divisor
from phasecast.readers.spark.task_events import (
    FAILED,
    STATUS_BY_REASON,
    TASK_COLUMNS,
    TaskAccumulables,
    TaskEnd,
    pack_task_row,
)

_CHUNK_BYTES = 4 << 20
_MAX_ERRORS = 10_000
_TIME_COLUMNS = ("launch_ms", "finish_ms")
_KEY_COLUMNS = ("task_id", "stage_id", *_TIME_COLUMNS)
_PEAK_ACCUMULABLE = "internal.metrics.peakExecutionMemory"
_PEAK_KEY = f'{_PEAK_ACCUMULABLE}","Update":'.encode()
_PEAK_UPDATE = re.compile(rb'"?(\d{1,18})[",}]')
_decode_task = msgspec.json.Decoder(TaskEnd, strict=False).decode


class TaskTable:
    """A columnar table of task attempts. Each chunk of a column uses the narrowest integer type.

    Its length and its subscripts cover the attempts that have metrics.

    Attributes:
        executor_indices: The value of the column `executor_index`, by executor id and host.
        errors: The first failure, by stage id and reason.
    """

    def __init__(self) -> None:
        self.executor_indices: dict[tuple[str, str], int] = {}
        self.errors: dict[tuple[int, str], TaskError] = {}
        self._rows = bytearray()
        self._chunks: list[list[NDArray[np.integer]]] = [[] for _ in TASK_COLUMNS]
        self._orders: tuple[NDArray[np.intp], NDArray[np.intp]] | None = None

    def add_event(self, text: bytes, start: int, end: int) -> None:
        """Parse the task-end event in `text[start:end]`, and append its row.

        Raises:
            ValueError: The event is malformed.
        """
        # Accumulables repeat the metrics at three times the length, so they are not parsed.
        skip_start = text.find(b',"Accumulables":', start, end)
        skip_end = text.rfind(b',"Task Metrics":{', start, end)
        try:
            if not 0 < skip_start < skip_end:
                raise ValueError
            task = _decode_task(b"}".join((text[start:skip_start], text[skip_end:end])))
        except ValueError:  # vendor-specific whitespace or field order
            task, skip_start = _decode_task(text[start:end]), 0
        if status := STATUS_BY_REASON.get(task.task_end_reason.reason, FAILED):
            if task.task_end_reason.reason == "Resubmitted":  # repeats an earlier event's task
                return
            if status == FAILED:
                self._add_error(task)
        indices, info = self.executor_indices, task.task_info
        executor_index = indices.setdefault((info.executor_id, info.host), len(indices))
        peak_bytes = task.task_metrics.peak_execution_memory if task.task_metrics else 0
        if peak_bytes < 0:
            peak_bytes = (
                _search_peak_memory(text, skip_start, skip_end)
                if skip_start
                else _decode_peak_memory(text[start:end])
            )
        self._rows += pack_task_row(task, executor_index, status, peak_bytes)
        if len(self._rows) >= _CHUNK_BYTES:
            self._flush_rows()

    def __len__(self) -> int:
        return len(self._get_orders()[0])

    def __getitem__(self, column: str) -> NDArray[np.int64]:
        """Return `column`, one of `TASK_COLUMNS`, ordered by task id."""
        return self._select_rows(column, self._get_orders()[0])

    def get_attempts(self, column: str) -> NDArray[np.int64]:
        """Return `column` by task id for all attempts. Metrics that one lacks are 0."""
        return self._select_rows(column, self._get_orders()[1])

    def _add_error(self, task: TaskEnd) -> None:
        key = task.stage_id, task.task_end_reason.reason
        if key not in self.errors and len(self.errors) < _MAX_ERRORS:
            message = describe_task_failure(task.task_end_reason)
            self.errors[key] = TaskError(task.task_info.finish_time, *key, message)

    def _select_rows(self, column: str, order: NDArray[np.intp]) -> NDArray[np.int64]:
        values = self._concatenate_chunks(column)[order]
        if column in _TIME_COLUMNS and len(values):
            values //= get_timestamp_divisor(int(np.median(values)))
        return values

    def _get_orders(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return by task id the indices of the rows with metrics, and of all, without repeats."""
        self._flush_rows()
        if self._orders is None:
            task_ids = self._concatenate_chunks("task_id")
            order = np.argsort(task_ids, kind="stable")
            if not np.diff(task_ids[order]).all():
                keys = np.column_stack([*map(self._concatenate_chunks, _KEY_COLUMNS)])
                first_rows = np.unique(keys, axis=0, return_index=True)[1]
                order = order[np.isin(order, first_rows)]
            self._orders = order[self._concatenate_chunks("has_metrics")[order] > 0], order
        return self._orders

    def _concatenate_chunks(self, column: str) -> NDArray[np.int64]:
        chunks = self._chunks[TASK_COLUMNS.index(column)]
        return np.concatenate([np.zeros(0, np.int64), *chunks], dtype=np.int64)

    def _flush_rows(self) -> None:
        if not self._rows:
            return
        table = np.frombuffer(self._rows, np.int64).reshape(-1, len(TASK_COLUMNS))
        magnitudes = np.maximum(table.max(axis=0), ~table.min(axis=0))
        for chunks, values, magnitude in zip(self._chunks, table.T, magnitudes, strict=True):
            chunks.append(values.astype(np.min_scalar_type(~magnitude)))
        self._rows, self._orders = bytearray(), None


def _search_peak_memory(text: bytes, start: int, end: int) -> int:
    index = text.find(_PEAK_KEY, start, end)
    match = index >= 0 and _PEAK_UPDATE.match(text, index + len(_PEAK_KEY), end)
    return int(match[1]) if match else 0


def _decode_peak_memory(line: bytes) -> int:
    accumulables = msgspec.json.decode(line, type=TaskAccumulables).task_info.accumulables or ()
    updates = (entry.update for entry in accumulables if entry.name == _PEAK_ACCUMULABLE)
    return msgspec.convert(next(updates, 0), int, strict=False) % 2**63
