import re
from pathlib import Path

import pytest

from tests.support.commands import RECORDINGS, parse_json_lines, run_phasecast
from tests.support.spark_logs import make_spark_log, serve_http

CORPUS = RECORDINGS / "spark"
WORKLOADS = [CORPUS / name for name in ("sort", "grep", "kmeans")]


def test_unreadable_file_in_a_directory_is_reported_and_skipped(tmp_path):
    (tmp_path / "good").write_bytes(make_spark_log())
    (tmp_path / "idle").write_bytes(make_spark_log([], "app-2"))
    (tmp_path / "notes.txt").write_text("hello\n")
    result = run_phasecast("spark", "cluster", tmp_path, "--json")
    assert [(Path(r["path"]).name, r["family"]) for r in parse_json_lines(result)] == [
        ("good", 1),
        ("idle", None),
    ]
    assert "notes.txt is not a Spark event log" in result.stderr
    run_phasecast("spark", "describe", tmp_path / "notes.txt", fails=True)


@pytest.mark.parametrize("options", [[], ["--method=paper", "--ranking=ndfs"], ["--method=base"]])
def test_k_sets_the_family_count(options):
    runs = parse_json_lines(
        run_phasecast("spark", "cluster", *WORKLOADS, "--k=3", "--json", *options)
    )
    assert (len(runs), {run["family"] for run in runs}) == (27, {1, 2, 3})


def test_similar_prints_the_nearest_runs_and_the_best_settings(tmp_path):
    assert (
        "27 runs in 3 families"
        in run_phasecast("spark", "cluster", *WORKLOADS, "--catalog", tmp_path / "db").stdout
    )
    output = run_phasecast(
        "spark", "similar", WORKLOADS[0] / "large-wide.zstd", "--catalog", tmp_path / "db"
    ).stdout
    assert "same operators" in output
    assert "spark.sql.shuffle.partitions" in output
    assert "kmeans" not in output
    assert re.search(r"log .*sort/large-.*executors +1 +1 .*cores +[124] +[124]", output, re.DOTALL)


def test_evaluate_prints_the_papers_four_tables_and_finish_times():
    labels = [f"--label={directory.name}" for directory in WORKLOADS]
    rows = parse_json_lines(run_phasecast("spark", "evaluate", CORPUS, *labels, "--json"))
    assert {row["table"] for row in rows} == {"summary", "4", "5", "6", "7", "finish_times"}
    assert (rows[0]["method"], rows[0]["f_measure"]) == ("default", 1)


@pytest.mark.parametrize("file_name", ["notes.txt", "appstatus_app-1", "broken.zip"])
def test_command_fails_if_no_input_is_usable(file_name, tmp_path):
    (tmp_path / file_name).write_bytes(b"PK\x03\x04" if "zip" in file_name else b"hello\n")
    run_phasecast("spark", "describe", tmp_path, fails=True)


def test_token_in_a_url_reaches_no_output_or_file(tmp_path):
    with serve_http(lambda _: (200, make_spark_log(app_id=None))) as address:
        url, catalog = f"http://user:SEC/RET@{address}/log?sig=SECRET", tmp_path / "db"
        results = [
            run_phasecast(
                "spark", "cluster", url, "--catalog", catalog, "--html", tmp_path / "html"
            ),
            run_phasecast("spark", "similar", url, "--catalog", catalog),
        ]
    results.append(run_phasecast("spark", "describe", url, fails=True))
    texts = [result.stdout + result.stderr for result in results]
    texts += [path.read_text(errors="replace") for path in tmp_path.iterdir()]
    assert all(f"http://{address}/log" in text for text in texts[1:])
    assert not any("SECRET" in text or "SEC/RET" in text for text in texts)
