from statistics import variance

from msgspec.structs import replace

from phasecast.processors import watermarks
from phasecast.processors.window import WindowProcessor
from tests.support.factories import T0, make_progress, make_sample
from tests.support.windows import get_causes, get_window_ends, process_live


def test_window_includes_its_end_and_excludes_its_start(processor):
    first, second = process_live(processor, [make_sample(n, cpu=n) for n in range(1, 11)])
    assert (first.start_ms, first.end_ms) == (T0, T0 + 5000)
    assert (first.features.cpu_pct, second.features.cpu_pct) == (3, 8)
    assert first.spreads["cpu_pct"].variance == variance(range(1, 6))
    assert first.features.iowait_pct is first.features.running_containers is None


def test_hosts_have_equal_weight_at_any_sampling_rate(processor):
    frequent_samples = [
        make_sample(n, cpu=10, mem_active_bytes=1, mem_total_bytes=4) for n in range(1, 6)
    ]
    [window] = process_live(
        processor, [*frequent_samples[:4], make_sample(5, cpu=90, host="b"), frequent_samples[4]]
    )
    features = window.features
    assert (
        window.hosts,
        features.cpu_pct,
        features.cpu_imbalance_pct,
        features.mem_active_pct,
    ) == (2, 50, 40, 25)


def test_sample_aggregates_are_computed_per_host_then_averaged(processor):
    cpus = {"a": (30, 90, 10, None, 50), "b": (20, 0, 40, 100, 60)}
    samples = [
        make_sample(n + 1, cpu=cpus[host][n], host=host, net_read_bytes_per_s=n * 1000)
        for n in range(5)
        for host in cpus
    ]
    [window] = process_live(processor, samples)
    features = window.features
    assert (features.first_cpu_pct, features.last_cpu_pct) == (25, 55)
    assert (features.lowest_cpu_pct, features.highest_cpu_pct) == (5, 95)
    assert (features.lowest_net_read_bytes_per_s, features.highest_net_read_bytes_per_s) == (
        0,
        4000,
    )
    assert features.first_disk_write_bytes_per_s is features.highest_disk_write_bytes_per_s is None


def test_interval_without_data_gives_no_window(processor):
    week_s = 7 * 86_400
    samples = [make_sample(start + n) for start in (0, week_s) for n in range(1, 6)]
    assert get_window_ends(process_live(processor, samples)) == [5, week_s + 5]


def test_late_and_future_samples_are_rejected_without_moving_the_watermark(processor):
    process_live(processor, [make_sample(n) for n in range(1, 7)])
    invalid_samples = [make_sample(2, host="late"), make_sample(10**8, host="ahead")]
    assert get_causes(processor.process_messages(invalid_samples, T0 + 6000)) == ["late", "ahead"]
    assert get_window_ends(process_live(processor, [make_sample(n) for n in range(7, 11)])) == [10]


def test_windows_widen_to_the_sampling_interval(processor):
    windows = process_live(
        processor,
        [make_sample(40 + 60 * n, interval_ms=60_000) for n in range(4)]
        + [make_progress(220, final=True)],
    )
    assert [window.end_ms - window.start_ms for window in windows] == [60_000] * 4


def test_hosts_over_the_limit_are_rejected(processor, monkeypatch):
    monkeypatch.setattr(watermarks, "MAX_HOSTS", 2)
    assert get_causes(process_live(processor, [make_sample(1, host=host) for host in "abc"])) == [
        "limit"
    ]


def test_expired_cluster_emits_its_last_window_and_is_evicted(processor):
    process_live(processor, [make_sample(1, cluster="gone")])
    assert get_window_ends(process_live(processor, [make_sample(2 * 86_400)])) == [5]
    assert b"gone" not in processor.snapshot_state()


def test_changed_window_length_keeps_buffered_samples(processor):
    process_live(processor, [make_sample(n, cpu=n) for n in range(1, 4)])
    resized = WindowProcessor(10_000, 2000)
    resized.restore_state(processor.snapshot_state())
    [window] = process_live(resized, [make_sample(n, cpu=n) for n in range(4, 11)])
    assert window.features.cpu_pct == 5.5


def test_time_in_epoch_seconds_is_rejected(processor):
    sample = replace(make_sample(0), time_ms=T0 // 1000)
    [rejected] = processor.process_messages([sample], T0)
    assert "not seconds" in rejected.reason


def test_busiest_host_is_the_maximum_of_cpu_plus_iowait(processor):
    loads = {"a": (30, 45), "b": (60, None), "c": (None, None)}
    samples = [
        make_sample(n, cpu, host, iowait_pct=iowait)
        for n in range(1, 6)
        for host, (cpu, iowait) in loads.items()
    ]
    [window] = process_live(processor, samples)
    assert window.features.busiest_host_pct == 75
