"""The application processor's CPU time for one window, with many applications and past runs."""

import time
from collections.abc import Iterator
from random import Random
from statistics import median

from benchmarks.load import build_job_name
from phasecast.cli.terminal import print_table
from phasecast.processors.app_windows import build_app_windows
from phasecast.processors.application import ApplicationProcessor
from phasecast.schemas.applications import AppActivity, AppAggregate, AppWindow
from phasecast.schemas.features import Features
from phasecast.schemas.labels import Tag
from phasecast.schemas.results import Application, Window
from phasecast.schemas.runs import MILESTONE_SHARES, RunProfile, RunSample, StageSample, StageTiming
from phasecast.schemas.serialization import MessageDecoder, encode_json
from phasecast.schemas.settings import Settings

APP_COUNT, PROFILE_COUNT, STAGE_MS = 2000, 10_000, 10_000
_START_MS = 1_800_000_000_000


def build_profiles(job_count: int, stage_count: int) -> Iterator[RunProfile]:
    """Yield synthetic runs of `job_count` jobs, each with `stage_count` stages."""
    random = Random(0)
    for index in range(PROFILE_COUNT):
        stage_ms = round(STAGE_MS * random.uniform(0.7, 1.4))
        milestones_ms = [round(share * stage_ms) + 1 for share in MILESTONE_SHARES]
        yield RunProfile(
            cluster="c",
            app=f"past-{index}",
            name=build_job_name(index % job_count),
            app_type="SPARK",
            start_ms=index,
            duration_ms=stage_count * stage_ms + 1000,
            stages=[
                StageTiming(Tag.SPSTAGE, 200, n * stage_ms, milestones_ms, 20, 20, 10**9)
                for n in range(stage_count)
            ],
        )


def build_messages(elapsed_ms: int, job_count: int) -> list[bytes]:
    """Encode the window that ends after `elapsed_ms`, for applications of `job_count` jobs."""
    end_ms, (stage_id, age_ms) = _START_MS + elapsed_ms, divmod(elapsed_ms - 1, STAGE_MS)
    share = (age_ms + 1) / STAGE_MS
    stage = StageSample(
        stage_id, Tag.SPSTAGE, 200, end_ms - age_ms, end_ms, share, round(10**9 * share)
    )
    apps = (
        AppAggregate(
            app=f"application_{index}",
            name=build_job_name(index % job_count),
            app_type="SPARK",
            started_ms=_START_MS,
            activity=AppActivity(basis="observed", task_ms={Tag.SPSTAGE: 100_000}),
            sample=RunSample((stage,), 20),
        )
        for index in range(APP_COUNT)
    )
    window = Window(
        cluster="c", id="", start_ms=end_ms - 5000, end_ms=end_ms, hosts=0, features=Features()
    )
    return list(
        map(encode_json, build_app_windows(window.cluster, (window.start_ms, window.end_ms), apps))
    )


def measure_windows(job_count: int, stage_count: int) -> tuple[float, float, float]:
    """Return a window's median and highest CPU seconds, from bytes to bytes, and the state's MB."""
    processor, decoder = ApplicationProcessor(Settings()), MessageDecoder[AppWindow](AppWindow)
    processor.process_messages(list(build_profiles(job_count, stage_count)), 0)
    times_s = []
    for elapsed_ms in range(5000, stage_count * STAGE_MS, 5000):
        messages, start_s = build_messages(elapsed_ms, job_count), time.process_time()
        results = [
            r for each in messages for r in processor.process_messages(decoder.decode(each)[0], 0)
        ]
        encoded = list(map(encode_json, results))
        times_s.append(time.process_time() - start_s)
        estimated = [r for r in results if isinstance(r, Application) and r.late is not None]
        assert len(estimated) == len(encoded) == APP_COUNT
    return median(times_s), max(times_s), len(processor.snapshot_state()) / 1e6


def main() -> None:
    """Run the benchmark and print its table."""
    cases = (2000, 8), (500, 8), (2000, 20)
    print_table(
        f"{APP_COUNT:,} applications and {PROFILE_COUNT:,} past runs",
        ["runs per job", "stages", "CPU-seconds: median", "highest", "state (MB)"],
        [(PROFILE_COUNT // jobs, stages, *measure_windows(jobs, stages)) for jobs, stages in cases],
    )


if __name__ == "__main__":
    main()
