"""The demo: the collector runner, a worker and the dashboard on an embedded broker."""

import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import webbrowser
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain, groupby
from math import inf
from pathlib import Path

from typer import echo

from phasecast.cli.apps import RunningApplications, render_applications
from phasecast.cli.printing import ChangeFilter, ResultPrinter, print_json
from phasecast.cli.terminal import create_console
from phasecast.client import Subscription
from phasecast.collectors.runner import run_collector
from phasecast.collectors.source import Source
from phasecast.kafka.embedded import start_embedded_broker
from phasecast.processors.topology import get_output_topics, get_stream_topics
from phasecast.readers.merge import merge_recordings
from phasecast.readers.recording import METRIC_FILE_KINDS, RecordingMetadata, find_input_files
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import Message, Metric
from phasecast.schemas.results import PUBLISHED, Application, DeadLetter, Forecast, Result, Window
from phasecast.schemas.settings import Settings
from phasecast.schemas.topics import SPARK_LOGS, TOPIC_BY_TYPE, get_topic

log = logging.getLogger(__name__)

SAMPLES = Path(__file__).parents[1] / "samples"
_STREAM_TYPES = [t for t in PUBLISHED if get_topic(t) in get_output_topics()]
_RESULT_TIMEOUT_S = 50
_TABLE_INTERVAL_MS = 60_000

ProcessLogs = dict[subprocess.Popen[bytes], Path]


@dataclass
class _PacedSource(Source):
    """Yields `metrics` at `speed` times their recorded rate, until `stop` is set."""

    metrics: list[Metric]
    speed: float
    stop: threading.Event = field(default_factory=threading.Event)

    def poll(self) -> Iterator[list[Metric]]:
        start_s, first_second = time.monotonic(), self.metrics[0].time_ms // 1000
        for second, batch in groupby(self.metrics, lambda metric: metric.time_ms // 1000):
            due_s = start_s + (second - first_second) / self.speed
            if self.stop.wait(max(due_s - time.monotonic(), 0)):
                return
            yield list(batch)


class _DemoPrinter:
    """Prints the results, and the table of applications once in every recorded minute."""

    def __init__(self) -> None:
        self._print_result, self._changes = ResultPrinter(as_json=False), ChangeFilter()
        self._applications, self._table_end_ms = RunningApplications(None), 0

    def print_message(self, message: Message) -> None:
        if isinstance(message, Application):
            if message.end_ms >= self._table_end_ms + _TABLE_INTERVAL_MS:
                if results := self._applications.list_results(time.time()):
                    create_console().print("", render_applications(results), "")
                self._table_end_ms = message.end_ms
            self._applications.add_result(message, time.time())
            if not self._changes.is_change(message):
                return
        if not isinstance(message, Window):
            self._print_result(message)


def run_demo(check: bool, speed: float, listen: tuple[str, int]) -> None:
    """Stream the bundled recording through a worker, and print the results.

    Args:
        check: Whether to run at full speed with no dashboard, and print only result counts.
        speed: The playback rate, as a multiple of real time.
        listen: The dashboard's host and port.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinds, which stops the children
    files = find_input_files([SAMPLES / "stream"], METRIC_FILE_KINDS, RecordingMetadata())
    metrics = list(chain(*merge_recordings(files, "demo")))
    with ExitStack() as stack:
        topics = {*get_stream_topics(Settings()), *TOPIC_BY_TYPE.values(), SPARK_LOGS}
        settings = stack.enter_context(start_embedded_broker(topics))
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        commands = [["worker"]]
        if not check:
            spark_logs, catalog = SAMPLES / "spark", directory / "catalog"
            commands.append(["collect", "spark", str(spark_logs), f"--state-dir={directory}"])
            commands.append(["spark", "consume", f"--root={spark_logs}", f"--catalog={catalog}"])
        processes = stack.enter_context(_start_commands(commands, settings, directory))
        if not check:
            from phasecast.web.dashboard import serve_dashboard

            url = stack.enter_context(serve_dashboard(settings, *listen, history_s=inf))
            echo(f"Real jobs of four users at {speed:g}× speed. The dashboard is at {url}\n")
            if sys.stdout.isatty() and (sys.platform == "darwin" or "DISPLAY" in os.environ):
                webbrowser.open(f"{url}#cluster/demo")

        source = _PacedSource(metrics, inf if check else speed)
        collector = threading.Thread(target=run_collector, args=(source, settings), daemon=True)
        collector.start()
        stack.callback(collector.join, 5)
        stack.callback(source.stop.set)
        counts = _consume_results(settings, metrics[-1].time_ms, processes, print_results=not check)
        if check:
            print_json({get_topic(t): counts[t] for t in _STREAM_TYPES if issubclass(t, Result)})
        elif sys.stdin.isatty():
            echo(f"\nThe recording has ended. The dashboard stays at {url} until Ctrl-C.")
            threading.Event().wait()


def _consume_results(
    settings: Settings, end_ms: int, processes: ProcessLogs, print_results: bool
) -> Counter[type]:
    """Count the results by type, until `end_ms` has its forecast and ended jobs their results."""
    counts: Counter[type] = Counter()
    printer, pending_final_count = _DemoPrinter(), 0.0
    last_result_s, finished = time.monotonic(), False
    with closing(Subscription(settings, _STREAM_TYPES, since_s=inf)) as subscription:
        while (messages := subscription.poll(1)) or not finished or pending_final_count > 0:
            for message in messages:
                if isinstance(message, DeadLetter):
                    raise PhasecastError(f"the worker rejected a message: {message.reason}")
                if print_results:
                    printer.print_message(message)
                counts[type(message)] += 1
                if isinstance(message, Window):
                    pending_final_count += message.features.apps_finished or 0
                pending_final_count -= isinstance(message, Application) and message.final
                finished |= isinstance(message, Forecast) and message.end_ms >= end_ms
                last_result_s = time.monotonic()
            for process, log_path in processes.items():
                if process.poll() or time.monotonic() - last_result_s > _RESULT_TIMEOUT_S:
                    for line in log_path.read_text().splitlines():
                        log.error("%s", line)
                    raise PhasecastError(f"no results from `{log_path.stem}`, whose log is above")
    return counts


@contextmanager
def _start_commands(
    commands: list[list[str]], settings: Settings, log_directory: Path
) -> Iterator[ProcessLogs]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("PHASECAST_")}
    env |= {"PHASECAST_BROKERS": settings.brokers, "PHASECAST_GRACE_S": "2"}
    processes: ProcessLogs = {}
    try:
        for command in commands:
            with (log_path := log_directory / f"{command[0]}.log").open("wb") as file:
                arguments = [sys.executable, "-m", "phasecast", *command]
                processes[subprocess.Popen(arguments, env=env, stdout=file, stderr=file)] = log_path
        yield processes
    finally:
        for process in processes:  # their state is temporary, so they need no clean shutdown
            process.kill()
            process.wait()
