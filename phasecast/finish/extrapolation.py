"""The remaining time of a run without history, from its own tasks alone."""

from math import ceil

from phasecast.finish.progress import SINGLE_STAGE_COUNT, RunProgress
from phasecast.schemas.runs import MILESTONE_SHARES, StageTiming

_PENDING_SHARE = 0.3  # a pending stage's time, over the mean of the stages so far
_UNSEEN_SHARE = 0.4  # of the elapsed time, for jobs that are not submitted yet, and the shutdown
_OVERRUN_SHARE = 0.25


def extrapolate_run(run: RunProgress, now_ms: int) -> float:
    """Return the seconds from `now_ms` to the end of `run`."""
    elapsed_s = max(now_ms - run.start_ms, 1000) / 1000
    if not run.stages:  # startup is seldom more than a third of a run
        return 2 * elapsed_s
    running_s = extrapolate_stages(run, now_ms)
    mean_stage_s = max(elapsed_s + running_s - run.stages[0].start_ms / 1000, 0) / run.stage_count
    return running_s + _PENDING_SHARE * mean_stage_s * run.pending_count + _UNSEEN_SHARE * elapsed_s


def extrapolate_stages(run: RunProgress, now_ms: int) -> float:
    """Return the seconds from `now_ms` to the end of the running stages of `run`."""
    indices = (stage.row_index for stage in run.open_stages.values())
    rows = (run.stages[index] for index in indices if index < SINGLE_STAGE_COUNT)
    elapsed_ms = now_ms - run.start_ms
    return max((_extrapolate_stage(row, elapsed_ms, run.slot_count) for row in rows), default=0)


def _extrapolate_stage(stage: StageTiming, elapsed_ms: int, slot_count: int) -> float:
    age_s = max(elapsed_ms - stage.start_ms, 0) / 1000
    if task_count := stage.task_count:
        slot_count = min(slot_count or task_count, task_count)
        past_slots = min(max(stage.mean_slots, 1) if stage.mean_slots else slot_count, task_count)
    else:  # YARN gives only a percentage
        task_count, slot_count, past_slots = 100, 10, 10
    if not stage.milestones_ms:  # assume that the first wave is two thirds done
        return age_s * (1.5 * task_count / slot_count - 1)
    reached_s, share = (
        stage.milestones_ms[-1] / 1000,
        MILESTONE_SHARES[len(stage.milestones_ms) - 1],
    )
    done_count = max(ceil(share * task_count), past_slots)
    waves = (task_count - done_count) / slot_count + _OVERRUN_SHARE
    duration_s = reached_s * (1 + waves * past_slots / done_count)
    return max(duration_s - age_s, _OVERRUN_SHARE * (age_s - reached_s), 0)
