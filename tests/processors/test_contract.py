"""The contract that every processor satisfies."""

from functools import partial
from itertools import batched, chain
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from phasecast.processors.base import resolve_outputs
from phasecast.processors.pipeline import run_inference
from phasecast.processors.topology import TOPOLOGY
from phasecast.processors.window import WindowProcessor
from phasecast.schemas.settings import Settings
from tests.support.commands import SAMPLES
from tests.support.encodings import read_metrics
from tests.support.factories import T0, make_progress, make_sample

INTERVALS_MS = [None, None, None, 1000, 8000, 10**7]
parametrize_nodes = pytest.mark.parametrize("node", TOPOLOGY, ids=lambda node: node.name)


@pytest.fixture(scope="module")
def all_records(bundle):
    """Every processor's input, as (message, arrival_ms)."""
    processor, metrics = WindowProcessor(5000, 10_000), read_metrics(SAMPLES / "stream")[:1600]
    windows = chain(*(processor.process_messages([m], m.time_ms) for m in metrics))
    results = run_inference(windows, bundle, Settings())
    return [(m, m.time_ms) for m in metrics] + [(result, result.end_ms) for result in results]


@pytest.fixture
def records(node, all_records):
    return [record for record in all_records if isinstance(record[0], node.input_type)]


@pytest.fixture
def create_processor(node, bundle):
    return partial(node.create_processor, bundle, Settings())


def process_records(create_processor, records, restore_before_each=False):
    processor, outputs = create_processor(), []
    for message, arrival_ms in records:
        if restore_before_each:
            snapshot, processor = processor.snapshot_state(), create_processor()
            processor.restore_state(snapshot)
        outputs.append(processor.process_messages([message], arrival_ms))
    return outputs


@parametrize_nodes
def test_output_is_identical_after_restore_before_every_record(create_processor, records):
    expected = process_records(create_processor, records)
    assert len(list(chain(*expected))) > 30
    assert process_records(create_processor, records, restore_before_each=True) == expected


@parametrize_nodes
@pytest.mark.parametrize("batch_size", [2, 7, 100_000])
def test_outputs_and_state_do_not_depend_on_the_batches(create_processor, records, batch_size):
    """Three clusters have the same records, at different distances behind one another."""
    records = [
        (replace(records[index - lag][0], cluster=f"c{lag}"), arrival_ms)
        for index, (_, arrival_ms) in enumerate(records)
        for lag in (0, 1, 20)
        if lag <= index
    ]
    single, batching, outputs = create_processor(), create_processor(), []
    expected = [output for m, ms in records for output in single.process_messages([m], ms)]
    for batch in batched(records, batch_size, strict=False):
        pending = [output for m, ms in batch for output in batching.submit_messages([m], ms)]
        outputs += resolve_outputs(pending)
    assert len(expected) > 90
    assert outputs == expected
    assert batching.snapshot_state() == single.snapshot_state()


@parametrize_nodes
def test_duplicate_input_does_not_change_the_output(create_processor, records):
    middle = len(records) // 2
    duplicates = [(message, records[middle][1]) for message, _ in records[middle - 20 : middle]]
    outputs = process_records(create_processor, records[:middle] + duplicates + records[middle:])
    assert list(chain(*outputs)) == list(chain(*process_records(create_processor, records)))


@parametrize_nodes
def test_outputs_have_the_types_that_the_topology_declares(node, create_processor, records):
    assert set(map(type, chain(*process_records(create_processor, records)))) == {
        *node.output_types
    }


@settings(max_examples=300)
@given(st.integers(0, 10**6))
def test_window_output_is_identical_after_restore_with_out_of_order_input(seed):
    random, arrival_ms, records = Random(seed), T0 + 10**7, []
    clocks = dict.fromkeys("abcd", 0)
    for _ in range(80):
        host = random.choice("aaabbcd")
        clocks[host] += random.choice([-40, -1, 1, 1, 1, 1, 2, 5, 12, 45])
        arrival_ms += random.choice([0, 0, 100, 100, 900, 3000])
        message = make_sample(clocks[host], host=host, interval_ms=random.choice(INTERVALS_MS))
        if random.random() < 0.1:
            message = make_progress(clocks[host], host, final=random.random() < 0.5)
        records.append((message, arrival_ms))

    process = partial(process_records, partial(WindowProcessor, 5000, 2000), records)
    assert process(restore_before_each=True) == process()
