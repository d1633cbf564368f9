"""Turns the PATH and LOG arguments of the `spark` commands into results."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.urls import redact_credentials

if TYPE_CHECKING:
    from phasecast.readers.spark.application import Application
    from phasecast.readers.spark.layouts import EventLog
    from phasecast.schemas.spark import SparkRun
    from phasecast.spark.catalog import Catalog

logger = logging.getLogger(__name__)

LogPaths = Annotated[
    list[str], Argument(metavar="PATH...", help="Event logs or directories, as paths or URLs.")
]
LogOrName = Annotated[
    str, Argument(metavar="LOG", help="An event log, or an id or a name in the catalog.")
]
_catalog_option = Option(metavar="FILE", help="Past runs, from `spark cluster --catalog`.")
CatalogFile = Annotated[Path, _catalog_option]
AnyCatalogFile = Annotated[Path | None, _catalog_option]


def find_stored_run(argument: str, catalog: Catalog | None) -> SparkRun | None:
    """Return the run in `catalog` that `argument` names, unless it is a URL or an existing path."""
    if not catalog or "://" in argument or os.path.lexists(argument):
        return None
    return catalog.find_run(argument)


def resolve_logs(arguments: Sequence[str], catalog: Catalog | None = None) -> list[EventLog]:
    """Return the logs at or under `arguments`, which may also name runs in `catalog`."""
    from phasecast.readers.spark.layouts import find_logs, find_logs_at

    stored_runs = {argument: find_stored_run(argument, catalog) for argument in arguments}
    logs = find_logs(*(argument for argument, run in stored_runs.items() if not run))
    logs += [log for run in stored_runs.values() if run for log in find_logs_at(run.path)]
    if not logs:
        raise PhasecastError(
            f"found no event logs in {', '.join(map(redact_credentials, arguments))}"
        )
    return logs


def describe_logs(paths: Sequence[str], order: int = 2, cusum: bool = True) -> Iterator[SparkRun]:
    """Describe the logs of `paths`, with the descriptor of `order` and `cusum`."""
    from phasecast.spark.descriptor import DescriptorConfig
    from phasecast.spark.feature_extraction import describe_run

    return map_logs(paths, partial(describe_run, config=DescriptorConfig(order, cusum)))


def map_logs[T](
    paths: Sequence[str], transform: Callable[[Application], T], catalog: Catalog | None = None
) -> Iterator[T]:
    """Apply `transform` to each log of `paths`, which may also name runs in `catalog`.

    Finally exit with status 1 if no log could be read, or one named in `paths` could not.
    """
    from phasecast.cli.terminal import show_progress
    from phasecast.readers.spark.parallel import map_event_logs

    logs, failed_logs = resolve_logs(paths, catalog), []
    with show_progress() as start_progress:
        on_progress = start_progress("Reading event logs", len(logs))
        for log, result in zip(logs, map_event_logs(logs, transform), strict=True):
            if isinstance(result, PhasecastError):
                logger.warning("%s", result)
                failed_logs.append(log)
            else:
                yield result
            on_progress()
    failed_urls = {log.url for log in failed_logs if not log.member}
    if len(failed_logs) == len(logs) or failed_urls.intersection(map(redact_credentials, paths)):
        raise Exit(1)


@contextmanager
def read_catalog(path: Path | None) -> Iterator[Catalog | None]:
    """Open the existing catalog at `path`, if one is given."""
    if path is None:
        yield None
        return
    from phasecast.spark.catalog import open_catalog

    with open_catalog(path, create=False) as catalog:
        yield catalog
