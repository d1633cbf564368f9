"""Each exported ONNX file gives the same outputs as the model that it was exported from."""

import jax
import numpy as np
import onnxruntime
import pytest

from phasecast.features.model_inputs import MODEL_INPUTS
from phasecast.models.bundle import Bundle
from phasecast.models.phase_classifier import OnnxClassifier
from phasecast.models.validation import check_session, get_classifier_signature
from phasecast.readers.recording import RecordingMetadata
from phasecast.training import lstm
from phasecast.training.dataset import RecordingReader
from phasecast.training.lstm_export import export_lstm
from phasecast.training.trees import create_boosted_trees, create_random_forest, fit_trees
from phasecast.training.views import View
from tests.support.commands import RECORDINGS


@pytest.fixture(scope="module")
def labeled_sequences():
    directories = sorted((RECORDINGS / "train").glob("multi-user-*"))[:2]
    return [
        RecordingReader(directory, RecordingMetadata(), 5000).read_view(View.ALL)
        for directory in directories
    ]


@pytest.mark.parametrize("max_class_count", [1, 2, 99])
@pytest.mark.parametrize(
    "estimator", [create_random_forest(20, 0), create_boosted_trees(0)], ids=["forest", "boosted"]
)
def test_exported_trees_match_scikit_learn(estimator, max_class_count, labeled_sequences, bundle):
    train_set, test_set = labeled_sequences
    targets = train_set.targets % max_class_count
    ensemble = fit_trees(estimator, MODEL_INPUTS, train_set.features, targets)
    config, content = ensemble.export_onnx("trees")
    exported = Bundle(bundle.manifest, {config.file: content})
    check_session(exported.get_session(config.file), get_classifier_signature(config))
    classifier = OnnxClassifier(exported, config)
    for features in (train_set.features, test_set.features):
        np.testing.assert_allclose(
            classifier.predict_proba(features),
            ensemble.predict_proba(features),
            atol=1e-4,
        )


def test_exported_lstm_run_stepwise_matches_jax():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(60, 7)).astype(np.float32)
    example = lstm.Example(inputs, rng.integers(0, 9, (60, 3)), rng.integers(0, 4, 60))
    weights = lstm.fit_lstm([example], range(3, 7), 4, 20, 0, lambda: None)
    expected = [jax.nn.softmax(logits[0]) for logits in lstm.compute_logits(weights, inputs[None])]

    session = onnxruntime.InferenceSession(export_lstm(weights))
    hidden = cell = np.zeros((1, 1, lstm.UNITS), np.float32)
    for row, *distributions in zip(inputs, *map(np.asarray, expected), strict=True):
        feed = {"inputs": row[None, None], "hidden": hidden, "cell": cell}
        *outputs, hidden, cell = session.run(None, feed)
        for output, distribution in zip(outputs, distributions, strict=True):
            np.testing.assert_allclose(output, distribution, atol=1e-5)
