"""The worker process. It needs only the standard library, numpy, onnxruntime and pluggy."""
