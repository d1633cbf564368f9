import pytest

from phasecast.processors.pipeline import BatchWindowProcessor, run_inference
from phasecast.processors.window import WindowProcessor
from phasecast.schemas.settings import Settings
from tests.support.commands import RECORDINGS
from tests.support.encodings import read_metrics


@pytest.fixture(scope="package")
def sample_metrics():
    """One user's jobs, without task reports, so that the model labels every window."""
    recording = RECORDINGS / "test" / "single-user-03"
    return read_metrics(recording / "host.nmon.gz", recording / "yarn.jsonl.gz", interfaces=["lo"])


@pytest.fixture
def compute_results(bundle):
    def compute_results(metrics, result_type, **settings):
        windows = BatchWindowProcessor(5000).process_batches([metrics], metrics[-1].time_ms)
        results = run_inference(windows, bundle, Settings(**settings))
        return [result for result in results if isinstance(result, result_type)]

    return compute_results


@pytest.fixture
def processor():
    return WindowProcessor(5000, 2000)
