"""The subsets of a cluster's sources that its collectors may be limited to."""

from collections.abc import Iterable, Iterator
from enum import StrEnum

from msgspec.structs import replace

from phasecast.schemas.metrics import AppEvent, HostSample, Metric, Progress, TaskReport, YarnGauges


class View(StrEnum):
    """The YARN sources that are visible besides the host samples."""

    ALL = "all"
    LOG = "log"  # the ResourceManager's log
    REST = "rest"  # the ResourceManager's REST API
    HOSTS = "hosts"  # none


def filter_by_view(
    messages: Iterable[Metric], view: View, has_reports: bool = False
) -> Iterator[Metric]:
    """Yield the `messages` of the sources in `view`, and the task reports if `has_reports`."""
    for message in messages:
        if isinstance(message, TaskReport):
            if has_reports:
                yield message
        elif view == View.ALL or isinstance(message, HostSample):
            yield message
        elif isinstance(message, Progress):
            if message.host or view != View.HOSTS:
                yield message
        elif view == View.LOG:
            if isinstance(message, YarnGauges):
                yield Progress(cluster=message.cluster, time_ms=message.time_ms - 1)
            else:  # the type of a running application comes from the REST API
                yield replace(message, app_type=None) if isinstance(message, AppEvent) else message
        elif view == View.REST and isinstance(message, YarnGauges):
            yield message
