import secrets
import shutil
import subprocess
from contextlib import ExitStack

import hypothesis
import pytest

from lab.kafka import start_kafka_cluster
from phasecast.models.bundle import load_bundle
from phasecast.schemas.settings import Settings
from tests.support.commands import Services, require_programs

hypothesis.settings.register_profile(
    "quick", max_examples=60, derandomize=True, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")


def is_docker_running():
    return (
        shutil.which("docker")
        and not subprocess.run(["docker", "info"], capture_output=True).returncode
    )


@pytest.fixture(scope="session")
def brokers(tmp_path_factory):
    """The address of Apache Kafka 4, on loopback."""
    if is_docker_running():
        from testcontainers.kafka import KafkaContainer

        container = KafkaContainer("confluentinc/cp-kafka:8.0.0").with_kraft()
        container.ports[container.port] = ("127.0.0.1", None)
        with container:
            yield container.get_bootstrap_server()
        return
    require_programs("java", "mvn")
    with start_kafka_cluster(tmp_path_factory.mktemp("kafka")) as kafka:
        yield kafka.address


@pytest.fixture
def settings(brokers):
    """Settings with a topic prefix that is unique to the test."""
    return Settings(
        brokers=brokers,
        prefix=f"t{secrets.token_hex(4)}",
        partitions=3,
        grace_s=1,
        checkpoint_s=0.3,
    )


@pytest.fixture
def services(tmp_path):
    with ExitStack() as stack:
        yield Services(tmp_path, stack)


@pytest.fixture(scope="session")
def bundle():
    return load_bundle()
