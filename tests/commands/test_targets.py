"""`orchestra targets`. The slow tests use Qualcomm's and NVIDIA's own compilers; tests/system has Intel's."""

import onnx
import pytest

from rig.fixtures import or_skip
from rig.lab import Lab
from rig.tensorrt_rtx import tensorrt_rtx_environment
from rig.zoo import zoo_model

SPLIT = """(float[1,4,8,8] x) => (float[1,4] y) {
    a = Relu(x) b = Tanh(a) [det] c = Det(b) d = Sigmoid(c) y = Tanh(d) }"""
MINILM = (
    "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx",
    "--dim",
    "batch_size=1",
    "--dim",
    "sequence_length=16",
)
IMAGE = ("--dim", "batch=1", "--dim", "height=64", "--dim", "width=64")
BOTH = ("--for", "qnn:SM8650,tensorrt-rtx:sm89")


@pytest.fixture
def compilers(qnn, monkeypatch):
    for name, value in or_skip(tensorrt_rtx_environment).items():
        monkeypatch.setenv(name, value)


def rows(outcome):
    return {case["id"]: (case["verdict"], case["sessions"].get("model")) for case in outcome.result["cases"]}


def test_an_unknown_chip_is_refused_with_the_known_ones(project):
    outcome = project.orchestra("targets", project.model(), "--for", "qnn:X1E80100", "--json").expect(2)
    assert "SC8380XP" in outcome.said("unknown_chip") and not outcome.result["cases"]


def test_a_compiler_that_is_not_here_is_no_pass(project):
    missing = f"library={project.folder / 'none.so'}"
    outcome = project.orchestra("targets", project.model(), "--for", "tensorrt-rtx:SM89", "--set", missing)
    assert outcome.status == 4
    assert "no compiler here" in outcome.stdout and "--lab" in outcome.stdout
    assert "No answer and no speed was checked" in outcome.stdout


@pytest.mark.parametrize(("name", "way"), [("dml", "onnxruntime-directml"), ("xnnpack", '"generic"')])
def test_a_provider_that_the_runtime_knows_gets_the_way_to_it(project, name, way):
    outcome = project.orchestra("plan", project.model(), "--provider", name).expect(2)
    assert way in outcome.stderr and "Did you mean" not in outcome.stderr


@pytest.mark.slow
@pytest.mark.parametrize("model", ["resnet18", "minilm"])
def test_real_models_compile_whole(project, compilers, model):
    source = MINILM if model == "minilm" else (or_skip(zoo_model, model), *IMAGE)
    outcome = project.orchestra("targets", *source, *BOTH, "--json").expect(0)
    assert len(rows(outcome)) == 2
    for _, session in rows(outcome).values():
        assert (session["work_share"], session["partitions"], session["left_on_cpu"]) == (1, 1, [])
        assert sum(session["nodes"].values()) > 40 and session["compile"]["size_bytes"] > 10e6


@pytest.mark.slow
def test_qualcomm_splits_a_model_that_nvidia_rejects_and_each_says_why(project, compilers):
    model = project.model(SPLIT)
    found = rows(project.orchestra("targets", model, *BOTH, "--json").expect(1))
    verdict, session = found["qnn:SM8650"]
    assert (verdict, session["partitions"], sum(session["nodes"].values())) == ("pass", 2, 5)
    (left,) = session["left_on_cpu"]
    assert left["node"] == "det" and "not supported by QNN" in left["reason"]
    verdict, session = found["tensorrt-rtx:sm89"]
    (rejected,) = session["left_on_cpu"]
    assert verdict == "fail" and "checkDet" in rejected["reason"]
    assert 'nv_op_types_to_exclude = ["Det"]' in rejected["remedy"]

    remedy = ("--set", 'options.nv_op_types_to_exclude=["Det"]')
    found = rows(project.orchestra("targets", model, *BOTH, *remedy, "--json").expect(0))
    assert found["tensorrt-rtx:sm89"][1]["partitions"] == 2
    cached = found["qnn:SM8650"][1]
    assert cached["compile"]["cached"] and cached["left_on_cpu"] == [left]


@pytest.mark.slow
def test_a_compilers_crash_costs_one_row(project, compilers):
    model = project.model("(float[1,8] x) => (int64[2,N] y) { a = Relu(x) y = NonZero(a) }")
    flags = ("--for", "tensorrt-rtx:sm89,qnn:57", "--set", 'cpu_nodes="allow"', "--json")
    found = rows(project.orchestra("targets", model, *flags).expect(3))
    assert [verdict for verdict, _ in found.values()] == ["crashed", "pass"]


@pytest.mark.slow
def test_engines_for_two_gpus_share_a_folder_and_are_sealed(project, compilers):
    model = project.model("(float[1,4] x) => (float[1,4] y) { y = Tanh(x) }")
    keys = {"model": model, "provider": "tensorrt-rtx"}
    config = project.config(
        sessions={sm: keys | {"options": {"nv_target_sm": sm}} for sm in ("sm86", "sm120")}
    )
    project.orchestra("compile", config, "--unchecked", "--out", "out").expect(0)
    assert len(list(project.folder.glob("out/*.engine"))) == 2
    (node,) = onnx.load(project.folder / "out/sm86_ctx.onnx").graph.node
    engine = project.folder / "out" / onnx.helper.get_node_attr_value(node, "ep_cache_context").decode()
    plan = ("plan", "out/sm86_ctx.onnx", "--provider", "tensorrt-rtx", "--json")
    project.orchestra(*plan).expect(0)
    engine.write_bytes(b"another")
    assert engine.name in project.orchestra(*plan).expect(2).said("context_altered")


@pytest.mark.slow
def test_a_lab_sends_each_target_to_a_machine_with_its_compiler(project, qnn, tmp_path):
    with Lab(tmp_path / "lab") as lab:
        lab.join("desk", environment=or_skip(tensorrt_rtx_environment))
        flags = ("--for", "qnn:SM8650,openvino:4000,tensorrt-rtx:sm89", "--lab", lab.folder, "--json")
        outcome = project.orchestra("targets", project.model(), "--dim", "N=1", *flags).expect(2)
    assert [verdict for verdict, _ in rows(outcome).values()] == ["pass", "refused", "pass"]
    assert "desk has no openvino compiler" in outcome.said("absent")
