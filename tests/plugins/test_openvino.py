import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import orchestra_openvino as openvino
from orchestra.plugin import ABSENT, ContextNode, Device, Host, ModelInfo, Settings, Tensor
from orchestra_openvino import installation, reshape

NAME = "OpenVINOExecutionProvider"
MODEL = ModelInfo(
    inputs=(
        Tensor(name="x", role="input", dtype="float", shape=("N", 4)),
        Tensor(name="mask", role="input", dtype="float", shape=("N",)),
        Tensor(name="scale", role="input", dtype="float", shape=()),
    )
)
COMPILED = replace(MODEL, contexts=(ContextNode(source=NAME),))


def plugin_host(*names, capabilities="FP32 INT8", vendor="Intel"):
    listed = [
        Device(
            provider=provider,
            type=name[:3],
            metadata={"ov_device": name, "OPTIMIZATION_CAPABILITIES": capabilities},
            memory=("pinned",),
        )
        for provider in (NAME, f"{NAME}.AUTO")
        for name in names
    ]
    cpu = Device(provider="CPUExecutionProvider", type="CPU", vendor=vendor)
    return Host(devices=(cpu, *listed), facts={"flavour": "plugin"})


def built_in_host(*names):
    return Host(providers=(NAME,), facts={"flavour": "built-in", "devices": ",".join(names)})


PLUGIN = plugin_host("CPU", "GPU.0", "GPU.1", "NPU")
BUILT_IN = built_in_host("CPU", "GPU.0", "GPU.1", "NPU")
BF16 = plugin_host("CPU", capabilities="BF16 FP32")
PERFORMANCE = {"load_config": {"CPU": {"EXECUTION_MODE_HINT": "PERFORMANCE"}}}


def validate(host, model=MODEL, **settings):
    return openvino.orchestra_validate(Settings(**settings), model, host)


def translate(host, **settings):
    assert [finding for finding in validate(host, **settings) if finding.severity == "error"] == []
    return openvino.orchestra_translate_options(Settings(**settings), MODEL, host)


def load_config(host, **settings):
    return json.loads(translate(host, **settings).chain[0].options["load_config"])


def test_one_config_reaches_each_flavour_in_its_own_words():
    settings = {"threads": 2, "options": {"precision": "FP32", "num_streams": 3, "cache_dir": "/c"}}
    assert load_config(PLUGIN, **settings) == {
        "CPU": {
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": "2",
            "NUM_STREAMS": "3",
            "CACHE_DIR": "/c",
        }
    }
    assert translate(BUILT_IN, **settings).chain[0].options == {
        "device_type": "CPU",
        "precision": "FP32",
        "num_of_threads": "2",
        "num_streams": "3",
        "cache_dir": "/c",
    }


@pytest.mark.parametrize(("device", "chosen"), [("GPU", "GPU.0"), ("GPU.1", "GPU.1"), ("AUTO:npu", "NPU")])
def test_plugin_flavour_picks_the_listed_device(device, chosen):
    (entry,) = translate(PLUGIN, device=device).chain
    assert (entry.devices[0].metadata["ov_device"], entry.devices[0].provider) == (chosen, entry.name)


def test_bare_auto_is_spelt_out_for_the_built_in():
    assert translate(BUILT_IN, device="AUTO").chain[0].options["device_type"] == "AUTO:GPU.0,GPU.1,CPU"


@pytest.mark.parametrize(
    ("host", "device", "advice"),
    [
        (plugin_host("CPU"), "NPU", "NPU driver"),
        (plugin_host("CPU", "GPU"), "GPU.1", "one of those"),
        (plugin_host(vendor="AMD"), "CPU", "onnxruntime-openvino"),
        (PLUGIN, "HETERO:GPU,CPU", "onnxruntime-openvino"),
        (built_in_host("CPU"), "GPU", "intel-opencl-icd"),
        (built_in_host("CPU"), "AUTO:NPU,CPU", "NPU driver"),
    ],
)
def test_absent_device_is_explained(host, device, advice):
    (finding,) = validate(host, device=device)
    assert finding.code == ABSENT
    assert advice in finding.hint


def test_platform_without_a_package_is_told_so(monkeypatch):
    monkeypatch.setattr(installation.importlib.util, "find_spec", lambda name: None)
    monkeypatch.setattr(installation.platform, "system", lambda: "Darwin")
    assert "not published for Darwin" in installation.find.__wrapped__().absent


