"""The forecaster's network and its training with JAX.

The network is one LSTM layer, one dense layer over its output and its input, and two softmax
heads: the future labels, and the remaining duration of the phase.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import NDArray

from phasecast.schemas.labels import TAGS

UNITS = 32
NO_TARGET = -1
_DENSE_UNITS = 64
_SEQUENCE_LENGTH = 48  # windows
_BATCH_SIZE = 48
_DROPOUT_RATE = 0.3
_FEATURE_NOISE_STD = 0.4  # one offset per sequence and feature, against memorization
_DURATION_LOSS_WEIGHT = 0.2
_SMOOTHING_PER_STEP = 0.025  # of a target, moved to the label frequencies: far steps transfer less
_ABSENT_CLASS_BIAS = -30.0

Weights = dict[str, Any]


class Example(NamedTuple):
    """One sequence's inputs and targets. A target is `NO_TARGET` where it is unknown.

    Attributes:
        inputs: The input vectors, shaped (windows, input size).
        labels: The indices of the future labels, shaped (windows, horizon).
        durations: The bin of the phase's remaining duration, shaped (windows,).
    """

    inputs: NDArray[np.float32]
    labels: NDArray[np.intp]
    durations: NDArray[np.intp]


def compute_logits(weights: Weights, inputs: Any, key: Any = None) -> tuple[Any, Any]:
    """Run the forward pass, and return the label logits and the duration logits.

    Args:
        weights: The network's parameters.
        inputs: A batch, shaped (sequences, windows, input size).
        key: The PRNG key for dropout, or None for inference.
    """

    def apply_dropout(values: Any, layer_index: int, mask_shape: tuple[int, ...]) -> Any:
        if key is None:
            return values
        layer_key = jax.random.fold_in(key, layer_index)
        mask = jax.random.bernoulli(layer_key, 1 - _DROPOUT_RATE, mask_shape)
        return values * mask / (1 - _DROPOUT_RATE)

    def run_cell(state: Any, projected_input: Any) -> tuple[Any, Any]:
        hidden, cell = state
        gates = projected_input + hidden @ weights["R"].T
        input_gate, output_gate, forget_gate, candidate = jnp.split(gates, 4, -1)  # ONNX's order
        cell = jax.nn.sigmoid(forget_gate) * cell + jax.nn.sigmoid(input_gate) * jnp.tanh(candidate)
        hidden = jax.nn.sigmoid(output_gate) * jnp.tanh(cell)
        return (hidden, cell), hidden

    batch_size, window_count, input_size = inputs.shape
    per_sequence = (batch_size, 1, input_size)
    projected = apply_dropout(inputs, 0, per_sequence) @ weights["W"].T + weights["B"]
    zeros = jnp.zeros((batch_size, UNITS))
    hidden = jax.lax.scan(run_cell, (zeros, zeros), projected.swapaxes(0, 1))[1].swapaxes(0, 1)
    dense_input = jnp.concatenate((apply_dropout(hidden, 1, hidden.shape), inputs), -1)
    dense = jax.nn.relu(dense_input @ weights["dense"] + weights["dense_bias"])
    dense = apply_dropout(dense, 2, dense.shape)
    labels = dense @ weights["labels"] + weights["labels_bias"]
    durations = dense @ weights["durations"] + weights["durations_bias"]
    return labels.reshape(batch_size, window_count, -1, len(TAGS)), durations


def compute_step_count(window_count: int) -> int:
    """Return the optimizer steps for `window_count` training windows. More steps overfit."""
    return min(max(window_count // 6, 50), 2000)


def fit_lstm(
    examples: Sequence[Example],
    noisy_inputs: Sequence[int],
    duration_bin_count: int,
    step_count: int,
    seed: int,
    on_progress: Callable[[], None],
) -> Weights:
    """Train the network with AdamW on random subsequences.

    Args:
        examples: The training sequences.
        noisy_inputs: The indices of the inputs that get random offsets.
        duration_bin_count: The number of classes of the duration head.
        step_count: The number of optimizer steps.
        seed: The random seed.
        on_progress: Called after each optimizer step.
    """
    rng = np.random.default_rng(seed)
    inputs, labels, durations = _concatenate_examples(examples)
    weights = _initialize_weights(inputs.shape[1], labels, duration_bin_count, rng)
    schedule = optax.cosine_decay_schedule(0.01, step_count)
    decay_mask = {name: value.ndim == 2 for name, value in weights.items()}
    optimizer = optax.chain(
        optax.clip_by_global_norm(1), optax.adamw(schedule, weight_decay=0.3, mask=decay_mask)
    )

    counts = np.bincount(labels[labels != NO_TARGET], minlength=len(TAGS))
    priors, smoothing = counts / counts.sum(), _SMOOTHING_PER_STEP * np.arange(labels.shape[1])

    def compute_loss(weights: Weights, batch: Example, key: Any) -> Any:
        label_logits, duration_logits = compute_logits(weights, batch.inputs, key)
        label_loss = _compute_cross_entropy(
            label_logits, batch.labels, smoothing.clip(max=0.5)[:, None], priors
        )
        duration_loss = _compute_cross_entropy(duration_logits, batch.durations)
        return label_loss + _DURATION_LOSS_WEIGHT * duration_loss

    @jax.jit
    def run_training_step(
        weights: Weights, state: Any, batch: Example, step: int
    ) -> tuple[Weights, Any]:
        key = jax.random.fold_in(jax.random.key(seed), step)
        gradients = jax.grad(compute_loss)(weights, batch, key)
        updates, state = optimizer.update(gradients, state, weights)
        return optax.apply_updates(weights, updates), state

    state = optimizer.init(weights)
    start_indices = np.flatnonzero(labels[:, 0] != NO_TARGET)
    for step in range(step_count):
        indices = rng.choice(start_indices, _BATCH_SIZE)[:, None] + np.arange(_SEQUENCE_LENGTH)
        batch = Example(inputs[indices], labels[indices], durations[indices])
        noise = rng.normal(0, _FEATURE_NOISE_STD, (_BATCH_SIZE, 1, len(noisy_inputs)))
        batch.inputs[..., noisy_inputs] += noise.astype(np.float32)
        weights, state = run_training_step(weights, state, batch, step)
        on_progress()
    return {name: np.asarray(value) for name, value in weights.items()}


def _concatenate_examples(examples: Sequence[Example]) -> Example:
    """Join `examples` with padding after each, so that no subsequence spans two of them."""

    def join_with_padding(arrays: Sequence[Any], fill_value: int) -> Any:
        padding = np.full((_SEQUENCE_LENGTH, *arrays[0].shape[1:]), fill_value, arrays[0].dtype)
        return np.concatenate([part for array in arrays for part in (array, padding)])

    inputs, labels, durations = zip(*examples, strict=True)
    return Example(
        join_with_padding(inputs, 0),
        join_with_padding(labels, NO_TARGET),
        join_with_padding(durations, NO_TARGET),
    )


def _initialize_weights(
    input_size: int, labels: NDArray[np.intp], duration_bin_count: int, rng: np.random.Generator
) -> Weights:
    def sample_matrix(row_count: int, column_count: int, fan_in: int) -> Any:
        return rng.normal(0, fan_in**-0.5, (row_count, column_count))

    horizon = labels.shape[1]
    is_present = np.isin(np.arange(len(TAGS)), labels)
    weights = {  # W, R and B are the inputs of ONNX's LSTM operator
        "W": sample_matrix(4 * UNITS, input_size, input_size),
        "R": sample_matrix(4 * UNITS, UNITS, UNITS),
        "B": np.repeat([0, 0, 1, 0], UNITS),  # the forget gate's bias is 1
        "dense": sample_matrix(UNITS + input_size, _DENSE_UNITS, UNITS + input_size),
        "dense_bias": np.zeros(_DENSE_UNITS),
        "labels": sample_matrix(_DENSE_UNITS, horizon * len(TAGS), 10 * _DENSE_UNITS),
        "labels_bias": np.tile(np.where(is_present, 0, _ABSENT_CLASS_BIAS), horizon),
        "durations": sample_matrix(_DENSE_UNITS, duration_bin_count, 10 * _DENSE_UNITS),
        "durations_bias": np.zeros(duration_bin_count),
    }
    return {name: jnp.asarray(value, jnp.float32) for name, value in weights.items()}


def _compute_cross_entropy(logits: Any, targets: Any, smoothing: Any = 0, priors: Any = 0) -> Any:
    has_target = targets != NO_TARGET
    one_hot = jax.nn.one_hot(targets, logits.shape[-1])
    losses = optax.softmax_cross_entropy(logits, (1 - smoothing) * one_hot + smoothing * priors)
    return (losses * has_target).sum() / jnp.maximum(has_target.sum(), 1)
