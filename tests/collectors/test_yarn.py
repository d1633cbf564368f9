"""`collect yarn --follow`, through rotations and restarts."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from lab.processes import wait_until
from phasecast.collectors.yarn import YarnSource
from phasecast.kafka.topics import ensure_topics
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import ContainerEvent, Progress
from tests.support.commands import append_text, run_phasecast
from tests.support.metric_files import (
    make_container_transition,
    make_yarn_line,
)
from tests.support.topics import read_messages


def test_collector_resumes_after_sigkill_and_log_rotation(settings, services, tmp_path):
    ensure_topics(settings, ["metrics"])
    log = tmp_path / "rm.log"
    command = ("collect", "yarn", "--log", log, "--follow", "--cluster=c", "--timezone=UTC")

    def read_events():
        events = [m for m in read_messages(settings, "metrics") if m["type"] == "container"]
        return {(m["container"][-1], m["event"], m["duration_ms"] is not None) for m in events}

    append_text(log, make_container_transition(datetime.now(UTC), 1, "ACQUIRED", "RUNNING"))
    collector = services.start(*command, settings=settings)
    wait_until(lambda: read_events() and list(tmp_path.glob("state/*.json")), "the first event", 20)
    collector.kill()
    append_text(log, make_container_transition(datetime.now(UTC), 2, "ACQUIRED", "RUNNING"))
    log.rename(tmp_path / "rm.log.1")
    append_text(log, make_container_transition(datetime.now(UTC), 1, "RUNNING", "COMPLETED"))
    services.start(*command, settings=settings)
    wait_until(lambda: len(read_events()) == 3, "three events", 20)
    assert read_events() == {
        ("1", "started", False),
        ("2", "started", False),
        ("1", "finished", True),
    }


def log_container_start(path, number, age_s=0):
    when = datetime.now(UTC) - timedelta(seconds=age_s)
    append_text(path, make_container_transition(when, number, "ACQUIRED", "RUNNING"))


def start_source(path, positions):
    source = YarnSource("c", path, UTC, None)
    source.start(positions)
    return closing(source)


def poll_messages(source):
    return [message for batch in source.poll() for message in batch]


def poll_containers(source):
    return [m.container[-1] for m in poll_messages(source) if isinstance(m, ContainerEvent)]


def test_restart_sends_events_logged_after_the_clock_was_set_back(tmp_path):
    log_container_start(log := tmp_path / "rm.log", 1, age_s=60)
    with start_source(log, {}) as source:
        assert poll_containers(source) == ["1"]
    log_container_start(log, 2, age_s=600)
    with start_source(log, source.get_positions()) as source:
        assert poll_containers(source) == ["2"]
        log_container_start(log, 3, age_s=599)
        assert poll_containers(source) == ["3"]


def test_watermark_follows_a_log_whose_clock_is_behind(tmp_path):
    log_container_start(log := tmp_path / "rm.log", 1, age_s=120)
    with start_source(log, {}) as source:
        poll_messages(source)
        log_container_start(log, 2, age_s=120)
        watermarks = [
            m for m in poll_messages(source) + poll_messages(source) if isinstance(m, Progress)
        ]
        log_container_start(log, 3, age_s=120)
        [event] = [m for m in poll_messages(source) if isinstance(m, ContainerEvent)]
    assert [watermark.time_ms < event.time_ms for watermark in watermarks] == [True, True]


def test_other_file_is_refused_and_an_empty_one_gives_no_watermark(tmp_path):
    (log := tmp_path / "rm.log").touch()
    with start_source(log, {}) as source:
        assert poll_messages(source) == []
        log.write_text("2024-01-31 12:00:00,000 INFO DataNode: started\n")
        with pytest.raises(PhasecastError, match="ResourceManager"):
            poll_messages(source)
    command = ("collect", "yarn", "--log", log, "--follow", "--cluster=c", "--stdout")
    assert run_phasecast(*command, fails=True).stdout == ""


def test_empty_log_is_followed_just_after_a_rotation(tmp_path):
    log_container_start(tmp_path / "rm.log.1", 1)
    (log := tmp_path / "rm.log").touch()
    with start_source(log, {}) as source:
        assert [type(message) for message in poll_messages(source)] == [Progress]


def test_watermarks_stop_while_the_resource_manager_is_standby(tmp_path, caplog):
    def log_and_poll(text):
        append_text(log, make_yarn_line(datetime.now(UTC), text))
        return [message.final for message in poll_messages(source) + poll_messages(source)]

    (log := tmp_path / "rm.log").touch()
    with start_source(log, {}) as source:
        assert log_and_poll("Transitioned to standby state") == []
        assert "doesn't show an active ResourceManager" in caplog.text
        assert log_and_poll("Transitioned to active state") == [False, False]
        assert log_and_poll("Transitioning to standby state") == [True]
        assert log_and_poll("Transitioned to standby state") == []


def test_standby_state_is_inherited_from_the_rotated_log(tmp_path):
    log_container_start(rotated := tmp_path / "rm.log.1", 1)
    append_text(rotated, make_yarn_line(datetime.now(UTC), "Transitioned to standby state"))
    (log := tmp_path / "rm.log").touch()
    with start_source(log, {}) as source:
        assert poll_messages(source) == []


def test_history_keeps_the_end_of_coverage_before_later_events(settings, tmp_path):
    ensure_topics(settings, ["metrics"])
    log_container_start(log := tmp_path / "rm.log", 1, age_s=600)
    standby_time = datetime.now(UTC) - timedelta(seconds=500)
    append_text(log, make_yarn_line(standby_time, "Transitioned to standby state"))
    log_container_start(log, 2, age_s=60)
    run_phasecast(
        "collect", "yarn", "--log", log, "--cluster=c", "--timezone=UTC", settings=settings
    )
    messages = [m.get("event") or m["final"] for m in read_messages(settings, "metrics")]
    assert messages[:5] == [False, "started", True, False, "started"]
