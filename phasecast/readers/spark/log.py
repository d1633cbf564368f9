"""Builds an `Application` from the events of its log."""

import re
from collections import Counter
from functools import lru_cache

import numpy as np

from phasecast.readers.spark import events
from phasecast.readers.spark.application import (
    Application,
    Executor,
    OperatorCounts,
    Stage,
    StageSpan,
)
from phasecast.readers.spark.events import to_epoch_ms
from phasecast.readers.spark.layouts import EventLog
from phasecast.readers.spark.lineage import CacheTracker
from phasecast.readers.spark.parser import Handlers, get_decoder, parse_events
from phasecast.readers.spark.settings import (
    detect_manager,
    select_session_settings,
    select_settings,
)
from phasecast.schemas.errors import PhasecastError

_MAX_NAME_LENGTH = 255
_SQL_EVENT = b"org.apache.spark.sql.execution.ui.SparkListener"
_LISTING_JOB = "Listing leaf files and directories"


def read_application(log: EventLog) -> Application:
    """Read `log`. A truncated or damaged one gives the events that it holds, as incomplete.

    Raises:
        NotAnEventLogError: It is another kind of file.
        TransientReadError: Reading may succeed later.
        PhasecastError: It is missing, holds several applications, or exceeds a limit.
    """
    builder = ApplicationBuilder(log.path)
    is_intact = parse_events(log, builder.app.tasks, builder.get_handlers())
    return builder.build_application(is_intact and not (log.in_progress or log.has_gap))


