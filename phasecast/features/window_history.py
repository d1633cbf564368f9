"""The sliding analytic window: a cluster's latest observation windows, one array row each.

The columns are derived from the fields of `Features`. Address them through `COLUMN_INDEX`,
because an added field moves the columns after it.
"""

from collections.abc import Sequence
from itertools import repeat
from math import nan
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from phasecast.schemas.features import CHANGE_DETECTION_FEATURES, FEATURES, Features
from phasecast.schemas.results import SampleStatistics, Window

Floats = NDArray[np.float64]
Summary = dict[str, float | None]  # by change detection feature

_COUNT_NAMES = tuple(f"{name}.count" for name in CHANGE_DETECTION_FEATURES)
_VARIANCE_NAMES = tuple(f"{name}.variance" for name in CHANGE_DETECTION_FEATURES)
COLUMNS = (*FEATURES, "hosts", *_COUNT_NAMES, *_VARIANCE_NAMES)
COLUMN_INDEX = {name: index for index, name in enumerate(COLUMNS)}

# Each selects one column per change detection feature.
MEAN_COLUMNS = np.array([COLUMN_INDEX[name] for name in CHANGE_DETECTION_FEATURES])
COUNT_COLUMNS, VARIANCE_COLUMNS = (
    slice(COLUMN_INDEX[names[0]], COLUMN_INDEX[names[-1]] + 1)
    for names in (_COUNT_NAMES, _VARIANCE_NAMES)
)

_CPU_COUNT_COLUMN = COLUMN_INDEX["cpu_pct.count"]  # NaN only in padding
_PADDING_ROW = np.full(len(COLUMNS), nan).tobytes()
_SINGLE_SAMPLE = SampleStatistics(1, 0)
_get_feature_values = attrgetter(*FEATURES)
_get_count, _get_variance = attrgetter("count"), attrgetter("variance")


def build_row(
    features: Features,
    host_count: float = nan,
    statistics: dict[str, SampleStatistics] | None = None,
) -> Floats:
    """Return one window's values in `COLUMNS` order, with NaN for missing values.

    Args:
        features: The window's features.
        host_count: The number of hosts that reported in the window.
        statistics: The sample count and variance by feature name. The default is one sample.
    """
    samples = [*map((statistics or {}).get, CHANGE_DETECTION_FEATURES, repeat(_SINGLE_SAMPLE))]
    values = [nan if value is None else value for value in _get_feature_values(features)]
    values += (host_count or nan, *map(_get_count, samples), *map(_get_variance, samples))
    return np.fromiter(values, float, len(values))


def append_window(history: bytes, window: Window, length: int) -> bytes:
    """Return the packed rows of `history` and then that of `window`, at most the last `length`."""
    row = build_row(window.features, window.hosts, window.spreads)
    return (history + row.tobytes())[-length * len(_PADDING_ROW) :]


def stack_histories(histories: Sequence[bytes], length: int) -> Floats:
    """Return the last rows of `histories` in the shape (histories, `length`, `COLUMNS`).

    A shorter history is preceded by padding, in which every value is NaN.
    """
    padding = _PADDING_ROW * length
    parts = [part for rows in histories for part in (padding[len(rows) :], rows[-len(padding) :])]
    return np.frombuffer(b"".join(parts)).reshape(-1, length, len(COLUMNS))


def count_padding_rows(histories: Floats) -> NDArray[np.intp]:
    """Count the padding rows in each of the stacked `histories`."""
    counts: NDArray[np.intp] = np.isnan(histories[..., _CPU_COUNT_COLUMN]).sum(axis=1)
    return counts


def summarize_histories(histories: Sequence[bytes], length: int) -> list[tuple[Summary, Summary]]:
    """Summarize each change detection feature over the last `length` rows of `histories`.

    Returns:
        For each history, the means and the sample standard deviations.
    """
    values = stack_histories(histories, length).take(MEAN_COLUMNS, axis=2)
    is_present = values == values
    count = is_present.sum(axis=1)
    with np.errstate(invalid="ignore"):
        means = np.where(is_present, values, 0).sum(axis=1) / count
        sum_of_squares = (np.where(is_present, values - means[:, None], 0) ** 2).sum(axis=1)
        deviations = np.sqrt(sum_of_squares / (count - 1)) + means * 0  # NaN where the mean is
    return list(zip(_index_by_feature(means), _index_by_feature(deviations), strict=True))


def _index_by_feature(table: Floats) -> list[Summary]:
    cells = table.astype(object)
    cells[table != table] = None
    return [dict(zip(CHANGE_DETECTION_FEATURES, row, strict=True)) for row in cells.tolist()]
