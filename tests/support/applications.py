"""Synthetic task reports, polls and application results. `second` counts from `T0`."""

from phasecast.schemas.labels import Tag
from phasecast.schemas.metrics import AppStatus, StageReport, TaskCounts, TaskReport, YarnGauges
from phasecast.schemas.results import Application
from tests.support.factories import T0


def make_report(second, app="app", app_type="SPARK", cluster="c", **fields):
    time_ms = T0 + round(second * 1000)
    return TaskReport(cluster=cluster, app=app, time_ms=time_ms, app_type=app_type, **fields)


def make_stage(stage_id, first_second, last_second=None, completed=0, **byte_counts):
    """Build a stage of 10 tasks, which is active with 2 of them unless it has a `last_second`."""
    is_active = last_second is None
    return StageReport(
        stage_id=stage_id,
        status="active" if is_active else "complete",
        tasks=TaskCounts(total=10, completed=completed if is_active else 10, running=2 * is_active),
        first_task_ms=T0 + first_second * 1000,
        completed_ms=None if is_active else T0 + last_second * 1000,
        **byte_counts,
    )


def make_spark_run(app="app"):
    """A driver that starts at 0 s, scans from 7 s to 21 s, shuffles until 37 s and ends at 41 s."""
    stages = {second: [] for second in range(2, 41, 2)}
    for second in range(8, 21, 2):
        stages[second].append(make_stage(0, 7, completed=(second - 8) // 2, input_bytes=1))
    stages[22].append(make_stage(0, 7, 21, input_bytes=1, shuffle_write_bytes=1))
    for second in range(22, 37, 2):  # the byte count arrives with a heartbeat, at 30 s
        stages[second].append(make_stage(1, 21, shuffle_read_bytes=int(second >= 30)))
    stages[38].append(make_stage(1, 21, 37, shuffle_read_bytes=1))
    reports = [
        make_report(second, app, name="etl", user="ann", started_ms=T0, stages=tuple(listed))
        for second, listed in stages.items()
    ]
    return [*reports, make_report(41, app, unavailable="finished")]


def make_poll(second, *apps):
    """Build a complete poll of `apps`, which are the fields of each `AppStatus`."""
    statuses = tuple(AppStatus(**{"app": "app", "started_ms": T0} | fields) for fields in apps)
    return YarnGauges(
        cluster="c",
        time_ms=T0 + round(second * 1000),
        running_apps=len(statuses),
        running_containers=sum(status.containers or 0 for status in statuses),
        apps=statuses,
    )


def make_application(second, app="app", label=Tag.SPSTAGE, cluster="c", **fields):
    end_ms = T0 + second * 1000
    return Application(
        cluster=cluster,
        id=f"{cluster}/application/{end_ms}/{app}",
        start_ms=end_ms - 5000,
        end_ms=end_ms,
        app=app,
        label=label,
        basis="observed",
        **fields,
    )
