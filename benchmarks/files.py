"""The commands that read nmon and YARN files, on small and large input."""

import gzip
import re
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from itertools import cycle, islice
from pathlib import Path

import psutil

from benchmarks.measure import PHASECAST, ROOT, compare_commands, measure_command, print_summary

RECORDING = ROOT / "recordings" / "train" / "single-user-01"
_CSV_SCRIPT = """
import csv, sys
for row in csv.reader(open(sys.argv[1])):
    if row[0] not in ("AAA", "ZZZZ") and row[1][1:].isdigit():
        [float(cell) for cell in row[2:] if cell]
"""
_READ_SCRIPT = """
import pathlib, sys
from phasecast.readers import merge
from phasecast.readers.recording import METRIC_FILE_KINDS, RecordingMetadata, find_input_files
files = find_input_files([pathlib.Path(sys.argv[1])], METRIC_FILE_KINDS, RecordingMetadata())
for batch in merge.merge_recordings(files, "c"):
    pass
"""


def write_nmon(path: Path, host: str, snapshot_count: int, interval_s: int) -> None:
    """Write an nmon file that repeats the snapshots of a real one.

    Args:
        path: The file to write.
        host: The host name in its header.
        snapshot_count: The number of snapshots.
        interval_s: The time between snapshots.
    """
    header, *snapshots = (
        gzip.decompress((RECORDING / "host.nmon.gz").read_bytes()).decode().split("ZZZZ,")
    )
    bodies = [
        re.sub(r",T\d+,", ",{0},", snapshot.partition("\n")[2]) for snapshot in snapshots[1:-1]
    ]
    header = re.sub(r"AAA,interval,.*", f"AAA,interval,{interval_s}", header)
    with path.open("w") as file:
        file.write(re.sub(r"AAA,host,.*", f"AAA,host,{host}", header))
        for number, body in enumerate(islice(cycle(bodies), snapshot_count), 1):
            timestamp = datetime(2024, 1, 1) + timedelta(seconds=number * interval_s)
            tag = f"T{number:04}"
            file.write(f"ZZZZ,{tag},{timestamp:%H:%M:%S,%d-%b-%Y}\n{body.format(tag)}")


def measure_live_collector(directory: Path) -> tuple[float, float]:
    """Return the CPU percentage and resident MB of a 1 Hz collector that runs in `directory`."""
    from phasecast.kafka.embedded import start_embedded_broker

    with start_embedded_broker(["metrics"]) as settings:
        options = [f"--brokers={settings.brokers}", f"--state-dir={directory}", "--cluster=c"]
        command = [*PHASECAST, "collect", "nmon", directory / "live", "--start-nmon=1", *options]
        with psutil.Popen(command, stderr=subprocess.DEVNULL) as collector:
            time.sleep(5)
            collector.cpu_percent()
            time.sleep(30)
            usage = collector.cpu_percent(), collector.memory_info().rss / 2**20
            collector.terminate()
    return usage


def main(directory: Path) -> None:
    """Run the benchmark, with its generated input in the empty `directory`."""
    help_usage = measure_command("--help", *PHASECAST, "--help")
    measure_command("replay, one recording", *PHASECAST, "replay", RECORDING)
    log = RECORDING / "resourcemanager.log.gz"
    collect_yarn = (*PHASECAST, "collect", "yarn", "--cluster=c", "--stdout", "--log")
    measure_command("collect yarn, one recording", *collect_yarn, log)

    write_nmon(nmon_path := directory / "long.nmon", "host", 100_000, 1)
    size = f"{nmon_path.stat().st_size / 1e6:.0f} MB"
    collect_nmon = (*PHASECAST, "collect", "nmon", "--cluster=c", "--stdout")
    _, reader_usage, csv_usage = compare_commands(
        {
            f"collect nmon, {size}": (*collect_nmon, nmon_path),
            "reading it, with no output": (sys.executable, "-c", _READ_SCRIPT, nmon_path),
            "csv and float over every row": (sys.executable, "-c", _CSV_SCRIPT, nmon_path),
        }
    )

    (day_directory := directory / "day").mkdir()
    write_nmon(nmon_path, "HOST", 17_280, 5)
    for index in range(100):
        (day_directory / f"{index}.nmon").write_bytes(
            nmon_path.read_bytes().replace(b"HOST", b"%d" % index, 1)
        )
    replay_usage = measure_command(
        "replay, a day of 100 hosts at 5 s", *PHASECAST, "replay", day_directory, "--json"
    )
    core_pct, resident_mb = measure_live_collector(directory)
    print_summary(
        help_s=help_usage.wall_s,
        times_csv=csv_usage.cpu_s / reader_usage.cpu_s,
        replay_day_s=replay_usage.wall_s,
        follow_core_pct=core_pct,
        follow_mb=resident_mb,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        main(Path(temp_directory))
