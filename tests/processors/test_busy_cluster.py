"""Real recordings with task reports: many applications at once, and input that is cut short."""

from collections import Counter
from itertools import takewhile
from random import Random

import pytest

from lab.overlay import START_MS, limit_reports, overlay_recordings
from phasecast.processors.pipeline import run_inference
from phasecast.processors.window import WindowProcessor
from phasecast.schemas.metrics import Progress, YarnGauges
from phasecast.schemas.results import Application, Label
from phasecast.schemas.settings import Settings
from tests.support.commands import RECORDINGS
from tests.support.encodings import read_metrics

RECORDING = RECORDINGS / "train" / "busy-28"


def process_live(messages, bundle):
    """Process `messages` as they arrive, and return the labels and the application results."""
    processor = WindowProcessor(5000, 10_000)
    windows = (w for m in messages for w in processor.process_messages([m], m.time_ms))
    results = run_inference(windows, bundle, Settings())
    return [result for result in results if isinstance(result, Application | Label)]


def test_100_applications_within_the_request_budget_all_get_results(bundle):
    overlay = overlay_recordings([RECORDING], copy_count=11, step_s=7)
    messages = list(limit_reports(overlay.messages, Settings().master_requests_per_s))
    results = process_live(takewhile(lambda m: m.time_ms < START_MS + 400_000, messages), bundle)
    app_counts = Counter(result.end_ms for result in results if isinstance(result, Application))
    labels = [r for r in results if isinstance(r, Label) and app_counts[r.end_ms] >= 100]
    assert len(labels) > 40
    assert {(label.basis, label.label == "UNKNOWN") for label in labels} == {("observed", False)}

    published = {(r.app, r.end_ms) for r in results if isinstance(r, Application)}
    polls = (m for m in messages if isinstance(m, YarnGauges) and m.time_ms < labels[-1].end_ms)
    listed = {(s.app, poll.time_ms + -poll.time_ms % 5000) for poll in polls for s in poll.apps}
    ended_ms = {r.app: r.end_ms for r in results if isinstance(r, Application) and r.final}
    assert {key for key in listed - published if key[1] <= ended_ms.get(key[0], key[1])} == set()


@pytest.fixture(scope="module")
def recorded_messages():
    return read_metrics(RECORDING / "yarn.jsonl.gz")


@pytest.mark.parametrize("seed", range(3))
def test_no_result_depends_on_a_message_after_its_window(recorded_messages, bundle, seed):
    cut_ms = Random(seed).choice(recorded_messages[500:]).time_ms // 5000 * 5000
    earlier = [message for message in recorded_messages if message.time_ms <= cut_ms]
    watermark = Progress(cluster="c", time_ms=cut_ms)
    expected = [r for r in process_live(recorded_messages, bundle) if r.end_ms <= cut_ms]
    assert expected[-1].end_ms == cut_ms
    assert process_live([*earlier, watermark], bundle) == expected