def test_assumed_host_plans_for_the_plugin_flavour():
    config = load_config(Host(assumed=True), device="NPU", memory="pinned", options={"model_priority": "LOW"})
    assert config == {"NPU": {"MODEL_PRIORITY": "LOW"}}


@pytest.mark.parametrize(
    ("host", "settings", "key"),
    [
        (PLUGIN, {"device": "CPU.1"}, "device"),
        (BUILT_IN, {"device": "AUTO:GPU,GPU.0"}, "device"),
        (BUILT_IN, {"device": "AUTO:"}, "device"),
        (PLUGIN, {"device": "AUTO:CPU", "purpose": "compile"}, "device"),
        (BUILT_IN, {"purpose": "compile"}, "device"),
        (BUILT_IN, {"model": COMPILED}, "device"),
        (PLUGIN, {"model": COMPILED, "options": {"reshape_input": "x[5,4]"}}, "options.reshape_input"),
        (BUILT_IN, {"device": "NPU", "memory": "pinned"}, "memory"),
        (PLUGIN, {"memory": "device"}, "memory"),
        (Host(assumed=True), {"device": "AUTO", "memory": "pinned"}, "memory"),
        (PLUGIN, {"options": {"layout": "x[NC]"}}, "options.layout"),
        (BUILT_IN, {"options": {"hint_enable_gqa": True}}, "options.hint_enable_gqa"),
        (BUILT_IN, {"options": {"model_priority": "LOW"}}, "options.model_priority"),
        (BUILT_IN, {"options": {"precision": "FP16"}}, "options.precision"),
        (PLUGIN, {"options": {"precision": "BF16"}}, "options.precision"),
        (PLUGIN, {"device": "NPU", "options": {"precision": "FP32"}}, "options.precision"),
        (PLUGIN, {"threads": 1, "options": {"num_of_threads": 2}}, "options.num_of_threads"),
        (
            PLUGIN,
            {"threads": 1, "options": {"load_config": {"CPU": {"INFERENCE_NUM_THREADS": 2}}}},
            "threads",
        ),
        (PLUGIN, {"options": {"load_config": "missing.json"}}, "options.load_config"),
        (PLUGIN, {"options": {"load_config": "{oops"}}, "options.load_config"),
        (PLUGIN, {"options": {"load_config": {"NUM_STREAMS": "2"}}}, "options.load_config"),
        (PLUGIN, {"options": {"load_config": {"CPU": {"NUM_STREAMS": [2]}}}}, "options.load_config"),
        (PLUGIN, {"raw_options": {"device_type": "NPU"}}, "raw_options.device_type"),
        (PLUGIN, {"raw_options": {"num_streams": "2"}}, "raw_options.num_streams"),
        (BUILT_IN, {"raw_options": {"reshape_input": "x[5,4]"}}, "raw_options.reshape_input"),
    ],
)
def test_what_cannot_work_is_refused_with_a_way_forward(host, settings, key):
    (finding,) = validate(host, **settings)
    assert (finding.severity, finding.key) == ("error", key)
    assert finding.code != ABSENT
    assert finding.hint


@pytest.mark.parametrize("host", [PLUGIN, BUILT_IN])
def test_load_config_is_a_table_json_or_a_file(host, tmp_path):
    table = {"CPU": {"ENABLE_CPU_PINNING": False}}
    (tmp_path / "ov.json").write_text(json.dumps(table), encoding="utf-16")
    for value in (table, json.dumps(table), "ov.json"):
        assert load_config(host, base_dir=str(tmp_path), options={"load_config": value}) == table


def test_properties_for_another_device_are_warned_of():
    (finding,) = validate(PLUGIN, options={"load_config": {"NPU": {"NPU_TURBO": "YES"}}})
    assert (finding.severity, finding.key) == ("warning", "options.load_config")


@pytest.mark.parametrize(
    ("host", "device", "options", "expected"),
    [
        (PLUGIN, "CPU", {}, "fp32"),
        (PLUGIN, "NPU", {"precision": "ACCURACY"}, "fp16"),
        (PLUGIN, "GPU", {}, "fp16"),
        (PLUGIN, "GPU", {"load_config": {"GPU": {"INFERENCE_PRECISION_HINT": "f32"}}}, "fp32"),
        (BUILT_IN, "AUTO:CPU,GPU", {}, "fp16"),
        (BF16, "CPU", {}, "fp32"),
        (BF16, "AUTO", {}, "fp32"),
        (BF16, "CPU", {"precision": "BF16"}, "bf16"),
        (BF16, "CPU", PERFORMANCE, "bf16"),
        (BF16, "CPU", {"precision": "ACCURACY"}, "fp32"),
    ],
)
def test_precision_is_what_the_device_computes_in(host, device, options, expected):
    assert translate(host, device=device, options=options).precision == expected


