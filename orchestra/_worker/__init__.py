"""The worker process. It needs only the standard library, numpy, onnxruntime and pluggy."""

from orchestra._system import system

BARE_BYTES = system.resident_bytes()
"""What the interpreter held before the worker's own code was imported."""
