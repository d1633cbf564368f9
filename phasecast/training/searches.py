"""Scoring of the times at which a tuner would start a parameter search."""

from collections.abc import Iterable

from msgspec import Struct

from phasecast.schemas.labels import ENTRY_TRANSITIONS, TAGS
from phasecast.training.scoring import Flags, Labels, find_runs, flag_labeled


class SearchCounts(Struct, frozen=True):
    """The outcomes of a tuner's parameter searches.

    Attributes:
        made: The searches that were started.
        wasted: The searches that did not finish within their phase, or repeated one that did.
        missed: The phases that were long enough for a search but had none in time.
    """

    made: int
    wasted: int
    missed: int


def count_searches(
    sequences: Iterable[tuple[Labels, Flags]], search_windows: float
) -> SearchCounts:
    """Count the searches by outcome, except in unlabeled windows and in the phases next to them.

    Args:
        sequences: Each sequence's true labels, and whether a search starts in each window.
        search_windows: The duration of a search, in windows.
    """
    started_count = useful_count = missed_count = 0
    for targets, is_started in sequences:
        is_labeled, is_scored = flag_labeled(targets), flag_labeled(targets)
        for phase in ENTRY_TRANSITIONS:
            for first, last in find_runs(
                [TAGS[index].phase == phase for index in targets]
            ).tolist():
                if not is_labeled[max(first - 1, 0) : last + 2].all():
                    is_scored[first : last + 1] = False
                elif last - first < search_windows:
                    continue
                elif is_started[first : int(last - search_windows) + 1].any():
                    useful_count += 1
                else:
                    missed_count += 1
        started_count += int(is_started[is_scored].sum())
    return SearchCounts(started_count, started_count - useful_count, missed_count)
