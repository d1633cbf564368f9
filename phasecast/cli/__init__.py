"""The command line. Commands import their dependencies lazily, to keep `--help` fast."""

import gc
import logging
import os
import sys
from typing import Annotated

from typer import Exit, Option, TyperException, echo

from phasecast.cli import collect, evaluation, monitoring, run, spark, training
from phasecast.cli.logs import configure_logging, print_usage_error
from phasecast.cli.options import create_command_group
from phasecast.cli.printing import escape_control_characters
from phasecast.schemas.errors import PhasecastError

log = logging.getLogger(__name__)

app = create_command_group(
    "What a Spark or Hadoop cluster is doing now, and what it will do next.", has_completion=True
)
for command in (
    run.demo,
    run.replay,
    run.worker,
    monitoring.watch,
    monitoring.apps,
    monitoring.dashboard,
    monitoring.doctor,
    training.train,
    evaluation.evaluate,
    monitoring.schema,
):
    app.command()(command)
app.add_typer(collect.app, name="collect")
app.add_typer(spark.app, name="spark")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        echo(f"phasecast {version('phasecast')}")
        raise Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command in `sys.argv`."""
    configure_logging()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # more only busy-wait on small arrays
    try:
        exit_code = app(prog_name="phasecast", standalone_mode=False)
    except TyperException as error:
        print_usage_error(error, sys.argv[1:])
        exit_code = error.exit_code
    except (PhasecastError, OSError) as error:
        sys.exit(f"phasecast: {escape_control_characters(str(error))}")
    except Exception:
        log.exception("internal error")
        exit_code = 1
    gc.freeze()  # the interpreter would traverse every object again as it exits
    sys.exit(exit_code)
