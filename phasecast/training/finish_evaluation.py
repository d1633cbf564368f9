"""Finish times on recordings. Each run is estimated only from those that ended before."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter

from msgspec.structs import replace

from phasecast.finish.history import build_job_key
from phasecast.finish.scoring import SCORED_SHARES, Trial
from phasecast.processors.application import ApplicationProcessor
from phasecast.schemas.applications import AppWindow
from phasecast.schemas.results import Application
from phasecast.schemas.settings import Settings
from phasecast.training.jobs import Job


def run_finish_trials(
    recordings: Sequence[tuple[Sequence[AppWindow], Sequence[Job]]], settings: Settings
) -> list[Trial]:
    """Replay the windows of `recordings` in time order with `settings`, and score their jobs.

    Recordings that follow one another share a history, as if they were of one cluster.
    """
    trials: list[Trial] = []
    processor, last_end_ms = ApplicationProcessor(settings), 0
    past_runs: defaultdict[str | None, list[tuple[int, int]]] = defaultdict(list)
    for windows, jobs in sorted(
        (each for each in recordings if each[0]), key=lambda r: r[0][0].end_ms
    ):
        if windows[0].end_ms <= last_end_ms:
            processor = ApplicationProcessor(settings)
            past_runs.clear()
        last_end_ms = windows[-1].end_ms
        results: defaultdict[str, list[Application]] = defaultdict(list)
        for window in windows:
            for result in processor.process_messages([replace(window, cluster="all")], 0):
                assert isinstance(result, Application)
                results[result.app].append(result)
        for job in sorted(jobs, key=attrgetter("end_ms")):
            if (
                (own := results[job.app_id])
                and own[-1].outcome == "succeeded"
                and job.end_ms > job.start_ms
            ):
                key = build_job_key(own[-1].app_type, own[-1].name)
                trials += _list_trials(job, own, past_runs[key]) if key else ()
                past_runs[key].append((job.end_ms, job.end_ms - job.start_ms))
    return trials


def _list_trials(
    job: Job, results: Sequence[Application], past_runs: Sequence[tuple[int, int]]
) -> Iterator[Trial]:
    """Use the latest result that a subscriber had at each moment."""
    for share in SCORED_SHARES:
        at_ms = job.start_ms + share * (job.end_ms - job.start_ms)
        if not (known := [result for result in results if result.end_ms <= at_ms]):
            continue
        result = known[-1]
        finish_ms, low_ms, high_ms = result.finish_ms, result.finish_low_ms, result.finish_high_ms
        yield Trial(
            share,
            result.end_ms,
            job.start_ms,
            job.end_ms,
            (finish_ms, low_ms, high_ms) if finish_ms and low_ms and high_ms else None,
            bool(results[-1].late),
            result.progress_pct and result.progress_pct / 100,
            [duration_ms for end_ms, duration_ms in past_runs if end_ms <= result.end_ms],
        )
