from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import orchestra_tensorrt as tensorrt
from orchestra.plugin import ABSENT, ContextNode, Host, LogLine, ModelInfo, Settings, Tensor
from orchestra_tensorrt import profiles
from orchestra_tensorrt.options import PROFILES
from support import ROOT

NAME = "TensorrtExecutionProvider"
MIN, OPT, MAX = PROFILES
HOST = Host(facts={"GPU.0": "A100 (sm80)", "GPU.1": "T4 (sm75)", "tensorrt": "10.16.1"})
X = Tensor(name="x", role="input", dtype="float", shape=("N", 2))
MODEL = ModelInfo(inputs=(X,), feeds=({"x": (3, 2)},))
ROTATING = replace(MODEL, feeds=tuple({"x": (size, 2)} for size in (1, 4, 8)))
PROFILE = {MIN: {"x": [1, 2]}, OPT: "x:4x2", MAX: {"x": "8x2"}}


def validate(host=HOST, model=MODEL, **settings):
    return tensorrt.orchestra_validate(Settings(**settings), model, host)


def errors(**arguments):
    return [finding for finding in validate(**arguments) if finding.severity == "error"]


def translate(model=MODEL, **settings):
    assert errors(model=model, **settings) == []
    return tensorrt.orchestra_translate_options(Settings(**settings), model, HOST)


def shapes(translation):
    return [translation.chain[0].options.get(option) for option in PROFILES]


def test_cuda_stands_behind_tensorrt_on_the_same_gpu():
    options = {"trt_fp16_enable": True, "trt_op_types_to_exclude": [], "cuda_use_tf32": False}
    translation = translate(device="GPU.1", options=options)
    assert [(entry.name, entry.options) for entry in translation.chain] == [
        (NAME, {"device_id": "1", "trt_fp16_enable": "True"}),
        ("CUDAExecutionProvider", {"device_id": "1", "use_tf32": "False"}),
    ]
    assert (translation.precision, translate().precision) == ("fp16", "tf32")


def test_profile_is_written_in_the_runtimes_form_and_bounds_the_inputs():
    translation = translate(options=PROFILE)
    assert shapes(translation) == ["x:1x2", "x:4x2", "x:8x2"]
    assert translation.input_shapes == {"x": ((1, 8), (2, 2))}
    assert not translation.compile.needs_request


def test_profile_is_derived_from_a_list_in_dims():
    assert shapes(translate(ROTATING, dims={"N": (1, 4, 8)})) == ["x:1x2", "x:4x2", "x:8x2"]
    plain = translate(ROTATING, dims={"N": (1, 4, 8)}, options={"derive_profiles": False})
    assert (plain.chain[0].options, plain.compile.needs_request) == ({"device_id": "0"}, True)


def test_fixed_dimension_needs_no_profile():
    translation = translate(dims={"N": (3,)}, fixed_dims={"N": 3})
    assert (shapes(translation), translation.compile.needs_request) == ([None] * 3, False)


def test_inner_tensor_may_have_a_profile_once_it_is_declared():
    options = dict.fromkeys(PROFILES, "x:3x2,inner:5")
    assert 'no input named "inner"' in errors(options=options)[0].message
    assert shapes(translate(options=options | {"inner_tensors": ["inner"]})) == ["x:3x2,inner:5"] * 3


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"options": {MAX: "x:8x2"}}, "drops a profile"),
        ({"options": PROFILE | {OPT: "x:9x2"}}, "out of order"),
        ({"options": PROFILE | {MAX: "x:8x3"}}, "fixed at 2"),
        ({"options": PROFILE | {MIN: "x:1"}}, "differ in rank"),
        ({"options": PROFILE | {MIN: "x:ax2"}}, "whole numbers"),
        ({"options": PROFILE | {MIN: "x:1x2,x:2x2"}}, "given twice"),
        ({"options": PROFILE | {MIN: "input:0:1x2"}}, "no colon"),
        ({"options": PROFILE, "dims": {"N": (16,)}}, "dims.N asks for 16"),
        ({"options": PROFILE, "model": replace(MODEL, inputs=(X, replace(X, name="z")))}, '"z" is missing'),
        ({"options": {"trt_int8_enable": True}}, "needs scales"),
        ({"options": {"trt_int8_calibration_table_name": "t"}}, "without trt_int8_enable"),
        ({"options": {"trt_int8_enable": True, "trt_int8_calibration_table_name": "t"}}, "no file at"),
        ({"options": {"trt_dla_enable": True}}, "without trt_fp16_enable"),
        ({"options": {"trt_engine_cache_path": "engines"}}, "without trt_engine_cache_enable"),
        ({"options": {"trt_engine_decryption_enable": True}}, "needs a library"),
        ({"options": {"trt_bf16_enable": True}, "device": "GPU.1"}, "sm75"),
        ({"options": {"trt_cuda_graph_enable": True}}, "fixed addresses"),
        ({"options": {"trt_fp16_enable": True}, "host": Host(facts={"tensorrt": "11.4.0"})}, "TensorRT 11"),
        ({"raw_options": {"user_compute_stream": "1234"}}, "another process"),
        ({"raw_options": {"trt_fp16_enable": "True"}}, "cannot go unchecked"),
    ],
)
def test_what_the_runtime_would_pass_over_is_refused(settings, said):
    assert said in " ".join(finding.message for finding in errors(**settings))


