"""Finish times through the window and application processors, on simulated applications."""

from itertools import groupby

import pytest
from msgspec.structs import replace

from phasecast.processors.application import ApplicationProcessor
from phasecast.schemas.labels import Tag
from phasecast.schemas.metrics import TaskCounts
from phasecast.schemas.settings import Settings
from tests.support.applications import make_report
from tests.support.factories import T0
from tests.support.runs import STAGES, build_app_windows, estimate_last_run, simulate_run

HISTORY = [simulate_run(1000 * n, f"past-{n}", f"etl-2026-03-0{n + 1}") for n in range(3)]
START_S, NAME = 5000, "etl-2026-03-09"
START_MS = T0 + 1000 * START_S


def compute_errors(results, end_ms, from_share=0.0):
    duration_ms = end_ms - START_MS
    later = [r for r in results if r.end_ms - START_MS >= from_share * duration_ms]
    return [abs(result.finish_ms - end_ms) / duration_ms for result in later]


def test_usual_run_is_estimated_from_its_first_window_and_is_never_late():
    results, end_ms = estimate_last_run(*HISTORY, simulate_run(START_S, "app", NAME))
    assert max(compute_errors(results, end_ms)) < 0.05
    assert {result.late for result in results} == {False}
    assert all(r.end_ms < r.finish_low_ms <= r.finish_ms <= r.finish_high_ms for r in results)
    assert sum(r.finish_low_ms <= end_ms <= r.finish_high_ms for r in results) > 0.7 * len(results)


@pytest.mark.parametrize(
    ("changes", "from_share"),
    [
        ({"slots": 3}, 0.05),
        ({"slots": 24}, 0.1),
        ({"stages": ((180, 10), (72, 15), (1, 60))}, 0.05),
        ({"slots": lambda age_s: 6 if age_s < 40 else 2}, 0.15),
        ({"slots": lambda age_s: 3 if age_s < 60 else 12}, 0.45),
        ({"slowdown": 2}, 0.25),
    ],
    ids=["fewer slots", "more slots", "more input", "slots lost", "slots gained", "slower hosts"],
)
def test_changed_run_is_estimated_within_a_sixth_of_its_duration(changes, from_share):
    results, end_ms = estimate_last_run(*HISTORY, simulate_run(START_S, "app", NAME, **changes))
    assert max(compute_errors(results, end_ms, from_share)) < 1 / 6


def test_slowed_run_is_late_early_and_stays_late_but_a_larger_one_is_not():
    usual_ms = HISTORY[0][-1].time_ms - T0
    results, _ = estimate_last_run(*HISTORY, simulate_run(START_S, "app", NAME, slowdown=3))
    assert [late for late, _ in groupby(result.late for result in results)] == [False, True]
    assert next(r.end_ms for r in results if r.late) - START_MS < 1.5 * usual_ms
    larger = simulate_run(START_S, "app", NAME, stages=((180, 10), (72, 15), (1, 60)))
    assert not any(result.late for result in estimate_last_run(*HISTORY, larger)[0])


def test_phase_end_next_label_and_one_retune_for_each_long_phase():
    results, _ = estimate_last_run(*HISTORY, simulate_run(START_S, "app", NAME))
    scanning = [result for result in results if result.label == Tag.SPSTAGE]
    assert {result.next_label for result in scanning} == {Tag.SPSTSTEND}
    assert max(abs(result.phase_end_ms - scanning[-1].end_ms) for result in scanning) < 12_000
    assert {r.next_label for r in results if r.label == Tag.SPSHUF} == {Tag.SPJEND}
    assert [r.label.phase for r in results if r.retune] == [Tag.SPSTAGE, Tag.SPSHUF]


def test_new_job_uses_runs_that_began_alike_or_else_its_own_tasks():
    run = simulate_run(START_S, "app", "unknown")
    similar, end_ms = estimate_last_run(*HISTORY, run)
    alone, _ = estimate_last_run(run)
    assert max(compute_errors(similar, end_ms, 0.1)) < 0.05
    assert max(compute_errors(alone, end_ms, 0.25)) < 0.45
    assert {result.late for result in (*similar, *alone)} == {None}


