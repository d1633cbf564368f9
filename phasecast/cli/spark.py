"""The `spark` commands: families of finished Spark runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from phasecast.cli import diagnosis, finish, options, tuning
from phasecast.cli.event_logs import (
    CatalogFile,
    LogOrName,
    LogPaths,
    describe_logs,
    find_stored_run,
    map_logs,
)
from phasecast.cli.options import Brokers, Config, Csv, Html, Json
from phasecast.schemas.errors import PhasecastError

if TYPE_CHECKING:
    from phasecast.schemas.spark import SparkRun

app = options.create_command_group(
    "Diagnose and tune Spark jobs, and group their runs into families."
)

Order = Annotated[int, Option(min=1, max=5, help="The order of the fitted polynomials.")]
Cusum = Annotated[bool, Option(help="Fit the cumulative sum, as the paper does.")]


@app.command()
def describe(
    paths: LogPaths, json: Json = False, csv: Csv = False, order: Order = 2, cusum: Cusum = True
) -> None:
    """Print each application attempt's outcome, totals and descriptor."""
    from phasecast.cli.csv_output import print_csv
    from phasecast.cli.printing import print_json
    from phasecast.cli.spark_tables import print_runs

    runs = describe_logs(paths, order, cusum)
    if csv:
        print_csv(
            runs, ("descriptor", "statistics", "timeline", "structure", "findings", "performance")
        )
        return
    if json:
        for run in runs:
            print_json(run)
        return
    rows: list[SparkRun] = []
    try:
        rows.extend(runs)
    finally:  # an unreadable file sets the exit status, but doesn't hide the other runs
        if rows:
            print_runs(rows)


@app.command()
def cluster(
    paths: LogPaths,
    k: Annotated[
        int | None, Option(min=1, help="The number of families. [default: from the data]")
    ] = None,
    method: Annotated[
        Literal["default", "paper", "base"], Option(help="The feature set.")
    ] = "default",
    catalog: Annotated[
        Path | None, Option(metavar="FILE", help="Add the runs to this catalog.")
    ] = None,
    json: Json = False,
    csv: Csv = False,
    html: Html = None,
    algorithm: Annotated[
        Literal["average", "kmeans", "ward"] | None,
        Option(help="[default: average linkage; for the paper's methods, k-means++]"),
    ] = None,
    ranking: Annotated[
        Literal["spec", "ndfs"] | None, Option(help="Feature selection, for the paper's methods.")
    ] = None,
    features: Annotated[int, Option(min=1, help="The number of features --ranking selects.")] = 78,
    order: Order = 2,
    cusum: Cusum = True,
) -> None:
    """Cluster runs into families. Nothing is stored without --catalog."""
    if catalog and (order, cusum) != (2, True):
        raise PhasecastError(
            "a catalog holds the default descriptor", "omit --order and --no-cusum"
        )
    if ranking and method == "default":
        raise PhasecastError(f"--ranking {ranking} requires --method paper or --method base")
    input_runs = list(describe_logs(paths, order, cusum))

    from msgspec.structs import replace

    from phasecast.cli.csv_output import print_csv
    from phasecast.cli.printing import print_json
    from phasecast.cli.spark_tables import print_families
    from phasecast.spark.assignment import (
        assign_families,
        build_unassigned_family,
        count_families_by_app,
    )
    from phasecast.spark.catalog import open_catalog
    from phasecast.spark.clustering import ClusteringConfig, cluster_runs

    config = ClusteringConfig(
        method=method, k=k, algorithm=algorithm, ranking=ranking, feature_count=features
    )
    most_complete_last = sorted(input_runs, key=lambda run: (run.id, run.tasks, run.complete))
    if not (runs := list({run.id: run for run in most_complete_last if run.tasks}.values())):
        raise PhasecastError(f"none of the {len(input_runs)} application(s) ran a task")
    if catalog:
        with open_catalog(catalog) as store, store.transaction():
            store.add_runs(input_runs)
            runs = store.load_runs(config)
            clustering = store.recluster(runs, config)
    else:
        clustering = cluster_runs(runs, config)
    counts_by_app = count_families_by_app(runs, clustering)
    assignments = assign_families(runs, clustering, counts_by_app)
    if json or csv:
        assignment_by_id = {assignment.id: assignment for assignment in assignments}
        records = [
            replace(
                (assignment_by_id.get(run.id) if run.tasks else None)
                or build_unassigned_family(run),
                path=run.path,
            )
            for run in input_runs
        ]
        print_csv(records, ["findings"]) if csv else print_json(*records)
    else:
        print_families(clustering, runs, assignments, sum(not run.tasks for run in input_runs))
    if html:
        from phasecast.web.families import build_families_report
        from phasecast.web.page import render_page

        html.write_bytes(render_page("families", build_families_report(runs, assignments)))


