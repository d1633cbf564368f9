"""An event log's progress, from the samples that a live collector would ideally have taken."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from math import ceil
from operator import itemgetter

import numpy as np

from phasecast.finish.progress import SINGLE_STAGE_COUNT, RunProgress
from phasecast.readers.spark.application import Application
from phasecast.schemas.labels import Tag
from phasecast.schemas.metrics import MAX_EPOCH_MS
from phasecast.schemas.runs import MILESTONE_SHARES, RunSample, StageSample, StageTiming

_MAX_COUNT = 2**31


def build_timeline(app: Application) -> list[StageTiming]:
    """Return the timing of the stages of `app`, which has succeeded."""
    if not (app.start_ms and len(app.tasks)):
        return []
    end_ms = min(app.end_ms or int(app.tasks["finish_ms"].max()), MAX_EPOCH_MS)
    progress = build_progress(app, end_ms)
    progress.end_stages(end_ms)
    return progress.stages


def build_progress(app: Application, now_ms: int, pending_count: int = 0) -> RunProgress:
    """Return the progress of `app` at `now_ms`, when `pending_count` stages were waiting."""
    progress = RunProgress(start_ms=app.start_ms or now_ms)
    slot_changes = count_slot_changes(app)
    events: list[tuple[int, StageSample | None]] = [
        *((time_ms, None) for time_ms in (*slot_changes, now_ms) if time_ms <= now_ms),
        *((sample.time_ms, sample) for sample in _sample_stages(app, now_ms)),
    ]
    slot_count = 0
    for time_ms, group in groupby(sorted(events, key=itemgetter(0)), itemgetter(0)):
        slot_count += slot_changes[time_ms]
        stages = tuple(sample for _, sample in group if sample)
        sample = RunSample(stages, min(slot_count, _MAX_COUNT), pending_count, app.is_streaming)
        progress.apply_sample(sample, time_ms)
    return progress


def count_slot_changes(app: Application) -> Counter[int]:
    """Return the change in the number of task slots of `app`, by epoch time in ms."""
    setting = app.settings.get("spark.task.cpus", "")
    task_cores = max(int(setting[:9]), 1) if setting.isdecimal() else 1
    changes: Counter[int] = Counter()
    for executor in app.executors.values():
        changes[executor.start_ms] += executor.cores // task_cores
        if executor.end_ms is not None:
            changes[max(executor.end_ms, executor.start_ms)] -= executor.cores // task_cores
    return changes


def _sample_stages(app: Application, now_ms: int) -> Iterator[StageSample]:
    """Sample each stage at its first task, at each milestone, and at its end or `now_ms`."""
    tasks = app.tasks
    stage_ids, finishes_ms = tasks["stage_id"], tasks["finish_ms"]
    order = np.lexsort((finishes_ms, stage_ids))
    order = order[(finishes_ms[order] <= now_ms) & (finishes_ms[order] > 0)]
    stage_ids, finishes_ms = stage_ids[order], finishes_ms[order]
    launches_ms, input_bytes = tasks["launch_ms"][order], tasks["input_bytes"][order].clip(0, 2**40)
    reads_shuffle = (tasks["shuffle_local_blocks"] | tasks["shuffle_remote_blocks"])[order] > 0
    bounds = [
        stage_ids.searchsorted([*app.stage_spans], side).tolist() for side in ("left", "right")
    ]
    stages = [
        (span.start_ms or int(launches_ms[first:last].min()), stage_id, slice(first, last))
        for (stage_id, span), first, last in zip(app.stage_spans.items(), *bounds, strict=True)
        if span.start_ms or first < last
    ]
    phase = Tag.SPSTAGE
    for index, (start_ms, stage_id, indices) in enumerate(sorted(stages, key=itemgetter(0, 1))):
        span, times_ms = app.stage_spans[stage_id], finishes_ms[indices]
        task_count = min(max(span.task_count, 1), _MAX_COUNT)
        if len(times_ms):
            phase = Tag.SPSHUF if reads_shuffle[indices].any() else Tag.SPSTAGE
        # Failed attempts are among the tasks, so only the stage's end completes it.
        done_count = min(len(times_ms), task_count - 1)
        shares = MILESTONE_SHARES if index < SINGLE_STAGE_COUNT else ()
        counts = sorted({n for share in shares if (n := ceil(share * task_count)) <= done_count})
        points = [(start_ms, 0), *((int(times_ms[count - 1]), count) for count in counts)]
        points.append((span.end_ms, task_count) if span.end_ms else (now_ms, done_count))
        for time_ms, count in points:
            yield StageSample(
                stage_id,
                phase,
                task_count,
                start_ms,
                min(max(time_ms, start_ms), now_ms),
                count / task_count,
                int(input_bytes[indices][:count].sum()),
            )
