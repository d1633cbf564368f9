"""Prometheus gauges whose series expire, so that an old value is never exported as current."""

import time
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


class _Sample(NamedTuple):
    label_values: Sequence[str]
    value: float
    expiry_s: float


class ExpiringGauge(Collector):
    """A gauge that one thread updates and another collects.

    Expiry is checked at collection, so it also applies while the updating thread is blocked.

    Args:
        name: The metric's full name.
        documentation: The metric's help text.
        label_names: The names of the metric's labels.
    """

    def __init__(self, name: str, documentation: str, label_names: Sequence[str]) -> None:
        # `_labelnames` is prometheus_client's name, which the reference generator reads.
        self._name, self._documentation, self._labelnames = name, documentation, label_names
        self._samples: dict[Hashable, _Sample] = {}

    def set_value(
        self, key: Hashable, label_values: Sequence[str], value: float, ttl_s: float
    ) -> None:
        """Export a series.

        Args:
            key: Identifies the series to replace, whose label values may differ.
            label_values: One value per label name.
            value: The gauge's value.
            ttl_s: How long to export it.
        """
        self._samples[key] = _Sample(label_values, value, time.monotonic() + ttl_s)

    def remove_series(self, key: Hashable) -> None:
        """Stop exporting the series with `key`, if there is one."""
        self._samples.pop(key, None)

    def evict_expired(self) -> None:
        """Free the memory of expired series."""
        self._samples = self._get_live_samples()

    def collect(self) -> Iterable[Metric]:
        """Return the series that have not expired."""
        family = GaugeMetricFamily(self._name, self._documentation, labels=self._labelnames)
        for sample in self._get_live_samples().values():
            family.add_metric(sample.label_values, sample.value)
        return [family]

    def _get_live_samples(self) -> dict[Hashable, _Sample]:
        now_s = time.monotonic()
        return {key: each for key, each in self._samples.copy().items() if each.expiry_s > now_s}
