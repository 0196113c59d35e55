"""ONNX test cases in one plain loop, with no isolation: python plain_cases.py DIR [openvino]."""

import json
import os
import sys
from collections import Counter
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper

FP32 = json.dumps({"CPU": {"INFERENCE_PRECISION_HINT": "f32"}})  # OpenVINO picks bf16 on a CPU that has it.


def read(path, declared):
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def same(actual, expected):
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(same, actual, expected))
    if actual.shape != expected.shape:
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(actual, expected)
    return np.allclose(actual, expected, rtol=1e-3, atol=1e-5, equal_nan=True)


def outcome(path, devices):
    graph = onnx.load(path).graph
    options = ort.SessionOptions()
    options.log_severity_level = 4
    if devices:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options.add_provider_for_devices(devices, {"load_config": FP32})
    try:
        providers = None if devices else ["CPUExecutionProvider"]
        session = ort.InferenceSession(path, options, providers=providers, enable_fallback=0)
    except Exception:
        return "unsupported"
    if devices and all(s.ep_name != devices[0].ep_name for s in session.get_provider_graph_assignment_info()):
        return "not_offloaded"
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    try:
        for data in path.parent.glob("test_data_set_*"):
            feed = {v.name: read(data / f"input_{k}.pb", v.type) for k, v in enumerate(inputs)}
            expected = [read(data / f"output_{k}.pb", v.type) for k, v in enumerate(graph.output)]
            if not same(session.run(None, feed), expected):
                return "differs"
    except Exception:
        return "error"
    return "match"


def openvino_devices():
    import onnxruntime_ep_openvino

    ort.register_execution_provider_library("openvino", onnxruntime_ep_openvino.get_library_path())
    devices = [d for d in ort.get_ep_devices() if d.ep_name == "OpenVINOExecutionProvider"]
    return [next(device for device in devices if device.device.type.name == "CPU")]


if __name__ == "__main__":
    ort.set_default_logger_severity(4)
    devices = openvino_devices() if sys.argv[2:] == ["openvino"] else []
    print(
        json.dumps(Counter(outcome(path, devices) for path in sorted(Path(sys.argv[1]).rglob("model.onnx"))))
    )
