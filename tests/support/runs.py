"""Simulated Spark applications, as task reports and as the results that they give."""

import heapq
from itertools import chain
from random import Random

from phasecast.processors.application import ApplicationProcessor
from phasecast.processors.pipeline import BatchWindowProcessor
from phasecast.schemas.applications import AppWindow
from phasecast.schemas.metrics import StageReport, TaskCounts
from phasecast.schemas.settings import Settings
from tests.support.applications import make_report
from tests.support.factories import T0

STAGES = ((60, 10), (24, 15), (1, 20))  # each one's task count and seconds per task


def simulate_run(start_s, app, name="etl", stages=STAGES, slots=6, slowdown=1, gap_s=4, **fields):
    """Schedule `stages` on `slots`, a number or a function of the run's age. Return the reports."""
    get_slots = slots if callable(slots) else lambda age_s: slots
    random, age_s, reports, ended = Random(app), 0, [], ()

    def report_stages(*listed):
        nonlocal age_s, ended
        age_s += 1
        identity = {"name": name, "started_ms": T0 + 1000 * start_s, "task_slots": get_slots(age_s)}
        reports.append(
            make_report(start_s + age_s, app, stages=ended + listed, **identity | fields)
        )
        ended = ()

    for stage_id, (task_count, task_s) in enumerate(stages):
        for _ in range(gap_s):
            report_stages()
        first_task_ms, ends_s, done_count = T0 + 1000 * (start_s + age_s), [], 0
        while done_count < task_count:
            while len(ends_s) < min(get_slots(age_s), task_count - done_count):
                heapq.heappush(ends_s, age_s + slowdown * task_s * random.uniform(0.9, 1.1))
            while ends_s and ends_s[0] <= age_s + 1:
                heapq.heappop(ends_s)
                done_count += 1
            stage = StageReport(
                stage_id=stage_id,
                status="active" if done_count < task_count else "complete",
                tasks=TaskCounts(total=task_count, completed=done_count, running=len(ends_s)),
                first_task_ms=first_task_ms,
                input_bytes=0 if stage_id else done_count * 10**8,
                shuffle_read_bytes=stage_id,
            )
            report_stages(stage)
    report_stages()
    return [*reports, make_report(start_s + age_s + 1, app, unavailable="finished")]


def build_app_windows(*runs):
    batches = [[report] for report in sorted(chain(*runs), key=lambda report: report.time_ms)]
    outputs = BatchWindowProcessor(5000).process_batches(batches, T0 + 10**9)
    return [output for output in outputs if isinstance(output, AppWindow)]


def estimate_last_run(*runs):
    """Process `runs`, and return the last one's results before its end, and that end."""
    results = ApplicationProcessor(Settings()).process_messages(build_app_windows(*runs), 0)
    end_ms = runs[-1][-2].time_ms
    return [r for r in results if r.app == runs[-1][0].app and r.end_ms < end_ms], end_ms
