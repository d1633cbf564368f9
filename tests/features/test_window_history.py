import importlib.util

import numpy as np

from phasecast.features import window_history
from phasecast.schemas import features
from phasecast.schemas.results import SampleStatistics


class ExtendedFeatures(features.Features, kw_only=True, frozen=True):
    added_feature: float | None = None


def test_field_added_to_features_gets_a_column_and_moves_no_value(monkeypatch):
    monkeypatch.setattr(features, "FEATURES", ExtendedFeatures.__struct_fields__)
    extended = importlib.util.module_from_spec(window_history.__spec__)
    window_history.__spec__.loader.exec_module(extended)

    statistics = {"cpu_pct": SampleStatistics(5, 9)}
    row = extended.build_row(ExtendedFeatures(cpu_pct=40, added_feature=7), 3, statistics)
    original = window_history.build_row(features.Features(cpu_pct=40), 3, statistics)
    assert row[extended.COLUMN_INDEX["added_feature"]] == 7
    indices = [extended.COLUMN_INDEX[name] for name in window_history.COLUMNS]
    np.testing.assert_array_equal(row[indices], original)
    cpu_index = features.CHANGE_DETECTION_FEATURES.index("cpu_pct")
    selections = (extended.MEAN_COLUMNS, extended.COUNT_COLUMNS, extended.VARIANCE_COLUMNS)
    assert [row[columns][cpu_index] for columns in selections] == [40, 5, 9]
