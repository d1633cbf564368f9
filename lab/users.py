"""Simulated users, who submit jobs, wait for them, and kill some."""

import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from threading import Event
from typing import Any

import httpx

from lab import jobs
from lab.hdfs import HdfsCluster
from lab.plan import RecordingSpec
from lab.schedule import generate_jobs, list_users
from lab.yarn import YarnCluster

_SESSION_USER = "notebook"
_MAX_OVERRUN_S = 60  # jobs that are still running this long after the nominal end are killed
_KILL_TIMEOUT_S = 90


def simulate_users(cluster: YarnCluster, hdfs: HdfsCluster, spec: RecordingSpec) -> None:
    """Run the jobs of `spec` on `cluster` and `hdfs`, and return when all have ended."""
    simulation = _Simulation(cluster, hdfs, spec, end_s=time.time() + spec.minutes * 60)
    with ThreadPoolExecutor(spec.mix.app_count) as pool:
        futures = [pool.submit(simulation.run_user, *each) for each in enumerate(list_users(spec))]
        if spec.mix.has_idle_session:
            futures.append(pool.submit(simulation.run_idle_session))
        try:
            for future in as_completed(futures):
                future.result()
        finally:
            simulation.cancelled.set()


@dataclass(frozen=True)
class _Simulation:
    cluster: YarnCluster
    hdfs: HdfsCluster
    spec: RecordingSpec
    end_s: float
    cancelled: Event = field(default_factory=Event)  # on an error or an interrupt, kill every job

    def run_user(self, index: int, user: str) -> None:
        """Run the job sequence `index` as `user`, until a job would be likely to overrun."""
        random, mix = Random(f"{self.spec.seed}/{index}"), self.spec.mix
        last_submission_s = self.end_s - 45 - 15 * mix.app_count
        for job_index, (job, outcome) in enumerate(generate_jobs(self.spec, user, random)):
            pause_s = random.uniform(2, mix.max_pause_s)
            is_too_late = job_index and time.time() + pause_s > last_submission_s
            if is_too_late or self.cancelled.wait(pause_s):
                return
            if random.random() < mix.local_task_probability:
                with tempfile.TemporaryDirectory(dir=self.cluster.directory) as directory:
                    command = jobs.build_local_command(random, f"{directory}/output")
                    jobs.run_command(self.cluster, command, "local-task")
                time.sleep(random.uniform(2, 10))
            startup_s = 35 if job.framework == "spark" else 15  # until its tasks are running
            kill_delay_s = startup_s + random.uniform(5, 15) if outcome == "killed" else None
            self._run_job(job, user, f"{user}-{index}-{job_index}", random, kill_delay_s)

    def run_idle_session(self) -> None:
        """Run a Spark session with one executor until the nominal end."""
        settings = {"spark.lab.endTime": self.end_s, "spark.executor.instances": 1}
        job = jobs.JobSpec("spark", "session", 2, "notebook", settings)
        self._run_job(job, _SESSION_USER, _SESSION_USER, Random(self.spec.seed))

    def _run_job(
        self,
        job: jobs.JobSpec,
        user: str,
        run_id: str,
        random: Random,
        kill_delay_s: float | None = None,
    ) -> None:
        """`kill_delay_s` counts from the first container other than the master's."""
        output_path, start_s = f"/outputs/{run_id}", time.time()
        command = jobs.build_job_command(self.cluster, job, random, output_path)
        kill_s = self.end_s + _MAX_OVERRUN_S
        with jobs.start_command(self.cluster, command, run_id, user) as process:
            while process.poll() is None and time.time() < kill_s + _KILL_TIMEOUT_S:
                if time.time() > kill_s or self.cancelled.is_set():
                    for app in self._fetch_live_apps(output_path):
                        self._kill_app(app)
                elif kill_delay_s and any(
                    app["runningContainers"] > 1 for app in self._fetch_live_apps(output_path)
                ):
                    kill_s, kill_delay_s = min(kill_s, time.time() + kill_delay_s), None
                time.sleep(1)
        self.hdfs.delete_directory(output_path)
        summary = f"exit code {process.returncode} after {time.time() - start_s:.0f} s"
        print(f"{self.spec.name}: {run_id} {job.framework} {job.workload}: {summary}", flush=True)

    def _fetch_live_apps(self, tag: str) -> list[dict[str, Any]]:
        query = {"applicationTags": tag, "states": "ACCEPTED,RUNNING"}
        response = httpx.get(f"{self.cluster.url}/ws/v1/cluster/apps", params=query, timeout=60)
        apps: list[dict[str, Any]] = (response.json()["apps"] or {}).get("app", [])
        return [app for app in apps if app["finalStatus"] == "UNDEFINED"]

    def _kill_app(self, app: dict[str, Any]) -> None:
        if app["applicationType"] == "MAPREDUCE":  # if YARN kills the master, it writes no history
            command = self.cluster.build_java_command("mapreduce.tools.CLI")
            command += ["-kill", app["id"].replace("application", "job")]
        else:
            command = self.cluster.build_java_command("yarn.client.cli.ApplicationCLI")
            command += ["application", "-kill", app["id"]]
        with (
            jobs.start_command(self.cluster, command, "kill", app["user"]) as process,
            suppress(subprocess.TimeoutExpired),
        ):
            process.wait(_KILL_TIMEOUT_S)
