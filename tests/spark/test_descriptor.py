import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import zscore

from phasecast.readers.spark.layouts import find_logs
from phasecast.readers.spark.log import read_application
from phasecast.spark.descriptor import CurveFitter, DescriptorConfig
from phasecast.spark.feature_extraction import describe_run
from tests.support.public_data import DATA, EXPECTED, parametrize_public_files


@parametrize_public_files("spark/")
def test_public_logs_give_expected_totals_and_descriptors(name):
    [log] = find_logs(str(DATA / name))
    run, expected = describe_run(read_application(log), DescriptorConfig()), EXPECTED[name]
    assert (run.tasks, run.totals) == (expected["tasks"], expected["totals"])
    assert (run.descriptor is None) == (run.tasks == 0)
    for metric, values in expected.get("descriptor", {}).items():
        assert run.descriptor[metric] == pytest.approx(values, abs=1e-6)


@given(st.lists(st.integers(0, 10**12), min_size=4, unique=True), st.integers(1, 3), st.booleans())
def test_fit_matches_numpy_polyfit(values, order, cusum):
    curve = zscore(values).cumsum() if cusum else zscore(values)
    x, y = np.linspace(0, 1, len(values)), (curve - curve.min()) / np.ptp(curve)
    coefficients = np.polyfit(x, y, order)
    expected = [*coefficients, abs(np.polyval(coefficients, x) - y).mean()]
    assert CurveFitter(DescriptorConfig(order, cusum)).fit(np.array(values)) == pytest.approx(
        expected, abs=1e-6
    )


def test_constant_series_gives_zeros_and_two_points_give_minimum_norm_fit():
    assert CurveFitter(DescriptorConfig()).fit(np.array([7, 7, 7])) == (0, 0, 0, 0)
    assert CurveFitter(DescriptorConfig()).fit(np.array([1, 3])) == pytest.approx((0.5, 0.5, 0, 0))
