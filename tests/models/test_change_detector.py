import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_ind

from phasecast.features import window_history
from phasecast.models.change_detector import WelchDetector
from phasecast.schemas.features import CHANGE_DETECTION_FEATURES, Features
from phasecast.schemas.results import SampleStatistics

CPU_INDEX = CHANGE_DETECTION_FEATURES.index("cpu_pct")


def compute_vote(windows, **weights):
    rows = [
        window_history.build_row(
            Features(cpu_pct=samples.mean()),
            1,
            {"cpu_pct": SampleStatistics(len(samples), samples.var(ddof=1))},
        )
        for samples in np.array(windows)
    ]
    [vote] = WelchDetector(3, 0.05, weights).compute_votes([np.array(rows).tobytes()])
    return vote


@given(st.integers(0, 1000))
def test_p_value_matches_scipy_on_the_raw_samples(seed):
    windows = np.random.default_rng(seed).normal(50, 20, (4, 8))
    expected = ttest_ind(windows[:3].ravel(), windows[3], equal_var=False).pvalue
    assert compute_vote(windows).p_values[CPU_INDEX] == pytest.approx(expected)


def test_shifted_feature_adds_its_weight_and_is_reported():
    vote = compute_vote([[10] * 5] * 3 + [[80] * 5], cpu_pct=2.5)
    [shift] = vote.get_shifted_features(0.05)
    assert (vote.votes, shift.feature, shift.before, shift.after) == (2.5, "cpu_pct", 10, 80)


def test_shift_below_the_minimum_deviation_gets_no_vote():
    assert not compute_vote([[0.1] * 5] * 3 + [[0.2] * 5]).votes
