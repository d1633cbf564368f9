import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from phasecast.readers.yarn.job_history import Attempt, JobHistory
from phasecast.schemas.labels import Tag
from phasecast.training.ground_truth import compute_overlap_ms, compute_true_labels
from phasecast.training.jobs import Job, build_mapreduce_job


def make_spark_job(start_s, end_s, stage=(), shuffle=()):
    spans = [np.array(s, dtype=np.int64).reshape(-1, 2) * 1000 for s in (stage, shuffle)]
    tasks = dict(zip((Tag.SPSTAGE, Tag.SPSHUF), spans, strict=True))
    return Job("id", None, start_s * 1000, end_s * 1000, Tag.SPJSTART, Tag.SPJEND, tasks)


def format_labels(window_count, *jobs):
    return " ".join(compute_true_labels(jobs, 5000 * (np.arange(window_count)[:, None] + [0, 1])))


def test_mapreduce_shuffle_starts_after_the_last_map():
    attempts = [Attempt(True, 12_000, 26_000, None), Attempt(False, 14_000, 51_000, 36_000)]
    job = build_mapreduce_job(JobHistory("job", None, 6000, 53_000, attempts))
    assert format_labels(12, job) == (
        "IDLE HDJSTART HDJSTART HDMAP HDMAP HDMAPSHUFL HDSHUF HDSHUFRED HDRED HDRED HDJEND IDLE"
    )


def test_spark_phase_changes_get_transition_labels():
    job = make_spark_job(1, 43, stage=[(3, 15), (30, 41)], shuffle=[(15, 30)])
    assert format_labels(9, job) == (
        "SPJSTART SPSTAGE SPSTAGE SPSTSTEND SPSHUF SPSHUF SPSTSTART SPSTAGE SPJEND"
    )


def test_interval_without_tasks_keeps_its_phase_for_60_seconds():
    labels = format_labels(22, make_spark_job(1, 200, stage=[(2, 10), (101, 199)])).split()
    assert labels[1:] == ["SPSTAGE"] * 13 + ["IDLE"] * 6 + ["SPSTSTART", "SPSTAGE"]


def test_job_start_concurrent_with_other_tasks_labels_one_window():
    jobs = make_spark_job(1, 99, stage=[(2, 98)]), make_spark_job(11, 99, stage=[(29, 98)])
    assert format_labels(6, *jobs) == "SPJSTART SPSTAGE SPJSTART SPSTAGE SPSTAGE SPSTAGE"


def test_job_start_and_end_beside_two_working_applications_label_no_window():
    others = [make_spark_job(1, 99, stage=[(2, 98)])] * 2
    labels = format_labels(8, *others, make_spark_job(11, 33, stage=[(19, 31)]))
    assert labels == "SPJSTART" + " SPSTAGE" * 7


@given(st.lists(st.lists(st.integers(0, 50), min_size=2, max_size=2).map(sorted)))
def test_task_time_in_a_window_is_the_sum_of_the_overlaps(spans):
    windows = [(5, 15), (15, 25), (35, 45)]
    expected = [sum(max(min(b, d) - max(a, c), 0) for a, b in spans) for c, d in windows]
    assert compute_overlap_ms(np.array(spans), np.array(windows)).tolist() == expected
