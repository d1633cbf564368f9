"""The `spark recommend` and `spark submit` commands."""

import logging
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Exit, Option, echo

from phasecast.cli.event_logs import CatalogFile, LogOrName, describe_logs, find_stored_run
from phasecast.cli.options import Json
from phasecast.schemas.errors import PhasecastError

if TYPE_CHECKING:
    from phasecast.schemas.spark import SparkRun
    from phasecast.spark.catalog import Catalog
    from phasecast.spark.tuning.advice import Advice
    from phasecast.spark.tuning.configuration import Limits

logger = logging.getLogger(__name__)

_MIN_MEMORY_BYTES = 512 << 20  # Spark refuses a heap of under 450 MiB
_HEADLINES = {
    "explore": "try a change",
    "keep": "keep its settings",
    "revert": "return to the best known settings",
    "repair": "add memory",
}


def _parse_memory(text: str) -> int:
    from phasecast.spark.properties import MIB, parse_quantity

    if (byte_count := parse_quantity(text, MIB) or 0) < _MIN_MEMORY_BYTES:
        raise BadParameter(f"{text!r} is not a size of at least 512m, such as 64g")
    return byte_count


ObjectiveOption = Annotated[Literal["time", "cost"], Option(help="What to minimize.")]
MaxCores = Annotated[
    int | None, Option(min=1, help="Cores of all executors. [default: twice the first run's]")
]
MaxMemory = Annotated[
    int | None,
    Option(
        parser=_parse_memory,
        metavar="SIZE",
        help="Memory of all executors. [default: twice the first run's]",
    ),
]
MaxExecutorCores = Annotated[
    int | None, Option(min=1, help="Cores of one executor. [default: 4, or the first run's]")
]
MaxExecutorMemory = Annotated[
    int | None,
    Option(
        parser=_parse_memory,
        metavar="SIZE",
        help="Memory of one executor. [default: 7g, or the first run's]",
    ),
]


def recommend(
    log: LogOrName,
    catalog: CatalogFile,
    objective: ObjectiveOption = "time",
    max_cores: MaxCores = None,
    max_memory: MaxMemory = None,
    max_executor_cores: MaxExecutorCores = None,
    max_executor_memory: MaxExecutorMemory = None,
    json: Json = False,
) -> None:
    """Print --conf arguments for the job's next run. The reasons go to standard error."""
    from phasecast.cli.printing import print_json
    from phasecast.spark.catalog import open_catalog
    from phasecast.spark.tuning.configuration import Limits

    limits = Limits(max_cores, max_memory, max_executor_cores, max_executor_memory)
    with open_catalog(catalog, create=False) as store:
        stored_run = find_stored_run(log, store)
        runs = [stored_run] if stored_run else list(describe_logs([log]))
        if len({run.app_id for run in runs}) > 1:
            raise PhasecastError(f"LOG holds {len(runs)} event logs", "name one of them")
        advice = _build_advice(
            max(runs, key=lambda run: run.start_ms or 0), store, objective, limits
        )
    if json:
        print_json(advice)
    else:
        _explain_advice(advice)
        echo(" ".join(advice.arguments))


