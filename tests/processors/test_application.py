"""From metrics to application results, through the window and application processors."""

from collections import Counter
from operator import attrgetter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from phasecast.processors import window as window_module
from phasecast.processors.application import ApplicationProcessor
from phasecast.processors.window import WindowProcessor
from phasecast.schemas.applications import AppWindow
from phasecast.schemas.metrics import AppEvent, EndedApp, Progress, TaskCounts
from phasecast.schemas.results import Application, Window
from phasecast.schemas.serialization import MAX_MESSAGE_BYTES, MessageDecoder, encode_json
from phasecast.schemas.settings import Settings
from tests.support.applications import make_poll, make_report, make_spark_run, make_stage
from tests.support.factories import T0, make_sample
from tests.support.windows import get_causes, get_window_ends

SPARK_LABELS = [
    "SPJSTART",
    "SPJSTART",
    "SPSTAGE",
    "SPSTAGE",
    "SPSTSTEND",
    "SPSHUF",
    "SPSHUF",
    "SPSHUF",
    "SPJEND",
]


def process_records(records, restore_before_each=False):
    """Run both processors over (message, arrival_ms), with JSON between them as in Kafka."""
    window, application, outputs = WindowProcessor(5000, 4000), ApplicationProcessor(Settings()), []
    for message, arrival_ms in records:
        if restore_before_each:
            window.restore_state(window.snapshot_state())
            application.restore_state(application.snapshot_state())
        for output in window.process_messages([message], arrival_ms):
            outputs.append(output)
            if isinstance(output, AppWindow):
                decoded = MessageDecoder(AppWindow).decode_strict(encode_json(output))
                outputs += application.process_messages([decoded], arrival_ms)
    return outputs


def process_live(messages):
    return process_records((m, m.time_ms) for m in sorted(messages, key=attrgetter("time_ms")))


def get_results(outputs, app="app"):
    return [output for output in outputs if isinstance(output, Application) and output.app == app]


def get_labels(outputs, app="app"):
    return [result.label for result in get_results(outputs, app)]


def test_driver_reports_alone_give_every_phase_and_a_final_result_but_no_yarn_coverage():
    outputs = process_live(make_spark_run())
    results = get_results(outputs)
    assert get_labels(outputs) == SPARK_LABELS
    assert [result.final for result in results] == [False] * 8 + [True]
    assert {(r.name, r.user, r.basis) for r in results} == {("etl", "ann", "observed")}
    assert [result.progress_pct for result in results[:5]] == [None, 10, 30, 60, 50]
    assert {w.features.running_containers for w in outputs if isinstance(w, Window)} == {None}


def test_mapreduce_reports_give_every_phase_and_yarn_gives_the_names_and_the_end():
    def make_job_report(second):
        maps = TaskCounts(total=4, completed=4 * (second > 20), running=4 * (7 < second <= 20))
        # Two waves would show 50%; the one running reducer's own progress decides the phase.
        running_pct = 10 if second <= 35 else 80
        reduces = TaskCounts(
            total=2,
            completed=1 if 20 < second < 50 else 2 * (second >= 50),
            running=int(20 < second < 50),
            progress_pct=(100 + running_pct) / 2 * (second > 20),
        )
        return make_report(second, app_type="MAPREDUCE", maps=maps, reduces=reduces)

    status = {"app_type": "MAPREDUCE", "name": "sort", "user": "bo", "queue": "q", "containers": 3}
    polls = [make_poll(n, *[status] * (n < 53)) for n in range(1, 70)]
    late_report = make_job_report(58)
    outputs = process_live([*polls, *map(make_job_report, range(1, 52)), late_report])
    expected = "HDJSTART HDJSTART HDMAP HDMAP HDMAPSHUFL HDSHUF HDSHUF HDSHUFRED HDRED HDJEND IDLE"
    assert get_labels(outputs) == expected.split()
    assert {(r.name, r.user, r.queue) for r in get_results(outputs)} == {("sort", "bo", "q")}


