"""Native libraries and vendor runtimes for the tests and benchmarks, built on demand into `.cache/rig`."""

from rig.cache import Unavailable
from rig.compiler import headers
from rig.openvino import openvino_environment

__all__ = ["Unavailable", "headers", "openvino_environment"]
