"""Summarizes where a run's time went, for comparisons that don't read its log again."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from phasecast.readers.spark.application import Application, Stage
from phasecast.schemas.findings import MAX_LONG, Finding, Performance, StageGroup
from phasecast.spark.diagnosis.schedule import Schedule, replay_tasks
from phasecast.spark.jobs import describe_call_site
from phasecast.spark.profile import canonicalize_operators

_CORE_FACTORS = (0.5, 0.75, 1.5, 2.0)
_MAX_STAGE_GROUPS = 12
_MAX_SIGNATURE_LENGTH = 160
_MIN_MINOR_SHARE = 0.02
_MIN_REPLAYED_SHARE = 0.001
_MAX_BOUND_ERROR = 0.02


def summarize_performance(schedule: Schedule, minor_findings: Sequence[Finding]) -> Performance:
    """Summarize `schedule`, with those of its `minor_findings` that a setting can fix."""
    app = schedule.app
    written_bytes = schedule.sum_by_stage(schedule.get_column("shuffle_write_bytes"))
    shuffle_bytes = written_bytes[schedule.select_stages(app.query_by_stage)].max(initial=0)
    source_shares = [1 - app.cached_shares.get(each, 0) for each in schedule.stage_ids.tolist()]
    records = schedule.sum_by_stage(schedule.get_column("input_records") * schedule.succeeded)
    min_cost_ms = _MIN_MINOR_SHARE * schedule.duration_ms
    return Performance(
        manager=app.manager,
        driver_ms=round(max(schedule.duration_ms - schedule.wall_ms.sum(), 0)),
        source_records=min(round(records @ source_shares), MAX_LONG),
        stage_groups=_group_stages(schedule),
        scaling=tuple((factor, _replay_scaled(schedule, factor)) for factor in _CORE_FACTORS),
        shuffle_bytes=min(round(shuffle_bytes), MAX_LONG) or None,
        uses_cache=bool(app.cached_shares),
        program_settings=tuple(sorted({n for each in app.query_settings.values() for n in each})),
        minor_findings=tuple(
            each for each in minor_findings if each.settings and each.cost_ms >= min_cost_ms
        ),
    )


def get_stage_signature(app: Application, stage_id: int) -> str:
    """Name the code that the stage with `stage_id` of `app` runs, equally in other runs."""
    stage = app.stages.get(stage_id)
    return _build_signature(stage, stage_id in app.query_by_stage) if stage else "unfinished"


@lru_cache(maxsize=4096)
def _build_signature(stage: Stage, is_query: bool) -> str:
    names = [name for name in canonicalize_operators(stage.operators) if ":" not in name]
    # The call site of a query's stage depends on adaptive execution.
    call_site = "" if is_query else " at ".join(filter(None, describe_call_site(stage.call_site)))
    signature = ": ".join(filter(None, [call_site, ", ".join(names)]))
    return signature[:_MAX_SIGNATURE_LENGTH] or "query"


def _group_stages(schedule: Schedule) -> tuple[StageGroup, ...]:
    stages_by_signature = defaultdict(list)
    for stage_id, wall_ms in zip(
        schedule.stage_ids.tolist(), schedule.wall_ms.tolist(), strict=True
    ):
        stages_by_signature[get_stage_signature(schedule.app, stage_id)].append((wall_ms, stage_id))
    groups = [
        StageGroup(signature, max(stages)[1], round(sum(wall_ms for wall_ms, _ in stages)))
        for signature, stages in stages_by_signature.items()
    ]
    return tuple(sorted(groups, key=lambda group: -group.wall_ms)[:_MAX_STAGE_GROUPS])


def _replay_scaled(schedule: Schedule, factor: float) -> float:
    """Return the change in duration with `factor` times the slots.

    A lower bound replaces the replay for short stages, and for those with many waves of tasks.
    """
    slot_counts = np.floor(schedule.slot_counts * factor).clip(1)
    totals_ms = schedule.sum_by_stage(schedule.task_ms)
    longest_ms = schedule.max_by_stage(schedule.task_ms)
    ratios = np.maximum(totals_ms / slot_counts, longest_ms) / np.maximum(
        totals_ms / schedule.slot_counts, longest_ms
    ).clip(1)
    running_ms = schedule.apportion_savings(schedule.end_ms - schedule.start_ms)
    is_replayed = running_ms > _MIN_REPLAYED_SHARE * schedule.duration_ms
    # A list schedule exceeds the bound by at most its longest task.
    is_replayed &= longest_ms * schedule.slot_counts * max(factor, 1) > _MAX_BOUND_ERROR * totals_ms
    for index in np.flatnonzero(is_replayed).tolist():
        scaled_ms = replay_tasks(
            schedule.task_ms[schedule.get_rows(index)], int(slot_counts[index])
        )
        ratios[index] = scaled_ms / max(schedule.replay_stage(index), 1)
    return float(round(running_ms @ (ratios - 1)))
