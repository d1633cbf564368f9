"""Workers that crash, pause, join and leave. Unmarked tests also run in CI."""

import signal
import sys
import time
from random import Random

import pytest
from msgspec.structs import replace

from phasecast.models.bundle import Bundle
from tests.support.topics import read_messages


@pytest.mark.parametrize("kill_count", [2, pytest.param(20, marks=pytest.mark.faults)])
def test_sigkill_at_seeded_times_loses_no_result(kill_count, load, settings, services):
    random = Random(kill_count)
    for _ in range(kill_count):
        worker = services.start_worker(settings)
        time.sleep(random.uniform(0, 1.5))
        worker.kill()
    services.start_worker(settings)
    load.assert_results_are_exact()


@pytest.mark.faults
def test_graceful_shutdown_repeats_no_result(load, settings, services):
    worker = services.start_worker(settings)
    load.wait_for_new_forecasts()
    worker.terminate()
    assert worker.wait(20) == 0
    services.start_worker(settings)
    published, expected = load.collect_results()
    assert published == expected
    assert len(read_messages(settings, "windows")) == sum("/window/" in name for name in expected)


@pytest.mark.faults
def test_worker_paused_past_its_session_timeout_rejoins(load, settings, services):
    paused_worker, _ = services.start_worker(settings), services.start_worker(settings)
    load.wait_for_new_forecasts()
    paused_worker.send_signal(signal.SIGSTOP)
    load.wait_for_new_forecasts()
    paused_worker.send_signal(signal.SIGCONT)
    time.sleep(5)
    load.assert_results_are_exact()
    assert paused_worker.poll() is None


SLOW_RECOVERY = """
import asyncio, aiokafka.consumer.fetcher, faust.tables.recovery, phasecast.cli
fetcher, recovery = aiokafka.consumer.fetcher.Fetcher, faust.tables.recovery.Recovery
fetch, seek = fetcher._proc_fetch_request, recovery._seek_offsets
async def delay_fetch(*arguments):
    await asyncio.sleep(0.2)
    return await fetch(*arguments)
async def delay_seek(*arguments):
    await seek(*arguments)
    await asyncio.sleep(1)
fetcher._proc_fetch_request, recovery._seek_offsets = delay_fetch, delay_seek
phasecast.cli.main()
"""


def test_checkpoints_fetched_before_recovery_starts_are_not_discarded(load, settings, services):
    services.start_worker(settings, program=[sys.executable, "-c", SLOW_RECOVERY])
    load.wait_for_new_forecasts()
    for _ in range(2):
        second_worker = services.start_worker(settings)
        load.wait_for_new_forecasts()
        second_worker.terminate()
        load.wait_for_new_forecasts()
    load.assert_results_are_exact()


def test_scaling_out_and_in_loses_no_result(load, settings, services):
    workers = []
    for _ in range(3):
        workers.append(services.start_worker(settings))
        load.wait_for_new_forecasts()
    for stop_worker in (workers[0].terminate, workers[1].kill):
        stop_worker()
        assert load.wait_for_new_forecasts() < 15
    load.assert_results_are_exact()


@pytest.mark.faults
def test_model_rollout_and_rollback_lose_no_window(load, settings, services, bundle, tmp_path):
    Bundle(replace(bundle.manifest, version="newer"), bundle.files).save(tmp_path / "newer")
    worker = services.start_worker(settings)
    for arguments in (["--model", tmp_path / "newer"], []):
        load.wait_for_new_forecasts()
        old_worker, worker = worker, services.start_worker(settings, *arguments)
        old_worker.terminate()
    load.wait_for_new_forecasts()
    published, expected = load.collect_results(require_equal_duplicates=False)
    assert all(published[name] == expected[name] for name in expected if "/window/" in name)
    versions = {result["model"] for result in published.values() if result["type"] == "label"}
    assert versions == {"newer", bundle.manifest.version}
