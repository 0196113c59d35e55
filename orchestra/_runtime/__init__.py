"""ONNX Runtime calls that the worker and the preparer share. Importing these modules imports it."""