class ApplicationBuilder:
    """Builds `app` from the events of the log at `path`."""

    def __init__(self, path: str) -> None:
        self._cache = CacheTracker()
        self._rollover_numbers: set[int] = set()
        self._configured_query_ids: set[int] = set()
        self.app = Application(path, cached_shares=self._cache.cached_shares)
        self._results, self._plans = self.app.results, self.app.plans

    def get_handlers(self) -> Handlers:
        """Get the handler of each event type that is read."""
        plans = self._plans
        return {
            b"SparkListenerLogStart": (events.LogStart, self._on_log_start),
            b"DBCEventLoggingListenerMetadata": (events.LogStart, self._on_databricks_part),
            b"SparkListenerApplicationStart": (events.ApplicationStart, self._on_start),
            b"SparkListenerApplicationEnd": (events.ApplicationEnd, self._on_end),
            b"SparkListenerEnvironmentUpdate": (events.Environment, self._on_environment),
            b"SparkListenerExecutorAdded": (events.ExecutorChange, self._on_executor_added),
            b"SparkListenerExecutorRemoved": (events.ExecutorChange, self._on_executor_removed),
            b"SparkListenerJobStart": (events.JobStart, self._on_job_start),
            b"SparkListenerJobEnd": (events.JobEnd, self._results.end_job),
            b"SparkListenerStageCompleted": (events.StageCompleted, self._on_stage_completed),
            b"SparkListenerUnpersistRDD": (events.UnpersistRdd, self._on_unpersist),
            _SQL_EVENT + b"SQLExecutionStart": (events.QueryStart, self._on_query_start),
            _SQL_EVENT + b"SQLExecutionEnd": (events.QueryEnd, self._on_query_end),
            _SQL_EVENT + b"SQLAdaptiveExecutionUpdate": (events.PlanUpdate, plans.update_plan),
            _SQL_EVENT + b"DriverAccumUpdates": (events.DriverMetrics, plans.add_driver_metrics),
        }

    def build_application(self, is_intact: bool) -> Application:
        """Finish `app`. It is complete only if the log `is_intact`."""
        app, numbers = self.app, self._rollover_numbers
        self._plans.end_open_queries()
        stage_ids = set(np.unique(app.tasks["stage_id"]).tolist())
        # Databricks writes no ApplicationEnd.
        has_end = app.end_ms is not None or (bool(numbers) and self._results.is_idle(stage_ids))
        has_all_parts = numbers == set(range(len(numbers)))
        app.complete = is_intact and has_all_parts and has_end and app.start_ms is not None
        app.outcome = self._results.get_outcome(app.complete, stage_ids)
        return app

    def _on_log_start(self, event: events.LogStart) -> None:
        self.app.spark_version = _truncate_name(event.spark_version)

    def _on_databricks_part(self, event: events.LogStart) -> None:
        self._on_log_start(event)
        self._rollover_numbers.add(event.rollover_number or 0)

    def _on_start(self, event: events.ApplicationStart) -> None:
        app = self.app
        identity = (
            _truncate_name(event.app_id),
            _truncate_name(event.app_attempt_id),
            event.timestamp,
        )
        if app.start_timestamp is not None and identity != (
            app.app_id,
            app.attempt,
            app.start_timestamp,
        ):
            raise PhasecastError(
                f"{app.path} holds several application attempts: {app.app_id} and {identity[0]}",
                "keep each in a file of its own",
            )
        app.app_id, app.attempt, app.start_timestamp = identity
        app.name, app.start_ms = _truncate_name(event.app_name), to_epoch_ms(event.timestamp)

    def _on_end(self, event: events.ApplicationEnd) -> None:
        self.app.end_ms, self._results.exit_code = to_epoch_ms(event.timestamp), event.exit_code

    def _on_environment(self, event: events.Environment) -> None:
        self.app.settings |= select_settings(event.spark_properties)
        self.app.manager = detect_manager(event.spark_properties)

    def _on_executor_added(self, event: events.ExecutorChange) -> None:
        if (start_ms := to_epoch_ms(event.timestamp)) is not None:
            executor = Executor(max(event.executor_info.total_cores, 0), start_ms)
            self.app.executors.setdefault(event.executor_id, executor)

    def _on_executor_removed(self, event: events.ExecutorChange) -> None:
        if (executor := self.app.executors.get(event.executor_id)) and executor.end_ms is None:
            executor.end_ms = to_epoch_ms(event.timestamp)

    def _on_job_start(self, event: events.JobStart) -> None:
        properties = event.properties or events.SessionProperties()
        self.app.is_streaming |= bool(properties.stream_id or properties.batch_time)
        if str(properties.description).startswith(_LISTING_JOB):
            self.app.listing_stages.update(event.stage_ids)
        query_id = properties.query_id
        if query_id is not None:
            self.app.query_by_stage |= dict.fromkeys(event.stage_ids, query_id)
            if query_id not in self._configured_query_ids:  # before 3.3: no modifiedConfigs
                self._add_query_settings(query_id, event.properties)
        self._results.start_job(event.job_id, query_id)

    def _on_stage_completed(self, event: events.StageCompleted) -> None:
        stage = event.stage_info
        operators = frozenset([_parse_scope(rdd.scope) for rdd in stage.rdd_info if rdd.scope])
        self.app.stages[stage.stage_id] = _build_stage(
            stage.stage_name[:_MAX_NAME_LENGTH], operators
        )
        span = self.app.stage_spans.setdefault(stage.stage_id, StageSpan(stage.task_count))
        span.end_ms = to_epoch_ms(stage.completion_time)
        span.submission_ms = span.submission_ms or to_epoch_ms(stage.submission_time)
        self._plans.add_stage(self.app.query_by_stage.get(stage.stage_id), stage)
        self._results.end_stage(stage)
        self._cache.add_stage(stage)

    def _on_unpersist(self, event: events.UnpersistRdd) -> None:
        self._cache.remove_rdd(event.rdd_id)

    def _on_query_start(self, event: events.QueryStart) -> None:
        self._plans.update_plan(event)
        nodes = [get_decoder(events.PlanNode).decode(bytes(event.plan).decode(errors="replace"))]
        for node in nodes:
            nodes += node.children
        counts = Counter(filter(None, [_parse_operator(node.name) for node in nodes]))
        self.app.query_operators[event.execution_id] = _intern_counts(frozenset(counts.items()))
        self._add_query_settings(event.execution_id, event.modified_configs)

    def _on_query_end(self, event: events.QueryEnd) -> None:
        self._results.end_query(event)
        self._plans.end_query(event.execution_id)

    def _add_query_settings(
        self, query_id: int, properties: events.SessionProperties | None
    ) -> None:
        if properties is None:
            return
        self._configured_query_ids.add(query_id)
        for name, value in select_session_settings(properties).items():
            if value != self.app.settings.get(name):
                self.app.query_settings[query_id][name] = value


def _truncate_name(name: str | None) -> str | None:
    return name and name[:_MAX_NAME_LENGTH]


@lru_cache(maxsize=4096)
def _build_stage(call_site: str, operators: frozenset[str]) -> Stage:
    action, separator, _ = call_site.partition(" at ")
    actions = {f"action:{action}"} if separator and action.isidentifier() else set()
    return Stage(call_site, (operators | actions) - {""})


@lru_cache(maxsize=4096)
def _intern_counts(counts: OperatorCounts) -> OperatorCounts:
    return counts


@lru_cache(maxsize=4096)
def _parse_scope(scope: str) -> str:
    return _parse_operator(get_decoder(events.Scope).decode(scope).name)


@lru_cache(maxsize=4096)
def _parse_operator(name: str) -> str:
    """Return the first word of `name`. The rest may be a table, a path or a number."""
    match = re.match(r"(?:Execute )?([A-Za-z]{1,60})\b", name)
    return match[1] if match else ""
