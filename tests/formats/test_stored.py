"""Files stored by earlier releases open completely, with the same meaning."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from phasecast.collectors.positions import PositionStore
from phasecast.schemas.serialization import encode_json
from phasecast.schemas.spark import Family, SparkRun
from phasecast.spark.assignment import assign_families
from phasecast.spark.catalog import open_catalog
from phasecast.spark.clustering import ClusteringConfig
from tests.formats.resume import (
    assert_same_results,
    flatten_document,
    load_documents,
    load_messages,
    resume_from_checkpoints,
)
from tests.support.commands import ROOT


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_every_message_field_is_preserved(stored):
    type_names = set()
    for path in stored.glob("*.jsonl.gz"):
        reencoded = json.loads(encode_json(load_messages(path)))
        assert flatten_document(reencoded).items() >= flatten_document(load_documents(path)).items()
        type_names |= {document["type"] for document in load_documents(path)}
    assert len(type_names) >= 13


def test_checkpoints_and_model_resume_with_the_same_results(stored):
    assert_same_results(
        resume_from_checkpoints(stored), load_documents(stored / "results.jsonl.gz")
    )


def test_checkpoints_resume_after_a_window_feature_is_added(stored, tmp_path):
    shutil.copytree(ROOT / "phasecast", package := tmp_path / "phasecast")
    schema, first_field = package / "schemas" / "features.py", "    cpu_pct: float"
    new_field = "    gpu_pct: float | None = None\n"
    schema.write_text(schema.read_text().replace(first_field, new_field + first_field))
    output = subprocess.check_output(
        [sys.executable, "-m", "tests.formats.resume", stored],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
    )
    results = json.loads(output)
    assert "gpu_pct" in results[0]["features"]
    assert_same_results(results, load_documents(stored / "results.jsonl.gz"))


def test_catalog_keeps_its_runs_families_and_published_assignments(stored):
    messages = load_messages(stored / "others.jsonl.gz")
    runs, assignments = (
        [m for m in messages if isinstance(m, message_type)] for message_type in (SparkRun, Family)
    )
    with open_catalog(stored / "catalog.db") as catalog:
        assert [catalog.find_run(run.app_id) for run in runs] == runs
        assert len(catalog.load_runs(ClusteringConfig())) == len(runs)
        current = assign_families(runs, catalog.load_clustering(), {})
        assert [assignment.family for assignment in current] == [
            assignment.family for assignment in assignments
        ]
        assert [
            catalog.get_or_store_assignment(replace(v, family=None)) for v in assignments
        ] == assignments


def test_collector_position_is_restored(stored):
    *_, last = (m for m in load_documents(stored / "metrics.jsonl.gz") if m["type"] == "host")
    assert PositionStore(stored, "nmon").offsets[last["host"]] == last["time_ms"]
