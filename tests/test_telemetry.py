"""No dependency reports usage or writes under the user's home directory."""

import os
import subprocess
import sys

import pytest

from phasecast.kafka.config import build_client_config
from phasecast.schemas.settings import Settings
from tests.support.commands import RECORDINGS, ROOT

RECORDING = RECORDINGS / "train" / "single-user-01"
CLIENT_PROGRAM = "import phasecast.client, onnxruntime"
TRAINING_PROGRAM = "import phasecast.training.train, jax; jax.jit(abs)(-1.0)"


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(["-m", "phasecast", "demo", "--check"], id="worker"),
        pytest.param(["-m", "phasecast", "evaluate", RECORDING, "--html", "out.html"], id="report"),
        pytest.param(["-c", CLIENT_PROGRAM], id="client"),
        pytest.param(["-c", TRAINING_PROGRAM], id="training"),
    ],
)
def test_nothing_is_written_under_the_home_directory(arguments, tmp_path):
    home_directory = tmp_path / "home"
    home_directory.mkdir()
    # The environment is not inherited, because it has this process's ORT_DISABLE_TELEMETRY.
    environment = {"HOME": str(home_directory), "PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, *arguments], env=environment, cwd=tmp_path, check=True)
    assert list(home_directory.rglob("*")) == []


def test_kafka_clients_push_no_metrics_to_the_broker():
    assert build_client_config(Settings())["enable.metrics.push"] is False
