"""The ChangeDetector of Genkin and Dehne (2019): Welch's t-test per feature, and a weighted vote.

The paper compares two analytic windows that share all but one member, which cannot give
p < 0.23. This detector compares the raw samples of the newest window with those of the analytic
window before it.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

from phasecast.features.window_history import (
    COUNT_COLUMNS,
    MEAN_COLUMNS,
    VARIANCE_COLUMNS,
    Floats,
    stack_histories,
)
from phasecast.schemas.features import CHANGE_DETECTION_FEATURES, MIN_STD
from phasecast.schemas.results import FeatureShift

_MIN_SAMPLE_COUNT = 3
_CPU_INDEX = CHANGE_DETECTION_FEATURES.index("cpu_pct")
_MIN_VARIANCE = np.array([MIN_STD[name] for name in CHANGE_DETECTION_FEATURES], dtype=float) ** 2


class Vote(NamedTuple):
    """The outcome of the t-tests. The arrays are in `CHANGE_DETECTION_FEATURES` order.

    Attributes:
        votes: The total weight of the features whose mean changed significantly.
        share: `votes` divided by the total weight of the features that could be tested.
        reference_means: The means of the older samples.
        current_means: The means of the newer samples.
        p_values: The two-sided p-values, NaN for a feature with too few samples.
    """

    votes: float
    share: float
    reference_means: Floats
    current_means: Floats
    p_values: Floats

    def get_shifted_features(self, alpha: float) -> tuple[FeatureShift, ...]:
        """Return the features with a p-value below `alpha`, in ascending order of p-value."""
        return tuple(
            FeatureShift(
                CHANGE_DETECTION_FEATURES[index],
                float(self.reference_means[index]),
                float(self.current_means[index]),
                float(self.p_values[index]),
            )
            for index in np.argsort(self.p_values, kind="stable")
            if self.p_values[index] < alpha
        )


class WelchDetector:
    """Tests whether the newest window differs from the windows before it.

    Args:
        width: The number of observation windows in the reference sample.
        alpha: The significance level of each test.
        weights: The vote weight by feature name. The default weight is 1.
    """

    def __init__(self, width: int, alpha: float, weights: Mapping[str, float]) -> None:
        self.width = width
        self.alpha = alpha
        self._weights = np.array([weights.get(name, 1.0) for name in CHANGE_DETECTION_FEATURES])

    def compute_votes(self, histories: Sequence[bytes]) -> list[Vote]:
        """Test the end of each of the packed `histories`."""
        rows = stack_histories(histories, 2 * self.width)
        # With few samples per window, the current sample spans several windows.
        samples_per_window = np.maximum(rows[:, -1:, COUNT_COLUMNS][..., _CPU_INDEX], 1)
        splits = np.minimum(np.ceil(_MIN_SAMPLE_COUNT / samples_per_window), self.width)
        ages = np.arange(2 * self.width)[::-1]
        is_included = np.array([(ages >= splits) & (ages < splits + self.width), ages < splits])
        with np.errstate(all="ignore"):
            counts, means, variances = _pool_statistics(rows, is_included)
            squared_errors = variances / counts
            total_squared_error = squared_errors[0] + squared_errors[1]
            t_statistic = (means[1] - means[0]) / np.sqrt(total_squared_error)
            denominators = squared_errors**2 / (counts - 1)
            degrees_of_freedom = total_squared_error**2 / (denominators[0] + denominators[1])
            p_values = 2 * stdtr(degrees_of_freedom, -abs(t_statistic))
        p_values[np.minimum(*counts) <= 1] = np.nan
        votes = (self._weights * (p_values < self.alpha)).sum(axis=1)
        max_votes = (self._weights * (p_values == p_values)).sum(axis=1)
        shares = np.minimum(votes / np.where(max_votes, max_votes, 1), 1)
        return list(
            map(Vote, votes.tolist(), shares.tolist(), means[0], means[1], p_values, strict=True)
        )


def _pool_statistics(rows: Floats, is_included: NDArray[np.bool_]) -> tuple[Floats, Floats, Floats]:
    """Pool the raw samples of two sets of windows in each history.

    Args:
        rows: The stacked histories.
        is_included: The sets, with the shape (2, histories, windows).

    Returns:
        The counts, means and variances, each with the shape (2, histories, features).
    """
    means = rows.take(MEAN_COLUMNS, axis=2)
    is_present = means == means
    means, counts, variances = (
        np.where(is_present, values, 0)
        for values in (means, rows[..., COUNT_COLUMNS], rows[..., VARIANCE_COLUMNS])
    )
    counts = counts * is_included[..., None]
    count = counts.sum(axis=2)
    mean = (counts * means).sum(axis=2) / count
    squares = np.maximum(counts - 1, 0) * variances + counts * (means - mean[:, :, None]) ** 2
    return count, mean, np.maximum(squares.sum(axis=2) / (count - 1), _MIN_VARIANCE)
