"""The `spark predict` and `spark seed` commands, and the table of finish-time scores."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from phasecast.cli import options
from phasecast.cli.event_logs import (
    AnyCatalogFile,
    CatalogFile,
    LogOrName,
    read_catalog,
    resolve_logs,
)
from phasecast.cli.options import Brokers, Config, Json
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import MAX_EPOCH_MS

if TYPE_CHECKING:
    from phasecast.finish.scoring import FinishScore
    from phasecast.spark.prediction import Prediction


def predict(
    path: LogOrName,
    catalog: AnyCatalogFile = None,
    at: Annotated[
        int | None,
        Option(
            metavar="EPOCH_MS",
            min=0,
            max=MAX_EPOCH_MS,
            help="Ignore all that is later. [default: now]",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Estimate when an unfinished application will end."""
    from phasecast.cli.printing import print_json
    from phasecast.readers.spark.unfinished import read_application_until
    from phasecast.spark.prediction import predict_finish

    at_ms = round(time.time() * 1000) if at is None else at
    with read_catalog(catalog) as store:
        for log in resolve_logs([path], store):
            app, pending_count = read_application_until(log, at_ms)
            prediction = predict_finish(app, pending_count, at_ms, store)
            print_json(prediction) if json else echo(_format_prediction(prediction))


def _format_prediction(prediction: Prediction) -> str:
    from phasecast.cli.printing import escape_control_characters, format_remaining, format_time

    subject = escape_control_characters(f"{prediction.name} ({prediction.app_id})")
    if not prediction.finish_ms:
        return f"{subject} has no finish time: it looks like a stream or a session"
    if prediction.ended:
        return f"{subject} ended at {format_time(prediction.finish_ms)}"
    finish = prediction.finish_ms, prediction.finish_low_ms, prediction.finish_high_ms
    basis = f"{prediction.past_runs} past run(s)" if prediction.past_runs else "its own tasks alone"
    return (
        f"{subject} {'is late, and ' * bool(prediction.late)}should end at "
        f"{format_time(prediction.finish_ms)}, in {format_remaining(prediction.at_ms, finish)}, "
        f"judging by {basis}"
    )


def seed(
    catalog: CatalogFile,
    cluster: Annotated[str, Option(metavar="NAME", help="The cluster whose history gains them.")],
    brokers: Brokers = None,
    config: Config = None,
) -> None:
    """Send a catalog's successful runs to the workers, as history for live finish times."""
    from phasecast.finish.history import select_latest_profiles
    from phasecast.kafka.producer import MessageProducer
    from phasecast.kafka.topics import ensure_topics
    from phasecast.schemas.runs import RunProfile
    from phasecast.schemas.topics import get_topic
    from phasecast.spark.catalog import open_catalog
    from phasecast.spark.prediction import build_profile

    if not 0 < len(cluster) <= 255:
        raise PhasecastError(f"--cluster has {len(cluster)} characters, and must have 1 to 255")
    with open_catalog(catalog, create=False) as store:
        runs = store.load_timed_runs(round(time.time() * 1000))
        families = store.load_families(runs)
    built = (build_profile(run, families.get(run.id), cluster) for run in runs)
    if not (profiles := select_latest_profiles(filter(None, built))):
        raise PhasecastError(
            f"the catalog {catalog} holds no successful run with a timeline",
            "add its logs again with `phasecast spark cluster DIR --catalog FILE`",
        )
    settings, topic = options.resolve_settings(config, brokers=brokers), get_topic(RunProfile)
    ensure_topics(settings, [topic])
    producer = MessageProducer(settings)
    producer.send_batch(topic, profiles)
    producer.flush()
    echo(f"phasecast: sent {len(profiles)} run(s) to {settings.get_topic_name(topic)}", err=True)


def print_finish_scores(scores: Mapping[str, FinishScore]) -> None:
    """Print `scores` as a table, with one row for each method."""
    from phasecast.cli.terminal import print_table

    if scores:
        print_table(
            "Finish times: errors as shares of the run's duration",
            [
                "",
                "estimates",
                "median",
                "mean",
                "at 25%",
                "at 50%",
                "at 75%",
                "in interval",
                "late",
            ],
            [
                (
                    name,
                    s.estimates,
                    s.median_error,
                    s.mean_error,
                    *s.median_errors,
                    s.coverage,
                    s.late_share,
                )
                for name, s in scores.items()
            ],
        )
