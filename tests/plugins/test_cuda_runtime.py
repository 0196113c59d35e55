"""Both NVIDIA plugins on onnxruntime-gpu: its parsers, the stub libraries, and the C test provider."""

import ctypes.util
import json
import shutil
import subprocess
import sysconfig
from collections import Counter

import pytest

import orchestra_cuda
import orchestra_tensorrt
from orchestra.plugin import ABSENT, Host, ModelInfo, Settings
from support import ROOT, SQUARE

pytestmark = pytest.mark.slow

NAMES = {"cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider"}
VALUES = {"x": {"value": [[1, 2], [3, 4], [5, 6]]}}
STREAM = {"user_compute_stream": True}
PARSE = """
import json, sys, onnxruntime as ort
try:
    ort.SessionOptions().add_provider("TensorrtExecutionProvider", json.loads(sys.argv[1]))
except Exception as error:
    print(error)
"""
READ_BACK = """
import json, sys, onnxruntime as ort
chain = [("CUDAExecutionProvider", json.loads(sys.argv[1]))]
session = ort.InferenceSession(sys.argv[2], providers=chain, enable_fallback=0)
print(json.dumps(session.get_provider_options()["CUDAExecutionProvider"]))
"""
LOADED = """
import sys
sys.path += sys.argv[1:]
from orchestra_cuda import installation
installation.find_built_in(cudnn=True)
print(open("/proc/self/maps").read())
"""
MEMORY_USED = """
import sys
from concurrent.futures import ThreadPoolExecutor
sys.path += sys.argv[1:]
import orchestra_cuda
from cuda.bindings import driver
from orchestra.plugin import Host, ModelInfo, Plan, Settings, Translation
with orchestra_cuda.orchestra_open_provider(Settings()) as setup:
    host, translation = Host(facts=setup.facts), Translation(chain=())
    plan = Plan(settings=Settings(), model=ModelInfo(), host=host, translation=translation)
    with orchestra_cuda.orchestra_open_session(plan) as resources:
        before = resources.memory_used_bytes()
        driver.cuMemAlloc(2**20)
        print(ThreadPoolExecutor().submit(resources.memory_used_bytes).result() - before)
"""


@pytest.fixture
def trace(cuda_stubs, tmp_path, monkeypatch):
    """Puts the stubs in reach. Gives the calls to them and the test provider's events, in order."""
    path = tmp_path / "trace"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(cuda_stubs))
    monkeypatch.setenv("STUB_TRACE", str(path))
    monkeypatch.setenv("TEST_EP_TRACE_FILE", str(path))
    return lambda: path.read_text(encoding="utf-8").splitlines()


def every_option(plugin):
    def sample(option):
        if option.type == "list":
            return list(option.choices[:1] or ["Mul"])
        if option.type in ("int", "size"):
            return {"size": 2**22, "int": min(1, option.maximum)}[option.type]
        if option.type == "any":
            return "x:1x2"
        return option.default == "false" if option.type == "bool" else (option.choices or ["/a/b"])[-1]

    options = {option.name: sample(option) for option in plugin.orchestra_describe_provider().options}
    return Settings(options=options | {"device_id": 0})


