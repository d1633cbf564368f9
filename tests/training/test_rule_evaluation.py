"""The scores of application labels and observed cluster labels, and their accuracy gate."""

import gzip
import shutil

import numpy as np
import pytest
from msgspec.structs import replace

from phasecast.schemas.labels import Tag
from phasecast.training.jobs import Job
from phasecast.training.rule_evaluation import compare_applications, score_windows
from tests.support.applications import make_application
from tests.support.commands import RECORDINGS, parse_json_lines, run_phasecast
from tests.support.factories import T0

# Rules that fail these limits are not released; the limits are never lowered to fit them.
MIN_STEADY_ACCURACY, MIN_ACCURACY, MIN_CHANGE_F1 = 0.97, 0.94, 0.95  # of observed applications
MIN_CLUSTER_ACCURACY = 0.75


def test_missing_results_are_errors_and_inferred_ones_are_not_observed():
    tasks = {Tag.SPSTAGE: T0 + np.array([[7000, 23_000]])}
    job = Job("id", None, T0 + 1000, T0 + 24_000, Tag.SPJSTART, Tag.SPJEND, tasks, "app")
    spans = T0 + 5000 * (np.arange(9)[:, None] + [0, 1])
    labels = {10: Tag.SPJSTART, 15: Tag.SPSTAGE, 20: Tag.SPSHUF, 25: Tag.SPJEND, 30: Tag.IDLE}
    results = [make_application(second, label=label) for second, label in labels.items()]
    results[0] = replace(results[0], basis="inferred")
    comparisons = compare_applications([job], spans, [*results, make_application(10, "unlogged")])
    scores = [score_windows(comparisons, 5000, observed_only) for observed_only in (False, True)]
    assert [(s.windows, s.accuracy, s.steady_accuracy, s.unknown_share) for s in scores] == [
        (6, 4 / 6, 2 / 3, 1 / 6),
        (4, 3 / 4, 2 / 3, 0),
    ]
    assert (scores[0].changes.f1, scores[0].changes.median_delay_windows) == (1, 0.5)


@pytest.fixture(scope="module")
def evaluation():
    recording = RECORDINGS / "validation" / "four-users-29"
    [result] = parse_json_lines(run_phasecast("evaluate", recording, "--json"))
    return result


def test_observed_application_labels_meet_their_floors(evaluation):
    score = evaluation["rules"]["applications, observed"]
    assert score["steady_accuracy"] >= MIN_STEADY_ACCURACY
    assert score["accuracy"] >= MIN_ACCURACY
    assert score["changes"]["f1"] >= MIN_CHANGE_F1
    assert score["changes"]["median_delay_windows"] <= 1


def test_observed_cluster_labels_meet_their_floor_and_beat_the_model(evaluation):
    accuracy = evaluation["rules"]["cluster, observed"]["accuracy"]
    assert accuracy >= MIN_CLUSTER_ACCURACY
    assert accuracy > evaluation["overall"]["labels"]["model"]["accuracy"]


def test_model_is_scored_without_task_reports(evaluation, tmp_path):
    shutil.copytree(RECORDINGS / "validation" / "four-users-29", tmp_path, dirs_exist_ok=True)
    lines = gzip.decompress((path := tmp_path / "yarn.jsonl.gz").read_bytes()).splitlines(True)
    path.write_bytes(gzip.compress(b"".join(n for n in lines if b'"type":"tasks"' not in n), 1))
    [result] = parse_json_lines(run_phasecast("evaluate", tmp_path, "--json"))
    assert result["overall"] == evaluation["overall"]
    subset = "applications, without task reports"
    assert result["rules"] == {subset: evaluation["rules"][subset]}
