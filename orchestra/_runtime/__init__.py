"""ONNX Runtime calls that the worker and the preparer share. Importing this package imports it."""

import os

import onnxruntime

# The runtime's Windows builds ignore the variable, and go on writing events unless they are told.
if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
    onnxruntime.disable_telemetry_events()
