"""Evaluates `deploy/alerts.yml` with `promtool test rules`.

Series use promtool's notation with one sample per minute: `1x9` is ten samples of 1, `0+5x9`
counts up in fives, `_x9` is nine missed scrapes, and `stale` ends a series.
"""

import re
import subprocess
from collections import Counter

import pytest
import yaml

from phasecast.agents.monitor import Monitor
from phasecast.schemas.results import DeadLetter
from tests.support.applications import make_application
from tests.support.commands import ROOT, require_programs

RULES_PATH = ROOT / "deploy" / "alerts.yml"
RULES = yaml.safe_load(RULES_PATH.read_text())["groups"][0]["rules"]
A, B = 'job="stream",instance="a"', 'job="stream",instance="b"'
LONG_AGO = "-100000x300"  # as a process start time


def build_worker(target):
    """Return the series of a worker that stays healthy."""
    return {f"up{{{target}}}": "1x300", f"phasecast_healthy{{{target}}}": "1x300"}


def build_latency(target, stage, is_slow):
    """Return a histogram whose observations are all under 5 s, or all over 10 s."""
    below = "0x60" if is_slow else "0+60x60"
    return {
        f'phasecast_latency_seconds_bucket{{{target},stage="{stage}",le="{bound}"}}': values
        for bound, values in {"5.0": below, "10.0": below, "+Inf": "0+60x60"}.items()
    }


# Each scenario has input series, and the alerts expected to be firing at given minutes.
SCENARIOS = {
    "healthy_workers": (
        build_worker(A)
        | build_latency(A, "window", is_slow=False)
        | {
            f'phasecast_inputs_total{{{A},stage="window",outcome="taken"}}': "0+60x300",
            f'phasecast_inputs_total{{{A},stage="window",outcome="lost"}}': "0x300",
            f'phasecast_state_restore_failures_total{{{A},stage="window"}}': "0x300",
            f"phasecast_dead_letters_total{{{A}}}": "0x10 3x290",
            f'phasecast_drift{{{A},cluster="c"}}': "1x30 0x270",
            f"process_start_time_seconds{{{A}}}": "0x20 1230x280",
        },
        dict.fromkeys(range(0, 120, 5), ""),
    ),
    "worker_dies_in_a_job_shared_with_other_services": (
        build_worker(A)
        | {f"up{{{B}}}": "1x9 0x200", f"phasecast_healthy{{{B}}}": "1x9 stale"}
        | {'up{job="stream",instance="database"}': "1x300"},
        {11: "", 13: "WorkerDown", 200: "WorkerDown"},
    ),
    "other_services_die": (
        build_worker(A)
        | {'up{job="stream",instance="database"}': "1x30", f"up{{{B}}}": "0x30"}
        | {'up{job="phasecast-kafka",instance="k"}': "0x30"}
        | {'process_start_time_seconds{job="node",instance="n"}': "0+60x30"},
        {20: ""},
    ),
    "worker_is_never_scraped_beside_a_live_one": (
        build_worker(A) | {f"up{{{B}}}": "0x30"},
        {3: "WorkerDown"},
    ),
    "only_worker_is_never_scraped": (
        {'up{job="phasecast",instance="a"}': "0x30"},
        {3: "WorkerDown NoWorkers"},
    ),
    "every_worker_leaves_service_discovery": (
        dict.fromkeys(build_worker(A), "1x9 stale"),
        {9: "", 13: "NoWorkers"},
    ),
    "one_worker_is_scaled_down": (
        build_worker(A) | dict.fromkeys(build_worker(B), "1x9 stale"),
        {20: ""},
    ),
    "worker_crashes_between_scrapes": (
        {
            f"up{{{A}}}": "1 0 1 0 1 0 1 0",
            f"phasecast_healthy{{{A}}}": "1 stale 1 stale 1 stale 1 stale",
            f"process_start_time_seconds{{{A}}}": "0 stale 110 stale 230 stale 350 stale",
        },
        {3: "", 7: "WorkerRestarting"},
    ),
    "worker_stalls": ({f"phasecast_healthy{{{A}}}": "1x4 0x9"}, {6: "", 8: "WorkerStuck"}),
    "collectors_stop": (
        build_worker(A)
        | {f'phasecast_inputs_total{{{A},stage="window",outcome="taken"}}': "0+60x9 540x30"},
        {15: "", 26: "NoInput"},
    ),
    "one_stage_of_one_worker_is_slow": (
        build_worker(A)
        | build_latency(A, "window", is_slow=True)
        | build_latency(A, "label", is_slow=False)
        | build_latency(B, "window", is_slow=False),
        {10: "", 20: "FallingBehind"},
    ),
    "dead_letters_continue": (
        build_worker(A) | {f"phasecast_dead_letters_total{{{A}}}": "0+1x30"},
        {10: "", 20: "RefusingInput"},
    ),
    "job_is_late": (
        build_worker(A) | {f'phasecast_late_applications{{{A},cluster="c"}}': "0x4 2x9 0x10"},
        {3: "", 6: "JobLate", 18: ""},
    ),
    "replaced_model_is_invalid": (
        build_worker(A) | {f"phasecast_model_rejected{{{A}}}": "0x4 1x25 0x10"},
        {10: "", 25: "ModelRejected", 35: ""},
    ),
    "drifting_cluster_moves_to_another_worker": (
        build_worker(A)
        | {f'phasecast_drift{{{A},cluster="c"}}': "1x39 stale"}
        | {f'phasecast_drift{{{B},cluster="c"}}': "_x42 1x40"},
        {55: "", 65: "ModelDrift"},
    ),
}

