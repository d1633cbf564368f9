import json
import shutil
from functools import reduce
from operator import getitem

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from phasecast.models.bundle import BUNDLED_MODEL_DIRECTORY, load_bundle
from phasecast.schemas.errors import PhasecastError
from tests.support.commands import ROOT

FORMAT_1_MODEL = ROOT / "tests" / "formats" / "0.1.0" / "model"
MANIFEST = load_bundle().manifest
CLASSIFIER, FORECASTER = MANIFEST.yarn_classifier.classifier.file, MANIFEST.forecaster.file
NOVELTY_COUNT = len(MANIFEST.yarn_classifier.novelty.scales)
LEVEL_COUNT = len(MANIFEST.forecaster.means)


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(BUNDLED_MODEL_DIRECTORY, tmp_path / "model")


def assert_rejected(directory, file_name, expected_message):
    with pytest.raises(PhasecastError) as raised:
        load_bundle(directory)
    assert str(directory / file_name) in raised.value.message
    assert expected_message in raised.value.message


def build_constant_classifier(inputs, outputs, input_type=TensorProto.FLOAT):
    """Return a valid ONNX model with `inputs` by shape, and constant `outputs` of dynamic shape."""
    nodes = []
    for name, values in outputs.items():
        value = numpy_helper.from_array(np.array([values], np.float32))
        nodes.append(helper.make_node("Constant", [], [name], value=value))
    graph = helper.make_graph(
        nodes,
        "constant",
        [helper.make_tensor_value_info(name, input_type, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]) for name in outputs],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(model)
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"inputs": {"x": [1, None]}}, "no input 'inputs', only ['x']"),
        ({"inputs": {"inputs": [1, 3]}}, "input 'inputs' has shape (1, 3), but the manifest needs"),
        ({"inputs": {"inputs": [None]}}, "input 'inputs' has shape (None,)"),
        ({"inputs": {"inputs": [1, None], "mask": [1]}}, "unexpected input 'mask'"),
        ({"input_type": TensorProto.DOUBLE}, "input 'inputs' has type tensor(double)"),
        ({"outputs": {"scores": [1]}}, "no output 'probabilities', only ['scores']"),
        ({"outputs": {"probabilities": [0.5, 0.5]}}, "output 'probabilities' has shape (1, 2)"),
        ({"outputs": {"probabilities": [np.nan] * 14}}, "contains NaN"),
        ({"outputs": {"probabilities": [0] * 14}}, "its sum is 0"),
        ({"outputs": {"probabilities": [2, -1] + [0] * 12}}, "its minimum is -1"),
    ],
)
def test_valid_onnx_file_that_mismatches_the_manifest_is_rejected(
    model_directory, overrides, expected_message
):
    path = model_directory / CLASSIFIER
    matching = {"inputs": {"inputs": [1, None]}, "outputs": {"probabilities": [1] + [0] * 13}}
    path.write_bytes(build_constant_classifier(**matching))
    load_bundle(model_directory)
    path.write_bytes(build_constant_classifier(**matching | overrides))
    assert_rejected(model_directory, path.name, expected_message)


@pytest.mark.parametrize(
    ("source", "file_name", "expected_message"),
    [
        (BUNDLED_MODEL_DIRECTORY / CLASSIFIER, FORECASTER, "input 'inputs' has shape"),
        (BUNDLED_MODEL_DIRECTORY / FORECASTER, CLASSIFIER, "input 'inputs' has shape"),
        (FORMAT_1_MODEL / "forecaster.onnx", FORECASTER, "but the manifest needs"),
        (FORMAT_1_MODEL / "manifest.json", FORECASTER, "INVALID_PROTOBUF"),
    ],
)
def test_substituted_file_is_rejected(model_directory, source, file_name, expected_message):
    shutil.copy(source, model_directory / file_name)
    assert_rejected(model_directory, file_name, expected_message)


@pytest.mark.parametrize("file_name", ["manifest.json", CLASSIFIER, FORECASTER])
def test_missing_file_is_reported(model_directory, file_name):
    (model_directory / file_name).unlink()
    assert_rejected(model_directory, file_name, "No such file")


@pytest.mark.parametrize(
    ("key_path", "value", "expected_message"),
    [
        ("format", 3, "$.format"),
        ("window_ms", 0, "$.window_ms"),
        ("idle_confidence", 1.5, "$.idle_confidence"),
        ("windows_per_label", {}, "$.windows_per_label"),
        ("welch_weights", {"gpu_pct": 1}, "unsupported feature 'gpu_pct'"),
        ("with_yarn.eagerness", -1, "$.with_yarn.eagerness"),
        ("with_yarn.classifier.inputs", ["gpu_pct"], "unsupported feature 'gpu_pct'"),
        ("with_yarn.classifier.tags", ["IDLE"] * 14, "`tags` has duplicates"),
        ("with_yarn.smoothing.follows", [[1]], "`follows` has length 1, expected 15"),
        ("with_yarn.smoothing.follows", [[1]] * 15, "`follows[0]` has length 1, expected 15"),
        ("with_yarn.smoothing.follows", [[0] * 15] * 15, "`follows[0]` sums to 0"),
        ("with_yarn.familiar.inputs", ["gpu_pct"] * NOVELTY_COUNT, "unsupported feature 'gpu_pct'"),
        ("with_yarn.familiar.scales", [1], f"length 1, expected {NOVELTY_COUNT}"),
        ("with_yarn.familiar.scales", [0] * NOVELTY_COUNT, "$.with_yarn.familiar.scales[0]"),
        ("with_yarn.familiar.centres", [], "$.with_yarn.familiar.centres"),
        ("with_yarn.familiar.centres", [[1]], "`centres[0]` has length 1"),
        ("predictor.levels", ["cpu_pct.mean"] * LEVEL_COUNT, "unsupported feature 'cpu_pct.mean'"),
        ("predictor.means", [0], f"`means` has length 1, expected {LEVEL_COUNT}"),
        ("predictor.lasts", [0, 2, 1], "`lasts` is not strictly increasing"),
    ],
)
def test_inconsistent_manifest_is_rejected(model_directory, key_path, value, expected_message):
    path = model_directory / "manifest.json"
    manifest = json.loads(path.read_text())
    *parent_keys, key = key_path.split(".")
    reduce(getitem, parent_keys, manifest)[key] = value
    path.write_text(json.dumps(manifest))
    assert_rejected(model_directory, path.name, expected_message)


def test_format_1_input_names_are_migrated_and_survive_a_round_trip(tmp_path):
    stored = json.loads((FORMAT_1_MODEL / "manifest.json").read_text())
    bundle = load_bundle(FORMAT_1_MODEL)
    old_names = stored["with_yarn"]["classifier"]["inputs"]
    new_names = bundle.manifest.yarn_classifier.classifier.feature_names
    assert dict(zip(old_names, new_names, strict=True)).items() >= {
        ("cpu_pct", "cpu_pct"),
        ("cpu_pct.mean", "cpu_pct.mean"),
        ("cpu_pct.rise", "cpu_pct.diff"),
        ("cpu_pct.rose", "cpu_pct.diff_lag1"),
        ("cpu_pct.variance.shift", "cpu_pct.variance.delta_from_mean"),
    }
    assert (bundle.manifest.format, bundle.manifest.version) == (2, stored["version"])
    bundle.save(tmp_path)
    assert load_bundle(tmp_path).manifest == bundle.manifest
