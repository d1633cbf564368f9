import numpy as np
import pytest

from phasecast.schemas.labels import TAG_INDEX, TAGS, Tag
from phasecast.training import scoring
from phasecast.training.searches import SearchCounts, count_searches

SYMBOLS = {".": Tag.IDLE, "x": Tag.SPJSTART, "m": Tag.HDMAP, "?": Tag.UNKNOWN}


def parse_labels(symbols):
    return np.array([TAG_INDEX[SYMBOLS[symbol]] for symbol in symbols])


def score_alarms(true_labels, alarms):
    flags = np.array([symbol == "!" for symbol in alarms])
    score = scoring.score_changes([(parse_labels(true_labels), flags)], 5000)
    return score.precision, score.recall, score.median_delay_windows


@pytest.mark.parametrize(
    ("alarms", "expected"),
    [
        ("..!.......", (1, 1, -1)),
        (".!!!......", (0, 0, None)),
        ("......!...", (1, 1, 3)),
        (".......!..", (0, 0, None)),
        ("...!.!....", (0.5, 1, 0)),
    ],
)
def test_alarm_matches_once_from_one_window_before_a_change_to_two_after(alarms, expected):
    assert score_alarms("...xx.....", alarms) == expected


def test_macro_f1_averages_over_the_tags_in_the_ground_truth():
    targets, predictions = parse_labels("...x"), parse_labels(".mxx")
    assert scoring.score_tags(targets, predictions) == {
        Tag.IDLE: scoring.TagScore(3, 1, 1 / 3, 1 / 2),
        Tag.SPJSTART: scoring.TagScore(1, 1 / 2, 1, 2 / 3),
    }
    assert scoring.score_labels(targets, predictions).macro_f1 == pytest.approx(7 / 12)


def test_confusion_counts_are_keyed_by_true_label_first():
    assert scoring.count_confusions(parse_labels("..x"), parse_labels(".mx")) == {
        Tag.IDLE: {Tag.IDLE: 1, Tag.HDMAP: 1},
        Tag.SPJSTART: {Tag.SPJSTART: 1},
    }


def test_forecast_is_scored_against_its_target_window():
    forecasts = np.zeros((3, 2, len(TAGS)))
    forecasts[0, 1, [2, 0]] = 0.75, 0.25
    score = scoring.score_forecasts([(np.array([0, 1, 2]), forecasts)], step=2)
    assert (score.accuracy, score.brier) == (1, 0.125)


def test_calibration_error_is_the_difference_between_confidence_and_accuracy():
    error = scoring.compute_calibration_error(np.zeros(4), np.array([0, 0, 0, 1]), np.full(4, 0.95))
    assert error == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("true_labels", "alarms", "expected"),
    [
        (".x....???.....", ".!.....!......", (1, 1, 0)),  # an alarm in the gap
        (".x....???.....", ".!........!...", (1, 1, 0)),  # possibly late for a change in the gap
        (".x....???.....", ".!.........!..", (0.5, 1, 0)),  # too late for any change in the gap
        (".x...x???.....", ".!............", (1, 1, 0)),  # a change whose alarm could be in the gap
        (".x....???..x..", ".!....!!!!!!..", (1, 0.5, 0)),  # a run of flags that starts in the gap
    ],
)
def test_changes_are_scored_only_where_a_gap_cannot_hide_the_match(true_labels, alarms, expected):
    assert score_alarms(true_labels, alarms) == expected


def test_forecast_from_into_or_across_a_gap_is_not_scored():
    targets = parse_labels("m.?x..m")
    forecasts = np.zeros((len(targets), 2, len(TAGS)))
    forecasts[:, 1, TAG_INDEX[Tag.HDMAP]] = 1
    score = scoring.score_forecasts([(targets, forecasts)], step=2)
    assert (score.accuracy, score.brier) == (0.5, 1)  # only the origins at indices 3 and 4


def test_searches_in_a_gap_or_in_a_phase_next_to_one_are_not_counted():
    targets = parse_labels(".mmmm.mm??mmmm.")
    is_started = np.isin(np.arange(len(targets)), [1, 7, 8])
    assert count_searches([(targets, is_started)], 2) == SearchCounts(made=1, wasted=0, missed=0)
