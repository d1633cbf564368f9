import pytest

from phasecast.readers.spark.layouts import find_logs
from phasecast.readers.spark.log import read_application
from phasecast.spark.descriptor import DescriptorConfig
from phasecast.spark.feature_extraction import describe_run
from tests.support.commands import RECORDINGS


@pytest.fixture(scope="session")
def corpus():
    """Each run's name is its workload."""
    return [
        describe_run(read_application(log), DescriptorConfig())
        for log in find_logs(str(RECORDINGS / "spark"))
    ]


@pytest.fixture
def select_runs(corpus):
    return lambda *names: [run for run in corpus if run.name in names]