# A loss counter's values, the process start times, and whether the alert fires at given minutes.
LOSS_SCENARIOS = {
    "between_scrapes": ("0x99 5x200", LONG_AGO, {99: False, 101: True, 150: True, 170: False}),
    "before_the_first_scrape": ("5x300", "-10x300", {0: True, 50: True, 70: False}),
    "long_before_the_first_scrape": ("5x300", LONG_AGO, {0: True, 70: False}),
    "during_a_scrape_outage": ("0x9 _x120 5x99", LONG_AGO, {131: True, 200: False}),
    "of_equal_size_after_a_restart": ("5x300", "0x99 5990x200", {99: False, 101: True, 170: False}),
    "just_before_a_restart": ("0x9 5 0x99", "0x10 650x99", {30: True, 80: False}),
    "long_before_a_restart": ("5x99 0x99", "0x99 5990x99", {101: False}),
    "long_before_a_missed_scrape": ("5x99 stale _x9 5x99", "0x300", {165: False}),
}
LOSS_COUNTERS = {
    "InputLost": f'phasecast_inputs_total{{{A},stage="window",outcome="lost"}}',
    "StateLost": f'phasecast_state_restore_failures_total{{{A},stage="window"}}',
}
SCENARIOS |= {
    f"{alert}_{name}": (
        build_worker(A) | {counter: values, f"process_start_time_seconds{{{A}}}": start_times},
        {minute: alert if is_firing else "" for minute, is_firing in firing_by_minute.items()},
    )
    for name, (values, start_times, firing_by_minute) in LOSS_SCENARIOS.items()
    for alert, counter in LOSS_COUNTERS.items()
}


@pytest.mark.parametrize(("series", "expected"), SCENARIOS.values(), ids=SCENARIOS)
def test_exactly_the_expected_alerts_fire(series, expected, tmp_path):
    require_programs("promtool")
    checks = [
        {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": f"{minute}m",
            "exp_samples": [
                {"labels": f'{{alertname="Phasecast{name}"}}', "value": 1} for name in names.split()
            ],
        }
        for minute, names in expected.items()
    ]
    input_series = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": input_series, "promql_expr_test": checks}
    path = tmp_path / "test.yml"
    path.write_text(yaml.safe_dump({"rule_files": [str(RULES_PATH)], "tests": [test]}))
    result = subprocess.run(["promtool", "test", "rules", path], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_fires_in_some_scenario():
    tested = {
        f"Phasecast{name}"
        for _, expected in SCENARIOS.values()
        for name in " ".join(expected.values()).split()
    }
    assert tested == {rule["alert"] for rule in RULES}


@pytest.mark.parametrize("name", ["alerts.yml", "grafana.json"])
def test_queries_use_only_metrics_that_a_worker_exports(name):
    monitor = Monitor(["window"])
    dead_letter = DeadLetter(
        cluster="c", id="", reason="", topic="", partition=0, offset=0, value=None
    )
    monitor.record_batch("window", Counter(), 0, [dead_letter, make_application(5)])
    exported = {
        exported_name
        for metric in monitor.registry.collect()
        for exported_name in (metric.name, *(sample.name for sample in metric.samples))
    }
    queried = set(re.findall(r"\bphasecast_\w+", (ROOT / "deploy" / name).read_text()))
    assert queried
    assert queried <= exported
