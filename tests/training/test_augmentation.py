"""Augmented variants keep their ground truth, and the model's inputs do not depend on hardware."""

from random import Random

import numpy as np
import pytest

from phasecast.features.model_inputs import YARN_INPUTS, get_feature_indices
from phasecast.readers.recording import RecordingMetadata
from phasecast.schemas.labels import Tag
from phasecast.training.augmentation import NETWORK_RATES, Augmentation, HostChanges
from phasecast.training.dataset import RecordingReader
from phasecast.training.observed import compute_observed_truth
from phasecast.training.time_map import TimeMap
from tests.support.commands import RECORDINGS


@pytest.fixture(scope="module")
def reader():
    return RecordingReader(RECORDINGS / "train" / "idle-session-27", RecordingMetadata(), 5000)


def compute_agreement(sequence):
    """Compare the labels from the task reports in the messages with those from the job logs."""
    observed = np.array(compute_observed_truth(sequence.windows))
    is_known = sequence.is_labeled & (observed != Tag.UNKNOWN)
    assert is_known.mean() > 0.8
    return (observed == sequence.true_labels)[is_known].mean()


def test_model_inputs_depend_on_neither_task_reports_nor_the_scale_of_rates(reader):
    [scaled] = reader.read_variants([Augmentation(hosts=HostChanges(rate_scales=[5] * 4))])
    indices = get_feature_indices(name for name in YARN_INPUTS if name != "quiet_s")
    np.testing.assert_allclose(
        scaled.features[:, indices], reader.original.features[:, indices], atol=1e-4
    )
    assert scaled.windows[50].features.net_read_bytes_per_s == pytest.approx(
        5 * reader.original.windows[50].features.net_read_bytes_per_s
    )


def test_slower_variant_has_more_windows_whose_labels_match_its_messages(reader):
    time_map = TimeMap(2000, 2.5, reader.original.windows[-1].end_ms)
    [slow] = reader.read_variants([Augmentation(has_reports=True, time_map=time_map)])
    assert len(slow.windows) == pytest.approx(2.5 * len(reader.original.windows), abs=3)
    assert compute_agreement(slow) > 0.75


def test_host_changes_add_idle_hosts_drop_metrics_and_average_samples(reader):
    changes = HostChanges(idle_host_count=3, missing_metrics=NETWORK_RATES, interval_ms=5000)
    windows = reader.read_variants([Augmentation(hosts=changes)])[0].windows
    assert {(w.hosts, w.features.net_of_peak) for w in windows} == {(4, None)}
    assert np.median([window.spreads["cpu_pct"].count for window in windows]) == 1
    assert np.mean([w.features.working_cpu_pct for w in windows]) == pytest.approx(
        np.mean([w.features.cpu_pct for w in reader.original.windows]), abs=1
    )


def test_overlay_runs_more_applications_whose_labels_match_its_messages(reader):
    overlay = reader.read_overlay(Random(1))
    peak_counts = [
        max(w.features.working_apps or 0 for w in s.windows) for s in (reader.original, overlay)
    ]
    assert peak_counts[1] > peak_counts[0]
    assert compute_agreement(overlay) > 0.75
