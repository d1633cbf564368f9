"""Stream processing that labels and forecasts the workload phases of Spark and Hadoop clusters."""

import os

# ONNX Runtime reads this when it is imported. Otherwise it stores a device id under $HOME and
# uploads usage events. It is set here so that it precedes every import in the package.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
