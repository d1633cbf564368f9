"""Application and cluster labels with 100 applications at once, from overlaid test recordings."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from benchmarks.measure import ROOT
from lab.overlay import limit_reports, overlay_recordings
from lab.plan import RECORDABLE_SPECS
from phasecast.cli.terminal import print_table
from phasecast.models.bundle import load_bundle
from phasecast.processors.pipeline import BatchWindowProcessor, run_inference
from phasecast.schemas.labels import TAG_INDEX, Tag
from phasecast.schemas.metrics import Metric
from phasecast.schemas.results import Application, Label
from phasecast.schemas.settings import Settings
from phasecast.training import rule_evaluation
from phasecast.training.ground_truth import compute_true_labels
from phasecast.training.jobs import Job

_COPY_COUNT, _STEP_S = 8, 31  # the step is no multiple of the window length
_MIN_APP_COUNT = 100
_WINDOW_MS = 5000


def measure_overlay(messages: Iterable[Metric], jobs: Sequence[Job]) -> dict[str, object]:
    """Process `messages`, and score the windows with `_MIN_APP_COUNT` or more of `jobs`."""
    batches = [list(batch) for _, batch in groupby(messages, lambda m: m.time_ms // _WINDOW_MS)]
    bundle, start_s = load_bundle(), time.process_time()
    windows = BatchWindowProcessor(_WINDOW_MS).process_batches(batches, round(time.time() * 1000))
    results = list(run_inference(windows, bundle, Settings()))
    cpu_s = time.process_time() - start_s
    labels = [result for result in results if isinstance(result, Label)]
    applications = [result for result in results if isinstance(result, Application)]
    app_counts = Counter(result.end_ms for result in applications)
    spans = np.array([(label.start_ms, label.end_ms) for label in labels])
    is_busy = np.array([app_counts[label.end_ms] >= _MIN_APP_COUNT for label in labels])
    targets = np.array([TAG_INDEX[tag] for tag in compute_true_labels(jobs, spans)])
    predictions = np.array([TAG_INDEX[label.label] for label in labels])
    comparisons = rule_evaluation.compare_applications(jobs, spans, applications)
    score = rule_evaluation.score_windows(comparisons, _WINDOW_MS, observed_only=True)
    assert score
    return {
        "most applications at once": max(app_counts.values()),
        f"windows with {_MIN_APP_COUNT} or more": int(is_busy.sum()),
        "  UNKNOWN cluster labels": float((predictions == TAG_INDEX[Tag.UNKNOWN])[is_busy].mean()),
        "  cluster label accuracy": float((predictions == targets)[is_busy].mean()),
        "applications with job logs": len({job.app_id for job in jobs}),
        "  without a last result": len(
            {j.app_id for j in jobs} - {r.app for r in applications if r.final}
        ),
        "  observed label accuracy": score.accuracy,
        "  when steady": score.steady_accuracy,
        "CPU-milliseconds per window": round(1000 * cpu_s / len(labels), 1),
    }


def main() -> None:
    """Run the benchmark and print its table."""
    names = [spec.name for spec in RECORDABLE_SPECS if spec.split == "test"]
    directories = [ROOT / "recordings" / "test" / name for name in names]
    overlay = overlay_recordings(directories, _COPY_COUNT, _STEP_S)
    budget = Settings().master_requests_per_s
    unlimited = measure_overlay(overlay.messages, overlay.jobs)
    limited = measure_overlay(limit_reports(overlay.messages, budget), overlay.jobs)
    print_table(
        f"{_COPY_COUNT} copies of {len(names)} recordings",
        ["", "every report", f"{budget:g} reports a second"],
        [(name, value, limited[name]) for name, value in unlimited.items()],
    )


if __name__ == "__main__":
    main()
