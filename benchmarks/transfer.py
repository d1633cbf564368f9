"""How the bundled model's labels change on other hosts, and how it labels other clusters."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measure import ROOT
from phasecast.cli.terminal import print_table
from phasecast.models.bundle import Bundle, load_bundle
from phasecast.processors.replay import replay_files
from phasecast.readers.recording import METRIC_FILE_KINDS, RecordingMetadata, find_input_files
from phasecast.schemas.labels import Tag
from phasecast.schemas.results import Label
from phasecast.schemas.settings import Settings
from phasecast.training.augmentation import (
    DISK_RATES,
    NETWORK_RATES,
    RATES,
    Augmentation,
    HostChanges,
)
from phasecast.training.dataset import RecordingReader, find_recordings
from phasecast.training.evaluation import run_pipeline

HIGH_CONFIDENCE = 0.8
# Training has at most three idle hosts, scales a rate by at most four, never zeroes one, and adds
# at most 10 MB/s of other traffic. It does have null metrics, lower CPU load and 5 s samples.
HOST_CHANGES = {
    "none": HostChanges(),
    "9 idle hosts": HostChanges(idle_host_count=9),
    "99 idle hosts": HostChanges(idle_host_count=99),
    "rates x 0.2": HostChanges(rate_scales=[0.2] * len(RATES)),
    "rates x 5": HostChanges(rate_scales=[5] * len(RATES)),
    "no network reads": HostChanges(rate_scales=(0, 1, 1, 1)),
    "network null": HostChanges(missing_metrics=NETWORK_RATES),
    "disk null": HostChanges(missing_metrics=DISK_RATES),
    "network and disk null": HostChanges(missing_metrics=RATES),
    "20 MB/s of other traffic": HostChanges(background_rates=[2e7] * len(RATES)),
    "CPU x 0.4": HostChanges(cpu_scale=0.4),
    "5 s samples": HostChanges(interval_ms=5000),
}


class Robustness(NamedTuple):
    """The shares of windows with the unchanged label, the true one, or a confident wrong one."""

    agreement: float
    accuracy: float
    confident_errors: float


class Coverage(NamedTuple):
    """A job's `windows`, and the shares without a phase and with the other framework's label."""

    windows: int
    no_phase: float
    other_framework: float


def measure_robustness(
    directories: Sequence[Path], names: Sequence[str], bundle: Bundle
) -> dict[str, Robustness]:
    """Score `bundle` on the recordings in `directories`, with the `HOST_CHANGES` in `names`."""
    augmentations = [Augmentation(), *(Augmentation(hosts=HOST_CHANGES[name]) for name in names)]
    rows: dict[str, list[tuple[bool, bool, bool]]] = {name: [] for name in names}
    for directory in directories:
        sequences = RecordingReader(directory, RecordingMetadata(), 5000).read_variants(
            augmentations
        )
        original, *outputs = (run_pipeline(sequence, bundle, Settings()) for sequence in sequences)
        unchanged = {label.end_ms: label.label for label in original.labels}
        for name, output in zip(names, outputs, strict=True):
            rows[name] += (
                (
                    label.label == unchanged.get(label.end_ms),
                    label.label == true_label,
                    label.label != true_label and label.confidence > HIGH_CONFIDENCE,
                )
                for label, true_label in zip(
                    output.labels, output.sequence.true_labels, strict=True
                )
                if true_label != Tag.UNKNOWN
            )
    return {name: Robustness(*np.mean(values, axis=0).tolist()) for name, values in rows.items()}


def measure_coverage(path: Path, bundle: Bundle) -> Coverage:
    """Label the messages of one job in `path` with `bundle`, while it has containers."""
    files = find_input_files([path], METRIC_FILE_KINDS, RecordingMetadata())
    results = replay_files(files, None, bundle, Settings())
    labels = [r for r in results if isinstance(r, Label) and r.features.running_containers]
    other_prefix = "SP" if any(label.features.mapreduce_apps for label in labels) else "HD"
    return Coverage(
        len(labels),
        float(np.mean([label.label in (Tag.IDLE, Tag.UNKNOWN) for label in labels])),
        float(np.mean([label.label.startswith(other_prefix) for label in labels])),
    )


def main() -> None:
    """Run the benchmark and print its tables."""
    bundle = load_bundle()
    scores = measure_robustness(
        find_recordings([ROOT / "recordings" / "test"]), list(HOST_CHANGES), bundle
    )
    header = ["change", "same label", "accuracy", f"wrong at a confidence above {HIGH_CONFIDENCE}"]
    print_table("The test recordings", header, [(name, *row) for name, row in scores.items()])
    if paths := sorted((ROOT.parent / "shared" / "data" / "multi-node").glob("*.jsonl.gz")):
        rows = [(path.name, *measure_coverage(path, bundle)) for path in paths]
        print_table("Other clusters", ["", "windows", "IDLE or UNKNOWN", "other framework"], rows)


if __name__ == "__main__":
    main()
