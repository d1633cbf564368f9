import numpy as np
import pytest
from msgspec.structs import replace

from phasecast.spark import feature_selection, grouping, metrics
from phasecast.spark.assignment import assign_families, count_families_by_app
from phasecast.spark.clustering import ClusteringConfig, cluster_runs


def score_config(runs, config):
    family_by_run = cluster_runs(runs, config).find_families(run.id for run in runs)
    return metrics.compute_f_measure(
        [family_by_run[run.id] for run in runs], [run.name for run in runs]
    )


def test_default_method_has_higher_f_measure_than_paper_method(corpus):
    assert (
        score_config(corpus, ClusteringConfig(k=33))
        >= 0.955
        > score_config(corpus, ClusteringConfig(method="paper", k=33))
    )
    assert score_config(corpus, ClusteringConfig()) >= 0.92


def test_same_plan_with_different_selectivity_gives_two_families(select_runs):
    assert score_config(select_runs("scan", "lookup"), ClusteringConfig()) == 1


def test_runs_of_one_job_form_one_family(select_runs):
    assert len(cluster_runs(select_runs("kmeans"), ClusteringConfig()).families) == 1


def test_clustering_ignores_names_ids_and_paths(corpus):
    anonymous = [replace(run, name="x", app_id="x", path="x") for run in corpus]
    assert cluster_runs(anonymous, ClusteringConfig()) == cluster_runs(corpus, ClusteringConfig())


def test_leader_reduction_preserves_families(corpus, monkeypatch):
    monkeypatch.setattr(grouping, "MAX_LEADERS", 100)
    assert score_config(corpus, ClusteringConfig()) >= 0.9


def test_family_ids_are_stable_and_never_reused(select_runs):
    before = cluster_runs(select_runs("sort", "grep"), ClusteringConfig())
    runs = select_runs("als", "sort")
    previous_ids = before.find_families(run.id for run in runs)
    after = cluster_runs(runs, ClusteringConfig(), previous_ids, before.next_id)
    sort, als = select_runs("sort")[0].id, select_runs("als")[0].id
    assert after.find_families([sort, als]) == {sort: previous_ids[sort], als: 3}


def test_run_outside_all_families_or_its_dominant_family_is_an_outlier(select_runs):
    known = select_runs("sort", "grep")
    clustering = cluster_runs(known, ClusteringConfig())
    typical = replace(select_runs("sort")[0], id="new")
    new = [typical, replace(typical, name="grep"), select_runs("als")[0]]
    inlier, reassigned, unassigned = assign_families(
        new, clustering, count_families_by_app(known, clustering)
    )
    assert (inlier.odd, reassigned.odd, unassigned.odd) == (False, True, True)
    assert (reassigned.family, unassigned.family) == (inlier.family, None)


@pytest.mark.parametrize(
    "rank",
    [feature_selection.rank_by_spec, lambda points: feature_selection.rank_by_ndfs(points, 3)],
)
def test_ranking_orders_informative_features_first(rank):
    random = np.random.default_rng(0)
    informative = np.repeat([[0, 1], [1, 0], [1, 1]], 30, axis=0) + random.normal(0, 0.03, (90, 2))
    points = np.column_stack((random.uniform(0, 0.5, (90, 4)), informative, np.zeros(90)))
    assert set(rank(points)[:2]) == {4, 5}


def test_f_measure_is_harmonic_mean_of_purity_and_inverse_purity():
    assert metrics.compute_f_measure([0, 0, 0, 0, 1, 1], list("aabbcc")) == pytest.approx(0.8)


def test_failed_runs_neither_form_nor_shift_nor_join_families(select_runs):
    healthy = select_runs("sort", "grep")
    failed = [
        replace(run, id=f"failed-{run.id}", outcome="failed") for run in select_runs("sort", "als")
    ]
    clustering = cluster_runs(failed + healthy, ClusteringConfig())
    assert clustering == cluster_runs(healthy, ClusteringConfig())
    assignments = assign_families([failed[0], healthy[0], failed[-1]], clustering, {})
    assert [(each.family, each.odd) for each in assignments] == [
        (None, False),
        (1, False),
        (None, False),
    ]


def test_only_failed_runs_give_no_family_and_keep_the_next_id(select_runs):
    healthy = select_runs("sort")
    failed = [replace(run, outcome="failed") for run in healthy]
    clustering = cluster_runs(failed, ClusteringConfig(), next_id=2)
    assert (clustering.families, clustering.next_id) == ((), 2)
    assert {each.family for each in assign_families(failed + healthy, clustering, {})} == {None}
