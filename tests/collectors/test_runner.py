"""The runner's contract with a source."""

import pytest

from phasecast.collectors.runner import run_collector
from phasecast.collectors.source import Source
from tests.support.factories import make_sample
from tests.support.topics import read_messages


class CountingSource(Source):
    """Yields one sample per poll, and is interrupted while it reads every third one."""

    poll_interval_s = 0.01
    identity = ("counting",)
    is_closed = False

    def start(self, positions):
        self.count = positions.get("count", 0)
        self.interrupt_at = self.count + 3

    def poll(self):
        self.count += 1
        if self.count == self.interrupt_at:
            raise KeyboardInterrupt
        yield [make_sample(self.count, cpu=self.count)]

    def get_positions(self):
        return {"count": self.count}

    def close(self):
        self.is_closed = True


def test_interrupted_source_is_closed_and_resumes_after_its_last_delivery(settings, tmp_path):
    for source in (CountingSource(), CountingSource()):
        with pytest.raises(KeyboardInterrupt):
            run_collector(source, settings, state_directory=tmp_path)
        assert source.is_closed
    assert [message["cpu_pct"] for message in read_messages(settings, "metrics")] == [1, 2, 3, 4]
