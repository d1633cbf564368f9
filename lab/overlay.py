"""A busy cluster for tests and benchmarks, from overlaid copies of recordings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from math import ceil
from pathlib import Path

from msgspec import structs

from phasecast.readers.merge import merge_recordings
from phasecast.readers.recording import METRIC_FILE_KINDS, RecordingMetadata, find_input_files
from phasecast.schemas.metrics import Metric, StageReport, TaskReport, YarnGauges
from phasecast.training.jobs import read_jobs
from phasecast.training.overlay import Layer, overlay_layers

START_MS = 1_700_000_000_000
_POLL_INTERVAL_MS = 1000


def overlay_recordings(directories: Sequence[Path], copy_count: int, step_s: int) -> Layer:
    """Run `copy_count` copies of each recording in `directories`, starting `step_s` apart."""
    layers = []
    for directory in directories:
        input_files = find_input_files([directory], METRIC_FILE_KINDS, RecordingMetadata())
        messages, jobs = (
            list(chain(*merge_recordings(input_files, "overlay"))),
            read_jobs(directory),
        )
        shift_ms = START_MS - messages[0].time_ms // 1000 * 1000
        layers += [Layer(messages, jobs, shift_ms + 1000 * step_s * n) for n in range(copy_count)]
    return overlay_layers(layers)


def limit_reports(messages: Iterable[Metric], reports_per_s: float) -> Iterator[Metric]:
    """Drop task reports from `messages`, as if masters were polled in turn at `reports_per_s`."""
    interval_ms, due_ms = _POLL_INTERVAL_MS, dict[str, int]()
    ended_stages: defaultdict[str, list[StageReport]] = defaultdict(list)
    for message in messages:
        if isinstance(message, YarnGauges):
            interval_ms = ceil((message.running_apps or 0) / reports_per_s * 1000)
        elif isinstance(message, TaskReport):
            stages = message.stages or ()
            if message.time_ms < due_ms.get(message.app, 0):
                ended_stages[message.app] += (stage for stage in stages if stage.completed_ms)
                continue
            due_ms[message.app] = message.time_ms + interval_ms
            if message.stages is not None:
                stages = (*stages, *ended_stages.pop(message.app, ()))
                message = structs.replace(message, stages=stages)
        yield message
