"""Qualcomm's own compiler and simulator."""

import json

import numpy as np
import onnx
import pytest

import rig
from support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("qnn")]

NAME = "QNNExecutionProvider"
SIMULATOR = {"provider": "qnn", "device": "SIMULATOR", "options": {"soc_model": "SM8650"}}
MINILM = "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
SPLIT = """(float[1,3,8,8] x) => (float[1,3,8,8] y) {
    a = Relu(x) b = Sigmoid(a) [wave] c = Erf(b) d = Add(c, a) e = Erf(d) y = Tanh(e) }"""
CONVOLUTIONS = """(float[1,3,16,16] x) => (float[1,4,12,12] y) {
    a = Conv(x, v) b = Relu(a) y = Conv(b, w) }"""


@pytest.fixture
def qdq(project):
    from onnxruntime import quantization

    random, path = np.random.default_rng(0), project.folder / project.model(CONVOLUTIONS, "float.onnx")
    model = onnx.load(path)
    for name, shape in {"v": (8, 3, 3, 3), "w": (4, 8, 3, 3)}.items():
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(random.normal(0, 0.2, shape).astype("f"), name)
        )
    onnx.save(model, path)
    images = iter([{"x": random.uniform(-1, 1, (1, 3, 16, 16)).astype("f")} for _ in range(8)])

    class Images(quantization.CalibrationDataReader):
        def get_next(self):
            return next(images, None)

    unsigned = quantization.QuantType.QUInt8
    target = project.folder / "qdq.onnx"
    quantization.quantize_static(path, target, Images(), activation_type=unsigned, weight_type=unsigned)
    return target.name


def test_quantised_convolutions_verify_and_no_timing_decides_anything(project, qdq):
    outcome = project.run(model=qdq, run={"requests": 3}, require=["max < 1h", "errors == 0"], **SIMULATOR)
    session = outcome.session
    assert (outcome.result["verdict"], session["verify"]["verdict"]) == ("inconclusive", "pass")
    assert [threshold["verdict"] for threshold in session["thresholds"]] == ["inconclusive", "pass"]
    assert session["simulated"] and session["partitions"] == 1 and 0.98 < session["work_share"] < 1
    assert "offload_graph_io_quantization = false" in outcome.said("cpu_nodes")
    assert not outcome.said("runtime_warning")
    for kind in ("markdown", "html", "junit", "csv"):
        report = project.orchestra("report", outcome.result["folder"], "--format", kind).stdout
        assert "simulated" in report


def test_a_context_compiles_reloads_and_verifies(project, qdq):
    keys = SIMULATOR | {"options": {"soc_model": 60, "offload_graph_io_quantization": False}}
    project.run(model=qdq, command="compile", flags=("--out", "out"), cpu_nodes="forbid", **keys).expect(0)
    compiled = keys | {"model": "out/s_ctx.onnx", "verify": {"against": "original", "samples": 1}}
    config = project.config(sessions={"compiled": compiled, "original": keys | {"model": qdq}})
    session = project.orchestra("verify", config, "--json").expect(0).case["sessions"]["compiled"]
    assert (session["verify"]["verdict"], session["nodes"], session["work_share"]) == ("pass", {NAME: 1}, 1)


def test_chips_that_are_not_here_are_compiled_for_and_called_unchecked(project, qdq):
    keys = {"model": qdq, "provider": "qnn", "device": "NPU", "options": {"soc_model": "60,88"}}
    outcome = project.run(command="compile", flags=("--out", "out", "--unchecked"), **keys).expect(0)
    assert "has not been loaded" in outcome.said("unchecked")
    assert (outcome.session["verify"]["verdict"], outcome.session["load_s"]) == ("skipped", None)
    assert outcome.session["work_share"] > 0.98
    assert "EPContext" in {node.op_type for node in onnx.load(project.folder / "out/s_ctx.onnx").graph.node}


def test_a_split_model_shows_its_partitions_and_qualcomms_reasons(project):
    outcome = project.run(SPLIT, command="verify", **SIMULATOR).expect(0)
    session = outcome.session
    assert (session["partitions"], session["work_share"]) == (3, pytest.approx(4 / 6))
    reason = "Operators of type `Erf` are not supported by QNN EP"
    assert [(left["node"], left["reason"]) for left in session["left_on_cpu"]] == [
        ("wave", reason),
        ("", reason),
    ]
    order = [list(turn["operators"]) for turn in session["running_order"]]
    assert order == [["Relu", "Sigmoid"], ["Erf"], ["Add"], ["Erf"], ["Tanh"]]
    assert f"Erf x2: {reason}" in outcome.said("cpu_nodes")
    page = project.orchestra("report", outcome.result["folder"], "--format", "html").stdout
    assert "partitions in running order" in page and 'title="2. 1 node, 17%: Erf"' in page
    log = (project.folder / outcome.result["folder"] / "log.jsonl").read_text(encoding="utf-8")
    assert "debug" not in {json.loads(line)["level"] for line in log.splitlines()}


def test_an_unknown_chip_fails_with_qualcomms_own_error(project):
    outcome = project.run(SPLIT, **SIMULATOR | {"options": {"soc_model": 9999}}).expect(1)
    assert "It logged: QNN SetupBackend failed" in outcome.said("no_nodes")


def test_minilm_verifies_in_fp16(project):
    keys = {"model": MINILM, "dims": {"batch_size": 1, "sequence_length": 16}, "verify": {"samples": 1}}
    session = project.run(command="verify", **keys, **SIMULATOR).expect(0).session
    assert (session["verify"]["verdict"], session["verify"]["precision"]) == ("pass", "fp16")
    assert (session["work_share"], session["partitions"], session["left_on_cpu"]) == (1, 1, [])


def test_minilm_with_a_dynamic_length_fails_and_says_what_to_fix(project):
    outcome = project.run(model=MINILM, command="verify", dims={"batch_size": 1}, **SIMULATOR).expect(1)
    assert outcome.session["work_share"] < 0.01
    assert "Fix sequence_length to one size" in outcome.said("cpu_nodes") + outcome.said("no_nodes")


def test_the_example_checks_a_model_with_no_snapdragon(project):
    session = project.orchestra("verify", ROOT / "configs/qnn.toml", "--json").expect(0).session
    assert (session["device"], session["stand_in"], session["verify"]["verdict"]) == (
        "SIMULATOR",
        True,
        "pass",
    )


def test_generic_registers_the_library_under_its_own_name_and_knows_the_simulator(project):
    keys = {"provider": "generic", "library": str(rig.qnn_library()), "raw_options": {"backend_type": "htp"}}
    graph = "(float[1,4] x) => (float[1,4] y) { y = Relu(x) }"
    session = project.run(graph, command="compile", flags=("--out", "out"), **keys).expect(0).session
    assert (session["nodes"], session["simulated"]) == ({NAME: 1}, True)
