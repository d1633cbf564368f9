"""A worker's results from files, without a broker."""

import logging
import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from phasecast.models.bundle import Bundle
from phasecast.processors.base import RejectedRecord
from phasecast.processors.pipeline import BatchWindowProcessor, run_inference
from phasecast.processors.topology import get_window_ms
from phasecast.readers.merge import merge_recordings
from phasecast.readers.recording import InputFile
from phasecast.schemas.applications import AppWindow
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import Message
from phasecast.schemas.results import Window
from phasecast.schemas.settings import Settings

log = logging.getLogger(__name__)

_MAX_READER_COUNT = 3  # more would only wait for this process


def replay_files(
    files: Sequence[InputFile], cluster: str | None, bundle: Bundle, settings: Settings
) -> Iterator[Message]:
    """Yield the windows, changes, labels, forecasts and applications of files, and log skips.

    Args:
        files: nmon files, ResourceManager logs and saved input messages.
        cluster: The cluster name to use, or None to keep the names in saved messages.
        bundle: The models.
        settings: The processors' settings.
    """
    processor = BatchWindowProcessor(get_window_ms(bundle, settings))
    batches = merge_recordings(files, cluster, min(os.process_cpu_count() or 1, _MAX_READER_COUNT))
    windows = processor.process_batches(batches, round(time.time() * 1000))
    rejected: Counter[str] = Counter()
    window_count, has_widened = 0, False
    for output in run_inference(windows, bundle, settings):
        if isinstance(output, RejectedRecord):
            if not rejected[output.cause]:
                log.warning("skipped a message: %s", output.reason)
            rejected[output.cause] += 1
            continue
        window_count += isinstance(output, Window)
        if isinstance(output, Window) and not has_widened:
            if has_widened := (window_ms := output.end_ms - output.start_ms) > processor.window_ms:
                log.warning("windows are widened to %g s, the sampling interval", window_ms / 1000)
        if not isinstance(output, AppWindow):
            yield output
    if skipped := rejected + processor.counts:
        log.warning("skipped %s", ", ".join(f"{count} {cause}" for cause, count in skipped.items()))
    if not window_count:
        raise PhasecastError("the input gave no windows", "check the warnings above")
