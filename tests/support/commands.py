"""Running phasecast's commands in subprocesses."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import typer

from lab.processes import start_process, wait_until
from phasecast.cli import app
from phasecast.schemas.settings import Settings

ROOT = Path(__file__).parents[2]
RECORDINGS = ROOT / "recordings"
SAMPLES = ROOT / "phasecast" / "samples"
PHASECAST = [sys.executable, "-m", "phasecast"]


def require_programs(*programs):
    """Skip the test unless `programs` are on PATH. In CI, fail it."""
    if missing := [name for name in programs if not shutil.which(name)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {' and '.join(missing)}")


def run_shell(line, directory):
    """Run the command `line` in `directory`."""
    require_programs(line.split()[0])
    subprocess.run(shlex.split(line), cwd=directory, check=True, capture_output=True)


def make_certificate(directory):
    """Write a self-signed `cert` for localhost, and its `key`, to `directory`."""
    subject = "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
    run_shell(
        f"openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert {subject}", directory
    )


def make_private_ca(directory):
    """Write a `ca` with no keyUsage extension to `directory`, and a `cert` and `key` it signs."""
    new_key = "-newkey rsa:2048 -nodes -keyout"
    (directory / "extensions").write_text("subjectAltName=DNS:localhost\n")
    for arguments in (
        f"req -x509 {new_key} ca-key -out ca -subj /CN=test-ca",
        f"req {new_key} key -out request -subj /CN=localhost",
        "x509 -req -in request -CA ca -CAkey ca-key -out cert -extfile extensions",
    ):
        run_shell(f"openssl {arguments}", directory)


def build_environment(settings):
    """Convert the `settings` that differ from the defaults to PHASECAST_* variables."""
    defaults = msgspec.structs.asdict(Settings())
    return {
        f"PHASECAST_{name.upper()}": ",".join(value) if isinstance(value, tuple) else str(value)
        for name, value in msgspec.structs.asdict(settings or Settings()).items()
        if value != defaults[name]
    }


def run_phasecast(*arguments, settings=None, fails=False):
    """Run a command with `settings`, and assert that it exits non-zero only if `fails`."""
    result = subprocess.run(
        [*PHASECAST, *map(str, arguments)],
        env=os.environ | build_environment(settings),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert bool(result.returncode) == fails, result.stderr
    return result


def parse_command_line(line):
    """Parse the command `line` into its parameters, without running it."""
    command, arguments = typer.main.get_command(app), line.split()
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    return command.make_context("phasecast", arguments).params


def parse_json_lines(result):
    """Parse the standard output of `result`, a completed process."""
    return [json.loads(line) for line in result.stdout.splitlines()]


class Services:
    """Long-running commands that log to `directory`, and are killed when `stack` closes."""

    def __init__(self, directory, stack):
        self._directory, self._stack, self._count = directory, stack, 0

    def start(self, *arguments, settings=None, program=PHASECAST, env=None):
        self._count += 1
        log = self._directory / f"service{self._count}.log"
        env = (
            build_environment(settings)
            | {"PHASECAST_STATE_DIR": str(self._directory / "state")}
            | (env or {})
        )
        process = self._stack.enter_context(
            start_process([*program, *map(str, arguments)], log, env)
        )
        process.read_log = log.read_text
        self._stack.callback(lambda: print(f"--- {arguments}\n{log.read_text()[-3000:]}"))
        return process

    def start_worker(self, settings, *arguments, program=PHASECAST):
        process = self.start("worker", *arguments, settings=settings, program=program)
        wait_until(lambda: "ready" in process.read_log() or process.poll(), "a worker")
        assert process.poll() is None, process.read_log()
        return process


def append_text(path, text):
    """Append `text` to the file at `path`, as a running daemon would."""
    with path.open("a") as file:
        file.write(text)
