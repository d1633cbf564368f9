"""What a window must show before it gets a label. Each check returns why it fails, or None."""

from phasecast.schemas.features import Features

MAX_IDLE_HOST_PCT = 40  # CPU plus I/O wait of the busiest host
_MAX_LOW_LOAD_PCT = 10  # the same, of the mean host


def check_idle_evidence(features: Features) -> str | None:
    """Check that `features` show the applications, no worker container, and no busy host."""
    if features.running_containers is None:
        return "without YARN data, low load does not show that no application is running"
    if worker_count := count_supported_workers(features) + _count_unsupported_workers(features):
        return f"the mean load resembles IDLE, but {worker_count:g} worker container(s) are running"
    load_pct = features.busiest_host_pct or _compute_mean_load_pct(features)
    if load_pct is None:
        return "no host reported cpu_pct"
    if load_pct >= MAX_IDLE_HOST_PCT:
        return f"a host is {load_pct:.0f}% busy, and YARN has no worker container to account for it"
    return None


def check_observed_idle(features: Features) -> str | None:
    """Check that `features` show either YARN's list of applications, or no busy host."""
    if (
        features.running_containers is None
        and (features.busiest_host_pct or 0) >= MAX_IDLE_HOST_PCT
    ):
        return "a host is busy, and without YARN data an unreported application may be the cause"
    return None


def check_supported_workers(features: Features) -> str | None:
    """Check that most workers in `features` belong to applications that the models cover."""
    if _count_unsupported_workers(features) <= count_supported_workers(features):
        return None
    if (features.unattributed_workers or 0) > (features.other_workers or 0):
        return "most containers belong to applications that YARN hides from the polling user"
    return "most containers belong to applications that are neither MapReduce nor Spark"


def has_low_cpu_load(features: Features) -> bool:
    """Check whether the mean host in `features` is idle enough for IDLE without a classifier."""
    load_pct = _compute_mean_load_pct(features)
    return load_pct is not None and load_pct < _MAX_LOW_LOAD_PCT


def _compute_mean_load_pct(features: Features) -> float | None:
    return None if features.cpu_pct is None else features.cpu_pct + (features.iowait_pct or 0)


def count_supported_workers(features: Features) -> float:
    """Count the workers in `features` that belong to MapReduce, Spark or untyped applications."""
    counts = features.mapreduce_workers, features.spark_workers, features.untyped_workers
    return sum(filter(None, counts))


def _count_unsupported_workers(features: Features) -> float:
    return (features.other_workers or 0) + (features.unattributed_workers or 0)
