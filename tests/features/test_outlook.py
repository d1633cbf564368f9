import pytest
from msgspec.structs import astuple, replace

from phasecast.features.outlook import build_job_outlook, build_spark_outlook
from phasecast.schemas.metrics import TaskCounts
from tests.support.applications import make_report, make_stage


@pytest.mark.parametrize(
    ("completed_maps", "reduce_pct", "expected"),
    [
        (2, 0, (0.25, 30, 90, 3, 2, False)),
        (8, 25, (0.75, 30, 10, 1, 1, False)),
        (8, 75, (0.25, 30, 90, 1, 0, True)),
    ],
    ids=["map", "shuffle", "reduce"],
)
def test_job_outlook_is_that_of_its_current_phase(completed_maps, reduce_pct, expected):
    maps = TaskCounts(total=8, completed=completed_maps, running=2)
    reduces = TaskCounts(total=2, completed=0, running=2, progress_pct=reduce_pct)
    report = make_report(1, app_type="MAPREDUCE", maps=maps, reduces=reduces)
    assert astuple(build_job_outlook(report, 30_000)) == expected


def test_spark_stage_that_writes_a_shuffle_has_a_successor_and_no_rate_before_its_first_task():
    stage = make_stage(0, 10, shuffle_write_bytes=1)
    assert astuple(build_spark_outlook(make_report(30, stages=(stage,)), 0)) == (
        0,
        20,
        None,
        5,
        1,
        False,
    )
    stage = replace(stage, tasks=TaskCounts(total=10, completed=8, running=2))
    assert build_spark_outlook(make_report(30, stages=(stage,)), 0).remaining_s == 5
    assert build_spark_outlook(make_report(30, stages=()), 0) is None
