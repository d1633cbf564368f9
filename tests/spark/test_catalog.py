import shutil
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from phasecast.schemas.errors import PhasecastError
from phasecast.spark.assignment import assign_families
from phasecast.spark.catalog import open_catalog
from phasecast.spark.clustering import ClusteringConfig
from phasecast.spark.recommendations import recommend_settings
from tests.support.commands import ROOT


def test_adding_runs_is_idempotent(select_runs, tmp_path):
    def add_and_recluster():
        with open_catalog(tmp_path / "db") as catalog, catalog.transaction():
            count = catalog.add_runs(select_runs("sort", "grep"))
            catalog.recluster(catalog.load_runs(ClusteringConfig()), ClusteringConfig())
        return count, (tmp_path / "db").read_bytes()

    (first, before), (second, after) = add_and_recluster(), add_and_recluster()
    assert (first, second, after) == (18, 0, before)


def test_complete_run_replaces_truncated_run_but_not_conversely(corpus, tmp_path):
    complete_run = corpus[0]
    truncated = replace(complete_run, tasks=1, complete=False)
    with open_catalog(tmp_path / "db") as catalog:
        assert [catalog.add_runs([run]) for run in (truncated, complete_run, truncated)] == [
            1,
            1,
            0,
        ]
        assert catalog.load_runs(ClusteringConfig(method="base")) == [
            replace(complete_run, timeline=[])
        ]
        assert [run.timeline for run in catalog.load_timed_runs(2**62)] == [complete_run.timeline]


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("PRAGMA user_version = 4", "upgrade"),
        ("PRAGMA application_id = 1", "not a phasecast catalog"),
    ],
)
def test_foreign_or_newer_database_is_rejected(statement, reason, tmp_path):
    with open_catalog(tmp_path / "db"), closing(sqlite3.connect(tmp_path / "db")) as database:
        database.execute(statement)
    with pytest.raises(PhasecastError, match=reason), open_catalog(tmp_path / "db"):
        pass


def test_runs_of_version_0_1_0_keep_their_families_and_gain_fields_when_added_again(tmp_path):
    path = shutil.copy(ROOT / "tests" / "formats" / "0.1.0" / "catalog.db", tmp_path)
    config = ClusteringConfig(method="base")
    with open_catalog(path) as catalog:
        old_runs, old_clustering = catalog.load_runs(config), catalog.load_clustering()
        assert {(run.outcome, run.source_bytes) for run in old_runs} == {("unknown", None)}
        # 0.1.0 counted the tasks of a duplicated part twice, so a new count can be lower.
        new_runs = [replace(run, outcome="succeeded", source_bytes=7, tasks=1) for run in old_runs]
        assert catalog.add_runs(replace(run, complete=False) for run in new_runs) == 0
        assert [catalog.add_runs(runs) for runs in (new_runs, old_runs)] == [len(old_runs), 0]
        assert catalog.load_runs(config) == new_runs
        catalog.recluster(new_runs, ClusteringConfig())
        expected_families = old_clustering.find_families(run.id for run in old_runs)
        assert catalog.load_families(new_runs) == expected_families != {}
        assignments = assign_families(old_runs, old_clustering, {})
        assert list(map(catalog.get_or_store_assignment, assignments)) == [
            replace(assignment, outcome="succeeded") for assignment in assignments
        ]


def test_a_run_without_findings_gains_them_when_added_again(corpus, tmp_path):
    run, undiagnosed = corpus[0], replace(corpus[0], findings=None, performance=None)
    with open_catalog(tmp_path / "db") as catalog:
        assert [catalog.add_runs([each]) for each in (undiagnosed, run, undiagnosed)] == [1, 1, 0]
        assert catalog.find_run(run.app_id) == run


def test_a_jobs_runs_and_its_familys_other_runs_are_looked_up(select_runs, tmp_path):
    runs, svm_runs = select_runs("logistic", "svm", "sort"), select_runs("svm")
    with open_catalog(tmp_path / "db") as catalog:
        catalog.add_runs(runs)
        catalog.recluster(runs, ClusteringConfig())
        job_ids = [run.id for run in catalog.load_job_runs(svm_runs[0])]
        assert sorted(job_ids) == sorted(run.id for run in svm_runs)
        assert [run.name for run in catalog.load_family_runs(job_ids)] == ["logistic"] * 9


@pytest.mark.parametrize("method", ["default", "paper", "base"])
def test_stored_vectors_give_the_neighbours_of_a_full_scan(corpus, method, tmp_path):
    clustered_runs, later_runs = corpus[::3], corpus[1::30]
    with open_catalog(tmp_path / "db") as catalog:
        catalog.add_runs(clustered_runs)
        catalog.recluster(clustered_runs, ClusteringConfig(k=3))
        expected_clustering = catalog.recluster(
            clustered_runs, ClusteringConfig(method=method, k=5)
        )
        catalog.add_runs(later_runs)
        all_runs = sorted([*clustered_runs, *later_runs], key=lambda run: run.id)
        for run in corpus[::41]:
            clustering, runs = catalog.load_similar_runs(run, 4)
            assert len(runs) < len(all_runs) / 3
            expected = recommend_settings(run, all_runs, expected_clustering, 4)
            assert recommend_settings(run, runs, clustering, 4) == expected


def test_a_replaced_run_is_not_found_by_its_old_vector(select_runs, tmp_path):
    runs, [target, *_] = select_runs("sort", "grep"), select_runs("svm")
    replacement = replace(target, id=runs[0].id, name="other", tasks=runs[0].tasks + 1)
    with open_catalog(tmp_path / "db") as catalog:
        catalog.add_runs(runs)
        catalog.recluster(runs, ClusteringConfig())
        catalog.add_runs([replacement])
        assert replacement in catalog.load_similar_runs(target, 1)[1]


def test_timed_runs_are_selected_by_end_name_and_steps(select_runs, tmp_path):
    runs = sorted(select_runs("sort"), key=lambda run: -run.start_ms)
    with open_catalog(tmp_path / "db") as catalog:
        catalog.add_runs([*runs, *select_runs("svm")])

        def load_ids(until_ms=2**62, **conditions):
            return [run.id for run in catalog.load_timed_runs(until_ms, **conditions)]

        expected_ids = [run.id for run in runs]
        assert load_ids(name="sort", limit=2) == expected_ids[:2]
        assert load_ids(runs[0].start_ms + runs[0].duration_ms - 1, name="sort") == expected_ids[1:]
        assert load_ids(steps=runs[0].structure) == expected_ids
        assert load_ids(steps=[*runs[0].structure, "00000000"]) == []
