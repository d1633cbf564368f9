"""Converts a lab cluster's output into a compressed recording without local paths or names."""

import gzip
import json
import re
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterable, Iterator
from compression import zstd
from pathlib import Path

from lab.jobs import ROOT
from lab.maven import CACHE_DIRECTORY
from lab.plan import RecordingSpec
from phasecast.readers import files
from phasecast.readers.spark.layouts import EventLog, find_logs

_PRIVATE_NMON_PREFIXES = (b"BBB", b"AAA,command", b"AAA,user", b"AAA,OS", b"JFSFILE")
_PATH_PATTERN = rb"/(?:%b)/[\w./@+*-]*"


def pack_recording(spec: RecordingSpec, cluster_directory: Path, output_directory: Path) -> None:
    """Write a recording that is safe to publish.

    Args:
        spec: The recording that was made.
        cluster_directory: The output of `lab.record.record_workload`.
        output_directory: The recording's directory, which is replaced if it exists. It appears
            only once it is complete.
    """
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=output_directory.parent) as temp_directory:
        _write_recording(spec, cluster_directory, partial_directory := Path(temp_directory, "new"))
        shutil.rmtree(output_directory, ignore_errors=True)
        partial_directory.rename(output_directory)


def _write_recording(spec: RecordingSpec, cluster_directory: Path, output_directory: Path) -> None:
    def read_lines(name: str) -> Iterator[bytes]:
        return files.split_lines(files.read_blocks(cluster_directory / name), last=False)

    def write_gzip(name: str, content: bytes) -> None:
        (path := output_directory / f"{name}.gz").parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(content, mtime=0))

    output_directory.mkdir()
    metadata = {"v": 1, "timezone": "UTC", "interfaces": ["lo"], "flow": spec.mix.kind}
    (output_directory / "recording.json").write_text(json.dumps(metadata) + "\n")
    rows = (row for row in read_lines("host.nmon") if not row.startswith(_PRIVATE_NMON_PREFIXES))
    write_gzip("host.nmon", _redact_host_name(_join_lines(rows)))
    messages = (line for line in read_lines("yarn.jsonl") if line.startswith(b"{"))
    write_gzip("yarn.jsonl", _join_lines(messages))
    log_lines = (line for line in read_lines("resourcemanager.log") if b"STARTUP_MSG" not in line)
    manager_log = _redact_paths(_join_lines(log_lines), cluster_directory)
    write_gzip("resourcemanager.log", _redact_host_name(manager_log))
    for history in (cluster_directory / "history").glob("*/job_*.jhist"):
        content = _redact_paths(history.read_bytes(), cluster_directory, preserve_length=True)
        write_gzip(f"history/{history.name.partition('-')[0]}.jhist", content)
    spark_directory = cluster_directory / "spark"
    for log in find_logs(str(spark_directory)) if spark_directory.exists() else ():
        name = Path(log.url).name.removeprefix("eventlog_v2_")
        pack_event_log(log, cluster_directory, output_directory / "spark" / f"{name}.zstd")


def pack_event_log(log: EventLog, work_directory: Path, output_path: Path) -> None:
    """Write a Spark event log as one zstd file, without local paths or the JVM's environment.

    Args:
        log: The event log to read.
        work_directory: The directory that the application ran in, which is redacted too.
        output_path: The file to write.
    """
    events = _redact_environment(files.split_lines(log.read_blocks()))
    output_path.parent.mkdir(parents=True, exist_ok=True)
    output_path.write_bytes(zstd.compress(_redact_paths(_join_lines(events), work_directory), 15))


def _redact_paths(content: bytes, work_directory: Path, preserve_length: bool = False) -> bytes:
    """`preserve_length` is for binary formats that store each string's length."""
    directories = (work_directory, ROOT, CACHE_DIRECTORY, sys.prefix, Path.home(), "/usr", "/tmp")
    top_level_names = {re.escape(Path(each).resolve().parts[1].encode()) for each in directories}

    def build_replacement(match: re.Match[bytes]) -> bytes:
        return b"-" * len(match[0]) if preserve_length else b"[path]"

    return re.sub(_PATH_PATTERN % b"|".join(sorted(top_level_names)), build_replacement, content)


def _redact_host_name(content: bytes) -> bytes:
    short_name = re.escape(socket.gethostname().partition(".")[0].encode())
    return re.sub(rb"(?<![\w.-])%b(?:\.[\w-]+)*(?![\w-])" % short_name, b"localhost", content)


def _redact_environment(lines: Iterable[bytes]) -> Iterator[bytes]:
    for line in filter(None, lines):
        if b'"SparkListenerEnvironmentUpdate"' in line[:60]:
            event = json.loads(line)
            event |= {key: {} for key in event if key not in ("Event", "Spark Properties")}
            line = json.dumps(event, separators=(",", ":")).encode()
        yield line


def _join_lines(lines: Iterable[bytes]) -> bytes:
    return b"\n".join(lines) + b"\n"
