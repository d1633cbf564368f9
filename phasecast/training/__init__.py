"""Ground truth from job logs, model fitting, ONNX export and evaluation."""
