"""A real NameNode and DataNode on loopback."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from lab import hadoop
from lab.processes import start_process, wait_until


@dataclass(frozen=True)
class HdfsCluster:
    """A running HDFS.

    Attributes:
        url: The value of `fs.defaultFS` for its clients.
        web_url: The NameNode's web address.
        java_command: A Java command with its configuration and JAR files, but no main class.
    """

    url: str
    web_url: str
    java_command: tuple[str, ...]

    def run_shell(self, *arguments: str | Path) -> None:
        """Run `hadoop fs` with `arguments`, and raise CalledProcessError if it fails."""
        subprocess.run([*self.java_command, "org.apache.hadoop.fs.FsShell", *arguments], check=True)

    def delete_directory(self, path: str) -> None:
        """Delete the absolute `path` recursively, if it exists."""
        url = f"{self.web_url}/webhdfs/v1{path}?op=DELETE&recursive=true"
        httpx.delete(url, timeout=60).raise_for_status()


@contextmanager
def start_hdfs(directory: Path, storage_directory: Path) -> Iterator[HdfsCluster]:
    """Run HDFS until the context exits. It is writable on entry.

    Args:
        directory: Where to write the configuration and the logs.
        storage_directory: Holds the namespace and the blocks. It is formatted if it is missing.
    """
    url, web_address = f"hdfs://{hadoop.allocate_address()}", hadoop.allocate_address()
    site = {
        "namenode.name.dir": (storage_directory / "name").as_uri(),
        "namenode.http-address": web_address,
        "namenode.safemode.extension": 0,
        "namenode.safemode.min.datanodes": 1,
        "datanode.data.dir": (storage_directory / "data").as_uri(),
        "datanode.hostname": "127.0.0.1",
        **{f"datanode.{name}address": "127.0.0.1:0" for name in ("", "ipc.", "http.")},
        "block.scanner.volume.bytes.per.second": 0,  # its disk reads would appear in recordings
        "permissions.enabled": "false",
        "replication": 1,
    }
    hadoop.write_site_file(directory / "hdfs-site.xml", {f"dfs.{k}": v for k, v in site.items()})
    hadoop.write_site_file(directory / "core-site.xml", hadoop.CORE_SITE | {"fs.defaultFS": url})
    (directory / "log4j.properties").write_text(hadoop.LOG4J_CONFIG)
    for name in ("hdfs", "datanode", "static"):  # the daemons require these, and the JAR has none
        (directory / "webapps" / name).mkdir(parents=True, exist_ok=True)
    classpath = f"{directory}:{hadoop.fetch_hadoop_jars('common', 'hdfs', 'hdfs-client')}/*"
    hdfs = HdfsCluster(url, f"http://{web_address}", (*hadoop.JAVA_COMMAND, "-cp", classpath))
    name_node = [*hdfs.java_command, "org.apache.hadoop.hdfs.server.namenode.NameNode"]
    data_node = [*hdfs.java_command, "org.apache.hadoop.hdfs.server.datanode.DataNode"]
    if not storage_directory.exists():
        subprocess.run([*name_node, "-format"], check=True, capture_output=True)
    with (
        start_process(name_node, directory / "namenode.log"),
        start_process(data_node, directory / "datanode.log"),
    ):
        wait_until(lambda: _is_writable(hdfs), f"HDFS (logs in {directory})")
        yield hdfs


@contextmanager
def clone_storage(storage_directory: Path) -> Iterator[Path]:
    """Yield a temporary copy of `storage_directory` that shares its blocks as hard links."""

    def copy_file(source: str, destination: str) -> None:
        (os.link if Path(source).name.startswith("blk_") else shutil.copy)(source, destination)

    with tempfile.TemporaryDirectory(dir=storage_directory.parent) as temp_directory:
        clone_directory = Path(temp_directory, "storage")
        yield shutil.copytree(storage_directory, clone_directory, copy_function=copy_file)


def _is_writable(hdfs: HdfsCluster) -> bool:
    query = {"qry": "Hadoop:service=NameNode,name=FSNamesystemState"}
    try:
        [state] = httpx.get(f"{hdfs.web_url}/jmx", params=query).json()["beans"]
    except httpx.HTTPError, ValueError:
        return False
    return bool(state["FSState"] == "Operational" and state["NumLiveDataNodes"])
