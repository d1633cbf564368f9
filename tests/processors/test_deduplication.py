from phasecast.processors import deduplication
from tests.support.factories import T0, make_sample
from tests.support.windows import get_causes, get_window_ends, make_container_event, process_live


def test_duplicate_sample_is_counted_and_dropped(processor):
    [window] = process_live(processor, [make_sample(n, cpu=n) for n in (1, 2, 2, 3, 2, 3, 4, 5, 5)])
    assert (window.features.cpu_pct, processor.counts["resent"]) == (3, 4)


def test_duplicates_from_closed_windows_are_counted_and_dropped(processor):
    messages = [
        m for n in range(1, 301) for m in (make_sample(n), make_container_event(n, n, "started"))
    ]
    process_live(processor, messages)
    assert processor.process_messages(messages, T0 + 300_000) == []
    assert processor.counts["resent"] == 600


def test_history_sent_into_a_gap_is_rejected_as_late(processor):
    def make_messages(seconds):
        return [m for n in seconds for m in (make_sample(n), make_container_event(n, n, "started"))]

    process_live(processor, make_messages([*range(1, 21), *range(101, 122)]))
    outputs = processor.process_messages(make_messages(range(41, 61)), T0 + 121_000)
    assert (get_causes(outputs), processor.counts["resent"]) == (["late"] * 40, 0)
    assert "collect recording" not in outputs[0].reason


def test_samples_after_a_clock_correction_are_late_if_their_windows_closed(processor):
    process_live(processor, [make_sample(n, cpu=10) for n in range(1, 101)], delay_s=-60)
    outputs = process_live(processor, [make_sample(n, cpu=20) for n in range(41, 111)])
    assert (get_causes(outputs), processor.counts["resent"]) == (["late"] * 60, 0)
    assert get_window_ends(outputs) == [105, 110]


def test_samples_after_a_clock_correction_are_used_if_their_windows_are_open(processor):
    outputs = []
    for n in range(1, 61):
        samples = [make_sample(n + 300 * (n <= 20), cpu=90, host="fast"), make_sample(n, cpu=10)]
        outputs += processor.process_messages(samples[::-1], T0 + 1000 * n)
    assert [(w.hosts, w.features.cpu_pct) for w in outputs] == [(1, 10)] * 4 + [(2, 50)] * 8


def test_one_sample_from_the_near_future_costs_its_host_no_later_sample(processor):
    samples = [make_sample(n) for n in range(1, 31)]
    outputs = process_live(processor, samples[:12])
    outputs += processor.process_messages([make_sample(601)], T0 + 12_000)
    outputs += process_live(processor, samples[15:])
    assert [w.spreads["cpu_pct"].count for w in outputs] == [5, 5, 2, 5, 5, 5]


def test_fingerprints_are_bounded_and_older_duplicates_are_late(processor, monkeypatch):
    monkeypatch.setattr(deduplication, "MAX_FINGERPRINTS", 10)
    samples = [make_sample(n) for n in range(1, 31)]
    process_live(processor, samples)
    assert get_causes(processor.process_messages(samples, T0 + 30_000)) == ["late"] * 20
