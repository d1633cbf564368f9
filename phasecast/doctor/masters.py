"""The check of the masters and drivers that should report tasks."""

from collections.abc import Iterator, Mapping

from phasecast.doctor.finding import Finding, format_name_list

_PROBLEMS = {  # the description and the remediation, by `AppAggregate.unavailable`
    "forbidden": (
        "deny access to their tasks",
        "add the collector's user to mapreduce.job.acl-view-job and spark.ui.view.acls",
    ),
    "no_ui": ("have no web UI", "run Spark applications with spark.ui.enabled=true"),
    "stale": (
        "are polled too rarely",
        "check that their collector runs, and raise its master_requests_per_s setting",
    ),
}


def check_masters(causes: Mapping[str, str | None]) -> Iterator[Finding]:
    """Find the masters that refuse polls. `causes` has each one's latest `unavailable` by name."""
    if reported_count := sum(cause is None for cause in causes.values()):
        yield Finding("masters", f"{reported_count:,} application(s) reported their tasks")
    for cause, (description, remediation) in _PROBLEMS.items():
        if names := [name for name, actual in causes.items() if actual == cause]:
            message = f"{len(names):,} master(s) {description}, so their phases are not observed"
            yield Finding("masters", f"{message}: {format_name_list(names)}", remediation)
