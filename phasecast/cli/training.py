"""The `train` command. Its parameters are documented by their help texts."""

import time
from pathlib import Path
from statistics import fmean, pstdev
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Option, echo

from phasecast.cli import options
from phasecast.cli.options import Brokers, Config, Interfaces, Timezone, Window
from phasecast.schemas.errors import PhasecastError

if TYPE_CHECKING:
    from phasecast.schemas.settings import Settings
    from phasecast.training.train import TrainingConfig, TrainingResult

_VIEW_TITLES = {
    "all": "with YARN",
    "log": "YARN's log only",
    "rest": "REST only",
    "hosts": "hosts only",
}


def train(
    out: Annotated[Path, Option(metavar="DIR", help="The output directory for the model.")],
    recordings: Annotated[
        list[Path] | None,
        Argument(metavar="[RECORDING]...", help="Directories of nmon files and job logs."),
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="NAME", help="Train on this cluster's metrics in Kafka instead.")
    ] = None,
    since: Annotated[str, Option(metavar="DURATION", help="How far back --cluster reads.")] = "24h",
    every: Annotated[
        str | None, Option(metavar="DURATION", help="Keep running, and train this often.")
    ] = None,
    window: Window = None,
    method: Annotated[Literal["default", "paper"], Option(help="The training method.")] = "default",
    needs_yarn: Annotated[
        bool, Option("--needs-yarn", help="Omit the host-only classifier.")
    ] = False,
    seed: Annotated[int, Option(min=0, max=2**31, help="The same seed gives the same model.")] = 0,
    timezone: Timezone = None,
    interfaces: Interfaces = None,
    brokers: Brokers = None,
    config: Config = None,
) -> None:
    """Fit a model to recordings and their job logs, or to a cluster's observed labels."""
    from phasecast.cli.terminal import show_progress

    if bool(recordings) == bool(cluster):
        raise BadParameter("give either recordings or --cluster")
    if every and not cluster:
        raise BadParameter("--every requires --cluster")
    since_s, interval_s = options.parse_duration_s(since), every and options.parse_duration_s(every)
    try:
        from phasecast.training.dataset import find_recordings
        from phasecast.training.train import TrainingConfig, train_model
    except ImportError as error:
        raise PhasecastError(
            f"a training dependency is missing: {error}", "run pip install 'phasecast[train]'"
        ) from error

    settings = options.resolve_settings(config, window_s=window, brokers=brokers)
    window_ms = round((settings.window_s or 5) * 1000)
    training_config = TrainingConfig(window_ms, method, needs_yarn, seed)
    if cluster:
        while interval_s:
            try:
                _train_on_cluster(cluster, since_s, out, training_config, settings)
            except PhasecastError as error:
                echo(f"phasecast: {error} (trying again in {every})", err=True)
            time.sleep(interval_s)
        _train_on_cluster(cluster, since_s, out, training_config, settings)
        return
    directories = find_recordings(recordings or [])
    metadata = options.build_metadata(timezone, interfaces)
    with show_progress() as start_progress:
        result = train_model(directories, metadata, training_config, settings, start_progress)
    result.bundle.save(out)
    _print_labels(result, "Labels from the job logs")
    _print_fold_accuracies(result)
    echo(f"Wrote model {result.bundle.manifest.version} to {out}")


def _train_on_cluster(
    cluster: str, since_s: float, directory: Path, config: TrainingConfig, settings: Settings
) -> None:
    """Replace the model in `directory`, by default the bundled one, if a new one is better."""
    from dataclasses import replace

    from phasecast.cli.terminal import print_table, show_progress
    from phasecast.models.bundle import MANIFEST_FILE, load_bundle
    from phasecast.processors.topology import get_window_ms
    from phasecast.training.cluster import score_bundle, train_candidate

    has_model = (directory / MANIFEST_FILE).exists()
    current = load_bundle(directory if has_model else None)
    config = replace(config, window_ms=get_window_ms(current, settings))
    with show_progress() as start_progress:
        result, held_out = train_candidate(cluster, since_s, config, settings, start_progress)
    bundles = {"new": result.bundle, "current": current}
    scores = {role: score_bundle(bundle, held_out, settings) for role, bundle in bundles.items()}
    _print_labels(result, "Observed labels")
    print_table(
        f"On the latest {held_out.is_labeled.sum()} windows, which were held out",
        ["", "model", "inferred labels' accuracy", "their Brier score", "forecasts' Brier score"],
        [(role, bundle.manifest.version, *scores[role]) for role, bundle in bundles.items()],
    )
    if scores["new"].is_better_than(scores["current"]):
        result.bundle.save(directory)
        echo(f"Wrote model {result.bundle.manifest.version} to {directory}")
        return
    if not has_model:
        current.save(directory)
    echo(f"Kept model {current.manifest.version} in {directory}: the new one is not better")


def _print_labels(result: TrainingResult, title: str) -> None:
    from phasecast.cli.terminal import print_table
    from phasecast.schemas.labels import TAGS, Tag

    label_counts = result.bundle.manifest.windows_per_label
    rows = [(tag.words, tag, count) for tag, count in label_counts.items()]
    print_table(title, ["", "", "windows"], rows)
    if absent_tags := [tag for tag in TAGS if tag not in label_counts and tag != Tag.UNKNOWN]:
        names = ", ".join(absent_tags)
        echo(f"The training windows lack {names}, so the model will never predict those labels.\n")


def _print_fold_accuracies(result: TrainingResult) -> None:
    from phasecast.cli.terminal import print_table

    has_several = len(result.bundle.manifest.recordings) > 1
    print_table(
        f"Held-out accuracy, on {'whole recordings' if has_several else 'the last applications'}",
        ["", "accuracy", "deviation", "folds"],
        [
            (_VIEW_TITLES[view], fmean(s), pstdev(s), len(s))
            for view, s in result.fold_accuracies.items()
        ],
    )
