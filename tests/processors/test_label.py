from itertools import groupby, pairwise
from statistics import fmean, stdev

import pytest
from msgspec.structs import replace

from phasecast.models.phase_classifier import insert_transition_label
from phasecast.schemas.labels import ENTRY_TRANSITIONS, Tag
from phasecast.schemas.metrics import HostSample, YarnGauges, YarnMetric
from phasecast.schemas.results import Change, Forecast, Label, Window
from tests.support.commands import RECORDINGS
from tests.support.encodings import read_metrics
from tests.support.public_data import DATA, parametrize_public_files


def get_tags(labels):
    return [label.label for label in labels]


def map_samples(metrics, transform):
    return [transform(m) if isinstance(m, HostSample) else m for m in metrics]


def test_label_summarizes_its_analytic_window(sample_metrics, compute_results):
    last = compute_results(sample_metrics, Label, analytic_width=4)[20]
    cpu = [window.features.cpu_pct for window in compute_results(sample_metrics, Window)[17:21]]
    assert last.means["cpu_pct"] == pytest.approx(fmean(cpu))
    assert last.deviations["cpu_pct"] == pytest.approx(stdev(cpu))


def test_change_marks_the_start_of_each_transition_run(sample_metrics, compute_results):
    runs = groupby(compute_results(sample_metrics, Label), lambda label: label.kind)
    first_ends_ms = [next(run).end_ms for kind, run in runs if kind == "transition"]
    changes = [
        change for change in compute_results(sample_metrics, Change) if change.detector == "model"
    ]
    assert [change.end_ms for change in changes] == first_ends_ms != []


@pytest.mark.parametrize(
    ("previous", "most_probable", "label"),
    [
        (Tag.HDSHUF, Tag.HDRED, Tag.HDSHUFRED),
        (Tag.IDLE, Tag.HDMAP, Tag.HDJSTART),
        (Tag.HDRED, Tag.HDRED, Tag.HDRED),
        (Tag.HDSHUFRED, Tag.HDRED, Tag.HDRED),
        (Tag.HDRED, Tag.IDLE, Tag.IDLE),
        (Tag.UNKNOWN, Tag.HDRED, Tag.HDRED),
        (None, Tag.HDRED, Tag.HDRED),
    ],
)
def test_transition_label_is_inserted_before_a_new_phase(previous, most_probable, label):
    assert insert_transition_label(most_probable, previous) == label


def test_overlapping_jobs_never_change_phase_without_a_transition(compute_results):
    labels = compute_results(read_metrics(RECORDINGS / "validation" / "multi-user-20"), Label)
    assert not [
        pair for pair in pairwise(get_tags(labels)) if len(ENTRY_TRANSITIONS.keys() & pair) == 2
    ]
    classified = [label for label in labels if not label.reason]
    assert any(label.confidence < max(label.probabilities.values()) for label in classified)
    assert all(label.confidence == label.probabilities.get(label.label, 0) for label in classified)


def test_results_do_not_depend_on_later_input(sample_metrics, compute_results):
    first_half = [*sample_metrics[: len(sample_metrics) // 2], *sample_metrics[-2:]]
    early_results = compute_results(first_half, Label | Forecast)[:-2]
    assert (
        early_results
        == compute_results(sample_metrics, Label | Forecast)[: len(early_results)]
        != []
    )


def test_labels_do_not_depend_on_the_number_of_identical_hosts(sample_metrics, compute_results):
    replicated = [
        replace(m, host=host) if getattr(m, "host", None) else m
        for m in sample_metrics
        for host in ("abcd" if getattr(m, "host", None) else "a")
    ]
    assert get_tags(compute_results(replicated, Label)) == get_tags(
        compute_results(sample_metrics, Label)
    )


def test_out_of_distribution_input_is_unknown_and_causes_drift(sample_metrics, compute_results):
    outliers = map_samples(
        sample_metrics, lambda m: replace(m, net_read_bytes_per_s=1e13, cpu_pct=60)
    )
    assert set(get_tags(compute_results(outliers, Label))) == {Tag.UNKNOWN}
    forecasts = compute_results(outliers, Forecast)
    assert (forecasts[0].drift, forecasts[-1].drift) == (False, True)


def test_without_yarn_no_phase_is_labelled_and_welch_detects_changes(
    sample_metrics, compute_results
):
    hosts = [m for m in sample_metrics if getattr(m, "host", None)]
    assert set(get_tags(compute_results(hosts, Label))) == {Tag.UNKNOWN}
    assert {change.detector for change in compute_results(hosts, Change)} == {"welch"}


@parametrize_public_files("nmon/")
def test_public_nmon_file_gets_a_label_per_window_and_no_phase(name, compute_results):
    metrics = read_metrics(DATA / name)
    labels = get_tags(compute_results(metrics, Label))
    assert len(labels) == len(compute_results(metrics, Window)) > 0
    assert set(labels) == {Tag.UNKNOWN}


def test_no_job_is_labelled_while_yarn_has_no_application(sample_metrics, compute_results):
    empty_gauges = {"running_containers": 0, "pending_containers": 0, "apps": ()}
    metrics = [
        YarnGauges(cluster=m.cluster, time_ms=m.time_ms, **empty_gauges)
        if isinstance(m, YarnMetric)
        else m
        for m in sample_metrics
    ]
    assert set(get_tags(compute_results(metrics, Label))) <= {Tag.IDLE, Tag.UNKNOWN}