def test_a_cpu_with_bf16_is_asked_for_fp32_and_says_so():
    assert load_config(BF16) == {"CPU": {"INFERENCE_PRECISION_HINT": "f32"}}
    assert [finding.code for finding in validate(BF16)] == ["default_precision"]
    assert validate(BF16, options={"precision": "FP32"}) == []


def test_bf16_that_follows_from_the_execution_mode_is_announced():
    assert [finding.code for finding in validate(BF16, options=PERFORMANCE)] == ["reduced_precision"]


@pytest.mark.parametrize("value", [" x [ 1 .. 8 , 4 ] , scale[]", {"x": ["1..8", 4], "scale": []}])
def test_reshape_gives_the_input_shapes(value):
    translation = translate(PLUGIN, options={"reshape_input": value}, dims={"N": (1, 8)})
    assert translation.input_shapes == {"x": ((1, 8), (4, 4)), "scale": ()}
    assert translation.chain[0].options == {"reshape_input": "x[1..8,4]"}


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("x[-1,4]", "neither a size"),
        ("x[..8,4]", "neither a size"),
        ("x[8..2,4]", "backwards"),
        ("x[5,4];mask[5]", "commas"),
        ("x[5,4],x[5,4]", "twice"),
        ("x[]", "has 2 dimensions"),
        ("x[5,3]", "fixed at 4"),
        ("masks[5]", 'Did you mean "mask"'),
        ("x[1..4,4]", "dims.N asks for 5"),
        ("x[5,4],mask[6]", "elsewhere"),
        (5, "text or a table"),
    ],
)
def test_bad_reshape_is_refused(value, words):
    finding = validate(PLUGIN, options={"reshape_input": value}, dims={"N": (5,)})[-1]
    assert words in finding.message + finding.hint


BOUNDS = st.tuples(st.integers(0, 10**9), st.integers(0, 10**9)).map(lambda pair: tuple(sorted(pair)))
NAMES = st.text("ab0:/.- é", min_size=1).map(str.strip).filter(bool)


@given(st.dictionaries(NAMES, st.lists(BOUNDS, min_size=1).map(tuple), min_size=1))
def test_written_shapes_parse_back(shapes):
    assert reshape.parse(reshape.write(shapes)) == shapes


@given(st.text("x[],.45- ;"))
def test_any_reshape_text_is_understood_or_refused(text):
    options = {"reshape_input": text}
    assert validate(PLUGIN, options=options) or translate(PLUGIN, options=options).input_shapes


@pytest.mark.parametrize(("host", "memory"), [(PLUGIN, "pinned"), (BUILT_IN, "host")])
def test_pinned_memory_is_planned_where_the_flavour_has_it(host, memory):
    tensors = (Tensor(name="y", role="output", dtype="float", shape=(5, 4)),)
    allocation = openvino.orchestra_plan_allocation(Settings(memory="pinned"), tensors, host)
    assert (allocation.outputs["y"].memory, allocation.outputs["y"].preallocate) == (memory, True)


def test_an_old_runtime_is_named_as_the_cause():
    (finding,) = validate(replace(plugin_host("CPU"), runtime_version="1.26.0"), device="NPU")
    assert "only from 1.28 on, and this is 1.26.0" in finding.hint
    (finding,) = validate(replace(plugin_host("CPU"), runtime_version="1.23.0"), memory="pinned")
    assert "ONNX Runtime 1.23.0 cannot" in finding.message


def test_an_option_that_the_provider_overwrites_gets_a_warning():
    (finding,) = validate(BUILT_IN, options={"disable_dynamic_shapes": True})
    assert (finding.code, finding.severity) == ("ignored_option", "warning")


def test_a_cache_gets_a_note_once_it_holds_files(tmp_path):
    assert validate(PLUGIN, options={"cache_dir": str(tmp_path)}) == []
    (tmp_path / "1.blob").touch()
    assert [finding.code for finding in validate(PLUGIN, options={"cache_dir": str(tmp_path)})] == [
        "cache_in_use"
    ]
