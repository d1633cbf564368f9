from itertools import islice

import pytest

from phasecast.processors.source_watermark import MAX_HOLD_MS, MAX_LAG_MS
from phasecast.schemas.results import Window
from tests.support.factories import T0, make_progress, make_sample
from tests.support.windows import get_causes, get_window_ends, make_container_event, process_live


def run_cluster(processor, make_extra_messages, hosts="abc", seconds=400):
    """Return the outputs of punctual `hosts` plus extra messages, and each window's delay."""
    outputs, delays_s = [], {}
    for second in range(1, seconds + 1):
        samples = [make_sample(second, host=host, interval_ms=1000) for host in hosts]
        for message in (*make_extra_messages(second), *samples):
            new_outputs = processor.process_messages([message], T0 + 1000 * second)
            delays_s |= {end: second - end for end in get_window_ends(new_outputs) if end > 0}
            outputs += new_outputs
    return outputs, delays_s


def count_samples(outputs):
    windows = [output for output in outputs if isinstance(output, Window)]
    return round(sum(w.hosts * w.spreads["cpu_pct"].count for w in windows))


def test_window_stays_open_for_a_lagging_host(processor):
    outputs = []
    for n in range(1, 9):
        outputs += process_live(processor, [make_sample(n)]) + process_live(
            processor, [make_sample(n - 3, host="b")], delay_s=3
        )
        assert (5 in get_window_ends(outputs)) == (n == 8)
    assert not get_causes(outputs)


def test_backlogs_sent_at_different_rates_fill_the_right_windows(processor):
    outputs = process_live(
        processor, [make_sample(n, host=host) for n in range(1, 6) for host in "ab"]
    )
    backlogs = {"a": iter(range(6, 606)), "b": iter(range(6, 606))}
    for iteration in range(300):  # after ten minutes without a broker
        for host, speed in (("a", 100), ("b", 2)):
            if batch := [make_sample(n, host=host) for n in islice(backlogs[host], speed)]:
                outputs += processor.process_messages(batch, T0 + 606_000 + 100 * iteration)
    assert get_window_ends(outputs) == list(range(5, 606, 5))
    assert {(window.hosts, window.spreads["cpu_pct"].count) for window in outputs} == {(2, 5)}


def test_silent_host_holds_a_window_for_the_idle_timeout(processor):
    samples = [make_sample(n, host=host) for n in range(1, 5) for host in "ab"]
    assert not process_live(processor, [*samples, make_sample(5)])
    assert get_window_ends(process_live(processor, [make_sample(6)])) == [5]


@pytest.mark.parametrize("hosts", ["a", "abc"])
@pytest.mark.parametrize("skew_s", [40, 300, 7200])
def test_host_with_a_slow_clock_delays_no_window_and_is_counted(processor, hosts, skew_s):
    outputs, delays_s = run_cluster(
        processor, lambda second: [make_sample(second - skew_s, host="slow")], hosts
    )
    assert list(delays_s) == list(range(5, 401, 5))
    assert max(delays_s.values()) <= 1
    assert count_samples(outputs) + len(get_causes(outputs)) == 400 * (len(hosts) + 1)


def test_host_within_the_lag_bound_is_awaited(processor):
    outputs, delays_s = run_cluster(processor, lambda n: [make_sample(n - 20, host="slow")])
    assert (set(delays_s.values()), get_causes(outputs)) == ({20}, [])


def test_host_with_a_fast_clock_does_not_make_a_punctual_host_late(processor):
    outputs, delays_s = run_cluster(processor, lambda n: [make_sample(n + 300, host="fast")], "a")
    assert (set(delays_s.values()), get_causes(outputs)) == ({0}, [])


def test_stalled_host_with_heartbeats_delays_windows_up_to_the_lag_bound(processor):
    _, delays_s = run_cluster(processor, lambda n: [make_progress(min(n, 50), host="stalled")])
    assert max(delays_s.values()) == pytest.approx(MAX_LAG_MS / 1000, abs=3)
    assert delays_s[395] == 0


def test_stalled_majority_holds_windows_up_to_the_hold_limit(processor):
    outputs, _ = run_cluster(
        processor,
        lambda _: [make_progress(1, host=host) for host in "xy"],
        "a",
        MAX_HOLD_MS // 1000 + 9,
    )
    assert get_window_ends(outputs) == [5]


@pytest.mark.parametrize("interval_ms", [60_000, 80_000_000, 10**9])
@pytest.mark.parametrize(("host", "time_s"), [("odd", -7), ("odd", 50), ("a", -7), ("a", 50.5)])
def test_one_sample_with_a_long_interval_delays_and_widens_no_current_window(
    processor, interval_ms, host, time_s
):
    def make_extra_messages(second):
        sample = make_sample(time_s, host=host, interval_ms=interval_ms)
        return [sample] if second == max(int(time_s) + 1, 1) else []

    _, delays_s = run_cluster(processor, make_extra_messages, seconds=402)
    assert list(delays_s) == list(range(5, 401, 5))
    assert max(delays_s.values()) <= MAX_LAG_MS / 1000 + 3
    assert delays_s[395] <= 2


def test_declared_interval_that_the_sample_times_contradict_is_ignored(processor):
    samples = [make_sample(n, interval_ms=3_600_000) for n in range(1, 11)]
    assert get_window_ends(process_live(processor, samples)) == [5, 10]


def test_windows_after_a_final_yarn_progress_have_no_yarn_features_until_it_resumes(processor):
    yarn = [
        *(make_container_event(1, number, "started") for number in (1, 2)),
        make_progress(10, host=None, final=True),
        *(make_progress(n, host=None) for n in range(101, 111)),
    ]
    messages = sorted([*yarn, *map(make_sample, range(1, 111))], key=lambda m: m.time_ms)
    messages += [make_progress(110, host=host, final=True) for host in ("a", None)]
    outputs = processor.process_messages(messages, T0 + 110_000)
    windows = [output for output in outputs if isinstance(output, Window)]
    assert [w.features.running_containers for w in windows] == [2, 2, *[None] * 18, 0, 0]
