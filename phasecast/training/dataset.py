"""Recordings as sequences of windows, labeled from their job logs."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from random import Random

import numpy as np

from phasecast.processors.pipeline import BatchWindowProcessor
from phasecast.readers.merge import merge_recordings
from phasecast.readers.recording import (
    METADATA_FILE,
    METRIC_FILE_KINDS,
    RecordingMetadata,
    find_input_files,
    load_metadata,
)
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.labels import Tag
from phasecast.schemas.metrics import Metric
from phasecast.schemas.results import Window
from phasecast.training.augmentation import Augmentation, HostChanges
from phasecast.training.clock_skew import check_clocks
from phasecast.training.gaps import find_gaps, flag_overlaps
from phasecast.training.ground_truth import compute_true_labels
from phasecast.training.jobs import Job, read_jobs
from phasecast.training.overlay import Layer, overlay_layers
from phasecast.training.sequence import LabeledSequence, Recording
from phasecast.training.views import View
from phasecast.training.windows import (
    VariantWindows,
    check_window_length,
    compute_windows,
    plan_augmentations,
)
from phasecast.training.yarn_applications import YarnApplicationIndex

log = logging.getLogger(__name__)

_MAX_LISTED_APPLICATIONS = 50
_OVERLAY_COPY_COUNTS = (2, 3, 4, 8)
_MAX_OVERLAID_MESSAGES = 50_000  # of one copy, since all are held in memory


class RecordingReader:
    """Reads one recording, and checks it against its job logs.

    Args:
        directory: The recording's directory.
        metadata: Overrides of its `recording.json`.
        window_ms: The window length.

    Attributes:
        original: Its own windows, with its task reports.
        views: Its views that have YARN data, or only `View.ALL`.
        message_count: The number of its messages.
    """

    def __init__(self, directory: Path, metadata: RecordingMetadata, window_ms: int) -> None:
        jobs, yarn = _read_required_jobs(directory), YarnApplicationIndex()
        self._input_files = find_input_files([directory], METRIC_FILE_KINDS, metadata)
        self._directory, self._window_ms = directory, window_ms

        def index_batches() -> Iterator[list[Metric]]:
            for batch in self._read_batches():
                yarn.add_messages(batch)
                yield batch

        augmentation = Augmentation(has_reports=True)
        variants = self._compute_windows(index_batches(), [augmentation])
        [windows] = variants.windows
        if not windows:
            raise PhasecastError(f"recording {directory} has no host samples", "add its nmon files")
        check_window_length(windows, window_ms, str(directory))
        gaps = find_gaps(jobs, yarn, windows)
        check_clocks(directory, jobs, windows)
        flow = load_metadata(directory, metadata).flow
        self._recording = Recording(directory.resolve().name, flow, jobs, gaps)
        self.original = _label_windows(self._recording, augmentation, windows)
        self.views, self.message_count = variants.views, variants.message_counts.total()
        _report_gaps(directory, self.original)

    def read_variants(self, augmentations: Sequence[Augmentation]) -> list[LabeledSequence]:
        """Read one sequence for each of `augmentations`."""
        if not augmentations:
            return []
        variants = self._compute_windows(self._read_batches(), augmentations)
        pairs = zip(augmentations, variants.windows, strict=True)
        return [_label_windows(self._recording, each, windows) for each, windows in pairs]

    def read_view(self, view: View) -> LabeledSequence:
        """Read the sequence of `view`, without task reports."""
        if view in (View.LOG, View.REST) and view not in self.views:
            raise PhasecastError(
                f"--view {view} requires both YARN log events and REST polls in {self._directory}",
                "add the output of `phasecast collect yarn` with both --log and --url",
            )
        return self.read_variants([Augmentation(view)])[0]

    def read_training_set(
        self, count: int, seed: int | None, has_overlay: bool
    ) -> list[LabeledSequence]:
        """Read the original sequence and then its variants, with their feature vectors.

        Args:
            count: The number of variants.
            seed: Their random seed, or None for only the unchanged views.
            has_overlay: Whether one may be an overlay, which would span a single recording's folds.
        """
        overlays, augmentations = [], [Augmentation(view) for view in self.views[1:]]
        if seed is not None:
            random = Random(f"{seed}/{self._recording.name}")
            if has_overlay and count > len(View) and self.message_count <= _MAX_OVERLAID_MESSAGES:
                overlays.append(self.read_overlay(random))
            count -= len(overlays)
            augmentations = plan_augmentations(self.original.windows, self.views, count, random)
        sequences = [self.original, *self.read_variants(augmentations), *overlays]
        return [sequence for sequence in sequences if sequence.features.size]

    def read_overlay(self, random: Random) -> LabeledSequence:
        """Run several copies of the recording at once, at offsets drawn from `random`."""
        recording, messages = self._recording, list(chain(*self._read_batches()))
        half_s = (messages[-1].time_ms - messages[0].time_ms) // 2000
        copy_count = random.choice(_OVERLAY_COPY_COUNTS)
        shifts_ms = [-1000 * random.randint(0, half_s) for _ in range(copy_count)]
        overlay = overlay_layers(Layer(messages, recording.jobs, ms) for ms in shifts_ms)
        groups = groupby(overlay.messages, lambda message: message.time_ms // self._window_ms)
        augmentation = Augmentation(has_reports=True, hosts=HostChanges())
        [windows] = self._compute_windows((list(g) for _, g in groups), [augmentation]).windows
        gaps = replace(
            recording.gaps, spans=np.concatenate([recording.gaps.spans + ms for ms in shifts_ms])
        )
        merged = replace(recording, jobs=list(overlay.jobs), gaps=gaps)
        return replace(_label_windows(merged, augmentation, windows), recording=recording)

    def _read_batches(self) -> Iterator[list[Metric]]:
        return merge_recordings(self._input_files, "recording")

    def _compute_windows(
        self, batches: Iterable[list[Metric]], augmentations: Sequence[Augmentation]
    ) -> VariantWindows:
        records = enumerate(batches, round(time.time() * 1000))
        return compute_windows(
            records, augmentations, partial(BatchWindowProcessor, self._window_ms)
        )


def find_recordings(paths: Sequence[Path]) -> list[Path]:
    """Expand each of `paths` to its subdirectories that have a `recording.json`, if it has any."""
    return [
        directory
        for path in paths
        for directory in sorted(file.parent for file in path.glob(f"*/{METADATA_FILE}")) or [path]
    ]


def _label_windows(
    recording: Recording, augmentation: Augmentation, windows: list[Window]
) -> LabeledSequence:
    sequence = LabeledSequence(recording, augmentation, windows, [])
    labels = compute_true_labels(recording.jobs, sequence.spans)
    for index in np.flatnonzero(flag_overlaps(recording.gaps.spans, sequence.spans)):
        labels[index] = Tag.UNKNOWN
    return replace(sequence, true_labels=labels)


def _read_required_jobs(directory: Path) -> list[Job]:
    if not directory.is_dir():
        raise PhasecastError(
            f"recording {directory} is not a directory",
            "pass a directory that contains nmon files and job logs",
        )
    if not (jobs := read_jobs(directory)):
        raise PhasecastError(
            f"recording {directory} has no readable Spark event log or .jhist file",
            "add the job logs, which are the source of the true labels",
        )
    return jobs


def _report_gaps(directory: Path, sequence: LabeledSequence) -> None:
    """Log the excluded windows and their causes, or raise if they include every job's."""
    if not (excluded_count := int((~sequence.is_labeled).sum())):
        return
    gaps, causes = sequence.recording.gaps, []
    if gaps.applications:
        listed = ", ".join(gaps.applications[:_MAX_LISTED_APPLICATIONS])
        unlisted_count = len(gaps.applications) - _MAX_LISTED_APPLICATIONS
        suffix = f" and {unlisted_count} more" if unlisted_count > 0 else ""
        causes.append(f"there is no complete job log for {listed}{suffix}")
    if gaps.has_unexplained_load:
        causes.append("the hosts had load that no job log explains")
    if set(sequence.true_labels) <= {Tag.IDLE, Tag.UNKNOWN}:
        raise PhasecastError(
            f"no window of a job in {directory} can be labeled: {', and '.join(causes)}",
            "add the missing job logs, or omit this recording",
        )
    log.warning(
        "excluding %d of the %d windows in %s: %s",
        excluded_count,
        len(sequence.windows),
        directory,
        ", and ".join(causes),
    )
