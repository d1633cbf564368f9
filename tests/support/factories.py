"""Synthetic input messages. `second` counts from `T0`."""

from phasecast.schemas.metrics import HostSample, Progress

T0 = 1_700_000_000_000  # 2023-11-14 22:13:20 UTC, a window boundary


def make_sample(second, cpu=50.0, host="a", cluster="c", **fields):
    time_ms = T0 + round(second * 1000)
    return HostSample(cluster=cluster, host=host, time_ms=time_ms, cpu_pct=cpu, **fields)


def make_progress(second, host="a", cluster="c", final=False):
    return Progress(cluster=cluster, host=host, time_ms=T0 + round(second * 1000), final=final)
