"""`spark diagnose`, `compare`, `recommend` and `submit`, on real recorded runs."""

import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest

from tests.support.commands import PHASECAST, RECORDINGS, ROOT, run_phasecast

PROBLEMS = RECORDINGS / "problems" / "development"
TINY, REGRESSION = PROBLEMS / "tiny_tasks", PROBLEMS / "regression"


def run_json(*arguments):
    return list(map(json.loads, run_phasecast("spark", *arguments, "--json").stdout.splitlines()))


def run_unchecked(*arguments):
    command = [*PHASECAST, "spark", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    path = tmp_path_factory.mktemp("catalog") / "catalog.db"
    run_phasecast("spark", "cluster", REGRESSION, TINY / "problem.zstd", "--catalog", path)
    return path


def test_a_regression_needs_the_catalog_and_an_id_names_the_log(catalog):
    [alone] = run_json("diagnose", REGRESSION / "problem.zstd")
    [judged] = run_json("diagnose", alone["app_id"], "--catalog", catalog)
    assert (alone["findings"], judged["path"]) == ([], alone["path"])
    assert [(each["kind"], each["evidence"]["run_count"]) for each in judged["findings"]] == [
        ("regression", 4)
    ]


def test_an_id_finds_a_log_inside_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        for name in ("problem", "healthy"):
            archive.write(TINY / f"{name}.zstd", f"{name}.zstd")
    run = run_json("cluster", tmp_path / "logs.zip", "--catalog", tmp_path / "db")[1]
    [diagnosis] = run_json("diagnose", run["app_id"], "--catalog", tmp_path / "db")
    assert diagnosis["path"] == run["path"]


@pytest.mark.parametrize(
    ("kinds", "log", "status"),
    [
        ("any", "problem", 3),
        ("any", "healthy", 0),
        ("gc,tiny_tasks", "problem", 3),
        ("gc", "problem", 0),
        ("tiny", "problem", 2),
    ],
)
def test_fail_on_sets_the_exit_status(kinds, log, status):
    assert run_unchecked("diagnose", TINY / f"{log}.zstd", "--fail-on", kinds).returncode == status


def test_a_failure_is_printed_without_its_password():
    output = run_phasecast("spark", "diagnose", PROBLEMS / "failure" / "problem.zstd").stdout
    assert "cannot open jdbc:postgresql://db/sales" in " ".join(output.split())
    assert "example-secret" not in output


def test_stage_and_driver_differences_add_up_to_the_difference_in_duration():
    [result] = run_json("compare", TINY / "healthy.zstd", TINY / "problem.zstd")
    first, second, worst = result["first"], result["second"], result["stages"][0]
    assert result["settings"]["spark.sql.shuffle.partitions"] == [None, "2000"]
    assert (worst["first"]["task_count"], worst["second"]["task_count"]) == (1, 2000)
    explained_ms = sum(pair["difference_ms"] for pair in result["stages"])
    explained_ms += second["driver_ms"] - first["driver_ms"]
    assert explained_ms == pytest.approx(second["duration_ms"] - first["duration_ms"], abs=10)


def test_recommend_prints_only_arguments_on_standard_output(catalog):
    result = run_phasecast(
        "spark", "recommend", "country_totals", "--catalog", catalog, "--max-cores=2"
    )
    assert "--conf spark.sql.shuffle.partitions=250" in result.stdout
    assert set(result.stdout.split()[::2]) == {"--conf"}
    assert "2,000 tasks" in result.stderr


def test_a_first_release_catalog_is_read_unchanged_and_migrated_on_writing(tmp_path):
    def read_catalog():
        with closing(sqlite3.connect(path)) as database:
            verdicts = dict(database.execute("SELECT id, verdict FROM runs"))
            return database.execute("PRAGMA user_version").fetchone()[0], verdicts

    path = shutil.copy(ROOT / "tests/formats/0.1.0/catalog.db", tmp_path)
    _, verdicts = read_catalog()
    assert run_json("recommend", TINY / "problem.zstd", "--catalog", path)
    assert read_catalog() == (1, verdicts)
    run_json("cluster", TINY, "--catalog", path)
    version, migrated_verdicts = read_catalog()
    assert version == 3
    assert migrated_verdicts.items() >= verdicts.items()


def write_program(directory, source):
    (path := directory / "spark-submit").write_text(f"#!{sys.executable}\nimport sys\n{source}")
    path.chmod(0o755)
    return path


def test_submit_learns_from_each_run_and_passes_on_its_exit_status(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    source = f"import shutil; shutil.copy({str(TINY / 'problem.zstd')!r}, {str(logs)!r})"
    program = write_program(tmp_path, f"{source}; print(*sys.argv[1:]); sys.exit(7)")
    options = ("--catalog", tmp_path / "db", "--logs", logs, "--max-cores=2")
    command = ("submit", *options, "--", program, "--name", "country_totals", "app.py", "--day=1")
    first, second = run_unchecked(*command), run_unchecked(*command)
    assert (first.returncode, first.stdout) == (7, "--name country_totals app.py --day=1\n")
    assert " --conf spark.sql.shuffle.partitions=250 " in second.stdout
    assert second.stdout.endswith(" app.py --day=1\n")


def test_submit_runs_the_job_despite_a_corrupt_catalog(tmp_path):
    (tmp_path / "db").write_text("not a database" * 100)
    program = write_program(tmp_path, "print('ran')")
    result = run_unchecked("submit", "--catalog", tmp_path / "db", "--job=a", "--", program)
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert "running without a recommendation" in result.stderr


def test_submit_forwards_termination_to_the_job(tmp_path):
    program = write_program(
        tmp_path, "import time; time.sleep(0.5); print(flush=True); time.sleep(99)"
    )
    command = [
        *PHASECAST,
        "spark",
        "submit",
        "--catalog",
        tmp_path / "db",
        "--job=a",
        "--",
        program,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM


def test_similar_flags_a_slow_run_and_does_not_tell_it_to_copy_itself(catalog):
    slow, alone = (
        run_phasecast("spark", "similar", directory / "problem.zstd", "--catalog", catalog).stdout
        for directory in (REGRESSION, TINY)
    )
    assert "It took 22 s, against a median of 8.1 s" in slow
    assert "No other run of this job was better" in alone