@pytest.mark.parametrize(
    ("app_type", "yarn_outcome", "last_stage", "expected"),
    [
        ("MAPREDUCE", "failed", None, "failed"),
        ("TEZ", "succeeded", None, "succeeded"),
        ("TEZ", None, None, None),
        ("SPARK", "succeeded", "complete", "succeeded"),
        ("SPARK", "succeeded", "failed", "failed"),
        ("SPARK", "succeeded", None, None),
        ("SPARK", "failed", None, "failed"),
    ],
)
def test_last_result_has_the_outcome(app_type, yarn_outcome, last_stage, expected):
    polls = [
        make_poll(n, *[{"app_type": app_type, "containers": 2}] * (n < 9)) for n in range(1, 22)
    ]
    polls[8] = replace(polls[8], ended_apps=(EndedApp(app="app", outcome=yarn_outcome),))
    if last_stage:
        polls.append(make_report(8, stages=(replace(make_stage(0, 2, 7), status=last_stage),)))
    assert [result.outcome for result in get_results(process_live(polls))] == [None, expected]


def test_last_result_awaits_the_poll_after_the_logs_end():
    status = {"app_type": "MAPREDUCE", "containers": 2, "progress_pct": 20}
    polls = [make_poll(n + 0.01, *[status] * (n < 10)) for n in range(22)]
    polls[10] = replace(polls[10], ended_apps=(EndedApp(app="app", outcome="succeeded"),))
    end = AppEvent(cluster="c", app="app", time_ms=T0 + 9500, event="finishing")
    results = get_results(process_live([*polls, end]))[1:]
    assert [(r.label, r.final, r.outcome) for r in results] == [
        ("HDJEND", False, None),
        ("IDLE", True, "succeeded"),
    ]


def test_mapreduce_phases_are_inferred_from_progress():
    progress = [0, 5, 20, 50, 55, 70, 90, 95]
    polls = [
        make_poll(5 * n, {"app_type": "MAPREDUCE", "progress_pct": pct, "containers": min(n, 3)})
        for n, pct in enumerate(progress, 1)
    ]
    outputs = process_live([*polls, *map(make_poll, (45, 50, 55))])
    expected = "HDJSTART HDJSTART HDMAP HDMAPSHUFL HDSHUF HDSHUFRED HDRED HDJEND IDLE"
    assert get_labels(outputs) == expected.split()
    assert {(r.basis, r.confidence) for r in get_results(outputs)} == {("inferred", None)}


@pytest.mark.parametrize(
    ("status", "unavailable", "label", "reason", "progress_pct"),
    [
        ({"app_type": "SPARK", "containers": 3}, None, "UNKNOWN", "no recent task report", None),
        ({"app_type": "SPARK", "containers": 3}, "forbidden", "UNKNOWN", "denies access", None),
        ({"app_type": "SPARK", "containers": 3}, "no_ui", "UNKNOWN", "spark.ui.enabled", None),
        ({"app_type": "SPARK", "containers": 0}, None, "UNKNOWN", "no recent task report", None),
        ({"app_type": "SPARK", "containers": 1}, None, "IDLE", "", None),
        ({"app_type": "TEZ", "containers": 9}, None, "UNKNOWN", "only for MapReduce and", 10),
        ({"app_type": "TEZ", "containers": 1}, None, "IDLE", "", 10),
    ],
)
def test_long_running_application_without_task_counts(
    status, unavailable, label, reason, progress_pct
):
    messages = [make_poll(n, status | {"progress_pct": 10}) for n in range(1, 90, 2)]
    if unavailable:
        messages += [make_report(n, unavailable=unavailable) for n in range(1, 90, 10)]
    result = get_results(process_live(messages))[-1]
    assert (result.label, result.basis, result.progress_pct) == (label, "inferred", progress_pct)
    assert result.containers == (status["containers"] or None)
    assert reason in (result.reason or "")
    assert bool(result.reason) == (label == "UNKNOWN")