def submit(
    command: Annotated[
        list[str], Argument(metavar="-- COMMAND...", help="spark-submit and its arguments.")
    ],
    catalog: Annotated[Path, Option(metavar="FILE", help="The job's past runs.")],
    logs: Annotated[
        str | None,
        Option(metavar="DIR", help="Add the event logs that appear here to the catalog."),
    ] = None,
    job: Annotated[
        str | None, Option(metavar="NAME", help="The application's name. [default: its --name]")
    ] = None,
    objective: ObjectiveOption = "time",
    max_cores: MaxCores = None,
    max_memory: MaxMemory = None,
    max_executor_cores: MaxExecutorCores = None,
    max_executor_memory: MaxExecutorMemory = None,
) -> None:
    """Run spark-submit with the recommended settings, and exit with its status."""
    from phasecast.readers.spark.layouts import find_logs
    from phasecast.spark.catalog import open_catalog
    from phasecast.spark.tuning.configuration import Limits
    from phasecast.spark.tuning.submission import SubmitCommand

    submission = SubmitCommand.from_words(command)
    if not (name := job or submission.get_property("spark.app.name")):
        raise PhasecastError(f"{command[0]} has no --name", "set --job to the application's name")
    limits = Limits(max_cores, max_memory, max_executor_cores, max_executor_memory)
    with (
        _log_errors("running without a recommendation"),
        open_catalog(catalog, bool(logs)) as store,
    ):
        if not (last_run := store.find_latest_run(name)):
            raise PhasecastError(f"the catalog {catalog} has no run named {name!r}")
        advice = _build_advice(last_run, store, objective, limits)
        _explain_advice(advice)
        command = submission.apply_settings(advice.settings)
    known_urls = None
    with _log_errors("this run will not be added to the catalog"):
        if logs:
            known_urls = {log.url for log in find_logs(logs, open_archives=False)}
    exit_status = _run_command(command)
    with _log_errors("the run was not added to the catalog"):
        if logs and known_urls is not None:
            _add_new_logs(logs, known_urls, catalog)
    raise Exit(exit_status)


def _build_advice(
    run: SparkRun, store: Catalog, objective: Literal["time", "cost"], limits: Limits
) -> Advice:
    """A run whose log is cut short has no known duration, so it counts only if it failed."""
    from phasecast.spark.tuning.advice import recommend_next_run

    run_by_id = {each.id: each for each in (*store.load_job_runs(run), run)}
    runs = [each for each in run_by_id.values() if each.outcome != "unknown"]
    if not runs:
        raise PhasecastError(
            f"no run of {run.name!r} has a known outcome",
            "add a whole log of it with `phasecast spark cluster LOG --catalog FILE`",
        )
    runs.sort(key=lambda each: each.start_ms or 0)
    return recommend_next_run(runs, objective, limits, store.load_family_runs([*run_by_id]))


def _explain_advice(advice: Advice) -> None:
    from phasecast.cli.diagnosis_output import print_paragraph
    from phasecast.cli.printing import escape_control_characters
    from phasecast.schemas.units import format_duration

    headline = f"{advice.name}, after {advice.run_count} run(s): {_HEADLINES[advice.action]}."
    if advice.expected_ms and advice.last_ms:
        headline += f" Expect {format_duration(advice.expected_ms)}"
        if advice.expected_cost_ratio:
            headline += f" at {advice.expected_cost_ratio:.0%} of the cost"
        headline += f"; the last run took {format_duration(advice.last_ms)}."
    echo(escape_control_characters(headline), err=True)
    changes = [f"{name}={advice.settings[name]}" for name in advice.changed]
    for line in [f"Changed: {', '.join(changes)}"] * bool(changes) + advice.reasons:
        print_paragraph(line, to_stderr=True)


@contextmanager
def _log_errors(consequence: str) -> Iterator[None]:
    """Tuning is optional, so none of its errors may stop the job or change its exit status."""
    try:
        yield
    except Exception as error:
        is_expected = isinstance(error, PhasecastError | OSError)
        logger.warning("%s: %s", consequence, error, exc_info=not is_expected)


def _run_command(command: list[str]) -> int:
    with subprocess.Popen(command) as process:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, _: process.send_signal(received))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _add_new_logs(directory: str, known_urls: set[str], catalog: Path) -> None:
    from functools import partial

    from phasecast.readers.spark.layouts import find_logs
    from phasecast.readers.spark.parallel import map_event_logs
    from phasecast.spark.catalog import open_catalog
    from phasecast.spark.descriptor import DescriptorConfig
    from phasecast.spark.feature_extraction import describe_run

    logs = [log for log in find_logs(directory, open_archives=False) if log.url not in known_urls]
    if not logs:
        raise PhasecastError("no event log appeared in --logs", "set it to spark.eventLog.dir")
    with open_catalog(catalog) as store:
        for result in map_event_logs(logs, partial(describe_run, config=DescriptorConfig())):
            if isinstance(result, PhasecastError):
                logger.warning("%s", result)
            elif result.outcome != "unknown":  # it may be another application's, still running
                with store.transaction():
                    store.add_runs([result])
