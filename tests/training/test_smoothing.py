import numpy as np
import pytest

from phasecast.schemas.labels import TAG_INDEX, TAGS, Tag
from phasecast.training.smoothing import fit_smoothing


def test_transition_matrix_counts_no_transition_into_or_across_a_gap():
    idle, hdmap, unknown = (TAG_INDEX[tag] for tag in (Tag.IDLE, Tag.HDMAP, Tag.UNKNOWN))
    targets = np.array([idle, idle, idle, unknown, hdmap, hdmap])
    matrix = np.array(fit_smoothing([np.eye(len(TAGS))[targets]], [targets]).transition_matrix)
    assert not matrix[:, unknown].any()
    assert matrix[idle, [idle, hdmap]] == pytest.approx([2.5 / 3, 0.5 / 3])  # pseudocount 0.5
