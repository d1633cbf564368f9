"""Overlays recordings in time, to make one cluster that runs many applications."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from msgspec import structs

from phasecast.schemas.metrics import Metric, Progress, YarnGauges
from phasecast.training.jobs import Job
from phasecast.training.time_map import TimeMap

_POLL_INTERVAL_MS = 1000
_SUMMED_GAUGES = (
    "running_containers",
    "pending_containers",
    "running_apps",
    "pending_apps",
    "containers_allocated_total",
    "containers_released_total",
)


class Layer(NamedTuple):
    """One cluster's `messages` in time order and their `jobs`, to be moved by `shift_ms`."""

    messages: Sequence[Metric]
    jobs: Sequence[Job]
    shift_ms: int = 0


def overlay_layers(layers: Iterable[Layer]) -> Layer:
    """Merge `layers`. Each keeps its own hosts and applications, and their polls are summed."""
    messages: list[Metric] = []
    jobs: list[Job] = []
    polls: defaultdict[int, dict[int, YarnGauges]] = defaultdict(dict)
    for index, layer in enumerate(layers):
        prefix, time_map = f"{index}-", TimeMap(layer.shift_ms)
        jobs += (_move_job(job, prefix, layer.shift_ms) for job in layer.jobs)
        for message in (time_map.map_message(each, prefix) for each in layer.messages):
            if isinstance(message, YarnGauges):
                polls[message.time_ms // _POLL_INTERVAL_MS][index] = message
            elif not isinstance(message, Progress) or message.host:
                messages.append(message)
    messages += _sum_polls(polls)
    messages.sort(key=attrgetter("time_ms"))
    messages.append(Progress(cluster=messages[0].cluster, time_ms=messages[-1].time_ms, final=True))
    return Layer(messages, sorted(jobs, key=attrgetter("start_ms")))


def _sum_polls(polls: dict[int, dict[int, YarnGauges]]) -> Iterator[YarnGauges]:
    """A layer whose poll was slow has none for that second, so its previous one counts again."""
    last_seconds = {index: second for second in sorted(polls) for index in polls[second]}
    latest: dict[int, YarnGauges] = {}
    for second, current in sorted(polls.items()):
        latest |= current
        live = [poll for index, poll in latest.items() if last_seconds[index] >= second]
        totals = {  # the counters of a layer that has ended stay in their totals
            name: sum(getattr(p, name) or 0 for p in (latest.values() if "total" in name else live))
            for name in _SUMMED_GAUGES
        }
        yield structs.replace(
            max(current.values(), key=attrgetter("time_ms")),
            apps=tuple(chain(*(poll.apps or () for poll in live))),
            ended_apps=tuple(chain(*(poll.ended_apps for poll in current.values()))),
            **totals,
        )


def _move_job(job: Job, prefix: str, shift_ms: int) -> Job:
    return replace(
        job,
        app_id=prefix + job.app_id,
        start_ms=job.start_ms + shift_ms,
        end_ms=job.end_ms + shift_ms,
        task_spans={phase: spans + shift_ms for phase, spans in job.task_spans.items()},
        complete_until_ms=job.complete_until_ms and job.complete_until_ms + shift_ms,
    )
