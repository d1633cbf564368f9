"""Reading topics, and computing the results that their contents should give."""

import json
from collections import defaultdict
from math import inf
from typing import NamedTuple

from confluent_kafka import Producer

from phasecast.agents.partition_task import PartitionTask
from phasecast.kafka.config import build_client_config
from phasecast.kafka.consumer import read_recent_records
from phasecast.processors.pipeline import run_inference
from phasecast.processors.topology import TOPOLOGY, get_output_topics
from phasecast.schemas.serialization import encode_json

RESULT_TOPICS = get_output_topics()


class Record(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


def create_raw_producer(settings, **options):
    return Producer(
        build_client_config(
            settings, partitioner="murmur2_random", message_max_bytes=2_000_000, **options
        )
    )


def read_records(settings, name):
    return list(read_recent_records(settings, name, inf, 10**9))


def read_messages(settings, *names):
    values = (json.loads(r.value()) for name in names for r in read_records(settings, name))
    return [m for value in values for m in (value if isinstance(value, list) else [value])]


def index_by_id(results, require_equal_duplicates=True):
    results_by_id = {}
    for result in results:
        original = results_by_id.setdefault(result["id"], result)
        assert original == result or not require_equal_duplicates, f"{result['id']} changed"
    return results_by_id


def compute_expected_results(settings, bundle):
    """Run the topology in this process over the current contents of the metric topics."""
    node, partitions = TOPOLOGY[0], defaultdict(list)
    for name in settings.metric_topics:
        for r in read_records(settings, name):
            record = Record(r.offset(), r.timestamp()[1], r.key(), r.value())
            partitions[r.topic(), r.partition()].append(record)
    outputs = []
    for (topic, partition), records in partitions.items():
        processor = node.create_processor(bundle, settings)
        task = PartitionTask(processor, node.input_type, topic, partition)
        outputs += task.process_records(records)
    results = run_inference(outputs, bundle, settings)
    return index_by_id(json.loads(encode_json(result)) for result in results)
