"""Checks that a bundle's ONNX files match its manifest, and its manifest this release.

The manifest's internal consistency is checked by its schema. Each check raises `ValueError`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from onnxruntime import InferenceSession, NodeArg

from phasecast.features.model_inputs import BASE_FEATURES, MODEL_INPUTS
from phasecast.features.task_inputs import TASK_INPUT_COUNT
from phasecast.schemas.features import CHANGE_DETECTION_FEATURES
from phasecast.schemas.labels import TAGS
from phasecast.schemas.manifest import ClassifierConfig, ForecasterConfig, Manifest

Shapes = Mapping[str, tuple[int, ...]]

_FLOAT32 = "tensor(float)"
_PROBABILITY_TOLERANCE = 1e-3


class Signature(NamedTuple):
    """The shapes of a graph's float32 `inputs` and `outputs`, by tensor name."""

    inputs: Shapes
    outputs: Shapes


def get_classifier_signature(config: ClassifierConfig) -> Signature:
    """Return the signature that the classifier described by `config` must have."""
    return Signature(
        {"inputs": (1, len(config.feature_names))}, {"probabilities": (1, len(config.tags))}
    )


def get_forecaster_signature(config: ForecasterConfig) -> Signature:
    """Return the signature that the forecaster described by `config` must have."""
    # After the tags come the phase's age, then a value and a presence flag for each feature.
    input_size = len(TAGS) + (0 if config.labels_only else 1 + 2 * len(config.feature_names))
    input_size += config.sees_tasks * TASK_INPUT_COUNT
    state_shape = (1, 1, config.units)
    return Signature(
        {"inputs": (1, 1, input_size), "hidden": state_shape, "cell": state_shape},
        {
            "labels_probabilities": (config.horizon, len(TAGS)),
            "lasting_probabilities": (len(config.duration_bins),),
            "next_hidden": state_shape,
            "next_cell": state_shape,
        },
    )


def list_signatures(manifest: Manifest) -> list[tuple[str, Signature]]:
    """Return the name and the required signature of each ONNX file in `manifest`."""
    return [
        *((config.file, get_classifier_signature(config)) for config in manifest.onnx_classifiers),
        (manifest.forecaster.file, get_forecaster_signature(manifest.forecaster)),
    ]


def check_feature_names(manifest: Manifest) -> None:
    """Check that this release computes every feature that `manifest` names."""
    for classifier in manifest.onnx_classifiers:
        _check_names("inputs", classifier.feature_names, MODEL_INPUTS)
    for phase_classifier in manifest.phase_classifiers:
        _check_names("familiar.inputs", phase_classifier.novelty.feature_names, MODEL_INPUTS)
    _check_names("predictor.levels", manifest.forecaster.feature_names, BASE_FEATURES)
    _check_names("welch_weights", manifest.welch_weights, CHANGE_DETECTION_FEATURES)


def check_session(session: InferenceSession, signature: Signature) -> None:
    """Check the tensors that `session` declares, and one trial inference, against `signature`."""
    _check_tensors("input", session.get_inputs(), signature.inputs)
    _check_tensors("output", session.get_outputs(), signature.outputs)
    for tensor in session.get_inputs():
        if tensor.name not in signature.inputs:
            raise ValueError(f"it requires the unexpected input {tensor.name!r}")

    feed = {name: np.zeros(shape, np.float32) for name, shape in signature.inputs.items()}
    outputs = session.run(list(signature.outputs), feed)
    for (name, shape), values in zip(signature.outputs.items(), outputs, strict=True):
        subject = f"in a trial inference, output {name!r}"
        if values.shape != shape:
            raise ValueError(f"{subject} has shape {values.shape}, but the manifest needs {shape}")
        if not np.isfinite(values).all():
            raise ValueError(f"{subject} contains NaN or infinity")
        if name.endswith("probabilities"):
            _check_distribution(subject, values)


def _check_names(key: str, names: Iterable[str], supported: Sequence[str]) -> None:
    if unsupported := set(names).difference(supported):
        raise ValueError(f"`{key}` names the unsupported feature {min(unsupported)!r}")


def _check_tensors(role: str, tensors: Sequence[NodeArg], expected: Shapes) -> None:
    by_name = {tensor.name: tensor for tensor in tensors}
    for name, shape in expected.items():
        if (tensor := by_name.get(name)) is None:
            raise ValueError(f"it has no {role} {name!r}, only {list(by_name)}")
        if tensor.type != _FLOAT32:
            raise ValueError(f"{role} {name!r} has type {tensor.type}, expected {_FLOAT32}")
        # An empty shape is undeclared, and a dimension that is not an int is dynamic.
        if tensor.shape and (
            len(tensor.shape) != len(shape)
            or any(isinstance(a, int) and a != b for a, b in zip(tensor.shape, shape, strict=True))
        ):
            raise ValueError(
                f"{role} {name!r} has shape {tuple(tensor.shape)}, but the manifest needs {shape}"
            )


def _check_distribution(subject: str, values: np.ndarray) -> None:
    sums = np.ravel(values.sum(axis=-1))
    worst_sum = sums[abs(sums - 1).argmax()]
    if abs(worst_sum - 1) > _PROBABILITY_TOLERANCE or values.min() < -_PROBABILITY_TOLERANCE:
        raise ValueError(
            f"{subject} is not a probability distribution: "
            f"its sum is {worst_sum:g} and its minimum is {values.min():g}"
        )
