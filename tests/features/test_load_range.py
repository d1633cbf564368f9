"""The features of the working hosts, relative to the cluster's own peak."""

import pytest

from phasecast.features.host import compute_host_features
from phasecast.features.load_range import PEAK_HALF_LIFE_MS, LoadRange
from phasecast.features.packed_samples import pack_sample
from phasecast.schemas.metrics import HostSample


def compute_working_values(*hosts):
    samples = (HostSample(cluster="c", host="h", time_ms=1, **values) for values in hosts)
    return compute_host_features([b"".join(pack_sample(n, 0, s) for n, s in enumerate(samples))])[
        0
    ].working


def test_working_hosts_are_those_above_20_pct_or_half_of_the_busiest():
    idle = {"cpu_pct": 3, "net_read_bytes_per_s": 0}
    working = compute_working_values(
        {"cpu_pct": 90, "net_read_bytes_per_s": 10, "net_write_bytes_per_s": 50},
        {"cpu_pct": 10, "iowait_pct": 15, "net_read_bytes_per_s": 30},
        *[idle] * 99,
    )
    assert (working["cpu_pct"], working["last_cpu_pct"], working["net_bytes_per_s"]) == (50, 50, 70)
    assert compute_working_values({"cpu_pct": 8}, {"cpu_pct": 4}, idle)["cpu_pct"] == 6


def test_peak_halves_in_its_half_life_and_a_missing_rate_has_no_ratio():
    load = LoadRange()
    assert load.compute_features({"net_bytes_per_s": 800}, 5000, 10_000) == {"net_of_peak": 1}
    end_ms = 10_000 + PEAK_HALF_LIFE_MS
    features = load.compute_features({"net_bytes_per_s": 100}, end_ms - 5000, end_ms)
    assert features == {"net_of_peak": pytest.approx(0.25)}
    assert load.compute_features({}, end_ms, end_ms + 5000) == {}


def test_quiet_time_counts_from_the_last_loaded_window():
    load = LoadRange()
    quiet_s = [
        load.compute_features({"cpu_pct": cpu_pct}, 5000 * n, 5000 * (n + 1))["quiet_s"]
        for n, cpu_pct in enumerate((2, 2, 60, 2, 2), 1)
    ]
    assert quiet_s == [5, 10, 0, 5, 10]
