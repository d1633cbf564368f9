"""Generates and caches the jobs' inputs, and starts a cluster that has them in HDFS."""

import getpass
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import jobs
from lab.hdfs import HdfsCluster, clone_storage, start_hdfs
from lab.maven import CACHE_DIRECTORY
from lab.yarn import YarnCluster, start_yarn_cluster

_STORAGE_DIRECTORY = CACHE_DIRECTORY / "hdfs"
_INPUT_NAMES = ("tera", "text", "pairs", "tables")
_TEXT_BYTES_PER_PART = 100_000_000
_VISIT_COUNT = 48_000_000


@contextmanager
def start_cluster_with_inputs(
    directory: Path, app_count: int = 1, max_log_size: str = "256MB"
) -> Iterator[tuple[YarnCluster, HdfsCluster]]:
    """Run YARN and HDFS until the context exits.

    On exit, the job histories are copied to `directory`, and other changes to HDFS are discarded.

    Args:
        directory: Where to write the configuration and the logs.
        app_count: How many applications must be able to run at once.
        max_log_size: The size at which log4j rotates the ResourceManager's log.
    """
    if not _STORAGE_DIRECTORY.exists():
        _generate_inputs()
        _upload_inputs()
    with (
        clone_storage(_STORAGE_DIRECTORY) as storage_directory,
        start_hdfs(directory / "hdfs", storage_directory) as hdfs,
        start_yarn_cluster(directory, hdfs.url, app_count, max_log_size) as cluster,
    ):
        hdfs.run_shell("-mkdir", "-p", cluster.history_directory)
        yield cluster, hdfs
        hdfs.run_shell("-get", cluster.history_directory, directory)


def _generate_inputs() -> None:
    """Use a temporary cluster, so that the generating jobs appear in no other cluster's logs."""
    missing_names = [name for name in _INPUT_NAMES if not (jobs.INPUT_DIRECTORY / name).exists()]
    if not missing_names:
        return
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        start_yarn_cluster(Path(temp_directory)) as cluster,
    ):
        for name in missing_names:
            partial_path = jobs.INPUT_DIRECTORY / f"{name}.unfinished"
            shutil.rmtree(partial_path, ignore_errors=True)
            command = _build_input_command(cluster, name, str(partial_path))
            # MapReduce requires that the submitter own its staging directory, which is local here.
            jobs.run_command(cluster, command, name, getpass.getuser())
            partial_path.rename(jobs.INPUT_DIRECTORY / name)


def _upload_inputs() -> None:
    with tempfile.TemporaryDirectory(dir=CACHE_DIRECTORY) as temp_directory:
        storage_directory = Path(temp_directory, "storage")
        with start_hdfs(Path(temp_directory), storage_directory) as hdfs:
            hdfs.run_shell("-put", jobs.INPUT_DIRECTORY, jobs.HDFS_INPUT_DIRECTORY)
        storage_directory.rename(_STORAGE_DIRECTORY)


def _build_input_command(cluster: YarnCluster, name: str, output_path: str) -> list[str]:
    if name == "tera":
        return jobs.build_teragen_command(cluster, jobs.PART_COUNT, {}, output_path)
    if name == "tables":
        return [sys.executable, "-m", "lab.workloads.inputs", output_path, str(_VISIT_COUNT)]
    settings = {
        "mapreduce.randomtextwriter.totalbytes": jobs.PART_COUNT * _TEXT_BYTES_PER_PART,
        "mapreduce.randomtextwriter.bytespermap": _TEXT_BYTES_PER_PART,
    }
    text_format = "org.apache.hadoop.mapreduce.lib.output.TextOutputFormat"
    options = ["-outFormat", text_format] if name == "text" else []
    return jobs.build_example_command(cluster, "randomtextwriter", settings, *options, output_path)
