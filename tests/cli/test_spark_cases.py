"""The Spark cases in ../shared/cases, each run with its own command line."""

import json

import pytest
from typer.testing import CliRunner

from phasecast.cli import app
from tests.support.commands import ROOT

CASES = ROOT.parent / "shared" / "cases"
APP_ID = "application_1741082400000_0007"
ALL_TASKS = {"app_id": APP_ID, "tasks": 12, "executor_run_time": 12000}
WHOLE = ALL_TASKS | {"duration_ms": 15000, "core_s": 60.0, "complete": True}
EXPECTED_RUNS = {
    "archive-spark-zip-unnamed": [WHOLE],
    "charset-app-name": [WHOLE],
    "cut-part-hides-rest": [ALL_TASKS | {"duration_ms": 15000}],
    "missing-part-compacted": [{"tasks": 4, "complete": False}],
    "missing-part-rolled": [{"tasks": 6, "complete": False}],
    "part-twice-rolled": [WHOLE],
    "spark-glob": [WHOLE],
    "two-apps-flat-folder": [
        ALL_TASKS,
        {"app_id": "application_1741082400000_0008", "tasks": 5, "executor_run_time": 15000},
    ],
}

pytestmark = pytest.mark.skipif(not CASES.exists(), reason="needs ../shared/cases")


def run_case(name, key="command"):
    case = json.loads((CASES / name / "case.json").read_text())
    arguments = [word.replace("FILE", str(CASES / name / case["file"])) for word in case[key]]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


@pytest.mark.parametrize(("name", "expected_runs"), EXPECTED_RUNS.items(), ids=EXPECTED_RUNS)
def test_describe_gives_the_expected_runs(name, expected_runs):
    runs = map(json.loads, run_case(name).splitlines())
    for run, expected in zip(runs, expected_runs, strict=True):
        assert {key: (run | run["totals"])[key] for key in expected} == expected


def test_databricks_logs_give_advice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_case("databricks-no-advice", "before")
    output = run_case("databricks-no-advice")
    assert all(text in output for text in ("fastest", "cheapest", "spark.executor.cores"))
