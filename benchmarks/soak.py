"""A worker's memory on Apache Kafka, while synthetic applications start and end in real time.

Usage: python -m benchmarks.soak [SECONDS]. The default is 20 minutes.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from benchmarks.load import build_job_name
from benchmarks.measure import PHASECAST, print_summary
from lab.kafka import start_kafka_cluster
from lab.processes import start_process, wait_until
from phasecast.client import Application, DeadLetter, Subscription
from phasecast.kafka.producer import MessageProducer
from phasecast.schemas import metrics
from phasecast.schemas.settings import Settings

CLUSTER_COUNT, HOST_COUNT, JOB_COUNT = 4, 250, 200
LIFETIME_S = 60  # one application starts in each cluster every second
_STAGE_S, _TASKS_PER_S, _SLOT_COUNT = 10, 2, 4
_PART_COUNT = 10


def generate_second(cluster: str, start_ms: int, second: int) -> Iterator[metrics.Metric]:
    """Yield the messages of `cluster` at `second` after `start_ms`."""
    time_ms = start_ms + 1000 * second
    for index in range(HOST_COUNT):
        cpu_pct = (index + second) % 100
        yield metrics.HostSample(
            cluster=cluster, host=f"h{index}", time_ms=time_ms, cpu_pct=cpu_pct
        )
    running = range(max(second - LIFETIME_S + 1, 0), second + 1)  # numbered by their first second
    statuses = tuple(
        metrics.AppStatus(
            app=f"application_1_{number}",
            app_type="SPARK",
            name=build_job_name(number % JOB_COUNT),
            started_ms=start_ms + 1000 * number,
            containers=_SLOT_COUNT + 1,
        )
        for number in running
    )
    for number, status in zip(running, statuses, strict=True):
        yield metrics.TaskReport(
            cluster=cluster,
            app=status.app,
            time_ms=time_ms,
            app_type="SPARK",
            stages=tuple(_build_stages(second - number, time_ms)),
            task_slots=_SLOT_COUNT,
        )
    ended = metrics.EndedApp(app=f"application_1_{second - LIFETIME_S}", outcome="succeeded")
    yield metrics.YarnGauges(
        cluster=cluster,
        time_ms=time_ms,
        running_apps=len(statuses),
        running_containers=len(statuses) * (_SLOT_COUNT + 1),
        apps=statuses,
        ended_apps=(ended,) * (second >= LIFETIME_S),
    )


def _build_stages(age_s: int, time_ms: int) -> Iterator[metrics.StageReport]:
    stage_id, elapsed_s = divmod(age_s, _STAGE_S)
    total = _STAGE_S * _TASKS_PER_S
    if stage_id and not elapsed_s:
        tasks = metrics.TaskCounts(total=total, completed=total, running=0)
        yield metrics.StageReport(
            stage_id=stage_id - 1, status="complete", tasks=tasks, completed_ms=time_ms
        )
    yield metrics.StageReport(
        stage_id=stage_id,
        status="active",
        tasks=metrics.TaskCounts(total=total, completed=elapsed_s * _TASKS_PER_S, running=2),
        submitted_ms=time_ms - 1000 * elapsed_s,
        first_task_ms=time_ms - 1000 * elapsed_s,
        shuffle_read_bytes=stage_id % 2 * 10**6,
    )


def main(directory: Path, duration_s: int) -> None:
    """Run the worker for `duration_s`, with its broker and its log in the empty `directory`."""
    log_path, resident_mb, ended_count = directory / "worker.log", [], 0
    with (
        start_kafka_cluster(directory) as kafka,
        start_process([*PHASECAST, "worker", f"--brokers={kafka.address}"], log_path, {}) as worker,
    ):
        wait_until(lambda: "ready" in log_path.read_text(), "the worker")
        settings, start_ms = Settings(brokers=kafka.address), round(time.time() * 1000)
        producer = MessageProducer(settings)
        subscription = Subscription(settings, [Application, DeadLetter])
        for second in range(duration_s):
            time.sleep(max(start_ms / 1000 + second - time.time(), 0))
            for index in range(CLUSTER_COUNT):
                producer.send_batch("metrics", [*generate_second(f"c{index}", start_ms, second)])
            for result in subscription.poll(0.01):
                assert isinstance(result, Application), result
                ended_count += result.outcome == "succeeded"
            resident_mb.append(psutil.Process(worker.pid).memory_info().rss / 2**20)
    peaks_mb = [part.max() for part in np.array_split(np.array(resident_mb), _PART_COUNT)]
    print(f"peak MB in each of {_PART_COUNT} parts: {', '.join(f'{mb:.0f}' for mb in peaks_mb)}")
    print_summary(ended_applications=ended_count, peak_mb=max(resident_mb))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        main(Path(temp_directory), int(sys.argv[1]) if sys.argv[1:] else 1200)
