import json
from pathlib import Path

import onnx
import pytest

from orchestra._base.findings import FindingsError
from orchestra._graph.model import read_model
from orchestra._models.contexts import check_context, write_seal
from orchestra.plugin import ChainEntry, Translation
from support import RELU, write_model

ON_A_GPU = Translation(chain=(ChainEntry(name="TensorrtExecutionProvider"),))
MINILM = "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"


def scaled(factor):
    weights = ", ".join(str(factor * (row == column)) for row in range(4) for column in range(4))
    return f"(float[N,4] x) => (float[N,4] y) <float[4,4] w = {{{weights}}}> {{ y = MatMul(x, w) }}"


def compiled(project, *flags, **session):
    outcome = project.run(
        scaled(2), command="compile", flags=["--out", "out", *flags], provider="openvino", **session
    )
    outcome.expect(0)
    return "out/s_ctx.onnx"


def test_the_cpu_provider_compiles_nothing(project):
    outcome = project.run(command="compile", flags=["--out", "out"]).expect(2)
    assert "nothing was compiled" in outcome.said("nothing_compiled")
    assert not (project.folder / "out").exists()


def test_an_existing_target_is_refused_before_compiling(project):
    (project.folder / "s_ctx.onnx").write_text("mine")
    outcome = project.run(command="compile", flags=["--out", "."]).expect(2)
    assert "s_ctx.onnx already exists" in outcome.said("out_exists")
    assert (project.folder / "s_ctx.onnx").read_text() == "mine"


def test_a_context_for_another_provider_is_refused_by_name(project):
    node = 'com.microsoft.EPContext <source="QNN", ep_cache_context="z"> (x)'
    graph = f"(float[4] x) => (float[4] y) {{ y = {node} }}"
    assert "compiled for QNN" in project.run(graph).expect(2).said("context_for_another")


@pytest.mark.slow
@pytest.mark.usefixtures("openvino")
class TestOpenVino:
    def test_minilm_compiles_verifies_and_is_then_found_in_the_cache(self, project):
        first, second = (project.run(model=MINILM, provider="openvino", compile=True).expect(0) for _ in "12")
        assert [run.session["compile"]["cached"] for run in (first, second)] == [False, True]
        assert second.session["verify"]["verdict"] == "pass"
        assert second.session["compile"]["warm_load_s"] == second.session["load_s"]

    def test_changing_one_weight_recompiles(self, project):
        for factor in (2, 3):
            session = project.run(scaled(factor), provider="openvino", compile=True).expect(0).session
            assert (session["compile"]["cached"], session["verify"]["verdict"]) == (False, "pass")

    def test_two_runs_at_once_compile_once(self, project):
        config = project.config(
            run={"requests": 5},
            sessions={"s": {"model": project.model(scaled(2)), "provider": "openvino", "compile": True}},
        )
        runs = [project.start("run", config, "--json") for _ in "12"]
        sessions = [json.loads(run.communicate()[0])["cases"][0]["sessions"]["s"] for run in runs]
        assert sorted(session["compile"]["cached"] for session in sessions) == [False, True]

    def test_a_damaged_cache_entry_is_compiled_again(self, project):
        path = project.run(scaled(2), provider="openvino", compile=True).expect(0).session["compile"]["path"]
        next(Path(path).parent.glob("*.bin")).write_bytes(b"junk")
        outcome = project.run(scaled(2), provider="openvino", compile=True).expect(0)
        assert "compiled again" in outcome.said("cache_damaged")

    @pytest.mark.parametrize(("flags", "files"), [([], 2), (["--embed"], 1)])
    def test_a_dynamic_context_runs_at_several_shapes(self, project, flags, files):
        model = compiled(project, *flags)
        assert len(list((project.folder / "out").iterdir())) == files
        session = project.run(model=model, provider="openvino", dims={"N": [1, 8, 64]}).expect(4).session
        assert [shape["tensors"]["y"]["shape"] for shape in session["by_shape"]] == [[1, 4], [8, 4], [64, 4]]
        assert session["verify"]["verdict"] == "inconclusive"

    def test_a_context_keeps_the_shape_that_it_was_compiled_for_and_cannot_be_reshaped(self, project):
        options = {"reshape_input": "x[5,4]"}
        model = compiled(project, options=options)
        session = project.run(model=model, provider="openvino", verify=False).expect(0).session
        assert session["tensors"]["y"]["shape"] == [5, 4]
        assert (
            "reshape_input" in project.run(model=model, provider="openvino", options=options).expect(2).stderr
        )

    def test_a_model_whose_outputs_cannot_be_checked_is_not_written(self, project):
        model = project.model("(float[4] x) => (float[4] y) { a = Abs(x) n = Neg(a) y = Log(n) }")
        done = project.orchestra("compile", model, "--provider", "openvino", "--out", "out", "--json")
        assert "NaN" in done.expect(4).said("verify_inconclusive")
        assert not list(project.folder.glob("out/*"))

    def test_an_altered_or_missing_binary_is_refused_by_name(self, project):
        model = compiled(project)
        binary = next((project.folder / "out").glob("*.bin"))
        binary.write_bytes(binary.read_bytes()[:-1] + b"\x01")
        assert binary.name in project.run(model=model, provider="openvino").expect(2).said("context_altered")
        binary.unlink()
        assert binary.name in project.run(model=model, provider="openvino").expect(2).stderr

    def test_a_model_that_the_provider_takes_nothing_of_is_an_error(self, project):
        graph = "(float[4] x) => (float[4] y) { y = ai.onnx.ml.Binarizer(x) }"
        outcome = project.run(graph, command="compile", flags=["--out", "out"], provider="openvino").expect(1)
        assert "nothing was compiled" in outcome.said("nothing_compiled")

    def test_external_weights_are_part_of_the_key(self, project):
        for factor in (2, 3):
            model = onnx.load(project.folder / project.model(scaled(factor)))
            weights = onnx.numpy_helper.to_array(model.graph.initializer[0])
            model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weights, "w"))
            (project.folder / "w.data").unlink(missing_ok=True)
            onnx.save(
                model,
                project.folder / "e.onnx",
                save_as_external_data=True,
                location="w.data",
                size_threshold=0,
            )
            session = project.run(model="e.onnx", provider="openvino", compile=True).expect(0).session
            assert not session["compile"]["cached"]


def test_a_context_that_names_no_source_is_left_to_the_provider(tmp_path):
    graph = '(float[4] x) => (float[4] y) { y = com.microsoft.EPContext <ep_cache_context="z"> (x) }'
    findings = check_context(read_model(write_model(tmp_path / "m.onnx", graph)), ON_A_GPU)
    assert [finding.code for finding in findings] == ["context_unsealed"]


def test_a_compiled_piece_of_a_model_is_refused(tmp_path):
    graph = '(float[4] x) => (float[4] inner) { inner = com.microsoft.EPContext <ep_cache_context="z"> (x) }'
    original = read_model(write_model(tmp_path / "m.onnx", RELU)).info
    with pytest.raises(FindingsError, match=r"only a piece of the model: it has \(x\) -> \(inner\)"):
        write_seal(write_model(tmp_path / "piece.onnx", graph), original, ON_A_GPU, "fp32")
