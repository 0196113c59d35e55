"""Native libraries and vendor runtimes for the tests and benchmarks, built on demand into `.cache/rig`."""

from rig.cache import Unavailable
from rig.compiler import headers
from rig.cuda import cuda_stubs
from rig.onnx_data import onnx_test_data
from rig.openvino import openvino_environment
from rig.provider import test_provider_library
from rig.qnn import qnn_environment, qnn_library
from rig.runtimes import interpreter

__all__ = [
    "Unavailable",
    "cuda_stubs",
    "headers",
    "interpreter",
    "onnx_test_data",
    "openvino_environment",
    "qnn_environment",
    "qnn_library",
    "test_provider_library",
]
