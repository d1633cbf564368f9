"""Real jobs on a real cluster, with both collectors following, a worker, `watch` and `apps`."""

import json
import time
from random import Random

import httpx
import numpy as np
import pytest
from msgspec.structs import replace

from lab import jobs
from lab.inputs import start_cluster_with_inputs
from lab.processes import wait_until
from lab.record import start_nmon
from phasecast.schemas.labels import Tag
from phasecast.training.ground_truth import compute_true_labels
from phasecast.training.jobs import read_jobs
from tests.support.commands import parse_json_lines, require_programs, run_phasecast
from tests.support.topics import read_messages

pytestmark = [pytest.mark.lab, pytest.mark.timeout(1200)]


def test_live_labels_match_the_ground_truth_and_no_container_is_lost(settings, services, tmp_path):
    require_programs("java", "mvn", "nmon")
    settings, directory, random = replace(settings, grace_s=10), tmp_path / "cluster", Random(1)
    with start_cluster_with_inputs(directory, max_log_size="30KB") as (cluster, _):
        services.start_worker(settings)
        watch = services.start("watch", "labels", "--json", settings=settings)
        options = ("--follow", "--cluster=live", "--timezone=UTC")
        yarn_arguments = ("collect", "yarn", "--log", cluster.log, "--url", cluster.url, *options)
        with start_nmon(tmp_path / "host.nmon"):
            nmon_arguments = ("collect", "nmon", tmp_path / "host.nmon", "--interfaces=lo")
            services.start(*nmon_arguments, *options, settings=settings)
            collector = services.start(*yarn_arguments, settings=settings)
            time.sleep(15)
            job = jobs.JobSpec("mapreduce", "terasort", part_count=5)
            command = jobs.build_job_command(cluster, job, random, "/first")
            listed = list_apps_during_job(cluster, command, "first", settings)
            collector.kill()
            services.start(*yarn_arguments, settings=settings)
            job = jobs.JobSpec("spark", "sort", part_count=9)
            command = jobs.build_job_command(cluster, job, random, "/second")
            listed += list_apps_during_job(cluster, command, "second", settings)
            time.sleep(15)
        wait_until(
            lambda: not fetch_queue_metrics(cluster)["AllocatedContainers"], "the last container"
        )
        log_paths = sorted(directory.glob("resourcemanager.log*"))
        log = "".join(path.read_text() for path in log_paths)
        allocated_count = fetch_queue_metrics(cluster)["AggregateContainersAllocated"]

    events = {
        (message["container"], message["event"])
        for message in read_messages(settings, "metrics")
        if message["type"] == "container"
    }
    unlaunched_count = sum(
        log.count(f"Transitioned from {old} to {new}")
        for old in ("ALLOCATED", "ACQUIRED")
        for new in ("RELEASED", "KILLED", "COMPLETED")
    )
    assert len(log_paths) > 1
    assert len(events) == 2 * (allocated_count - unlaunched_count)

    labels = [json.loads(line) for line in watch.read_log().splitlines()]
    job_runs = read_jobs(directory / "history") + read_jobs(directory / "spark")
    spans = np.array([(message["start_ms"], message["end_ms"]) for message in labels])
    truth = compute_true_labels(job_runs, spans)
    predicted = [Tag(label["label"]) for label in labels]
    for true_tag, predicted_tag in zip(truth, predicted, strict=True):
        print(f"{true_tag:<11} {predicted_tag}")
    accuracy = np.mean(np.array(truth) == np.array(predicted))
    print(f"accuracy {accuracy:.2f} on {len(predicted)} labels")
    print(f"{allocated_count} containers allocated, {unlaunched_count} never launched")
    assert accuracy > 0.7

    true_labels = {
        (job.app_id, end_ms): tag
        for job in job_runs
        for end_ms, tag in zip(spans[:, 1], compute_true_labels([job], spans), strict=True)
    }
    observed = {(r["app"], r["end_ms"]): r["label"] for r in listed if r["basis"] == "observed"}
    app_accuracy = np.mean([label == true_labels[key] for key, label in observed.items()])
    print(f"`apps` accuracy {app_accuracy:.2f} on {len(observed)} observed results")
    assert {"HDMAP", "HDRED", "SPSTAGE", "SPSHUF"} <= set(observed.values())
    assert app_accuracy > 0.85


def list_apps_during_job(cluster, command, log_name, settings):
    """Run the job `command` on `cluster`, and return every result that `apps` printed meanwhile."""
    results = []
    with jobs.start_command(cluster, command, log_name) as process:
        while process.poll() is None:
            results += parse_json_lines(run_phasecast("apps", "--json", settings=settings))
            time.sleep(2)
    assert process.returncode == 0
    return results


def fetch_queue_metrics(cluster):
    query = "Hadoop:service=ResourceManager,name=QueueMetrics,q0=root"
    return httpx.get(f"{cluster.url}/jmx", params={"qry": query}).json()["beans"][0]
