"""Chooses a job's next configuration: a local search that starts from its best known one."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isfinite, sqrt
from typing import Literal

from msgspec.structs import replace

from phasecast.schemas.spark import SparkRun
from phasecast.schemas.units import format_duration
from phasecast.spark.properties import EXECUTOR_MEMORY, get_quantity, parse_quantity
from phasecast.spark.tuning.configuration import (
    RESOURCE_FIELDS,
    Configuration,
    Limits,
    Objective,
)
from phasecast.spark.tuning.moves import Move, propose_moves, transfer_moves
from phasecast.spark.tuning.trials import Trial, build_trials, get_failure_settings

Action = Literal["explore", "keep", "revert", "repair"]

_MAX_SLOWDOWN = 1.4  # of the job's first configuration, as predicted
_MIN_CORE_EFFICIENCY = 0.15  # twice the cores must save this share of the time
_MIN_MOVE_GAIN = 0.01
_MAX_UNIMPROVED_TRIALS = 3


@dataclass(frozen=True)
class Decision:
    """The next `configuration`, its `duration_ms` (infinity if unknown), and the `reasons`."""

    action: Action
    configuration: Configuration
    duration_ms: float
    reasons: list[str]


class LocalSearch:
    """The state of one job's search. It is derived from the runs, and is stored nowhere.

    Args:
        runs: The job's runs, oldest first.
        objective: What to minimize.
        limits: The resources that it may use.
        fields: The fields of `Configuration` that may change.
        family_trials: The trials of each other job in its family.
    """

    def __init__(
        self,
        runs: Sequence[SparkRun],
        objective: Objective,
        limits: Limits,
        fields: set[str],
        family_trials: Sequence[Sequence[Trial]],
    ) -> None:
        self.fields, self._last = fields, runs[-1]
        self._objective, self._limits, self._family_trials = objective, limits, family_trials
        self._trials, self._noise = build_trials(runs, objective)
        self._tried = {trial.configuration: trial for trial in self._trials}

    def decide_next_run(self) -> Decision:
        """Revert after a worse run, or else try the most promising change, or else stay."""
        latest = self._tried[Configuration.from_run(self._last)]
        measured = [trial for trial in self._trials if isfinite(trial.score)]
        if not (allowed := [each for each in measured if self._is_allowed(each.configuration)]):
            return self._decide_without_success(latest, measured)
        best = min(allowed, key=lambda trial: trial.score)
        # The difference of two single runs has √2 times the noise of one.
        if latest not in allowed or latest.score > best.score * (1 + sqrt(2) * self._noise):
            return Decision(
                "revert", best.configuration, best.duration_ms, [self._explain_revert(latest, best)]
            )
        if self._last.outcome == "failed":
            action: Action = "keep" if latest is best else "revert"
            reason = "The last run failed. These are the best known settings."
            return Decision(action, best.configuration, best.duration_ms, [reason])
        # Within the noise the latest is as good as the best, and it has taken the steps so far.
        if self._count_unimproved_trials() < _MAX_UNIMPROVED_TRIALS:
            if decision := self._explore_from(latest) or self._explore_from(best):
                return decision
        reason = f"No untried change is expected to gain more than the noise of {self._noise:.0%}."
        action = "keep" if latest is best else "revert"
        return Decision(action, best.configuration, best.duration_ms, [reason])

    def _decide_without_success(self, latest: Trial, measured: Sequence[Trial]) -> Decision:
        current, remedy = latest.configuration, get_failure_settings(self._last)
        errors = [each.summary for each in self._last.findings or () if each.kind == "failure"]
        if EXECUTOR_MEMORY in remedy:
            current = replace(current, memory=get_quantity(remedy, EXECUTOR_MEMORY))
        if "memory" in self.fields:
            current = replace(current, **self._limits.fit_resources(current))
        # The driver's memory and the overhead are each held to the limit of one executor.
        sizes = [parse_quantity(value) or 0 for value in remedy.values()]
        is_within_limit = max(sizes, default=inf) <= (self._limits.executor_memory or inf)
        if current.memory > latest.configuration.memory or (
            is_within_limit and EXECUTOR_MEMORY not in remedy
        ):
            return Decision("repair", current, inf, errors)
        if measured or current != latest.configuration:
            return Decision("explore", current, inf, ["Its settings exceed the resource limits."])
        reason = "More memory would exceed the limits." if remedy else "No run has succeeded yet."
        return Decision("keep", current, inf, [*errors, reason])

    def _explain_revert(self, latest: Trial, best: Trial) -> str:
        if self._last.outcome == "failed" or not isfinite(latest.score):
            cause = "The last run did not succeed"
        elif not self._is_allowed(latest.configuration):
            cause = "The last run exceeded the resource limits"
        else:
            cause = (
                f"The last settings took {latest.score / best.score - 1:.0%} more {self._objective}"
            )
        return f"{cause}. The best known ones took {format_duration(best.duration_ms)}."

    def _count_unimproved_trials(self) -> int:
        """Count the trials since the last one that improved on all before it by the noise."""
        count, best_score = 0, inf
        for trial in self._trials:
            is_gain = trial.score < best_score * (1 - self._noise)
            count, best_score = (0, trial.score) if is_gain else (count + 1, best_score)
        return count

    def _explore_from(self, origin: Trial) -> Decision | None:
        """Combine all promising moves. If that was tried, try each of them alone."""
        moves = [
            *propose_moves(origin.get_latest_success(), self._limits),
            *transfer_moves(origin, self._family_trials, self._noise),
        ]
        gains = [(self._estimate_gain(origin, [move]), move) for move in moves]
        gains.sort(key=lambda pair: -pair[0])
        ranked = [move for gain, move in gains if gain > self._get_min_gain(origin, move)]
        combined: list[Move] = []
        for move in ranked:
            is_independent = not any(move.changes.keys() & each.changes for each in combined)
            if is_independent and self._estimate_gain(origin, [*combined, move]) > 0:
                combined.append(move)
        for selection in (combined, *([move] for move in ranked)):
            configuration, duration_ms = _apply_moves(origin, selection)
            # A change that takes no resources is cheap to try, so a run decides what it gains.
            is_free = all(move.changes.keys().isdisjoint(RESOURCE_FIELDS) for move in selection)
            min_gain = _MIN_MOVE_GAIN if is_free else self._noise
            is_new = configuration not in self._tried
            if is_new and self._estimate_gain(origin, selection) > min_gain:
                reasons = [move.reason for move in selection]
                return Decision("explore", configuration, duration_ms, reasons)
        return None

    def _get_min_gain(self, origin: Trial, move: Move) -> float:
        """A move that raises the price must exceed the noise alone, and not with another's gain."""
        price = replace(origin.configuration, **move.changes).price
        return self._noise if price > origin.configuration.price else _MIN_MOVE_GAIN

    def _estimate_gain(self, origin: Trial, moves: Sequence[Move]) -> float:
        """Return the expected relative gain of `moves`, or 0 if they are not permitted."""
        before, (after, duration_ms) = origin.configuration, _apply_moves(origin, moves)
        first_ms = next(each.duration_ms for each in self._trials if isfinite(each.duration_ms))
        if (
            after == before
            or not (after.find_changes(before).keys() <= self.fields and self._is_allowed(after))
            or duration_ms > max(_MAX_SLOWDOWN * first_ms, origin.duration_ms)
            or self._has_run_out_of_memory(after)
        ):
            return 0
        time_ratio = duration_ms / origin.duration_ms
        if self._objective == "cost":
            return 1 - time_ratio * after.price / before.price
        is_efficient = 1 - time_ratio >= _MIN_CORE_EFFICIENCY * (
            after.slot_count / before.slot_count - 1
        )
        return (1 - time_ratio) * is_efficient

    def _is_allowed(self, configuration: Configuration) -> bool:
        fitted = replace(configuration, **self._limits.fit_resources(configuration))
        return fitted == configuration or self.fields.isdisjoint(RESOURCE_FIELDS)

    def _has_run_out_of_memory(self, candidate: Configuration) -> bool:
        """Return whether a run failed for lack of memory with as much per core as `candidate`."""
        return any(
            get_failure_settings(trial.runs[-1])
            and candidate.memory * trial.configuration.cores
            <= trial.configuration.memory * candidate.cores
            for trial in self._trials
        )


def _apply_moves(origin: Trial, moves: Sequence[Move]) -> tuple[Configuration, float]:
    configuration, duration_ms = origin.configuration, origin.duration_ms
    for move in moves:
        configuration = replace(configuration, **move.changes)
        duration_ms *= max(1 - move.saving_ms / origin.duration_ms, 0.1)
    return configuration, duration_ms
