import sys
from math import inf

import pytest

from lab.processes import wait_until
from phasecast.client import Application, Client, Label, PhasecastError, Subscription
from phasecast.kafka.producer import MessageProducer
from phasecast.kafka.topics import ensure_topics
from phasecast.processors.pipeline import BatchWindowProcessor, run_inference
from tests.support.applications import make_application
from tests.support.commands import ROOT, SAMPLES, run_phasecast
from tests.support.factories import T0, make_progress, make_sample
from tests.support.topics import read_messages


def test_subscription_filters_by_cluster_and_drops_duplicates(settings, bundle):
    metrics = [make_sample(n, cluster=name) for n in range(1, 16) for name in "ab"]
    metrics += [make_progress(15, cluster=name, final=True) for name in "ab"]
    results = run_inference(
        BatchWindowProcessor(5000).process_batches([metrics], T0), bundle, settings
    )
    labels = [result for result in results if isinstance(result, Label)]
    ensure_topics(settings, ["labels"])
    producer = MessageProducer(settings)

    def publish_labels(labels):
        for label in labels:
            producer.send("labels", label)
        producer.flush()

    publish_labels(labels[:1])
    subscription = Subscription(settings, [Label], cluster="a", idle_s=1)
    publish_labels(labels[1:] * 2)
    assert list(subscription) == labels[1:3]
    assert len(list(Client(settings=settings).subscribe(Label, since_s=inf, idle_s=1))) == 6


def test_duplicates_are_dropped_for_each_application(settings):
    results = [make_application(second, app) for second in (5, 10) for app in "abc"]
    ensure_topics(settings, ["applications"])
    producer = MessageProducer(settings)
    for result in results[:4] + results:
        producer.send("applications", result)
    producer.flush()
    assert list(Client(settings=settings).subscribe(Application, since_s=inf, idle_s=1)) == results


def test_produce_rejects_an_invalid_metric():
    with pytest.raises(PhasecastError, match="cpu_pct"):
        Client().produce(make_sample(1, cpu=float("inf")), make_sample(2, cpu=-1))


def test_examples_produce_samples_and_consume_results(settings, services):
    def start_example(name, *arguments):
        return services.start(
            ROOT / "examples" / name, *arguments, settings=settings, program=[sys.executable]
        )

    tuner = start_example("tuner.py")
    services.start_worker(settings)
    start_example("host_samples.py", "pods")
    wait_until(lambda: read_messages(settings, "labels"), "a label from the example's samples", 30)
    assert read_messages(settings, "labels")[0]["features"]["mem_active_pct"] > 0
    run_phasecast("collect", "recording", SAMPLES / "stream", "--cluster=lab", settings=settings)
    wait_until(lambda: "apply the settings found in" in tuner.read_log(), "the tuner", 30)
