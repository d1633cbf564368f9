"""The finish time of an unfinished event log, from the runs in a catalog."""

from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from phasecast.features.job_names import mask_name
from phasecast.finish.estimator import Estimate, Query, estimate_finishes
from phasecast.finish.history import build_job_key, is_endless, was_session
from phasecast.finish.rows import pack_run
from phasecast.readers.spark.application import Application
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.runs import RunProfile
from phasecast.schemas.spark import SparkRun
from phasecast.spark.catalog import Catalog
from phasecast.spark.jobs import compute_structure
from phasecast.spark.timeline import build_progress

MAX_CANDIDATE_COUNT = 200


class Prediction(Struct, kw_only=True, frozen=True):
    """The output of `spark predict`. The finish times are null if the application may never end.

    Attributes:
        path: The event log's location, without credentials.
        app_id: Spark's application id.
        name: The application's name.
        start_ms: Its start.
        at_ms: The time of the prediction.
        finish_ms: Its estimated end, or its real one if it has ended by then.
        finish_low_ms: The start of the 80% interval.
        finish_high_ms: The end of that interval.
        ended: Whether it has ended.
        late: Whether it is very likely to take much longer than its job's comparable runs.
        family: The family of the past run that it resembles most.
        past_runs: The number of past runs that the estimate rests on.
    """

    path: str
    app_id: str | None
    name: str | None
    start_ms: int
    at_ms: int
    finish_ms: int | None = None
    finish_low_ms: int | None = None
    finish_high_ms: int | None = None
    ended: bool = False
    late: bool | None = None
    family: int | None = None
    past_runs: int = 0


def build_profile(run: SparkRun, family: int | None, cluster: str) -> RunProfile | None:
    """Return the profile of `run`, with `family` and `cluster`, if it has a timeline."""
    if not (
        run.timeline and run.start_ms and run.duration_ms and run.start_ms > 0 < run.duration_ms
    ):
        return None
    return RunProfile(
        cluster=cluster,
        app=(run.app_id or run.id)[:255],
        name=(run.name or "")[:255] or None,
        app_type="SPARK",
        start_ms=run.start_ms,
        duration_ms=run.duration_ms,
        stages=run.timeline,
        family=family,
    )


def predict_finish(
    app: Application, pending_count: int, at_ms: int, catalog: Catalog | None
) -> Prediction:
    """Estimate when an application ends.

    Args:
        app: Its event log as of `at_ms`.
        pending_count: Its stages that were waiting then.
        at_ms: The time of the prediction.
        catalog: Other runs, if there are any. Those that ended after `at_ms` are ignored.
    """
    if app.start_ms is None or app.start_ms > at_ms:
        raise PhasecastError(
            f"{app.path} shows no application that had started at {at_ms}",
            "give --at in epoch milliseconds, at or after the application's start",
        )
    prediction = Prediction(
        path=app.path, app_id=app.app_id, name=app.name, start_ms=app.start_ms, at_ms=at_ms
    )
    if end_ms := app.end_ms:
        return replace(
            prediction, finish_ms=end_ms, finish_low_ms=end_ms, finish_high_ms=end_ms, ended=True
        )
    candidates, of_same_job = _load_candidates(catalog, app, at_ms) if catalog else ([], False)
    families = catalog.load_families(candidates) if catalog else {}
    profiles = (build_profile(run, families.get(run.id), run.cluster) for run in candidates)
    past_runs = [past for past in map(pack_run, filter(None, profiles)) if not was_session(past)]
    progress = build_progress(app, at_ms, pending_count)
    if not build_job_key("SPARK", app.name) or is_endless(progress, past_runs * of_same_job, at_ms):
        return prediction
    [estimate] = estimate_finishes([Query(progress, past_runs, of_same_job)], at_ms)
    return _apply_estimate(prediction, estimate)


def _load_candidates(catalog: Catalog, app: Application, at_ms: int) -> tuple[list[SparkRun], bool]:
    """Prefer runs with the name and the steps so far, then the name, then the steps.

    Returns:
        The runs, oldest first, and whether they have the name.
    """
    load_runs = partial(catalog.load_timed_runs, at_ms, limit=MAX_CANDIDATE_COUNT)
    steps = compute_structure(app)
    named = (load_runs(app.name, steps) or load_runs(app.name)) if mask_name(app.name or "") else []
    return (named or (load_runs(steps=steps) if steps else []))[::-1], bool(named)


def _apply_estimate(prediction: Prediction, estimate: Estimate) -> Prediction:
    return replace(
        prediction,
        finish_ms=estimate.finish_ms,
        finish_low_ms=estimate.finish_low_ms,
        finish_high_ms=estimate.finish_high_ms,
        late=estimate.late,
        family=estimate.family,
        past_runs=estimate.run_count,
    )
