"""Text descriptions of families, and of the similarity between two runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median

from phasecast.schemas.spark import SparkRun

_MAX_NAMED_OPERATORS = 3
_MAX_SAMPLED_RUNS = 200
_RATIO_TEXTS = ((2, "more than it reads"), (0.5, "about what it reads"), (0.02, "a part"))


def describe_family(runs: Sequence[SparkRun], family_counts: Mapping[str, int]) -> str:
    """Name the rarest operators of a family's `runs`, and summarize their median profile.

    `family_counts` gives the number of families that use each operator.
    """
    runs = runs[:: -(-len(runs) // _MAX_SAMPLED_RUNS)]
    run_counts = Counter(name for run in runs for name in run.operators)
    shared = [name for name, count in run_counts.items() if count >= 0.75 * len(runs)]
    names = _format_operators(sorted(shared, key=lambda name: (family_counts.get(name, 0), name)))
    profile = {name: median(run.profile[name] for run in runs) for name in runs[0].profile}
    summary = ", ".join(_describe_profile(profile))
    return f"{names}: {summary}" if names else summary


def explain_similarity(run: SparkRun, other: SparkRun, idf: Mapping[str, float]) -> str:
    """List what `run` and `other` share. Operators with the highest `idf` are named."""
    shared = set(run.operators) & set(other.operators)
    other_phrases = _describe_profile(other.profile)
    reasons = [phrase for phrase in _describe_profile(run.profile) if phrase in other_phrases]
    if shared and run.operators == other.operators:
        reasons.insert(0, "same operators")
    elif shared:
        rarest_first = sorted(shared, key=lambda name: (-idf.get(name, 0), name))
        reasons.insert(0, f"both use {_format_operators(rarest_first)}")
    return "; ".join(reasons) or "no shared operator or profile feature"


def _describe_profile(profile: Mapping[str, float]) -> list[str]:
    stage_count = round(profile["stages"])
    return [
        f"{stage_count} stage{'s' * (stage_count != 1)}",
        f"shuffles {_describe_ratio(profile, 'shuffled')}",
        f"writes {_describe_ratio(profile, 'written')}",
    ]


def _describe_ratio(profile: Mapping[str, float], prefix: str) -> str:
    if (ratio := profile[f"{prefix}_bytes"]) >= 2:  # Spark may undercount the bytes of Parquet
        ratio = profile[f"{prefix}_records"]
    for min_ratio, text in _RATIO_TEXTS:
        if ratio >= min_ratio:
            return text
    return "little" if ratio else "nothing"


def _format_operators(operators: Sequence[str]) -> str:
    names = dict.fromkeys(name.removeprefix("action:") for name in operators)
    return ", ".join(list(names)[:_MAX_NAMED_OPERATORS])
