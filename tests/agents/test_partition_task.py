import pytest

from phasecast.agents.partition_task import PartitionTask
from phasecast.processors.window import WindowProcessor
from phasecast.schemas.features import Features
from phasecast.schemas.metrics import Metric
from phasecast.schemas.serialization import encode_json
from tests.support.bad_input import BAD_RECORDS
from tests.support.factories import T0, make_sample
from tests.support.topics import Record


@pytest.fixture
def task():
    return PartitionTask(WindowProcessor(5000, 1000), Metric, "metrics", 2)


def make_record(second):
    value = encode_json(make_sample(second, cpu=second))
    return Record(10 * second, T0 + 900 * second, b"c", value)


@pytest.mark.parametrize(("key", "value", "reason"), BAD_RECORDS, ids=[r[2] for r in BAD_RECORDS])
def test_invalid_record_is_dead_lettered_and_other_records_are_processed(task, key, value, reason):
    records = list(map(make_record, range(1, 6)))
    records.insert(2, Record(25, T0 + 2000, key, value))
    dead_letter, window = task.process_records(records)
    assert (dead_letter.topic, dead_letter.partition, dead_letter.offset) == ("metrics", 2, 25)
    assert dead_letter.cause == "invalid"
    assert reason in dead_letter.reason
    assert (window.features.cpu_pct, task.processor.counts["invalid"]) == (3, 1)


def test_records_deleted_by_retention_are_reported(task):
    task.process_records([make_record(1)])
    [dead_letter] = task.skip_deleted_records(50)
    assert "offsets 11 to 49" in dead_letter.reason
    assert task.processor.counts["lost"] == 39


def test_overlapping_fetches_process_each_offset_once(task):
    records = [
        Record(n, T0, b"c", encode_json(make_sample(n)) if n % 2 else b"bad") for n in range(6)
    ]
    dead_letters = task.process_records(records[:4]) + task.process_records(records[1:])
    assert [dead_letter.offset for dead_letter in dead_letters] == [0, 2, 4]
    assert task.processor.counts == {"taken": 3, "invalid": 3}


def test_a_defect_in_deferred_work_rejects_only_the_record_that_caused_it(task, monkeypatch):
    def build_features(**values):
        assert values["cpu_pct"] != 8
        return Features(**values)

    monkeypatch.setattr("phasecast.processors.window_state.Features", build_features)
    first, dead_letter, third = task.process_records(map(make_record, range(1, 16)))
    assert (first.features.cpu_pct, third.features.cpu_pct) == (3, 13)
    assert (dead_letter.cause, dead_letter.offset) == ("internal", 100)