@pytest.mark.parametrize(
    ("layers", "proved", "codes"),
    [(["Dla"], True, []), (["Dla", "Gpu"], False, []), ([], False, []), (["Gpu"], True, ["dla_unused"])],
)
def test_the_build_log_settles_whether_the_dla_has_the_model(layers, proved, codes):
    log = [LogLine(level="warning", text=f"[2026-01-01 INFO] [{kind}Layer] conv") for kind in layers]
    explanation = tensorrt.dla.explain(log)
    assert (not explanation.unproved, [finding.code for finding in explanation.findings]) == (proved, codes)


def test_dla_is_absent_on_a_pc():
    assert [f.code for f in errors(options={"trt_dla_enable": True, "trt_fp16_enable": True})] == [ABSENT]


def test_lanes_are_said_to_take_turns():
    assert "lanes_take_turns" in [finding.code for finding in validate(concurrency=2)]


def test_compiling_maps_the_context_entries_and_keeps_the_engine_with_the_model(tmp_path):
    target = str(tmp_path / "out" / "m_ctx.onnx")
    entries = {"ep.context_enable": "1", "ep.context_file_path": target, "ep.context_embed_mode": "0"}
    options = {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(tmp_path / "engines")}
    translation = translate(purpose="compile", session_config=entries, options=options)
    assert translation.compile.method == "session"
    assert translation.chain[0].options == {
        "device_id": "0",
        "trt_engine_cache_enable": "True",
        "trt_dump_ep_context_model": "True",
        "trt_ep_context_file_path": target,
        "trt_ep_context_embed_mode": "0",
    }


def test_compiled_model_is_not_given_a_profile_again():
    translation = translate(replace(MODEL, contexts=(ContextNode(source=NAME),)), options=PROFILE)
    assert shapes(translation) == [None] * 3
    assert translation.input_shapes == {"x": ((1, 8), (2, 2))}


def test_dumped_context_needs_its_cache_inside_its_folder(tmp_path):
    dump = {"trt_dump_ep_context_model": True, "trt_ep_context_file_path": str(tmp_path / "ctx/m.onnx")}
    inside = translate(options=dump | {"trt_engine_cache_path": str(tmp_path / "ctx/a/b")})
    assert Path(inside.chain[0].options["trt_engine_cache_path"]) == Path("a/b")
    assert "outside" in errors(options=dump | {"trt_engine_cache_path": str(tmp_path)})[0].message


@given(
    st.dictionaries(
        st.from_regex(r"[a-z/._0-9]+", fullmatch=True),
        st.lists(st.integers(0, 10**6), min_size=1, max_size=5).map(tuple),
        min_size=1,
    )
)
def test_written_profile_reads_back(profile):
    assert profiles.parse(profiles.write(profile)) == profile


@given(st.text("xy:,01- ") | st.dictionaries(st.text("x:"), st.lists(st.integers() | st.booleans())))
def test_any_profile_is_judged_without_raising(value):
    assert {f.code for f in errors(options=dict.fromkeys(PROFILES, value))} <= {"bad_profile"}


@pytest.mark.parametrize("name", ["tensorrt", "cuda"])
def test_example_is_refused_on_the_stock_runtime(project, name):
    outcome = project.orchestra("run", ROOT / f"configs/{name}.toml", "--json").expect(2)
    assert "onnxruntime-gpu" in outcome.said(ABSENT) or "not published" in outcome.said(ABSENT)


def test_example_plans_without_the_hardware(project):
    outcome = project.orchestra("plan", ROOT / "configs/tensorrt.toml", "--assume-present", "--json").expect(
        0
    )
    first, second = outcome.session["chain"]
    assert first["options"]["trt_max_workspace_size"] == "2147483648"
    assert first["options"][MAX] == "input_ids:8x128,attention_mask:8x128"
    assert second == {"name": "CUDAExecutionProvider", "options": {"device_id": "0"}}


@pytest.mark.parametrize(
    ("model", "table", "name", "value", "severity"),
    [
        (MODEL, "raw_options", "trt_max_workspace_size", "2GB", "warning"),
        (MODEL, "options", "inner_tensors", ["hidden"], "error"),
        (
            replace(MODEL, operators={"MatMul": 1}),
            "options",
            "trt_op_types_to_exclude",
            ["Matmul"],
            "warning",
        ),
        (replace(MODEL, contexts=(ContextNode(source=NAME),)), "options", "trt_fp16_enable", True, "info"),
    ],
)
def test_option_that_would_not_do_what_it_says_is_named(model, table, name, value, severity):
    found = [(f.severity, f.key) for f in validate(model=model, **{table: {name: value}})]
    assert (severity, f"{table}.{name}") in found


def test_path_that_cannot_be_looked_at_is_refused_without_raising():
    [finding] = errors(options={"trt_extra_plugin_lib_paths": ["x" * 5000]})
    assert finding.code == "missing_file"
