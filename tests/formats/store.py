"""`python -m tests.formats.store NAME` adds a directory of everything that this release stores.

Run it when a format changes. The directories that already exist must never change.
"""

import gzip
import sys
from pathlib import Path
from unittest.mock import patch

from phasecast.agents.checkpoint import Checkpoint, encode_checkpoint
from phasecast.agents.dead_letters import build_dead_letter
from phasecast.collectors.positions import PositionStore
from phasecast.processors.topology import TOPOLOGY
from phasecast.readers.recording import RecordingMetadata
from phasecast.readers.spark.layouts import find_logs
from phasecast.readers.spark.log import read_application
from phasecast.schemas.serialization import DecodeFailure, encode_json
from phasecast.schemas.settings import Settings
from phasecast.schemas.spark import LogNotice
from phasecast.spark.assignment import assign_families
from phasecast.spark.catalog import open_catalog
from phasecast.spark.clustering import ClusteringConfig
from phasecast.spark.descriptor import DescriptorConfig
from phasecast.spark.feature_extraction import describe_run
from phasecast.spark.prediction import build_profile
from phasecast.training import classifier, lstm, train, trees
from tests.formats.resume import run_processors
from tests.support.encodings import read_metrics

RECORDING = Path("recordings/train/recurring-26")
LOGS = [f"recordings/spark/{job}/small-wide.zstd" for job in ("sort", "grep")]
LOGS += ["recordings/problems/test/spill/problem.zstd"]


def write_messages(path, messages):
    path.write_bytes(gzip.compress(b"".join(encode_json(m) + b"\n" for m in messages), mtime=0))


def create_small_classifier(seed):
    return trees.create_boosted_trees(seed).set_params(max_iter=4, learning_rate=0.4)


def store_stream(directory):
    """Store a model, checkpoints from the middle of a job, the later input, and its results."""
    with (
        patch.object(classifier, "create_boosted_trees", create_small_classifier),
        patch.object(lstm, "UNITS", 4),
    ):
        config = train.TrainingConfig(needs_yarn=True)
        bundle = train.train_model([RECORDING], RecordingMetadata(), config, Settings()).bundle
    bundle.save(directory / "model")
    processors = [node.create_processor(bundle, Settings()) for node in TOPOLOGY]
    metrics = read_metrics(RECORDING)
    middle = len(metrics) // 2  # some applications have ended by then, and others are running
    run_processors(processors, metrics[:middle])
    for node, processor in zip(TOPOLOGY, processors, strict=True):
        [row] = encode_checkpoint(b"key", Checkpoint(100, 8, processor.snapshot_state())).values()
        (directory / f"{node.name}.checkpoint").write_bytes(row)
    write_messages(directory / "metrics.jsonl.gz", later_metrics := metrics[middle : middle + 600])
    write_messages(directory / "results.jsonl.gz", run_processors(processors, later_metrics))
    positions = {m.host: m.time_ms for m in later_metrics if hasattr(m, "cpu_pct")}
    PositionStore(directory, "nmon").commit_positions(positions)


def store_batch(directory):
    runs = [
        describe_run(read_application(log), DescriptorConfig())
        for path in LOGS
        for log in find_logs(path)
    ]
    with open_catalog(directory / "catalog.db") as catalog, catalog.transaction():
        catalog.add_runs(runs)
        clustering = catalog.recluster(runs, ClusteringConfig())
        assignments = list(
            map(catalog.get_or_store_assignment, assign_families(runs, clustering, {}))
        )
    profile = build_profile(runs[0], assignments[0].family, "lab")
    dead_letter = build_dead_letter(
        "lab", "phasecast.metrics", 0, 7, "0", DecodeFailure(b"{", "truncated")
    )
    write_messages(
        directory / "others.jsonl.gz",
        [*runs, *assignments, LogNotice(cluster="lab", path=LOGS[0]), dead_letter, profile],
    )


if __name__ == "__main__":
    store_stream(directory := Path(__file__).parent / sys.argv[1])
    store_batch(directory)
