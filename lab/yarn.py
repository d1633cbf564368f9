"""A real ResourceManager and two NodeManagers on loopback."""

import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from lab import hadoop, maven
from lab.hadoop import allocate_address, write_site_file
from lab.processes import start_process, wait_until

NODE_COUNT = 2
_HADOOP_MODULES = (
    "common",
    "yarn-server-resourcemanager",
    "yarn-server-nodemanager",
    "yarn-server-timelineservice",
    "yarn-client",
    "mapreduce-client-app",
    "mapreduce-client-jobclient",
    "mapreduce-client-shuffle",
)
_EXAMPLES_ARTIFACT = "org.apache.hadoop:hadoop-mapreduce-examples:3.4.3"
_RESOURCE_MANAGER_CLASS = "yarn.server.resourcemanager.ResourceManager"
_NODE_MANAGER_CLASS = "yarn.server.nodemanager.NodeManager"
_LOG4J_ROLLING_CONFIG = """\
log4j.appender.out=org.apache.log4j.RollingFileAppender
log4j.appender.out.File={}
log4j.appender.out.MaxFileSize={}
log4j.appender.out.MaxBackupIndex=99
"""


@dataclass(frozen=True)
class YarnCluster:
    """A running ResourceManager.

    Attributes:
        directory: Holds the configuration, the logs and Spark's event logs.
        url: The ResourceManager's web address.
        classpath: The configuration directory and Hadoop's JAR files.
        examples_jar: Hadoop's MapReduce examples.
        yarn_site: The properties that the ResourceManager and the NodeManagers share.
    """

    directory: Path
    url: str
    classpath: str
    examples_jar: Path
    yarn_site: Mapping[str, object]

    @property
    def log(self) -> Path:
        """The ResourceManager's log file."""
        return self.directory / "resourcemanager.log"

    @property
    def history_directory(self) -> Path:
        """The directory of the MapReduce job histories, in the default file system."""
        return self.directory / "history"

    @property
    def env(self) -> dict[str, str]:
        """The environment variables for daemons and clients."""
        return {
            "JAVA_HOME": str(Path(shutil.which("java") or "java").resolve().parents[1]),
            "HADOOP_CONF_DIR": str(self.directory / "conf"),
            "HADOOP_USER_NAME": "hadoop",
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_LOCAL_IP": "127.0.0.1",
            "TZ": "UTC",
        }

    def build_java_command(self, main_class: str, *classpath_prefix: Path) -> list[str]:
        """Build a command for Hadoop's `main_class`, with `classpath_prefix` searched first."""
        classpath = ":".join([*map(str, classpath_prefix), self.classpath])
        return [*hadoop.JAVA_COMMAND, "-cp", classpath, f"org.apache.hadoop.{main_class}"]


@contextmanager
def start_resource_manager(
    directory: Path, settings: Mapping[str, object] | None = None, max_log_size: str = "256MB"
) -> Iterator[YarnCluster]:
    """Run a ResourceManager until the context exits. It may not be listening yet on entry.

    Args:
        directory: Where to write the configuration and the logs.
        settings: Hadoop properties to add to every site file.
        max_log_size: The size at which log4j rotates the ResourceManager's log.
    """
    examples_jar = next(maven.fetch_jars(_EXAMPLES_ARTIFACT, transitive=False).glob("*.jar"))
    config_directory, web_address = directory / "conf", allocate_address()
    classpath = f"{config_directory}:{hadoop.fetch_hadoop_jars(*_HADOOP_MODULES)}/*"
    cluster = YarnCluster(
        directory, f"http://{web_address}", classpath, examples_jar, _build_yarn_site(web_address)
    )
    sites = {
        "core-site": hadoop.CORE_SITE | {"hadoop.tmp.dir": directory / "tmp"},
        "yarn-site": cluster.yarn_site,
        "mapred-site": _build_mapred_site(cluster),
        "ssl-server": {},
    }
    for name, site in sites.items():
        write_site_file(config_directory / f"{name}.xml", {**site, **(settings or {})})
    (config_directory / "log4j.properties").write_text(hadoop.LOG4J_CONFIG)
    (manager_directory := directory / "manager").mkdir()
    (manager_directory / "log4j.properties").write_text(
        hadoop.LOG4J_CONFIG + _LOG4J_ROLLING_CONFIG.format(cluster.log, max_log_size)
    )
    command = cluster.build_java_command(_RESOURCE_MANAGER_CLASS, manager_directory)
    with start_process(command, manager_directory / "out", cluster.env):
        yield cluster


