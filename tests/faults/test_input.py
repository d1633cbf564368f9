"""Producers that send invalid, late and duplicate input."""

import re
import time

import httpx

from lab.processes import find_free_port, wait_until
from phasecast.schemas.serialization import encode_json
from tests.support.bad_input import BAD_RECORDS
from tests.support.factories import make_progress, make_sample
from tests.support.topics import create_raw_producer, read_messages


def test_invalid_records_and_changing_hosts_do_not_affect_valid_input(load, settings, services):
    services.start_worker(settings)
    producer, topic, week_s = (
        create_raw_producer(settings),
        settings.get_topic_name("metrics"),
        7 * 86_400,
    )
    for n in range(1, 41):
        second = n + week_s * (n > 30)
        hosts = ["steady", "steady", *["leaves"] * (n < 8), *["joins"] * (n > 22)]
        for host in hosts:
            producer.produce(topic, encode_json(make_sample(second, host=host)), "c")
        if n <= len(BAD_RECORDS):
            key, value, _ = BAD_RECORDS[n - 1]
            producer.produce(topic, value, key)
        producer.flush()
        time.sleep(0.1)
    final_messages = [make_progress(week_s + 40, host, final=True) for host in ("steady", "joins")]
    producer.produce(
        topic,
        encode_json(
            [make_sample(1, host="late"), make_sample(10**9, host="ahead"), *final_messages]
        ),
        "c",
    )
    producer.flush()

    published, expected = load.collect_results()
    assert published == expected
    reasons = [result["reason"] for result in published.values() if result["type"] == "dead_letter"]
    assert len(reasons) == len(BAD_RECORDS) + 2
    for substring in ("late:", "from the future", *(substring for _, _, substring in BAD_RECORDS)):
        assert any(substring in reason for reason in reasons)
    hosts = [result["hosts"] for name, result in published.items() if name.startswith("c/window")]
    assert hosts == [2, 2, 1, 1, 2, 2, 2, 2]


def test_only_committed_transactions_are_processed_and_markers_leave_no_lag(settings, services):
    port = find_free_port()
    services.start_worker(settings, "--listen", port)
    producer = create_raw_producer(settings, transactional_id=settings.prefix)
    producer.init_transactions(60)
    for cpu, end_transaction in (
        (99, producer.abort_transaction),
        (10, producer.commit_transaction),
    ):
        producer.begin_transaction()
        for metric in (*(make_sample(n, cpu) for n in range(1, 11)), make_progress(10, final=True)):
            producer.produce(settings.get_topic_name("metrics"), encode_json(metric), "c")
        producer.flush()
        end_transaction(60)

    wait_until(lambda: len(read_messages(settings, "forecasts")) == 2, "both forecasts")
    assert [w["features"]["cpu_pct"] for w in read_messages(settings, "windows")] == [10, 10]

    def has_no_lag():
        exposition = httpx.get(f"http://127.0.0.1:{port}/metrics").text
        return set(re.findall(r"^phasecast_lag_records\S+ (\S+)", exposition, re.MULTILINE)) == {
            "0.0"
        }

    time.sleep(6)  # the lag is measured every 5 s
    wait_until(has_no_lag, "zero lag", 20)