def test_session_keeps_its_phase_for_a_minute_without_tasks_and_is_then_idle():
    stages = {n: (make_stage(n // 100, n // 100 * 100),) for n in [*range(1, 10), *range(101, 112)]}
    reports = [make_report(n, started_ms=1, stages=stages.get(n, ())) for n in range(1, 112)]
    expected = ["SPSTAGE"] * 14 + ["IDLE"] * 6 + ["SPSTSTART", "SPSTAGE"]
    assert get_labels(process_live(reports)) == expected


def test_old_session_that_gains_executors_is_not_starting():
    status = {"app_type": "SPARK", "started_ms": 1}
    polls = [make_poll(n, status | {"containers": 1 + (n > 12)}) for n in range(1, 32)]
    waiting = replace(make_stage(7, 0), first_task_ms=None, tasks=TaskCounts(total=9, completed=0))
    reports = [make_report(2, unavailable="timeout")]
    reports += [make_report(n, stages=(waiting,) * (n > 10), task_slots=0) for n in range(6, 21)]
    reports += [make_report(n, stages=(make_stage(7, 21),)) for n in range(22, 32)]
    assert get_labels(process_live(polls + reports)) == ["IDLE"] * 4 + ["SPSTSTART", "SPSTAGE"]


def test_start_is_not_extended_by_a_first_task_that_is_reported_in_the_next_window():
    stages = (make_stage(0, 4, input_bytes=1),)
    reports = [make_report(n, started_ms=T0 + 1, stages=stages * (n > 5)) for n in range(2, 13, 2)]
    assert get_labels(process_live(reports)) == ["SPJSTART", "SPSTAGE"]


def test_active_stage_without_listed_tasks_counts_only_after_the_first_task():
    unlisted = replace(make_stage(1, 0), first_task_ms=None, tasks=TaskCounts(total=9, completed=0))
    stages = {n: (replace(unlisted, stage_id=int(n > 14)),) for n in range(1, 22)}
    stages[14] = (make_stage(0, 13, 14, shuffle_write_bytes=1),)
    reports = [make_report(n, started_ms=T0 + 1, stages=listed) for n, listed in stages.items()]
    assert get_labels(process_live(reports)) == ["SPJSTART"] * 3 + ["SPSTSTEND"]


def test_first_task_is_a_start_after_unknown_and_idle_windows():
    status = {"app_type": "SPARK"}
    polls = [make_poll(n, status | {"containers": 1 + (n > 3)}) for n in range(1, 92)]
    reports = [make_report(n, stages=(make_stage(0, 82),) * (n > 82)) for n in range(71, 92)]
    expected = ["SPJSTART"] * 3 + ["UNKNOWN"] * 11 + ["IDLE"] * 2 + ["SPJSTART", "SPSTAGE"]
    assert get_labels(process_live(polls + reports)) == expected


def test_application_that_starts_and_ends_within_a_window_has_one_result():
    events = [
        AppEvent(cluster="c", app="app", time_ms=T0 + ms, event=event, app_type="SPARK")
        for ms, event in ((1000, "started"), (2000, "finishing"), (7000, "finished"))
    ]
    [result] = get_results(process_live([*events, *map(make_sample, range(1, 30))]))
    assert (result.label, result.final) == ("SPJEND", True)


def test_silent_driver_becomes_unknown_and_ends_while_hosts_report():
    outputs = process_live([*make_spark_run()[:8], *map(make_sample, range(1, 120))])
    results = get_results(outputs)
    assert [result.label for result in results[2:]] == ["SPSTAGE"] * 7 + ["UNKNOWN"] * 8
    assert [result.final for result in results] == [False] * 16 + [True]


def test_silent_driver_ends_when_only_another_cluster_has_input():
    outputs = process_live([*make_spark_run()[:8], make_sample(100, cluster="other")])
    *_, result = get_results(outputs)
    assert (result.end_ms, result.label, result.final) == (T0 + 20_000, "UNKNOWN", True)


def test_drivers_of_collectors_with_different_delays_and_clocks_all_get_results():
    records = [(report, report.time_ms) for report in make_spark_run()]
    records += [(report, report.time_ms + 7000) for report in make_spark_run("delayed")]
    ahead = [make_report(n + 600, "ahead", stages=()) for n in range(1, 30)]
    records += [(report, report.time_ms - 600_000) for report in ahead]
    outputs = process_records(sorted(records, key=lambda record: record[1]))
    assert get_causes(outputs) == []
    assert get_labels(outputs) == SPARK_LABELS
    assert set(get_labels(outputs, "delayed")) >= set(SPARK_LABELS)
    assert get_results(outputs, "delayed")[-1].final


def test_reports_change_no_window_feature_and_delay_none():
    def list_windows(messages):
        processor = WindowProcessor(5000, 4000)
        return [
            (message.time_ms, output.features)
            for message in sorted(messages, key=attrgetter("time_ms"))
            for output in processor.process_messages([message], message.time_ms)
            if isinstance(output, Window)
        ]

    samples = list(map(make_sample, range(1, 60)))
    reports = [make_report(n, stages=()) for n in range(3, 40, 3)]
    assert list_windows(samples + reports) == list_windows(samples) != []


def test_resent_reports_are_dropped_and_very_late_ones_are_rejected():
    records = [(report, report.time_ms) for report in make_spark_run()]
    resent = [(report, T0 + 42_000) for report in make_spark_run()]
    outputs = process_records([*records, *resent, (make_report(3, "old", stages=()), T0 + 42_000)])
    assert outputs[:-1] == process_records(records)
    assert get_causes(outputs) == ["late"]


def test_no_aggregates_are_sent_without_applications():
    outputs = process_live([*map(make_poll, range(1, 20))])
    assert len(outputs) == len(get_window_ends(outputs)) == 3


def test_2000_applications_with_long_names_are_chunked_under_the_size_limit():
    names = {"name": "\x01" * 255, "user": "é" * 255}
    outputs = process_live(
        make_report(second, f"app{n}", stages=(make_stage(0, 3),), **names)
        for second in (4, 7, 10, 11)
        for n in range(2000)
    )
    chunks = [output for output in outputs if isinstance(output, AppWindow)]
    assert len(chunks) > 4
    assert max(len(encode_json(chunk)) for chunk in chunks) < MAX_MESSAGE_BYTES
    results = [output for output in outputs if isinstance(output, Application)]
    assert Counter(result.label for result in results) == {"SPJSTART": 2000, "SPSTAGE": 2000}
    assert len({result.id for result in results}) == 4000


def test_reports_of_new_applications_are_rejected_at_the_limit(monkeypatch):
    monkeypatch.setattr("phasecast.features.applications.MAX_APPS", 2)
    monkeypatch.setattr(window_module, "MAX_APPS", 2)
    reports = [make_report(n, app, stages=()) for n in range(1, 12) for app in "ab"]
    assert get_causes(process_live([*reports, make_report(12, "c", stages=())])) == ["limit"]


@given(st.integers(0, 10**6))
def test_random_input_gives_valid_results_that_are_identical_after_restore(seed):
    random, second, records = Random(seed), 100, []
    for _ in range(60):
        second += random.choice([0, 1, 1, 2, 5, 70])
        app, time_s = random.choice("abc"), second + random.choice([0, 0, 0, -3, -40, 20])
        counts = [
            TaskCounts(total=random.randint(0, 3), completed=random.randint(0, 4), running=running)
            for running in random.choices([None, 0, 2], k=2)
        ]
        stage = replace(make_stage(0, time_s + random.randint(-9, 9)), tasks=counts[0])
        message = random.choice(
            [
                make_report(time_s, app, stages=(stage,) * random.randint(0, 2)),
                make_report(time_s, app, "MAPREDUCE", maps=counts[0], reduces=counts[1]),
                make_report(time_s, app, unavailable=random.choice(["finished", "starting"])),
                make_poll(time_s, {"app": app, "containers": random.randint(0, 2)}),
                Progress(cluster="c", time_ms=T0 + time_s * 1000, final=True, tasks=True),
            ]
        )
        records.append((message, T0 + second * 1000))

    outputs = process_records(records)
    assert process_records(records, restore_before_each=True) == outputs
    results = [output for output in outputs if isinstance(output, Application)]
    assert MessageDecoder(Application).decode_strict(encode_json(results)) == results
    assert len({result.id for result in results}) == len(results)
    assert all(bool(result.reason) == (result.label == "UNKNOWN") for result in results)
