from itertools import groupby

import pytest

from phasecast.schemas.labels import Tag
from phasecast.schemas.results import Forecast


def test_forecast_has_a_distribution_for_each_step(sample_metrics, compute_results):
    for forecast in compute_results(sample_metrics, Forecast, horizon=4):
        assert [step.ahead for step in forecast.steps] == [1, 2, 3, 4]
        for step in forecast.steps:
            assert sum(step.probabilities.values()) == pytest.approx(1, abs=0.01)
            assert step.probability == max(step.probabilities.values())


def test_retune_is_true_once_in_a_phase_that_outlasts_a_search(sample_metrics, compute_results):
    forecasts = compute_results(sample_metrics, Forecast, search_s=15)
    counts = [sum(f.retune for f in run) for _, run in groupby(forecasts, lambda f: f.phase)]
    assert max(counts) == 1
    assert all(f.stable_for_s >= 15 and f.phase != Tag.IDLE for f in forecasts if f.retune)
