import pytest
from msgspec.structs import replace

from phasecast.spark.assignment import assign_families
from phasecast.spark.clustering import ClusteringConfig, cluster_runs
from phasecast.spark.recommendations import recommend_settings
from phasecast.web.families import build_family_rows


def recommend_from(run, runs):
    return recommend_settings(run, runs, cluster_runs(runs, ClusteringConfig()), 3)


@pytest.fixture
def large_sorts(select_runs):
    return [run for run in select_runs("sort") if "/large-" in run.path]


def test_best_runs_are_named_and_have_a_comparable_size(select_runs, large_sorts):
    run, *others = large_sorts
    result = recommend_from(run, [other for other in select_runs("sort", "grep") if other != run])
    fastest = min(others, key=lambda other: other.duration_ms)
    assert (result.fastest.path, result.fastest.cores) == (fastest.path, fastest.cores)
    assert result.cheapest.core_s == min(other.core_s for other in others)
    assert [neighbour.name for neighbour in result.nearest] == ["sort"] * 3


@pytest.mark.parametrize(
    ("changes", "is_used"),
    [
        ({"name": "sort"}, True),
        ({"outcome": "failed"}, False),
        ({"outcome": "unknown"}, False),
        ({"name": "other"}, False),
        ({"structure": ("0",)}, False),
        ({"source_bytes": 1}, False),
    ],
)
def test_only_successful_runs_of_the_same_job_are_used(changes, is_used, large_sorts):
    runs = [*large_sorts, replace(large_sorts[0], id="quick", duration_ms=1, core_s=0.1, **changes)]
    result = recommend_from(runs[0], runs)
    assert (result.fastest.id == "quick", result.cheapest.id == "quick") == (is_used, is_used)
    assignments = assign_families(runs, cluster_runs(runs, ClusteringConfig()), {})
    [family] = build_family_rows(runs, assignments)
    assert family.jobs[0].fastest == result.fastest


def test_other_programs_in_the_family_give_no_advice(select_runs):
    result = recommend_from(select_runs("logistic")[0], select_runs("svm"))
    assert (result.run.family, result.fastest, result.cheapest) == (1, None, None)
    assert "same name and stage structure" in result.reason


def test_zero_bytes_is_not_a_comparable_size(select_runs):
    runs = [replace(run, source_bytes=0) for run in select_runs("sort")]
    result = recommend_from(runs[0], runs)
    assert (result.fastest, result.cheapest, "0 bytes" in result.reason) == (None, None, True)


def test_failed_run_gets_advice_from_the_job_whose_steps_it_began(large_sorts):
    first = large_sorts[0]
    failed = replace(first, id="failed", outcome="failed", structure=first.structure[:1])
    assert recommend_from(failed, large_sorts).fastest == recommend_from(first, large_sorts).fastest


def test_runs_stored_by_version_0_1_0_give_no_advice_and_the_reason(large_sorts):
    stored = [
        replace(run, outcome="unknown", source_bytes=None, structure=()) for run in large_sorts
    ]
    result = recommend_from(large_sorts[0], stored)
    assert (result.fastest, "added again" in result.reason) == (None, True)
