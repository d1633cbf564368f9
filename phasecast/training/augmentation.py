"""Variants of a recording that imitate other clusters. Their true labels are the recording's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from phasecast.schemas.metrics import HostSample, Metric, Progress
from phasecast.training.time_map import TimeMap
from phasecast.training.views import View, filter_by_view

NETWORK_RATES = ("net_read_bytes_per_s", "net_write_bytes_per_s")
DISK_RATES = ("disk_read_bytes_per_s", "disk_write_bytes_per_s")
RATES = (*NETWORK_RATES, *DISK_RATES)
_AVERAGED_METRICS = ("cpu_pct", "iowait_pct", *RATES)
_MISSING_METRICS = (NETWORK_RATES, DISK_RATES, RATES, ("iowait_pct",), ("iowait_pct", *DISK_RATES))
_IDLE_CPU_PCT, _IDLE_BYTES_PER_S = 4, 20_000  # an idle host's upper bounds


@dataclass(frozen=True)
class HostChanges:
    """Changes to host samples.

    Attributes:
        cpu_scale: Multiplies the CPU load, as on hosts with more cores than tasks.
        iowait_share: The share of the CPU load that slow disks turn into I/O wait.
        rate_scales: Multiplies each of `RATES`.
        background_rates: The mean of the unrelated traffic that is added to each of `RATES`.
        idle_host_count: How many idle hosts are added.
        missing_metrics: The metrics that become null.
        interval_ms: Samples are averaged over up to this long.
    """

    cpu_scale: float = 1
    iowait_share: float = 0
    rate_scales: Sequence[float] = (1,) * len(RATES)
    background_rates: Sequence[float] = (0,) * len(RATES)
    idle_host_count: int = 0
    missing_metrics: Sequence[str] = ()
    interval_ms: int = 0


@dataclass(frozen=True)
class Augmentation:
    """One variant of a recording.

    Attributes:
        view: Its YARN sources.
        has_reports: Whether it keeps the task reports, which change no window feature.
        time_map: Moves the window boundaries, and slows or speeds up the jobs.
        hosts: The changes to its host samples, if any.
        seed: The seed of their noise.
    """

    view: View = View.ALL
    has_reports: bool = False
    time_map: TimeMap = field(default_factory=TimeMap)
    hosts: HostChanges | None = None
    seed: int = 0


def draw_augmentation(
    random: Random, views: Sequence[View], window_ms: int, end_ms: int, max_time_scale: float
) -> Augmentation:
    """Draw a variant with several changes at once.

    Args:
        random: The source of randomness.
        views: The views to choose from.
        window_ms: The window length.
        end_ms: The recording's end, so that a slower variant extends into the past.
        max_time_scale: The slowdown at which windows would have only one host sample.
    """

    def draw_flag(probability: float) -> bool:
        return random.random() < probability

    time_scale = min(random.choice((0.7, 1, 1, 1.5, 2.5)), max_time_scale)
    has_background = draw_flag(0.4)
    hosts = HostChanges(
        cpu_scale=random.uniform(0.3, 1) if draw_flag(0.5) else 1,
        iowait_share=random.uniform(0, 0.7) if draw_flag(0.3) else 0,
        rate_scales=[4 ** random.uniform(-1, 1) for _ in RATES],
        background_rates=[has_background * 10 ** random.uniform(4, 7) for _ in RATES],
        idle_host_count=random.choice((0, 0, 1, 3)),
        missing_metrics=random.choice(_MISSING_METRICS) if draw_flag(0.5) else (),
        interval_ms=window_ms if draw_flag(0.4) else 0,
    )
    time_map = TimeMap(draw_shift_ms(random, window_ms), time_scale, end_ms)
    return Augmentation(random.choice(views), True, time_map, hosts, random.getrandbits(32))


def draw_shift_ms(random: Random, window_ms: int) -> int:
    """Draw an offset within `window_ms` from `random`, in whole seconds as collectors poll."""
    return 1000 * random.randrange(max(window_ms // 1000, 1))


class Augmenter:
    """Applies `augmentation` to one recording's messages, which must come in order."""

    def __init__(self, augmentation: Augmentation) -> None:
        self._augmentation, self._random = augmentation, Random(augmentation.seed)
        self._pending_samples: dict[str, list[HostSample]] = {}
        self._first_host: str | None = None

    def transform_messages(self, messages: Iterable[Metric]) -> list[Metric]:
        """Return the variant of the next `messages`."""
        augmentation = self._augmentation
        messages = filter_by_view(messages, augmentation.view, augmentation.has_reports)
        if augmentation.time_map != TimeMap():
            messages = map(augmentation.time_map.map_message, messages)
        if augmentation.hosts:
            messages = self._change_hosts(messages, augmentation.hosts)
        return list(messages)

    def _change_hosts(self, messages: Iterable[Metric], changes: HostChanges) -> Iterator[Metric]:
        for message in messages:
            if isinstance(message, HostSample):
                if not (sample := self._resample(message, changes.interval_ms)):
                    continue
                message = self._change_sample(sample, changes)
                self._first_host = self._first_host or message.host
            yield message
            if isinstance(message, HostSample | Progress) and message.host == (
                self._first_host or ""
            ):
                for index in range(changes.idle_host_count):
                    yield self._build_idle_message(message, f"idle-{index}")

    def _resample(self, sample: HostSample, interval_ms: int) -> HostSample | None:
        if not (interval_ms and sample.interval_ms):
            return sample
        samples = self._pending_samples.setdefault(sample.host, [])
        samples.append(sample)
        span_ms = sample.time_ms - samples[0].time_ms + sample.interval_ms
        if span_ms + sample.interval_ms <= interval_ms:
            return None
        del self._pending_samples[sample.host]
        means: dict[str, Any] = {
            name: fmean(values)
            for name in _AVERAGED_METRICS
            if None not in (values := [getattr(each, name) for each in samples])
        }
        return replace(sample, interval_ms=min(span_ms, interval_ms), **means)

    def _change_sample(self, sample: HostSample, changes: HostChanges) -> HostSample:
        values: dict[str, Any] = {}
        if sample.cpu_pct is not None:
            load_pct = sample.cpu_pct * changes.cpu_scale
            waiting_pct = load_pct * changes.iowait_share * self._random.random()
            values["cpu_pct"] = load_pct - waiting_pct
            if sample.iowait_pct is not None:
                values["iowait_pct"] = min(sample.iowait_pct + waiting_pct, 100)
        rows = zip(RATES, changes.rate_scales, changes.background_rates, strict=True)
        for name, scale, background in rows:
            if (rate := getattr(sample, name)) is not None:
                values[name] = scale * rate + background * self._random.expovariate()
        return replace(sample, **values | dict.fromkeys(changes.missing_metrics))

    def _build_idle_message(self, message: HostSample | Progress, host: str) -> Metric:
        if isinstance(message, Progress):
            return replace(message, host=host)
        limits = {"cpu_pct": _IDLE_CPU_PCT, "iowait_pct": 0.2} | dict.fromkeys(
            RATES, _IDLE_BYTES_PER_S
        )
        values: dict[str, Any] = {
            name: self._random.uniform(0, limit)
            for name, limit in limits.items()
            if getattr(message, name) is not None
        }
        return replace(message, host=host, **values)
