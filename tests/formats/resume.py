"""`python -m tests.formats.resume DIRECTORY` resumes from stored checkpoints and prints results."""

import gzip
import json
import sys
from pathlib import Path

import msgspec
import pytest

from phasecast.agents.checkpoint import decode_checkpoint
from phasecast.models.bundle import load_bundle
from phasecast.processors.topology import TOPOLOGY
from phasecast.schemas.applications import AppWindow
from phasecast.schemas.json_schema import MESSAGE_TYPES
from phasecast.schemas.results import Label, Window
from phasecast.schemas.serialization import encode_json
from phasecast.schemas.settings import Settings

RELEASED = Path(__file__).parent / "0.1.0"


def load_documents(path):
    return list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))


def load_messages(path):
    return [msgspec.convert(d, MESSAGE_TYPES[d["type"]]) for d in load_documents(path)]


def load_checkpoint(directory, node):
    return decode_checkpoint(b"key", {b"key": (directory / f"{node.name}.checkpoint").read_bytes()})


def run_processors(processors, metrics):
    """Run the topology. Each message arrives at its own event time."""
    window, label, forecast, application = (p.process_messages for p in processors)
    windows = [w for metric in metrics for w in window([metric], metric.time_ms)]
    labels = [r for w in windows if isinstance(w, Window) for r in label([w], w.end_ms)]
    forecasts = [f for r in labels if isinstance(r, Label) for f in forecast([r], r.end_ms)]
    apps = [a for w in windows if isinstance(w, AppWindow) for a in application([w], w.end_ms)]
    return [*windows, *labels, *forecasts, *apps]


def resume_from_checkpoints(directory):
    bundle = load_bundle(directory / "model")
    processors = [node.create_processor(bundle, Settings()) for node in TOPOLOGY]
    for node, processor in zip(TOPOLOGY, processors, strict=True):
        if node.name == "application" and not (directory / "application.checkpoint").exists():
            continue
        checkpoint = load_checkpoint(directory, node)
        assert (checkpoint.next_offset, checkpoint.partition_count) == (100, 8)
        processor.restore_state(checkpoint.snapshot)
    results = run_processors(processors, load_messages(directory / "metrics.jsonl.gz"))
    return json.loads(encode_json(results))


def flatten_document(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        leaf_path: leaf
        for key, child in items
        for leaf_path, leaf in flatten_document(child, (*path, key)).items()
    }


def assert_same_results(results, stored_results):
    """Every stored value must match, except for the wording of `reason`. Fields may be added."""
    if not any(result["type"] == "application" for result in stored_results):
        results = [r for r in results if r["type"] not in ("app_window", "application")]
    assert [result["id"] for result in results] == [result["id"] for result in stored_results]
    values = flatten_document(results)
    for path, expected in flatten_document(stored_results).items():
        actual = values.get(path, 0)  # a probability that rounds to zero is omitted
        if path[-1] == "reason":
            assert bool(actual) == bool(expected), path
        elif type(expected) is float:
            assert actual == pytest.approx(expected, rel=1e-9, abs=0.002), path
        else:
            assert actual == expected, path


if __name__ == "__main__":
    print(json.dumps(resume_from_checkpoints(Path(sys.argv[1]))))
