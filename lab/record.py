"""Runs a seeded sequence of jobs on a new cluster, recorded by nmon and the YARN collector."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab.inputs import start_cluster_with_inputs
from lab.plan import RecordingSpec
from lab.processes import start_process
from lab.users import simulate_users

CLUSTER_NAME = "lab"
_TRAILING_IDLE_S = 15


def record_workload(spec: RecordingSpec, directory: Path) -> None:
    """Run the jobs of `spec`, leaving all output in the new `directory` for `lab.pack`."""
    directory.mkdir(parents=True)
    with start_cluster_with_inputs(directory, spec.mix.app_count) as (cluster, hdfs):
        collector = [sys.executable, "-m", "phasecast", "collect", "yarn", "--follow", "--stdout"]
        collector += [f"--log={cluster.log}", f"--url={cluster.url}", f"--cluster={CLUSTER_NAME}"]
        with (
            start_nmon(directory / "host.nmon"),
            start_process(collector, directory / "yarn.jsonl", cluster.env) as process,
        ):
            simulate_users(cluster, hdfs, spec)
            time.sleep(_TRAILING_IDLE_S)
            if process.poll() is not None:
                raise subprocess.CalledProcessError(process.returncode, collector)


@contextmanager
def start_nmon(path: Path) -> Iterator[None]:
    """Write one nmon snapshot per second to `path` until the context exits."""
    command = ["nmon", "-F", str(path), "-s", "1", "-c", "86400", "-p"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"TZ": "UTC"}
    ) as parent:
        assert parent.stdout
        pid = int(parent.stdout.readline())
    try:
        yield
    finally:
        os.kill(pid, signal.SIGUSR2)  # nmon's signal for a clean stop
