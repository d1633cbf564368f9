"""The output of `apps`: the latest result of each running application."""

import shutil
import time
from collections.abc import Sequence
from contextlib import closing
from typing import NoReturn

from rich.console import Group
from rich.live import Live
from rich.text import Text

from phasecast.cli.printing import escape_control_characters, format_remaining, format_time
from phasecast.cli.terminal import build_table, create_console
from phasecast.client import Subscription
from phasecast.features.yarn_state import MAX_APPS
from phasecast.kafka.consumer import read_recent_records
from phasecast.kafka.topics import ensure_topics
from phasecast.schemas.results import Application, get_result_ttl_s
from phasecast.schemas.serialization import MessageDecoder
from phasecast.schemas.settings import Settings
from phasecast.schemas.topics import get_topic

_LOOKBACK_S = 900
_MAX_RECORDS = 2 * MAX_APPS  # per partition
_REFRESH_INTERVAL_S = 1
_HEADER: tuple[str, ...] = (
    *("cluster", "application", "name", "user", "queue", "type"),
    *("label", "basis", "progress %", "containers", "ends at", "time left", "late"),
)
_MAX_PRINTED_REASONS = 3
_RESERVED_LINE_COUNT = 5 + _MAX_PRINTED_REASONS  # the lines around the table's rows


class RunningApplications:
    """The latest result of each application in `cluster`, or in all clusters if that is None."""

    def __init__(self, cluster: str | None) -> None:
        self.cluster = cluster
        self._latest: dict[tuple[str, str], tuple[Application, float]] = {}

    def add_result(self, result: Application, published_s: float) -> None:
        """Keep `result`, published at the epoch time `published_s`, unless a later one is kept."""
        key = result.cluster, result.app
        if self.cluster in (None, result.cluster) and (
            key not in self._latest or self._latest[key][0].end_ms < result.end_ms
        ):
            self._latest[key] = result, published_s + get_result_ttl_s(result)

    def list_results(self, now_s: float) -> list[Application]:
        """List the unfinished applications whose result is current at the epoch time `now_s`."""
        self._latest = {key: entry for key, entry in self._latest.items() if entry[1] > now_s}
        results = (self._latest[key][0] for key in sorted(self._latest))
        return [result for result in results if not result.final]


def read_applications(settings: Settings, cluster: str | None) -> RunningApplications:
    """Read the recent results of `cluster` (None: all) from the deployment in `settings`."""
    applications, topic = RunningApplications(cluster), get_topic(Application)
    decoder: MessageDecoder[Application] = MessageDecoder(Application)
    ensure_topics(settings, [topic])
    for record in read_recent_records(settings, topic, _LOOKBACK_S, _MAX_RECORDS):
        for result in decoder.decode(record.value())[0]:
            applications.add_result(result, record.timestamp()[1] / 1000)
    return applications


def show_live_table(settings: Settings, cluster: str | None) -> NoReturn:
    """Redraw the table of `cluster` (None: all) in `settings` until the process is interrupted."""
    with closing(Subscription(settings, [Application], cluster)) as subscription:
        applications = read_applications(settings, cluster)
        with Live(console=create_console(), auto_refresh=False) as live:
            while True:
                max_row_count = max(shutil.get_terminal_size().lines - _RESERVED_LINE_COUNT, 1)
                results = applications.list_results(time.time())
                live.update(render_applications(results, max_row_count), refresh=True)
                deadline_s = time.monotonic() + _REFRESH_INTERVAL_S
                while (timeout_s := deadline_s - time.monotonic()) > 0:
                    for result in subscription.poll(timeout_s):
                        assert isinstance(result, Application)
                        applications.add_result(result, time.time())


def render_applications(results: Sequence[Application], max_row_count: int | None = None) -> Group:
    """Render up to `max_row_count` of `results`, late ones and those with most containers first."""
    if not results:
        return Group(Text("No application has a recent result."))
    shown = sorted(results, key=lambda result: (not result.late, -(result.containers or 0)))[
        :max_row_count
    ]
    rows: list[tuple[object, ...]] = [
        (
            *(r.cluster, r.app, r.name, r.user, r.queue, r.app_type, r.label, r.basis),
            *(None if r.progress_pct is None else round(r.progress_pct), r.containers),
            r.finish_ms and format_time(r.finish_ms).partition(" ")[2],
            format_remaining(r.end_ms, (r.finish_ms, r.finish_low_ms, r.finish_high_ms)),
            {True: "LATE", False: "no", None: None}[r.late],
        )
        for r in sorted(shown, key=lambda result: (result.cluster, result.app))
    ]
    title, header = f"{len(results):,} running application(s)", _HEADER
    if len({result.cluster for result in results}) == 1:
        title += f" on {escape_control_characters(results[0].cluster)}"
        header, rows = header[1:], [row[1:] for row in rows]
    if len(shown) < len(results):
        title += f", of which the {len(shown)} that are late or have the most containers are shown"
    reasons = list(dict.fromkeys(result.reason for result in shown if result.reason))
    notes = [
        Text(f"UNKNOWN: {escape_control_characters(reason)}", style="dim")
        for reason in reasons[:_MAX_PRINTED_REASONS]
    ]
    return Group(Text(title, style="bold"), build_table(header, rows), *notes)
