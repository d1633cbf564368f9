import pytest

from phasecast.features.job_names import mask_name
from phasecast.spark.jobs import group_by_job


@pytest.mark.parametrize(
    "names",
    [
        ("load 2025-03-04", "Load 2025-12-31T23:59:00Z", "load 4 March 2025", "load Tue 04Mar25"),
        ("etl_20250304", "etl_7", "etl_3fa85f64", "etl_x7k2p", "etl_a1234567"),
        ("x-123e4567-e89b-12d3-a456-426614174000", "x-abcdefab-cdef-abcd-efab-cdefabcdefab"),
        ("sales20250304", "sales20250305T1000"),
    ],
)
def test_dates_numbers_and_ids_are_masked(names):
    assert len(set(map(mask_name, names))) == 1


def test_words_are_not_masked():
    names = ["svm 1", "logistic 1", "s3copy", "ec2sync", "face", "sales1T1", "users1T1", "日报1"]
    assert len(set(map(mask_name, names))) == len(names)


def test_job_identity_is_independent_of_settings(corpus):
    jobs = group_by_job(run for run in corpus if "/large-" in run.path)
    assert [len(runs) for runs in jobs] == [3] * 33