def python(interpreter, script, *arguments):
    command = [interpreter, "-c", script, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def test_runtimes_parser_takes_every_tensorrt_option(gpu_python):
    settings = every_option(orchestra_tensorrt)
    options = orchestra_tensorrt.orchestra_translate_options(settings, ModelInfo(), Host()).chain[0].options
    options = {**options, "user_compute_stream": "1234"}
    assert len(options) == 43
    # It parses before it loads a library, so this failure means that the options were taken.
    assert "Failed to add provider" in python(gpu_python, PARSE, json.dumps(options))
    assert "Invalid TensorRT EP option" in python(gpu_python, PARSE, json.dumps(options | {"trt_x": "1"}))


def test_cuda_provider_reads_back_every_option(gpu_python, trace, project):
    options = (
        orchestra_cuda.orchestra_translate_options(every_option(orchestra_cuda), Host()).chain[0].options
    )
    held = json.loads(
        python(gpu_python, READ_BACK, json.dumps(options), project.folder / project.model(SQUARE))
    )
    assert {name: held[name] for name in options} == {
        name: {"True": "1", "False": "0"}.get(text, text) for name, text in options.items()
    }


@pytest.mark.parametrize("memory", ["pinned", "device"])
@pytest.mark.parametrize("provider", NAMES)
def test_square_is_right_on_a_stream_that_outlives_the_session(
    project, gpu_python, test_provider_library, trace, provider, memory
):
    keys = {"python": str(gpu_python), "library": str(test_provider_library), "memory": memory}
    session = project.run(SQUARE, provider=provider, inputs=VALUES, options=STREAM, **keys).expect(0).session
    assert session["verify"]["verdict"] == "pass"
    assert session["nodes"] == {NAMES[provider]: 1}
    assert (session["tensors"]["y"]["shape"], session["tensors"]["y"]["memory"]) == ([3, 2], memory)
    (entry,) = session["chain"]
    stream, events = entry["options"]["user_compute_stream"], trace()
    assert events.count(f"compute {memory} {memory} {memory}") >= 20
    assert events.count(f"cuStreamSynchronize {stream}") >= 20
    life = [f"cuStreamCreate {stream}", "session_create", "session_release", f"cuStreamDestroy {stream}"]
    assert [event for event in events if event in life] == life


@pytest.mark.parametrize(("switches", "status"), [({}, 0), ({"stale": "1"}, 1)])
def test_a_captured_graph_is_checked_on_other_inputs_in_its_one_set_of_buffers(
    project, gpu_python, test_provider_library, trace, switches, status
):
    keys = {"python": str(gpu_python), "library": str(test_provider_library), "memory": "device"}
    options = {"options": {"enable_cuda_graph": True}, "raw_options": switches}
    session = project.run(SQUARE, provider="cuda", **options, **keys).expect(status).session
    assert session["verify"]["verdict"] == ("fail" if switches else "pass")


def test_dynamic_output_stays_on_the_device(project, gpu_python, test_provider_library, trace):
    graph = """(float[N,2] x) => (float[M,2] y) {
        keep = Constant<value = bool[3] {1, 0, 1}>()
        rows = Compress<axis = 0>(x, keep)
        y = Mul(rows, rows)
    }"""
    keys = {"python": str(gpu_python), "library": str(test_provider_library), "memory": "device"}
    keys["cpu_nodes"] = "allow"
    session = project.run(graph, provider="tensorrt", inputs=VALUES, options=STREAM, **keys).expect(0).session
    y = session["tensors"]["y"]
    assert (y["shape"], y["memory"], y["preallocated"]) == ([2, 2], "device", False)
    assert session["verify"]["verdict"] == "pass"


@pytest.mark.parametrize("memory", ["pinned", "device"])
def test_built_in_cuda_takes_the_stream_and_the_buffers(project, gpu_python, trace, memory):
    keys = {"python": str(gpu_python), "memory": memory, "options": STREAM, "verify": False}
    session = project.run(SQUARE, provider="cuda", inputs=VALUES, **keys).expect(0).session
    stream = session["chain"][0]["options"]["user_compute_stream"]
    assert session["tensors"]["y"]["memory"] == memory
    assert {f"cudaStreamSynchronize {stream}", f"cuStreamDestroy {stream}"} <= set(trace())
    assert any(event.startswith("cudaMallocHost") for event in trace()) == (memory == "pinned")


@pytest.mark.parametrize("memory", ["host", "pinned", "device"])
def test_no_request_waits_for_the_whole_device(project, gpu_python, trace, memory):
    keys = {"python": str(gpu_python), "memory": memory, "concurrency": 2, "verify": False}
    session = project.run(SQUARE, provider="cuda", **keys).expect(0).session
    names = [event.split()[0] for event in trace()]
    calls = Counter(names[names.index("cudaLaunchKernel") :])  # The provider itself waits once, as it starts.
    assert calls["cudaStreamSynchronize"] >= calls["cudaLaunchKernel"] >= 20
    assert calls["cudaDeviceSynchronize"] == calls["cuCtxSynchronize"] == 0
    assert session["copies_in_request"] == (memory != "device")
    if memory == "host":
        assert calls["cudaMemcpyAsync"] >= 2 * 20


@pytest.mark.parametrize("memory", ["host", "pinned", "device"])
def test_answers_arrive_through_built_in_cuda_whatever_their_type_and_size(
    project, gpu_python, trace, memory
):
    """These operators are copies, which the stand-in really makes."""
    graph = """(bfloat16[N,2] x, float[N,2] f, int64[1] shape) => (bfloat16[N,2] y, float[M] z) {
        y = Identity(x)
        z = Reshape(f, shape) }"""
    keys = {"python": str(gpu_python), "memory": memory, "inputs": {"shape": {"value": [-1]}}}
    session = project.run(graph, provider="cuda", dims={"N": [2, 3]}, **keys).expect(0).session
    assert (session["verify"]["verdict"], session["cpu_operators"]) == ("pass", {})
    assert (session["tensors"]["y"]["memory"], session["tensors"]["y"]["preallocated"]) == (memory, True)
    assert not session["tensors"]["z"]["preallocated"]


@pytest.mark.parametrize("memory", ["host", "device"])
def test_no_step_of_a_stream_waits_for_the_whole_device(project, gpu_python, trace, memory):
    graph = "(float[2] x, float[2] h) => (float[2] y, float[2] next) { y = Identity(h) next = Identity(x) }"
    keys = {"python": str(gpu_python), "memory": memory, "stream": {"steps": 4, "state": {"h": "next"}}}
    session = project.run(graph, provider="cuda", **keys).expect(0).session
    assert session["verify"]["verdict"] == "pass"
    assert trace().count("cudaDeviceSynchronize 0") <= 1  # The provider's own, as it starts.


def test_wheels_libraries_are_loaded_before_the_systems(gpu_python, trace, cuda_stubs, tmp_path):
    (wheel := tmp_path / "site/nvidia/cu13/lib").mkdir(parents=True)
    shutil.copy(cuda_stubs / "libcudnn.so.9", wheel)
    shutil.copy(cuda_stubs / "libcurand.so.10", wheel / "libnvrtc.so.13")
    paths = ROOT, ROOT / "plugins", sysconfig.get_path("purelib"), tmp_path / "site"
    loaded = python(gpu_python, LOADED, *paths)
    assert f"{wheel}/libcudnn.so.9" in loaded and f"{cuda_stubs}/libcudnn.so.9" not in loaded
    assert f"{wheel}/libnvrtc.so.13" in loaded


def test_each_lane_waits_for_the_device_when_the_runtime_does_not(project, gpu_python, trace):
    entries = {"disable_synchronize_execution_providers": "1"}
    keys = {"python": str(gpu_python), "run_config": entries, "concurrency": 2, "verify": False}
    project.run(SQUARE, provider="cuda", inputs=VALUES, **keys).expect(0)
    assert trace().count("cuCtxSynchronize 0") >= 20


def test_built_in_tensorrt_that_takes_no_node_fails_with_its_stream_read_back(project, gpu_python, trace):
    cache = {"trt_engine_cache_enable": True, "trt_engine_cache_path": "a/b/c"}
    options = STREAM | cache | {"trt_op_types_to_exclude": ["Mul"]}
    keys = {"python": str(gpu_python), "options": options, "dims": {"N": [1, 3]}, "verify": False}
    outcome = project.run(SQUARE, provider="tensorrt", **keys).expect(1)
    assert outcome.session["nodes"] == {NAMES["tensorrt"]: 0, NAMES["cuda"]: 1}
    assert len({entry["options"]["user_compute_stream"] for entry in outcome.session["chain"]}) == 1
    assert not outcome.said("stream_not_taken")
    assert (project.folder / "a/b/c").is_dir()


def test_gpu_memory_is_read_from_any_thread(gpu_python, trace):
    grown = python(gpu_python, MEMORY_USED, ROOT, ROOT / "plugins", sysconfig.get_path("purelib"))
    assert int(grown) == pytest.approx(2**20, rel=0.01)


def test_stream_without_cuda_bindings_is_refused(project, old_python, test_provider_library, trace):
    keys = {"python": str(old_python), "library": str(test_provider_library), "options": STREAM}
    assert "cuda-bindings" in project.run(SQUARE, provider="cuda", **keys).expect(2).said("missing_package")


@pytest.mark.parametrize(
    ("hidden", "said"),
    [("libcuda.so.1", "driver is not installed"), ("libnvinfer.so.10", "tensorrt-cu13==10.*")],
)
def test_absence_names_what_is_missing(project, gpu_python, cuda_stubs, tmp_path, monkeypatch, hidden, said):
    if ctypes.util.find_library(hidden.removeprefix("lib").partition(".")[0]):
        pytest.skip(f"this machine has a real {hidden}")
    for library in cuda_stubs.glob("*.so.*"):
        if library.name != hidden:
            (tmp_path / library.name).symlink_to(library)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert said in project.run(SQUARE, provider="tensorrt", python=str(gpu_python)).expect(2).said(ABSENT)
