"""The bundled model on hosts unlike the lab's. Its limits are never lowered to fit a model."""

import pytest

from benchmarks.transfer import measure_coverage, measure_robustness
from phasecast.training.dataset import find_recordings
from tests.support.commands import RECORDINGS
from tests.support.public_data import DATA

MIN_AGREEMENTS = {
    **dict.fromkeys(("9 idle hosts", "99 idle hosts", "rates x 0.2", "rates x 5"), 0.95),
    **dict.fromkeys(("network null", "disk null"), 0.85),
}
MAX_CONFIDENT_ERRORS = 0.03


@pytest.fixture(scope="module")
def scores(bundle):
    directories = find_recordings([RECORDINGS / "validation"])
    return measure_robustness(directories, list(MIN_AGREEMENTS), bundle)


@pytest.mark.parametrize("name", MIN_AGREEMENTS)
def test_labels_survive_a_change_of_hosts(scores, name):
    assert scores[name].agreement >= MIN_AGREEMENTS[name]
    assert scores[name].confident_errors < MAX_CONFIDENT_ERRORS


@pytest.mark.parametrize("path", sorted(DATA.glob("multi-node/*.jsonl.gz")), ids=lambda p: p.name)
def test_job_on_a_real_cluster_gets_phases_of_its_own_framework(path, bundle):
    coverage = measure_coverage(path, bundle)
    assert coverage.windows > 30
    assert (coverage.no_phase < 0.05, coverage.other_framework < 0.01) == (True, True), coverage
