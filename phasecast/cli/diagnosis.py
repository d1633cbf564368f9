"""The `spark diagnose` and `spark compare` commands."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, get_args

from typer import BadParameter, Exit, Option

from phasecast.cli.event_logs import AnyCatalogFile, LogOrName, LogPaths, map_logs, read_catalog
from phasecast.cli.options import Csv, Html, Json
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.urls import redact_credentials

if TYPE_CHECKING:
    from phasecast.readers.spark.application import Application
    from phasecast.schemas.spark import SparkRun
    from phasecast.spark.comparison import StageSummary
    from phasecast.web.run_timeline import RunTimeline

FINDINGS_EXIT_STATUS = 3
_MAX_DRAWN_RUNS = 50


def diagnose(
    paths: LogPaths,
    catalog: AnyCatalogFile = None,
    fail_on: Annotated[
        list[str] | None,
        Option(metavar="KIND,...", help="Exit with status 3 on these kinds of finding, or `any`."),
    ] = None,
    json: Json = False,
    csv: Csv = False,
    html: Html = None,
) -> None:
    """Print what made each run slow or fail, the costliest first."""
    from msgspec.structs import replace

    from phasecast.cli.csv_output import print_csv
    from phasecast.cli.diagnosis_output import build_diagnosis, build_finding_rows, print_findings
    from phasecast.cli.printing import print_json
    from phasecast.spark.diagnosis.regression import add_regression

    fatal_kinds, found_kinds = _parse_kinds(fail_on or []), set[str]()
    views: list[tuple[SparkRun, RunTimeline | None]] = []
    run_count = 0

    def diagnose_logs() -> Iterator[SparkRun]:
        nonlocal views, run_count
        with read_catalog(catalog) as store:
            inspect = partial(_inspect_run, is_drawn=bool(html))
            for run, _, timeline in map_logs(paths, inspect, store):
                if store:
                    run = replace(run, findings=add_regression(run, store.load_job_runs(run)))
                found_kinds.update(finding.kind for finding in run.findings or ())
                views = sorted([*views, (run, timeline)], key=_rank_view)[:_MAX_DRAWN_RUNS]
                run_count += 1
                yield run

    if csv:
        print_csv(row for run in diagnose_logs() for row in build_finding_rows(run))
    else:
        for run in diagnose_logs():
            print_json(build_diagnosis(run)) if json else print_findings(run)
    if html:
        from phasecast.web.page import render_page

        runs = [build_diagnosis(run) | {"timeline": timeline} for run, timeline in views]
        html.write_bytes(render_page("diagnosis", {"runs": runs, "run_count": run_count}))
    if fatal_kinds & found_kinds:
        raise Exit(FINDINGS_EXIT_STATUS)


def compare(
    first: LogOrName,
    second: LogOrName,
    catalog: AnyCatalogFile = None,
    json: Json = False,
    csv: Csv = False,
    html: Html = None,
) -> None:
    """Print where the time of two runs differs, stage by stage, and which settings differ."""
    from phasecast.cli.csv_output import print_csv
    from phasecast.cli.diagnosis_output import print_comparison
    from phasecast.cli.printing import print_json
    from phasecast.spark.comparison import compare_runs

    results, inspect = [], partial(_inspect_run, is_drawn=bool(html), has_stages=True)
    with read_catalog(catalog) as store:
        for argument in (first, second):
            if len(found := list(map_logs([argument], inspect, store))) != 1:
                raise PhasecastError(
                    f"{redact_credentials(argument)} holds {len(found)} event logs",
                    "name one of them",
                )
            results += found
    runs, stages, timelines = zip(*results, strict=True)
    comparison = compare_runs(runs, stages)
    if csv:
        print_csv(comparison.stages)
    else:
        print_json(comparison) if json else print_comparison(comparison)
    if html:
        from phasecast.web.page import render_page

        view = {"comparison": comparison, "timelines": timelines}
        html.write_bytes(render_page("comparison", view))


def _inspect_run(
    app: Application, is_drawn: bool, has_stages: bool = False
) -> tuple[SparkRun, list[StageSummary], RunTimeline | None]:
    from phasecast.spark.comparison import summarize_stages
    from phasecast.spark.descriptor import DescriptorConfig
    from phasecast.spark.diagnosis.schedule import Schedule
    from phasecast.spark.feature_extraction import describe_run
    from phasecast.web.run_timeline import build_run_timeline

    run = describe_run(app, DescriptorConfig())
    if not (is_drawn or has_stages):
        return run, [], None
    stages = summarize_stages(schedule := Schedule(app))
    return run, stages, build_run_timeline(schedule, stages) if is_drawn else None


def _rank_view(view: tuple[SparkRun, object]) -> int:
    return -max((finding.cost_ms for finding in view[0].findings or ()), default=-1)


def _parse_kinds(values: list[str]) -> set[str]:
    from phasecast.schemas.findings import FindingKind

    kinds, known_kinds = set(" ".join(values).replace(",", " ").split()), get_args(FindingKind)
    if unknown := kinds - {"any", *known_kinds}:
        raise BadParameter(
            f"--fail-on has {', '.join(sorted(unknown))}, expected any or {', '.join(known_kinds)}"
        )
    return set(known_kinds) if "any" in kinds else kinds
