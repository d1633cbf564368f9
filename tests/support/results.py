"""Labels and forecasts of 5 s windows, built without a model."""

from phasecast.schemas.features import Features
from phasecast.schemas.labels import Tag
from phasecast.schemas.results import Forecast, ForecastStep, Label


def make_label(end_ms, tag=Tag.IDLE, cluster="c", **features):
    return Label(
        cluster=cluster,
        id=f"{cluster}/label/{end_ms}",
        start_ms=end_ms - 5000,
        end_ms=end_ms,
        label=tag,
        kind="workload",
        confidence=0.9,
        probabilities={tag: 0.9},
        features=Features(**features),
        means={},
        deviations={},
        model=None,
    )


def make_forecast(end_ms, tag=Tag.IDLE, cluster="c"):
    return Forecast(
        cluster=cluster,
        id=f"{cluster}/forecast/{end_ms}",
        start_ms=end_ms - 5000,
        end_ms=end_ms,
        steps=(ForecastStep(1, tag, 0.9, {tag: 0.9}),),
        phase=tag,
        stable_for_s=60,
        retune=False,
        drift=False,
        model=None,
    )
