"""The names, users and queues in a gauges message."""

import pytest

from phasecast.collectors.app_list import ListedApp, build_app_statuses
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import YarnGauges
from phasecast.schemas.serialization import encode_json


def make_apps(count, text, app_type="MAPREDUCE"):
    return [
        ListedApp(
            id=f"application_1700000000000_{index:06}",
            application_type=app_type,
            started_time=1_700_000_000_000,
            progress=12.345678,
            running_containers=1_000,
            name=text,
            user=text,
            queue=text,
        )
        for index in range(count)
    ]


@pytest.mark.parametrize("character", ["x", "語", "\x01"])
def test_gauges_of_4000_applications_with_long_names_fit_in_one_message(character):
    apps = build_app_statuses(make_apps(4_000, character * 1_000))
    assert len(apps) == 4_000
    assert len(encode_json(YarnGauges(cluster="c" * 255, time_ms=1, apps=apps))) < 1_000_000
    assert character != "x" or apps[0].name == "x" * 16


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x" * 1_000, "x" * 255),
        ("", None),
        ("SELECT pay FROM staff WHERE ...'ann' (Stage-12)", "Hive query (Stage-12)"),
    ],
)
def test_name_is_truncated_and_has_no_query_text(text, expected):
    assert build_app_statuses(make_apps(1, text))[0].name == expected


@pytest.mark.parametrize(("count", "app_type"), [(4_001, "SPARK"), (4_000, "x" * 255)])
def test_list_that_cannot_fit_is_refused(count, app_type):
    with pytest.raises(PhasecastError, match="over"):
        build_app_statuses(make_apps(count, "x", app_type))
