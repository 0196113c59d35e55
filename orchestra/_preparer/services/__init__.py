"""The commands, by subject. They import late, so that describing a plugin does not wait for onnx."""
