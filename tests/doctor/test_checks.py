import time

from confluent_kafka.admin import NewTopic
from msgspec.structs import replace

from lab.processes import find_free_port, wait_until
from phasecast import doctor
from phasecast.client import Client
from phasecast.doctor import setup
from phasecast.kafka import topics
from phasecast.kafka.producer import MessageProducer
from phasecast.schemas.applications import AppActivity, AppAggregate, AppWindow
from phasecast.schemas.results import DeadLetter
from phasecast.schemas.settings import Settings
from tests.support.applications import make_report
from tests.support.commands import parse_json_lines, run_phasecast
from tests.support.factories import T0, make_sample
from tests.support.topics import read_messages


def find_problems(settings, model=None):
    return {
        f.check: f"{f.message}; {f.remediation}"
        for f in doctor.run_checks(settings, model)
        if f.remediation
    }


def make_current_sample(host, skew_s=0):
    return make_sample(time.time() - T0 / 1000 + skew_s, host=host)


def test_missing_broker_and_model_are_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(topics, "TIMEOUT_S", 2)
    problems = find_problems(Settings(brokers=f"127.0.0.1:{find_free_port()}"), tmp_path)
    assert "check --brokers" in problems["broker"]
    assert "phasecast train" in problems["model"]


def test_empty_deployment_is_reported(settings):
    problems = find_problems(replace(settings, window_s=7))
    assert problems.keys() == {"model", "topics", "workers", "metrics", "labels"}


def test_lag_and_create_time_topic_are_reported(settings, monkeypatch):
    monkeypatch.setattr(setup, "_MAX_LAG_S", 0)
    admin, _ = topics.connect_admin(settings)
    for future in admin.create_topics([NewTopic(settings.get_topic_name("metrics"), 1)]).values():
        future.result()
    with Client(settings=settings) as client:
        client.produce(make_current_sample("a"))
    problems = find_problems(settings)
    assert "LogAppendTime" in problems["topics"]
    assert problems["lag"].count(f"{settings.prefix}.metrics[0]") == 1


def test_silent_hosts_skew_dead_letters_and_missing_yarn_are_reported(settings, services):
    services.start_worker(settings)
    with Client(settings=settings) as client:
        client.produce(make_current_sample("quiet"))
        for _ in range(14):
            client.produce(make_current_sample("fine"), make_current_sample("tokyo", 9 * 3600))
            time.sleep(0.5)
    wait_until(lambda: read_messages(settings, "labels"), "a label")
    problems = find_problems(replace(settings, grace_s=2))
    assert problems.keys() == {"silent hosts", "clocks", "dead letters", "fit"}
    assert "stopped reporting: quiet (c);" in problems["silent hosts"]
    assert "tokyo (c) is 9.0 hours ahead" in problems["clocks"]
    first_reason = read_messages(settings, "dead-letters")[0]["reason"]
    assert f"14 input(s) rejected, mostly: {first_reason}" in problems["dead letters"]
    assert "collect yarn" in problems["fit"]


def test_dead_letters_are_grouped_by_cause_and_lost_state_is_separate(settings):
    topics.ensure_topics(settings, ["dead-letters"])
    producer = MessageProducer(settings)
    causes = [None, "invalid", "late", "late", "state_lost"]
    for index, cause in enumerate(causes):
        location = {"topic": "p.windows", "partition": 2, "offset": index}
        letter = DeadLetter(
            cluster="c", id=str(index), cause=cause, reason="abcde"[index], value=None, **location
        )
        producer.send("dead-letters", letter)
    producer.flush()
    problems = find_problems(settings)
    assert "4 input(s) rejected, mostly: c;" in problems["dead letters"]
    assert "for p.windows[2]: e;" in problems["state"]


def test_masters_that_are_forbidden_or_have_no_ui_are_reported(settings):
    with Client(settings=settings) as client:
        client.produce(
            make_report(1, "private", unavailable="forbidden"),
            make_report(1, "recovered", unavailable="forbidden"),
            make_report(2, "recovered", stages=()),
            make_report(2, "private", unavailable="finished"),
        )
    apps = tuple(
        AppAggregate(app=app, started_ms=0, activity=AppActivity(), unavailable=cause)
        for app, cause in (("headless", "no_ui"), ("recovered", None), ("queued", "stale"))
    )
    window = AppWindow(cluster="c", id="", start_ms=0, end_ms=1, chunk_index=0, apps=apps)
    topics.ensure_topics(settings, ["app-windows"])
    producer = MessageProducer(settings)
    producer.send("app-windows", window)
    producer.flush()
    findings = [f for f in doctor.run_checks(settings, None) if f.check == "masters"]
    assert [finding.message.rpartition(": ")[2] for finding in findings] == [
        "1 application(s) reported their tasks",
        "private (c)",
        "headless (c)",
        "queued (c)",
    ]
    assert "view.acls" in findings[1].remediation
    assert "spark.ui.enabled" in findings[2].remediation
    assert "master_requests_per_s" in findings[3].remediation


def test_json_output_keeps_its_keys(tmp_path, settings):
    result = run_phasecast("doctor", "--json", "--model", tmp_path, settings=settings, fails=True)
    assert {tuple(finding) for finding in parse_json_lines(result)} == {("check", "says", "remedy")}
