"""When the dashboard's runs are clustered again."""

from itertools import count
from types import SimpleNamespace

from msgspec.structs import replace

from phasecast.web import run_store
from tests.support.spark_logs import describe_events, make_spark_events


def test_rebuilds_are_rate_limited_unless_the_run_count_has_grown(monkeypatch, tmp_path):
    # Every reading of the clock takes 1 s, so a rebuild delays the next by 5 s.
    monkeypatch.setattr(run_store, "time", SimpleNamespace(monotonic=count().__next__))
    run, store = describe_events(make_spark_events(), tmp_path), run_store.RunStore()

    def count_runs_after_adding(indices):
        for index in indices:
            store.add_message(replace(run, id=f"run-{index}"))
        return len(store.get_snapshot().index.runs)

    assert count_runs_after_adding(range(20)) == 20
    assert count_runs_after_adding(range(20, 21)) == 20
    assert count_runs_after_adding(range(21, 30)) == 30
