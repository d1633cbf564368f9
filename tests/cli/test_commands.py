import shutil
import subprocess
import sys
from collections import Counter

import psutil
import pytest

from lab.processes import find_free_port, wait_until
from tests.support.commands import ROOT, SAMPLES, parse_json_lines, run_phasecast
from tests.support.metric_files import make_nmon_file


def test_demo_and_replay_produce_equal_result_counts():
    counts = Counter(
        f"{r['type']}s"
        for r in parse_json_lines(run_phasecast("replay", SAMPLES / "stream", "--json"))
    )
    assert parse_json_lines(run_phasecast("demo", "--check"))[-1] == counts
    assert min(counts.values()) > 10


def test_sigterm_stops_the_demos_child_processes(services):
    demo = services.start("demo", f"--listen={find_free_port()}")
    wait_until(lambda: "dashboard" in demo.read_log(), "the demo")
    children = psutil.Process(demo.pid).children()
    demo.terminate()
    demo.wait(30)
    assert children
    assert not any(child.is_running() for child in children)


def test_replay_reads_collector_stdout(tmp_path):
    collected = run_phasecast(
        "collect", "recording", SAMPLES / "stream", "--cluster=lab", "--stdout"
    )
    (tmp_path / "saved").write_text(collected.stdout)
    assert (
        run_phasecast("replay", tmp_path).stdout
        == run_phasecast("replay", SAMPLES / "stream").stdout
    )


def test_replay_prints_a_reason_once_and_escapes_control_characters(tmp_path):
    (tmp_path / "x.nmon").write_text(make_nmon_file(30))
    output = run_phasecast("replay", tmp_path, "--cluster", "a\x1b[2Jb").stdout
    assert output.count("needs YARN data") == 1
    assert "a\\x1b[2Jb" in output


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["replay", "nowhere.nmon"], "nowhere.nmon"),
        (["replay", ROOT / "Makefile"], "Makefile is not recognised"),
        (["replay", SAMPLES / "stream", "--timezone=Mars"], "unknown time zone"),
        (["evaluate", SAMPLES / "stream"], "no readable Spark event log or .jhist"),
        (["spark", "similar", "log", "--catalog=nothing.db"], "nothing.db does not exist"),
        (["collect", "yarn", "--cluster=c"], "--log, --url or both"),
    ],
)
def test_error_identifies_the_invalid_argument(arguments, expected):
    assert expected in run_phasecast(*arguments, fails=True).stderr


def test_cli_import_loads_no_heavy_library():
    code = "import sys, phasecast.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "faust", "confluent_kafka", "sklearn", "httpx"} & set(loaded)


def test_wheel_contains_every_package_file(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path, "zip")

    def list_files(root):
        paths = (root / "phasecast").rglob("*")
        return {path.relative_to(root) for path in paths if "__pycache__" not in path.parts}

    assert list_files(tmp_path) == list_files(ROOT)


def test_the_version_is_printed():
    assert run_phasecast("--version").stdout == "phasecast 0.2.0\n"


def test_the_shell_completes_a_command(monkeypatch):
    words = {"COMP_WORDS": "phasecast spark diag", "COMP_CWORD": "2"}
    for name, value in (words | {"_PHASECAST_COMPLETE": "complete_bash"}).items():
        monkeypatch.setenv(name, value)
    assert run_phasecast().stdout.split() == ["diagnose"]
