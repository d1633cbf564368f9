"""Export of the forecaster's network to ONNX, through the standard LSTM operator."""

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from phasecast.schemas.labels import TAGS
from phasecast.training.lstm import Weights


def export_lstm(weights: Weights) -> bytes:
    """Return an ONNX model that runs one step of the network with `weights`.

    Its inputs are `inputs`, `hidden` and `cell`. Its outputs are `labels_probabilities`,
    `lasting_probabilities` (the remaining duration), `next_hidden` and `next_cell`.
    """
    input_size, units = weights["W"].shape[1], weights["R"].shape[1]
    initializers = weights | {
        "W": weights["W"][None],
        "R": weights["R"][None],
        "B": np.concatenate((weights["B"], np.zeros_like(weights["B"])))[None],
        "labels_shape": np.array([-1, len(TAGS)]),
        "durations_shape": np.array([-1]),
    }
    make_node = helper.make_node
    lstm_inputs = ["inputs", "W", "R", "B", "", "hidden", "cell"]
    nodes = [
        make_node("LSTM", lstm_inputs, ["", "next_hidden", "next_cell"], hidden_size=units),
        make_node("Concat", ["next_hidden", "inputs"], ["concatenated"], axis=2),
        make_node("Flatten", ["concatenated"], ["dense_input"]),
        make_node("Gemm", ["dense_input", "dense", "dense_bias"], ["dense_linear"]),
        make_node("Relu", ["dense_linear"], ["dense_output"]),
    ]
    head_outputs = {"labels": "labels_probabilities", "durations": "lasting_probabilities"}
    for head, output in head_outputs.items():
        nodes += [
            make_node("Gemm", ["dense_output", head, f"{head}_bias"], [f"{head}_linear"]),
            make_node("Reshape", [f"{head}_linear", f"{head}_shape"], [f"{head}_logits"]),
            make_node("Softmax", [f"{head}_logits"], [output], axis=-1),
        ]

    state_shape = [1, 1, units]
    graph = helper.make_graph(
        nodes,
        "forecaster",
        _declare_tensors(inputs=[1, 1, input_size], hidden=state_shape, cell=state_shape),
        _declare_tensors(
            labels_probabilities=[len(weights["labels_bias"]) // len(TAGS), len(TAGS)],
            lasting_probabilities=[len(weights["durations_bias"])],
            next_hidden=state_shape,
            next_cell=state_shape,
        ),
        [numpy_helper.from_array(value, name) for name, value in initializers.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())


def _declare_tensors(**shapes: list[int]) -> list[ValueInfoProto]:
    return [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in shapes.items()
    ]
