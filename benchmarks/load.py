"""Synthetic host samples, produced as collectors on each node would produce them."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from phasecast.kafka.producer import MessageProducer
from phasecast.schemas.metrics import HostSample
from phasecast.schemas.settings import Settings

START_MS = 1_700_000_000_000
_MAX_VALUES = {name: 100 if "pct" in name else 1e9 for name in HostSample.__struct_fields__[5:]}
_TEMPLATE_COUNT = 997
_PACED_MESSAGE_COUNT = 32  # sent between two sleeps


@dataclass(frozen=True)
class Load:
    """One sample per host and second.

    Attributes:
        cluster_count: The number of clusters.
        host_count: The number of hosts in each cluster.
        duration_s: The span of event time.
        samples_per_message: How many samples each Kafka record holds.
        producer_count: How many producers share the hosts. Several don't compress, as
            `collect nmon --follow` doesn't.
    """

    cluster_count: int
    host_count: int
    duration_s: int
    samples_per_message: int = 1
    producer_count: int = 1

    @property
    def sample_count(self) -> int:
        """The total number of samples."""
        return self.cluster_count * self.host_count * self.duration_s

    def generate_messages(self) -> Iterator[list[HostSample]]:
        """Yield the samples of each Kafka record, in event-time order."""
        random = Random(0)
        templates = [_generate_template(random) for _ in range(_TEMPLATE_COUNT)]
        for second in range(1, self.duration_s + 1):
            time_ms = START_MS + 1000 * second
            for first_host in range(0, self.host_count, self.samples_per_message):
                hosts = range(first_host, first_host + self.samples_per_message)
                for cluster in map("cluster{}".format, range(self.cluster_count)):
                    yield [
                        replace(
                            random.choice(templates), cluster=cluster, host=host, time_ms=time_ms
                        )
                        for host in map("host{}".format, hosts)
                    ]

    def produce_samples(
        self, settings: Settings, samples_per_s: float | None = None
    ) -> dict[tuple[str, int], float]:
        """Send every sample to the metrics topic.

        Args:
            settings: The Kafka connection and topic prefix.
            samples_per_s: The rate limit, or None for no limit.

        Returns:
            The monotonic time at which the last sample of each (cluster, time_ms) was sent.
        """
        producers = [
            MessageProducer(settings, is_compressed=self.producer_count == 1)
            for _ in range(self.producer_count)
        ]
        send_times_s, start_s = {}, time.monotonic()
        for index, message in enumerate(self.generate_messages()):
            if samples_per_s and index % _PACED_MESSAGE_COUNT == 0:
                scheduled_s = start_s + index * self.samples_per_message / samples_per_s
                time.sleep(max(scheduled_s - time.monotonic(), 0))
            producer = producers[index // self.cluster_count % self.producer_count]
            producer.send_batch("metrics", message)
            send_times_s[message[0].cluster, message[0].time_ms] = time.monotonic()
        for producer in producers:
            producer.flush()
        return send_times_s


def build_job_name(index: int) -> str:
    """Spell `index` in letters, since digits are masked in a job's name."""
    return "job-" + "".join("klmnopqrst"[int(digit)] for digit in str(index))


def _generate_template(random: Random) -> HostSample:
    values = {
        name: round(random.uniform(maximum / 10, maximum), 1)
        for name, maximum in _MAX_VALUES.items()
    }
    return replace(HostSample(cluster="", host="", time_ms=0, interval_ms=1000), **values)
