"""The plugin's strings, given to real OpenVINO in both flavours."""

import json
import subprocess
import sys
from pathlib import Path

import onnx
import pluggy
import pytest

import orchestra
import orchestra_openvino
from rig import openvino_environment
from rig.fixtures import or_skip
from rig.runtimes import interpreter

pytestmark = pytest.mark.slow

MODEL = """<ir_version: 9, opset_import: ["": 18]>
square (float[N, 4] x) => (float[N, 4] y) { y = Mul(x, x) }"""

DRIVER = """
import json, sys
settings, rows, folders = json.loads(sys.argv[1])
sys.path += folders
import numpy as np
import orchestra_openvino as hooks
from orchestra.plugin import Device, Host, ModelInfo, Settings, Tensor

with hooks.orchestra_open_provider(Settings(**settings)) as setup:
    assert not setup.absent and "onnxruntime" not in sys.modules
import onnxruntime as ort
for name, library in setup.libraries.items():
    ort.register_execution_provider_library(name, library)
listed = ort.get_ep_devices()
devices = [Device(provider=d.ep_name, type=d.device.type.name, index=i, metadata=d.ep_metadata)
           for i, d in enumerate(listed)]
host, settings = Host(devices=tuple(devices), facts=setup.facts), Settings(**settings)
model = ModelInfo(inputs=(Tensor(name="x", role="input", dtype="float", shape=("N", 4)),))
findings = hooks.orchestra_validate(settings, model, host)
report = {"errors": [f.code for f in findings if f.severity == "error"]}
if not report["errors"]:
    (entry,) = hooks.orchestra_translate_options(settings, model, host).chain
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    if entry.devices:
        options.add_provider_for_devices([listed[device.index] for device in entry.devices], entry.options)
    else:
        options.add_provider(entry.name, entry.options)
    try:
        path = "model.onnx"
        if settings.purpose == "compile":
            ort.ModelCompiler(options, path).compile_to_file(path := "model_ctx.onnx")
        session = ort.InferenceSession(path, options, enable_fallback=0)
        report["y"] = session.run(None, {"x": np.full((rows, 4), 3, np.float32)})[0].tolist()
    except Exception as error:
        report["raised"] = str(error)
print(json.dumps(report))
"""


@pytest.fixture(params=["plugin", "built-in"])
def python(request, monkeypatch):
    if request.param == "built-in":
        return or_skip(interpreter, "openvino")
    for name, value in or_skip(openvino_environment).items():
        monkeypatch.setenv(name, value)
    return sys.executable


@pytest.fixture
def run(python, tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    folders = [str(Path(module.__file__).parents[1]) for module in (orchestra, orchestra_openvino, pluggy)]

    def run(rows=5, **settings):
        command = [python, "-c", DRIVER, json.dumps([settings, rows, folders])]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


@pytest.mark.parametrize(
    ("device", "precision"), [("CPU", "FP32"), ("CPU", "ACCURACY"), ("AUTO:CPU", "FP32")]
)
def test_one_config_runs_on_both_flavours(run, tmp_path, device, precision):
    cache = tmp_path / "é cache"
    options = {
        "precision": precision,
        "num_streams": 2,
        "cache_dir": str(cache),
        "reshape_input": {"x": [5, 4]},
        "enable_causallm": False,
        "load_config": {"cpu": {"ENABLE_CPU_PINNING": False}},
    }
    assert run(device=device, threads=1, options=options) == {"errors": [], "y": [[9] * 4] * 5}
    assert list(cache.glob("*.blob"))


@pytest.mark.parametrize("device", ["CPU", "AUTO:CPU"])
def test_properties_reach_the_device(run, device):
    assert "junk" in run(device=device, options={"load_config": {"CPU": {"NUM_STREAMS": "junk"}}})["raised"]


def test_absent_device_is_found_before_a_model_loads(run):
    assert run(device="GPU.99") == {"errors": ["absent"]}


def test_only_the_plugin_flavour_compiles_for_the_cpu(run, python, tmp_path):
    report = run(rows=3, purpose="compile", options={"reshape_input": "x[1..8,4]"})
    if python != sys.executable:
        assert report == {"errors": ["cannot_compile"]}
        return
    assert report == {"errors": [], "y": [[9] * 4] * 3}
    (node,) = onnx.load(tmp_path / "model_ctx.onnx").graph.node
    assert onnx.helper.get_node_attr_value(node, "source") == b"OpenVINOExecutionProvider"
