"""Running a tree of ONNX tests."""
