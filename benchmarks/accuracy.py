"""Scores of the bundled model on the test recordings: by flow, by view, and on unseen job types."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.measure import ROOT
from phasecast.cli.terminal import print_table
from phasecast.features.job_names import mask_name
from phasecast.models.bundle import Bundle, load_bundle
from phasecast.readers.recording import RecordingMetadata
from phasecast.schemas.settings import Settings
from phasecast.training import evaluation, scoring
from phasecast.training.dataset import RecordingReader, find_recordings
from phasecast.training.evaluation import PipelineOutput, Scores
from phasecast.training.ground_truth import compute_overlap_ms
from phasecast.training.jobs import read_jobs
from phasecast.training.train import TrainingConfig, train_model
from phasecast.training.views import View

TRAIN_RECORDINGS, TEST_RECORDINGS = (
    find_recordings([ROOT / "recordings" / split]) for split in ("train", "test")
)
# The flows by their number of concurrent users. The idle session's owner is not counted.
USER_GROUPS = {
    "one user": ("single-jobs", "single-user", "one-user"),
    "two users": ("multi-user", "recurring", "idle-session"),
    "four or more users": ("four-users", "busy"),
}


def run_on_test_recordings(bundle: Bundle, view: View) -> list[PipelineOutput]:
    """Run `bundle` on one `view` of each test recording."""
    sequences = (
        RecordingReader(directory, RecordingMetadata(), 5000).read_view(view)
        for directory in TEST_RECORDINGS
    )
    return [evaluation.run_pipeline(sequence, bundle, Settings()) for sequence in sequences]


def select_job_intervals(
    names: set[str | None], outputs: Sequence[PipelineOutput]
) -> Iterator[PipelineOutput]:
    """Yield the subsets of `outputs` during which a job with one of `names` ran."""
    for output in outputs:
        sequence = output.sequence
        jobs = np.array(
            [(j.start_ms, j.end_ms) for j in sequence.recording.jobs if j.name in names]
        )
        windows = np.array([(window.start_ms, window.end_ms) for window in sequence.windows])
        for first, last in scoring.find_runs(compute_overlap_ms(jobs, windows) > 0):
            indices = slice(first, last + 1)
            yield replace(
                output,
                sequence=replace(
                    sequence,
                    windows=sequence.windows[indices],
                    true_labels=sequence.true_labels[indices],
                ),
                labels=output.labels[indices],
                forecasts=output.forecasts[indices],
            )


def print_scores(scores: dict[str, Scores]) -> None:
    """Print the change, label and forecast tables, with one row per entry of `scores`."""
    print_table(
        "Changes",
        ["", "windows", "precision", "recall", "F1", "delay (windows)"],
        [
            (name, s.windows, c.precision, c.recall, c.f1, c.median_delay_windows)
            for name, s in scores.items()
            for c in [s.changes["model"]]
        ],
    )
    print_table(
        "Labels",
        ["", "accuracy", "macro-F1", "calibration error", "UNKNOWN"],
        [
            (name, labels.accuracy, labels.macro_f1, s.calibration_error, s.unknown_share)
            for name, s in scores.items()
            for labels in [s.labels["model"]]
        ],
    )
    for metric in ("accuracy", "one_versus_rest"):
        print_table(
            f"Forecasts: {metric}",
            ["", "t+1", "t+5", "t+10"],
            [
                (name, *(getattr(step["model"], metric) for step in s.forecasts.values()))
                for name, s in scores.items()
            ],
        )


def main() -> None:
    """Run the benchmark and print its tables."""
    bundled = load_bundle()
    outputs = run_on_test_recordings(bundled, View.ALL)
    trained = {mask_name(job.name or "") for path in TRAIN_RECORDINGS for job in read_jobs(path)}
    test_names = {job.name for output in outputs for job in output.sequence.recording.jobs}
    unseen = {name for name in test_names if mask_name(name or "") not in trained}
    print("Job types absent from the training set:", ", ".join(sorted(map(str, unseen))))

    subsets = {"all": outputs, "unseen job types": list(select_job_intervals(unseen, outputs))}
    for group, flows in USER_GROUPS.items():
        subsets[group] = [output for output in outputs if output.sequence.recording.flow in flows]
    subsets |= {
        f"--view {v}": run_on_test_recordings(bundled, v) for v in (View.REST, View.LOG, View.HOSTS)
    }
    scores = {
        name: evaluation.compute_scores(subset, bundled, Settings())
        for name, subset in subsets.items()
    }

    retrained = train_model(
        TRAIN_RECORDINGS, RecordingMetadata(), TrainingConfig(), Settings()
    ).bundle
    scores["host-only classifier"] = evaluation.compute_scores(
        run_on_test_recordings(retrained, View.HOSTS), retrained, Settings()
    )
    print_scores(scores)


if __name__ == "__main__":
    main()