@app.command()
def similar(
    path: LogOrName,
    catalog: CatalogFile,
    count: Annotated[int, Option(min=1, help="The number of nearest runs to show.")] = 5,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Print the nearest runs, and the settings of the same job's fastest and cheapest runs."""
    from msgspec.structs import replace

    from phasecast.cli.csv_output import print_csv
    from phasecast.cli.diagnosis_output import print_findings
    from phasecast.cli.printing import print_json
    from phasecast.cli.spark_tables import print_recommendation
    from phasecast.spark.catalog import open_catalog
    from phasecast.spark.diagnosis.regression import add_regression
    from phasecast.spark.recommendations import recommend_settings

    with open_catalog(catalog, create=False) as store:
        stored_run = find_stored_run(path, store)
        for run in [stored_run] if stored_run else describe_logs([path]):
            if not run.tasks:
                raise PhasecastError(f"{run.path} ran no tasks, so it has no features to compare")
            clustering, runs = store.load_similar_runs(run, count)
            run = replace(run, findings=add_regression(run, store.load_job_runs(run)))
            recommendation = recommend_settings(run, runs, clustering, count)
            if json or csv:
                print_csv(recommendation.nearest) if csv else print_json(recommendation)
            else:
                print_findings(run)
                print_recommendation(recommendation)


for command in (
    *(diagnosis.diagnose, diagnosis.compare, tuning.recommend, tuning.submit),
    *(finish.predict, finish.seed),
):
    app.command()(command)


@app.command()
def evaluate(
    directory: Annotated[Path, Argument(metavar="DIR", help="Laid out as DIR/<label>/<log>.")],
    label: Annotated[list[str] | None, Option(help="Use only this label. Repeatable.")] = None,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Score the methods against labelled runs (the paper's tables 4 to 7), and finish times."""
    from msgspec.structs import asdict

    from phasecast.cli.csv_output import print_csv
    from phasecast.cli.printing import print_json
    from phasecast.cli.terminal import print_table
    from phasecast.finish.scoring import score_trials
    from phasecast.spark.descriptor import DescriptorConfig
    from phasecast.spark.experiment import Experiment, describe_variants
    from phasecast.spark.finish_evaluation import run_finish_trials

    children = sorted(directory.iterdir())
    paths = [str(path) for path in children if path.is_dir() and (not label or path.name in label)]
    variants, labels = [], []
    for run_by_config in map_logs(paths, describe_variants) if paths else ():
        if (run := run_by_config[DescriptorConfig()]).tasks and run.outcome != "failed":
            variants.append(run_by_config)
            labels.append(Path(run.path).parts[len(directory.parts)])
    if len(set(labels)) < 2 or len(labels) < 3:
        raise PhasecastError(
            f"{directory} has {len(labels)} run(s) with {len(set(labels))} label(s)",
            "provide at least 3 runs with 2 labels, as DIR/<label>/<log>",
        )
    tables = list(Experiment(variants, labels).build_tables())
    runs = [run_by_config[DescriptorConfig()] for run_by_config in variants]
    scores = score_trials(list(run_finish_trials(runs)))
    if json or csv:
        records = [
            {"table": table.name, **dict(zip(table.columns, row, strict=True))}
            for table in tables
            for row in table.rows
        ] + [{"table": "finish_times", "method": name, **asdict(s)} for name, s in scores.items()]
        print_csv(records) if csv else print_json(*records)
        return
    for table in tables:
        print_table(table.title, [name.replace("_", " ") for name in table.columns], table.rows)
    finish.print_finish_scores(scores)


@app.command()
def consume(
    root: Annotated[
        list[str] | None,
        Option(metavar="DIR", envvar="PHASECAST_ROOT", help="Read logs under here. Repeatable."),
    ] = None,
    catalog: Annotated[
        Path | None, Option(metavar="FILE", help="Also run the clusterer, with this catalog.")
    ] = None,
    brokers: Brokers = None,
    config: Config = None,
) -> None:
    """Describe announced logs. Start more to scale out, and give one of them --catalog."""
    from phasecast.agents.spark_service import run_spark_service
    from phasecast.cli.terminal import configure_service

    if not (root or catalog):
        raise PhasecastError(
            "neither --root nor --catalog is set",
            "set --root to the directory that `collect spark` watches",
        )
    configure_service()
    run_spark_service(options.resolve_settings(config, brokers=brokers), root or [], catalog)