def test_iterative_run_with_hundreds_of_stages_is_estimated_from_blocks():
    options = {"stages": [(6, 2)] * 300, "gap_s": 0}
    past = simulate_run(0, "past", **options)
    results, end_ms = estimate_last_run(past, simulate_run(START_S, "app", slowdown=2, **options))
    assert max(compute_errors(results, end_ms, 0.5)) < 0.1


def test_run_with_more_stages_than_its_history_never_ends_in_the_past():
    run = simulate_run(START_S, "app", NAME, stages=(*STAGES, (60, 10)))
    results, end_ms = estimate_last_run(*HISTORY, run)
    assert all(result.finish_low_ms > result.end_ms for result in results)
    assert max(compute_errors(results, end_ms, 0.8)) < 0.1


@pytest.mark.parametrize("changes", [{"name": "Spark shell"}, {"streaming": True}])
def test_session_or_stream_has_no_finish_time(changes):
    results, _ = estimate_last_run(simulate_run(START_S, "app", **changes))
    assert {result.finish_ms for result in results} == {None}


def test_unnamed_session_has_no_finish_time_once_it_has_been_idle():
    results, _ = estimate_last_run(simulate_run(START_S, "app", stages=[(6, 5)] * 2, gap_s=200))
    assert {r.finish_ms for r in results if r.label == Tag.IDLE} == {None}
    assert sum(result.label == Tag.IDLE for result in results) > 40


def test_earlier_session_of_the_same_name_predicts_no_end():
    options = {"name": "notebook", "stages": [(6, 5)] * 6, "gap_s": 200}
    results, _ = estimate_last_run(
        simulate_run(0, "past", **options), simulate_run(START_S, "app", **options)
    )
    assert {r.finish_ms for r in results if r.label == Tag.IDLE} == {None}


def test_run_that_is_first_seen_in_its_second_stage_is_not_matched_to_the_first():
    results, end_ms = estimate_last_run(*HISTORY, simulate_run(START_S, "app", NAME)[130:])
    assert max(compute_errors(results, end_ms)) < 0.15
    assert not any(result.late for result in results)


def make_job(start_s, app, slowdown=1, outcome="succeeded"):
    """A MapReduce job that maps for 60 s and reduces for 30 s."""
    reports = []
    for age_s in range(1, 90 * slowdown + 1):
        map_pct, reduce_pct = min(age_s / slowdown / 0.6, 100), max(age_s / slowdown - 60, 0) / 0.3
        maps = TaskCounts(total=10, completed=int(map_pct / 10), running=2, progress_pct=map_pct)
        reduces = TaskCounts(
            total=1, completed=0, running=int(map_pct == 100), progress_pct=reduce_pct
        )
        fields = {
            "name": "job",
            "started_ms": T0 + 1000 * start_s,
            "maps": maps,
            "reduces": reduces,
        }
        reports.append(make_report(start_s + age_s, app, "MAPREDUCE", **fields))
    reports[-1] = replace(reports[-1], outcome=outcome)
    end_s = start_s + 90 * slowdown + 1
    return [*reports, make_report(end_s, app, "MAPREDUCE", unavailable="finished")]


def test_mapreduce_job_learns_from_successful_runs_only():
    run = make_job(START_S, "app", slowdown=3)
    results, end_ms = estimate_last_run(make_job(0, "a"), make_job(1000, "b"), run)
    assert max(compute_errors(results, end_ms, 0.4)) < 0.15
    assert {r.next_label for r in results if r.label == Tag.HDMAP} == {Tag.HDMAPSHUFL}
    assert results[-1].late
    failed = (make_job(1000 * n, f"failed-{n}", outcome="failed") for n in range(2))
    assert {result.late for result in estimate_last_run(*failed, run)[0]} == {None}


def test_restoring_before_every_window_changes_no_result():
    runs = (simulate_run(START_S + 20 * n, f"app-{n}", NAME, slowdown=1 + n) for n in range(3))
    windows, results = build_app_windows(*HISTORY, *runs), []
    snapshot = ApplicationProcessor(Settings()).snapshot_state()
    for window in windows:
        (processor := ApplicationProcessor(Settings())).restore_state(snapshot)
        results += processor.process_messages([window], 0)
        snapshot = processor.snapshot_state()
    assert results == ApplicationProcessor(Settings()).process_messages(windows, 0)
    assert any(result.late for result in results)
