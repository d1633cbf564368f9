import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from lab.processes import wait_until
from phasecast.agents.clusterer import Clusterer, run_clusterer
from phasecast.kafka.producer import MessageProducer
from phasecast.kafka.topics import ensure_topics
from phasecast.schemas.serialization import encode_json
from phasecast.spark.catalog import open_catalog
from tests.support.commands import RECORDINGS
from tests.support.factories import T0
from tests.support.spark_logs import describe_events, describe_logs, make_spark_events
from tests.support.topics import read_messages


@pytest.fixture
def run(tmp_path):
    return describe_events(make_spark_events(), tmp_path)


def build_documents(run):
    """Return variants of `run` as JSON by id: those that are usable, and those that are not."""
    document = json.loads(encode_json(run))
    usable = {
        "microseconds": {"start_ms": T0 * 1000},
        "negative": {"start_ms": -1, "duration_ms": -5},
        "large": {"start_ms": 2**63 - 1, "profile": dict.fromkeys(run.profile, 1e19)},
        "token": {"path": "https://host/log?sig=SECRET"},
    }
    invalid = {
        "nan": {"profile": dict.fromkeys(run.profile, float("nan"))},
        "null": {"descriptor": {name: [None] * 4 for name in run.descriptor}},
        "overflow": {"descriptor": {name: [1e308] * 4 for name in run.descriptor}},
        "tasks": {"tasks": 10**30, "path": "https://host/log?sig=SECRET"},
        "operator": {"operators": ["x" * 900_000]},
    }
    return [
        {name: json.dumps(document | fields | {"id": name}) for name, fields in variants.items()}
        for variants in (usable, invalid)
    ]


def test_out_of_range_values_in_the_topic_are_assigned_or_dead_lettered(run, settings, tmp_path):
    usable, invalid = build_documents(run)
    ensure_topics(settings, ["spark-runs", "families", "dead-letters"])
    producer, stop = MessageProducer(settings), threading.Event()
    for document in [*invalid.values(), *usable.values(), '{"type":"spark_run"}']:
        producer.send_bytes("spark-runs", run.cluster, document.encode())
    producer.flush()
    with ThreadPoolExecutor() as pool:
        future = pool.submit(run_clusterer, settings, tmp_path / "db", stop)
        try:
            wait_until(
                lambda: (
                    future.done() or len(read_messages(settings, "families", "dead-letters")) == 10
                ),
                "a result for each message",
            )
        finally:
            stop.set()
    future.result()
    families, letters = (read_messages(settings, topic) for topic in ("families", "dead-letters"))
    assert {family["id"] for family in families} == usable.keys()
    assert [family["time_ms"] for family in families[:2]] == [T0, None]
    assert [letter["cause"] for letter in letters] == ["invalid"] * 6
    assert "SECRET" not in f"{families}{letters}{(tmp_path / 'db').read_bytes()}"


def test_out_of_range_values_in_the_catalog_do_not_stop_clustering(run, tmp_path, caplog):
    usable, invalid = build_documents(run)
    with open_catalog(tmp_path / "db") as catalog:
        with closing(sqlite3.connect(tmp_path / "db")) as database, database:
            insert = "INSERT INTO runs (id, tasks, document) VALUES (?, 4, ?)"
            database.executemany(insert, (usable | invalid).items())
            database.execute("INSERT INTO clusterings (document) VALUES (?)", ['{"diameter":null}'])
        [assignment] = Clusterer(catalog).process_runs([run])
        assert (assignment.family, assignment.outcome) == (1, "succeeded")
        families = catalog.load_clustering().find_families([*usable, *invalid, run.id])
        assert families.keys() == {*usable, run.id}
    assert caplog.text.count("invalid run") == len(invalid)


def test_a_slow_run_is_published_with_its_regression(tmp_path):
    directory = RECORDINGS / "problems/development/regression"
    runs = sorted(describe_logs(directory), key=lambda run: run.start_ms)
    with open_catalog(tmp_path / "db") as catalog:
        clusterer = Clusterer(catalog)
        published = [clusterer.process_runs([run])[0] for run in runs]
    assert [[f.kind for f in each.findings] for each in published] == [[]] * 4 + [["regression"]]
