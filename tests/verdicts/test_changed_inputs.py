"""A provider that writes into its inputs fails, by whichever route it is run."""

import numpy as np
import onnx
import pytest

RELU = "(float[4,64] pixels) => (float[4,64] y) { y = Relu(pixels) }"
STREAM = """(float[1,64] pixels, float[1,64] h) => (float[1,64] y, float[1,64] h_out) {
    r = Relu(pixels) h_out = Add(r, h) y = Neg(h_out) }"""
# It stands for a provider that runs Relu in place, which changes no answer.
IN_PLACE = """
import contextlib, ctypes
import numpy as np, onnxruntime
from orchestra.plugin import CPU_PROVIDER, ProviderInfo, SessionResources, hookimpl

bound = []

def watch(method, view):
    bind = getattr(onnxruntime.IOBinding, method)
    def watched(binding, name, value):
        if name == "pixels":
            bound.append((value, view(value)))
        bind(binding, name, value)
    setattr(onnxruntime.IOBinding, method, watched)

def floats(value):
    size = int(np.prod(value.shape()))
    return np.ctypeslib.as_array((ctypes.c_float * size).from_address(value.data_ptr()))

@hookimpl
def orchestra_describe_provider():
    return ProviderInfo(runtime_name=CPU_PROVIDER, summary="In place")

@hookimpl
@contextlib.contextmanager
def orchestra_open_session():
    watch("bind_cpu_input", lambda array: array)
    watch("bind_ortvalue_input", floats)
    yield SessionResources(wait=lambda: [np.maximum(array, 0, out=array) for _, array in bound])
"""


@pytest.fixture(autouse=True)
def in_place_plugin(tmp_path, monkeypatch):
    info = tmp_path / "site" / "in_place-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: in_place\nVersion: 1.0\n", encoding="utf-8")
    (info / "entry_points.txt").write_text("[orchestra.providers]\ninplace = in_place\n", encoding="utf-8")
    (info.parent / "in_place.py").write_text(IN_PLACE, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(info.parent))
    monkeypatch.setenv("ORCHESTRA_PUBLIC_API_ONLY", "1")


def test_a_request_and_a_stream_fail_and_name_the_input(project, build):
    sessions = {
        "request": {"model": str(build(RELU))},
        "stream": {"model": str(build(STREAM)), "stream": {"steps": 4, "state": {"h": "h_out"}}},
    }
    config = project.config(sessions=sessions, defaults={"provider": "inplace"})
    outcome = project.orchestra("verify", config, "--json").expect(1)
    for session in outcome.case["sessions"].values():
        assert (session["verify"]["verdict"], session["verify"]["changed_inputs"]) == ("fail", ["pixels"])
    assert (outcome.said("output_differs"), '"pixels"' in outcome.said("input_changed")) == ("", True)


@pytest.mark.slow
def test_an_onnx_test_fails_too(project, build):
    data = project.folder / "tests" / "relu" / "test_data_set_0"
    data.mkdir(parents=True)
    build(RELU).replace(data.parent / "model.onnx")
    pixels = np.linspace(-1, 1, 256, dtype="f").reshape(4, 64)
    for name, array in {"input_0": pixels, "output_0": np.maximum(pixels, 0)}.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(array), data / f"{name}.pb")
    outcome = project.orchestra("verify", "tests", "--provider", "inplace", "--json").expect(1)
    assert '"pixels"' in outcome.said("input_changed")
