"""Fitting of the forward filter that smooths a classifier's probabilities."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from phasecast.models.phase_classifier import smooth_posterior
from phasecast.schemas.labels import TAGS
from phasecast.schemas.manifest import SmoothingConfig
from phasecast.training.scoring import Floats, Labels, flag_forecast_origins, flag_labeled

_PSEUDOCOUNT = 0.5
_CHUNK_LENGTH = 200


def fit_smoothing(probabilities: Sequence[Floats], targets: Sequence[Labels]) -> SmoothingConfig:
    """Estimate the transition matrix, and the exponents that minimize the log loss.

    Minimizing the log loss also calibrates the posterior.

    Args:
        probabilities: Each sequence's out-of-fold probabilities, shaped (windows, tags).
        targets: Each sequence's true labels. Unlabeled windows are skipped.
    """
    is_labeled = flag_labeled(np.concatenate(targets))
    all_targets = np.concatenate(targets)[is_labeled]
    counts = np.zeros((len(TAGS), len(TAGS)))
    for labels in targets:
        np.add.at(counts, (labels[:-1], labels[1:]), flag_forecast_origins(labels, 1))
    counts[:, np.unique(all_targets)] += _PSEUDOCOUNT
    transition_matrix = (counts / counts.sum(axis=1, keepdims=True)).round(7)

    def build_config(exponents: Floats) -> SmoothingConfig:
        return SmoothingConfig(
            likelihood_exponent=float(exponents[0]),
            prior_exponent=float(exponents[1]),
            transition_matrix=tuple(map(tuple, transition_matrix.tolist())),
        )

    # The filter soon forgets, and runs faster on many short sequences than on one long one.
    chunks = [
        each[n : n + _CHUNK_LENGTH]
        for each in probabilities
        for n in range(0, len(each), _CHUNK_LENGTH)
    ]

    def compute_log_loss(exponents: Floats) -> float:
        posteriors = np.concatenate(smooth_sequences(chunks, build_config(exponents)))
        return float(-np.log(posteriors[np.flatnonzero(is_labeled), all_targets] + 1e-9).mean())

    optimum = minimize(
        compute_log_loss, [0.8, 0.2], bounds=[(0.2, 2), (0, 1)], options={"maxfun": 45}
    )
    return build_config(optimum.x.round(3))


def smooth_sequences(probabilities: Sequence[Floats], config: SmoothingConfig) -> list[Floats]:
    """Run the filter `config` along each sequence's `probabilities`, vectorized over sequences."""
    transition_matrix = np.array(config.transition_matrix)
    lengths = np.array([len(sequence) for sequence in probabilities])
    offsets, posteriors = np.cumsum(lengths) - lengths, np.concatenate(probabilities)
    for step in range(lengths.max()):
        indices = offsets[lengths > step] + step
        posteriors[indices] = smooth_posterior(
            posteriors[indices],
            posteriors[indices - 1] if step else None,
            transition_matrix,
            config.likelihood_exponent,
            config.prior_exponent,
        )
    return np.split(posteriors, offsets[1:])
