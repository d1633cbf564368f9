"""`python -m lab`: record real jobs. It needs Java 25, Maven and nmon, and an idle machine."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from lab.jobs import ROOT
from lab.plan import RECORDABLE_SPECS
from phasecast.cli.options import create_command_group

app = create_command_group("Run real Hadoop and Spark jobs on loopback, and record them.")
OutputDirectory = Annotated[Path, Option("--out", metavar="DIR", show_default="recordings")]


@app.command()
def record(
    names: Annotated[list[str] | None, Argument(help="Recordings in lab/plan.py.")] = None,
    output_directory: OutputDirectory = ROOT / "recordings",
) -> None:
    """Make the named recordings, or else every missing one. Each takes 12 to 15 minutes."""
    from lab.pack import pack_recording
    from lab.record import record_workload

    if unknown_names := set(names or ()) - {spec.name for spec in RECORDABLE_SPECS}:
        raise BadParameter(f"not in RECORDABLE_SPECS: {', '.join(sorted(unknown_names))}")
    for spec in RECORDABLE_SPECS:
        directory = output_directory / spec.split / spec.name
        if spec.name in names if names else not directory.exists():
            with tempfile.TemporaryDirectory() as temp_directory:
                cluster_directory = Path(temp_directory, "cluster")
                record_workload(spec, cluster_directory)
                pack_recording(spec, cluster_directory, directory)


@app.command()
def corpus(output_directory: OutputDirectory = ROOT / "recordings") -> None:
    """Record the event logs of 33 workloads, at 3 sizes and 3 settings."""
    from lab.corpus import record_corpus

    record_corpus(output_directory / "spark")


@app.command()
def problems(
    splits: Annotated[
        list[str] | None, Argument(help="development, test, retest or repeat.")
    ] = None,
    output_directory: OutputDirectory = ROOT / "recordings",
) -> None:
    """Record Spark runs with one built-in problem each, and their healthy twins."""
    from lab.problems import PROBLEMS, record_problems

    record_problems(output_directory / "problems", splits or list(PROBLEMS))


app()
