import numpy as np
import pytest

from phasecast.schemas.labels import Tag
from phasecast.web.downsampling import MAX_POINTS, build_segments

WEEK_START_MS = np.arange(120_960) * 5000.0


def build_week_segments(tag_indices):
    return build_segments(WEEK_START_MS, WEEK_START_MS + 5000, tag_indices)


def test_segments_split_at_label_changes_and_gaps():
    start_ms = np.array([0.0, 5, 10, 30])
    assert build_segments(start_ms, start_ms + 5, np.array([0, 0, 1, 1])) == [
        (0, 10, Tag.IDLE),
        (10, 15, Tag.HDMAP),
        (30, 35, Tag.HDMAP),
    ]


def test_long_history_is_downsampled_over_its_whole_range():
    segments = build_week_segments(np.random.default_rng(0).integers(0, 5, len(WEEK_START_MS)))
    assert (segments[0][0], segments[-1][1]) == (0, 7 * 86_400_000)
    assert len(segments) <= MAX_POINTS


def test_dithering_preserves_label_shares_and_uses_only_labels_in_each_bucket():
    shares = {Tag.IDLE: 0.3, Tag.HDMAP: 0.6, Tag.HDSHUF: 0.1}
    tag_indices = np.random.default_rng(0).choice(3, len(WEEK_START_MS), p=list(shares.values()))
    segments = build_week_segments(tag_indices)
    for expected_tag, share in shares.items():
        drawn_ms = sum(end - start for start, end, tag in segments if tag == expected_tag)
        assert drawn_ms / WEEK_START_MS[-1] == pytest.approx(share, abs=0.01)
    tag_indices[len(tag_indices) // 2 :] = 0
    start_ms, _, last_tag = build_week_segments(tag_indices)[-1]
    assert (last_tag, start_ms / WEEK_START_MS[-1]) == (Tag.IDLE, pytest.approx(0.5, abs=0.01))