@contextmanager
def start_yarn_cluster(
    directory: Path, file_system: str = "file:///", app_count: int = 1, max_log_size: str = "256MB"
) -> Iterator[YarnCluster]:
    """Run a ResourceManager and `NODE_COUNT` NodeManagers until the context exits.

    Args:
        directory: Where to write the configuration and the logs.
        file_system: The URL of the jobs' default file system.
        app_count: How many applications must be able to run at once.
        max_log_size: The size at which log4j rotates the ResourceManager's log.
    """
    # Masters take 1 GB each and may fill half of the cluster. The other half is for tasks.
    node_memory_mb = max(3584, 2 * 1024 * (app_count + 1) // NODE_COUNT)
    with (
        start_resource_manager(directory, {"fs.defaultFS": file_system}, max_log_size) as cluster,
        ExitStack() as stack,
    ):
        for index in range(NODE_COUNT):
            node_directory = directory / f"node{index}"
            config_directory, log_path = node_directory / "conf", node_directory / "nodemanager.log"
            site = {**cluster.yarn_site, **_build_node_site(node_directory, node_memory_mb)}
            write_site_file(config_directory / "yarn-site.xml", site)
            command = cluster.build_java_command(_NODE_MANAGER_CLASS, config_directory)
            stack.enter_context(start_process(command, log_path, cluster.env))
        wait_until(
            lambda: _fetch_active_node_count(cluster) == NODE_COUNT,
            f"NodeManagers (logs in {directory})",
        )
        yield cluster


def _build_yarn_site(web_address: str) -> dict[str, object]:
    services = ("address", "scheduler.address", "resource-tracker.address", "admin.address")
    return {
        **{f"yarn.resourcemanager.{service}": allocate_address() for service in services},
        "yarn.resourcemanager.webapp.address": web_address,
        "yarn.resourcemanager.connect.retry-interval.ms": 500,
        "yarn.scheduler.capacity.root.queues": "default",
        "yarn.scheduler.capacity.root.default.capacity": 100,
        "yarn.scheduler.capacity.root.default.ordering-policy": "fair",
        "yarn.scheduler.capacity.maximum-am-resource-percent": 0.5,
        "yarn.scheduler.minimum-allocation-mb": 512,
    }


def _build_node_site(node_directory: Path, memory_mb: int) -> dict[str, object]:
    settings = {
        "hostname": "127.0.0.1",
        "address": allocate_address(),
        "localizer.address": allocate_address(),
        "webapp.address": allocate_address(),
        "local-dirs": node_directory / "local",
        "log-dirs": node_directory / "logs",
        "resource.memory-mb": memory_mb,
        "aux-services": "mapreduce_shuffle",
        "vmem-check-enabled": "false",
        "pmem-check-enabled": "false",
        "disk-health-checker.enable": "false",
    }
    return {f"yarn.nodemanager.{name}": value for name, value in settings.items()}


def _build_mapred_site(cluster: YarnCluster) -> dict[str, object]:
    return {
        "mapreduce.framework.name": "yarn",
        "mapreduce.shuffle.port": 0,
        "mapreduce.application.classpath": cluster.classpath.replace(":", ","),
        "mapreduce.jobhistory.intermediate-done-dir": cluster.history_directory,
        "mapreduce.jobhistory.address": "",  # no history server: clients ask YARN instead
        "yarn.app.mapreduce.am.staging-dir": cluster.directory / "staging",
        "yarn.app.mapreduce.am.resource.mb": 1024,
        "yarn.app.mapreduce.am.command-opts": f"-Xmx700m {hadoop.LIGHT_JVM_OPTIONS}",
        "yarn.app.mapreduce.am.hard-kill-timeout-ms": 60_000,  # time to write the job's history
        "mapreduce.client.submit.file.replication": 1,
        "mapreduce.map.output.compress": "true",  # as in the paper
        "mapreduce.map.output.compress.codec": "org.apache.hadoop.io.compress.SnappyCodec",
        "mapreduce.input.fileinputformat.split.minsize": 128 << 20,  # HDFS's block size
    }


def _fetch_active_node_count(cluster: YarnCluster) -> int:
    try:
        response = httpx.get(f"{cluster.url}/ws/v1/cluster/metrics").json()
    except httpx.HTTPError, ValueError:
        return 0
    return int(response["clusterMetrics"]["activeNodes"])
