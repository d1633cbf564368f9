"""Apache Kafka in KRaft mode on loopback, from Maven Central."""

import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from lab import maven
from lab.processes import find_free_port, start_process, wait_until

VERSION = "4.4.0"
_CLUSTER_ID = "cGhhc2VjYXN0LWxhYi0wMQ"
_PROTOCOLS = "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL"
_JVM_OPTIONS = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")


class KafkaCluster:
    """Brokers that can be started and killed individually. See `start_kafka_cluster`.

    Attributes:
        address: The bootstrap servers of the PLAINTEXT listeners.
        secure_address: The address of the SASL_SSL listener, if there is one.
    """

    def __init__(
        self, directory: Path, broker_count: int, secure: Mapping[str, object] | None
    ) -> None:
        self._directory = directory
        self._ports = [find_free_port() for _ in range(broker_count)]
        self._running_brokers: dict[int, ExitStack] = {}
        self.address = ",".join(f"127.0.0.1:{port}" for port in self._ports)
        self.secure_address = f"localhost:{find_free_port()}"
        jar_directory = maven.fetch_jars(f"org.apache.kafka:kafka_2.13:{VERSION}")
        self._java_command = ["java", *_JVM_OPTIONS, "-cp", f"{jar_directory}/*"]
        controllers = [f"127.0.0.1:{find_free_port()}" for _ in range(broker_count)]
        for node_id in range(broker_count):
            properties = self._build_properties(node_id, controllers, secure)
            path = self._get_config_path(node_id)
            path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
            arguments = ["kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", str(path)]
            subprocess.run([*self._java_command, *arguments], check=True, capture_output=True)

    def start(self, *node_ids: int) -> None:
        """Start the brokers in `node_ids` (default: all), and wait until they have registered."""
        for node_id in node_ids or range(len(self._ports)):
            self._running_brokers[node_id] = stack = ExitStack()
            command = [*self._java_command, "kafka.Kafka", str(self._get_config_path(node_id))]
            stack.enter_context(start_process(command, self._directory / f"broker{node_id}.out"))
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})

        def are_brokers_registered() -> bool:
            try:
                return admin.list_topics(timeout=1).brokers.keys() >= self._running_brokers.keys()
            except KafkaException:
                return False

        wait_until(are_brokers_registered, f"Kafka (logs in {self._directory})")

    def kill(self, *node_ids: int) -> None:
        """Send SIGKILL to the brokers in `node_ids` (default: all that are running)."""
        for node_id in node_ids or list(self._running_brokers):
            self._running_brokers.pop(node_id).close()

    def _get_config_path(self, node_id: int) -> Path:
        return self._directory / f"broker{node_id}.properties"

    def _build_properties(
        self, node_id: int, controllers: list[str], secure: Mapping[str, object] | None
    ) -> dict[str, object]:
        listeners = f"PLAINTEXT://127.0.0.1:{self._ports[node_id]}"
        listeners += f",SASL_SSL://{self.secure_address}" if secure else ""
        voters = (f"{voter_id}@{address}" for voter_id, address in enumerate(controllers))
        return {
            "process.roles": "broker,controller",
            "node.id": node_id,
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{controllers[node_id]}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": _PROTOCOLS,
            "log.dirs": self._directory / f"data{node_id}",
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "default.replication.factor": len(controllers),
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": len(controllers),
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 1000,
            **(secure or {}),
        }


@contextmanager
def start_kafka_cluster(
    directory: Path, broker_count: int = 1, secure: Mapping[str, object] | None = None
) -> Iterator[KafkaCluster]:
    """Run a Kafka cluster until the context exits.

    Args:
        directory: An existing directory for the brokers' configuration, data and logs.
        broker_count: The number of brokers. Each is also a controller.
        secure: Broker properties for a SASL_SSL listener, which is added only if they are given.
    """
    kafka = KafkaCluster(directory, broker_count, secure)
    try:
        kafka.start()
        yield kafka
    finally:
        kafka.kill()
