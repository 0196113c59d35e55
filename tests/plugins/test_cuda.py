from dataclasses import replace

import onnx
import pytest

import orchestra_cuda as cuda
from orchestra.plugin import ABSENT, Host, ModelInfo, SessionFacts, Settings, Tensor
from orchestra_cuda import memory

NAME = "CUDAExecutionProvider"
HOST = Host(
    runtime_version="1.32.0",
    facts={"GPU.0": "A100 (sm80)", "GPU.1": "T4 (sm75)", "cuda-bindings": "13.0.0"},
)
X = Tensor(name="x", role="input", dtype="float", shape=("N", 2))
Y = Tensor(name="y", role="output", dtype="float", shape=("N", 2))
MODEL = ModelInfo(inputs=(X,), outputs=(Y,), feeds=({"x": (3, 2)},))
NO_WAIT = {"disable_synchronize_execution_providers": "1"}
GRAPH = {"options": {"enable_cuda_graph": True}, "memory": "device"}


def errors(host=HOST, model=MODEL, **settings):
    found = cuda.orchestra_validate(Settings(**settings), model, host)
    return [(finding.code, finding.key) for finding in found if finding.severity == "error"]


def translate(**settings):
    assert errors(**settings) == []
    return cuda.orchestra_translate_options(Settings(**settings), HOST)


def test_device_number_and_booleans_reach_the_provider():
    (entry,) = translate(device="GPU.1", options={"prefer_nhwc": True, "user_compute_stream": True}).chain
    assert (entry.name, entry.options) == (NAME, {"device_id": "1", "prefer_nhwc": "True"})


def test_precision_is_tf32_unless_it_is_off_or_the_gpu_lacks_it():
    assert translate().precision == "tf32"
    assert translate(options={"use_tf32": False}).precision == "fp32"
    assert translate(device="GPU.1").precision == "fp32"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"device": "GPU.x"}, ("unknown_device", "device")),
        ({"device": "GPU.2"}, (ABSENT, "device")),
        ({"device": "GPU.1", "options": {"device_id": 0}}, ("conflicting_options", "options.device_id")),
        ({"options": {"user_compute_stream": 1}}, ("address_option", "options.user_compute_stream")),
        ({"options": {"user_compute_stream": "0x7f"}}, ("address_option", "options.user_compute_stream")),
        (
            {"raw_options": {"user_compute_stream": "7"}},
            ("address_option", "raw_options.user_compute_stream"),
        ),
        (
            {"session_config": {"ep.cuda.gpu_external_alloc": "7"}},
            ("address_option", "session_config.ep.cuda.gpu_external_alloc"),
        ),
        ({"raw_options": {"use_tf32": "0"}}, ("unchecked_option", "raw_options.use_tf32")),
        (
            {"options": {"tunable_op_tuning_enable": True}},
            ("ignored_option", "options.tunable_op_tuning_enable"),
        ),
        (
            {"host": replace(HOST, runtime_version="1.23.2"), "memory": "pinned"},
            ("memory_unavailable", "memory"),
        ),
    ],
)
def test_mistake_is_refused_by_its_key(settings, expected):
    assert errors(**settings) == [expected]


@pytest.mark.parametrize("settings", [{"options": {"user_compute_stream": True}}, {"run_config": NO_WAIT}])
def test_stream_and_waiting_need_cuda_bindings(settings):
    bare = replace(HOST, facts={"GPU.0": "A100 (sm80)"})
    assert [code for code, _ in errors(bare, **settings)] == ["missing_package"]
    assert errors(replace(bare, assumed=True), **settings) == []


@pytest.mark.parametrize(
    "change",
    [
        {"memory": "host"},
        {"concurrency": 2},
        {"model": replace(MODEL, feeds=({"x": (1, 2)}, {"x": (2, 2)}))},
        {"model": replace(MODEL, operators={"Loop": 1})},
        {"model": replace(MODEL, outputs=(replace(Y, shape=("found", 2)),))},
    ],
)
def test_cuda_graph_needs_one_set_of_fixed_device_buffers(change):
    assert errors(**GRAPH) == []
    assert errors(**GRAPH | change) == [("cuda_graph", "options.enable_cuda_graph")]


@pytest.mark.parametrize(("held", "codes"), [("7", []), ("0", ["stream_not_taken"])])
def test_stream_must_read_back(held, codes):
    facts = SessionFacts(
        providers=(NAME,),
        options={NAME: {"user_compute_stream": held}},
        late_options={NAME: {"user_compute_stream": "7"}},
    )
    assert [finding.code for finding in cuda.orchestra_validate_session(facts)] == codes


def test_dynamic_output_is_bound_to_the_named_gpu_and_not_preallocated():
    allocation = cuda.orchestra_plan_allocation(Settings(device="GPU.1", memory="device"), (X, Y))
    y = allocation.outputs["y"]
    assert (y.memory, y.device_type, y.device_id, y.preallocate) == ("device", "cuda", 1, False)


def test_element_types_are_numbered_as_in_onnx():
    names = memory._ELEMENT_TYPES.split()
    for name, number in onnx.TensorProto.DataType.items():
        assert number >= len(names) or names[number] == name.lower()
