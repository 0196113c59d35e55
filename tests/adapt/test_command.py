import runpy
import shutil

import numpy as np
import onnx
import pytest
import tomllib

import orchestra
from rig import labelled

RANDOM = np.random.default_rng(0)


@pytest.fixture
def embedder(project):
    """A model with a free batch, and 60 samples for it."""
    graph = "(float[N,32] x) => (float[N,16] embedding) { a = MatMul(x, w) embedding = Tanh(a) }"
    path = project.folder / project.model(graph, opset=13)
    model = onnx.load(path)
    weight = RANDOM.normal(0, 0.2, (32, 16)).astype("f")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, path)
    np.save(project.folder / "x.npy", RANDOM.normal(size=(60, 32)).astype("f"))
    return path


def adapt(project, *arguments):
    return project.orchestra("adapt", "model.onnx", "--out", "out", "--json", *arguments)


def test_the_folder_has_a_conversion_that_unseen_samples_have_proved(project, embedder):
    before = embedder.read_bytes()
    done = adapt(project, "--data", "x.npy").expect(0)
    adaptation, out = done.result["adaptation"], project.folder / "out"
    assert (adaptation["chosen"], adaptation["recipes"][0]["work_share"]) == ("8 bits", 1)
    assert (adaptation["calibrating"], adaptation["choosing"], adaptation["judging"]) == (12, 18, 30)
    assert done.session["accuracy"]["samples"] == 30
    assert embedder.read_bytes() == before
    assert "8 bits" in (out / "report.md").read_text(encoding="utf-8")
    assert orchestra.read_result(done.result["folder"]).adaptation.chosen == "8 bits"
    assert "already exists" in adapt(project, "--data", "x.npy").expect(2).said("out_exists")

    moved = out.rename(project.folder / "moved")
    again = project.orchestra("verify", moved / "orchestra.toml", "--json").expect(0)
    assert again.session["accuracy"]["metrics"] == done.session["accuracy"]["metrics"]
    (session,) = runpy.run_path(str(moved / "best.py"))["sessions"].values()
    assert session.run(None, {"x": np.zeros((1, 32), "f")})[0].shape == (1, 16)


@pytest.mark.slow
def test_when_no_recipe_meets_the_limit_nothing_is_written(project, embedder):
    done = adapt(project, "--data", "x.npy", "--max-drop", "0%").expect(1)
    assert "the best, fp16, loses" in done.said("no_recipe")
    assert len(done.result["adaptation"]["recipes"]) == 6
    assert not (project.folder / "out").exists()


@pytest.mark.slow
def test_a_recipe_that_the_target_gets_wrong_gives_way_to_the_next(project, faulty):
    model = project.model("(float[1,32] x) => (float[1,32] embedding) { embedding = Mul(x, x) }", opset=17)
    np.save(project.folder / "x.npy", RANDOM.normal(size=(30, 32)).astype("f"))
    session = {"model": model, "data": "x.npy", "cpu_nodes": "allow", "optimization": "none"}
    config = project.config(sessions={"s": session | faulty(corrupt_after=0)})
    done = project.orchestra("adapt", config, "--out", "out", "--json").expect(1)
    first, second, *_ = done.result["adaptation"]["recipes"]
    assert first["problem"].startswith("fails on the target")
    assert second["problem"].startswith("fails on the target")
    assert not (project.folder / "out").exists()


@pytest.mark.slow
def test_too_few_samples_give_the_model_and_no_proof(project):
    photos = shutil.copytree(labelled.clothes(40), project.folder / "photos")
    arguments = ("--data", photos, "--max-drop", "2%", "--out", "out", "--json")
    done = project.orchestra("adapt", labelled.clothes_model(), *arguments).expect(4)
    assert "samples" in done.session["thresholds"][0]["message"]
    written = {file.name for file in (project.folder / "out").iterdir()}
    assert {"model.onnx", "config.json", "preprocessor_config.json", "best.py"} <= written

    assert "the 20 samples left" in done.said("few_left_to_judge")
    shutil.copytree(labelled.clothes(1000), photos, dirs_exist_ok=True)
    proved = project.orchestra("verify", project.folder / "out" / "orchestra.toml", "--json").expect(0)
    assert proved.session["accuracy"]["samples"] == 980


@pytest.mark.slow
def test_without_data_the_model_is_only_rewritten_for_its_target(project, embedder, qnn):
    done = adapt(project, "--provider", "qnn", "--device", "SIMULATOR", "--dim", "N=2").expect(0)
    assert "nothing was quantised" in done.said("only_rewritten")
    graph = onnx.load(project.folder / "out" / "model.onnx").graph
    assert [dim.dim_value for dim in graph.input[0].type.tensor_type.shape.dim] == [2, 32]
    assert [node.op_type for node in graph.node] == ["MatMul", "Tanh"]
    config = tomllib.loads((project.folder / "out" / "orchestra.toml").read_text(encoding="utf-8"))
    assert config["sessions"]["model"]["device"] == "SIMULATOR"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--data", "few.npy"), "3 of the 5 samples"),
        (("--data", "x.npy", "--set", "verify=false"), "cannot be used with adapt"),
        (("--data", "x.npy", "--provider", "vitisai"), "VitisAI"),
        (("--data", "x.npy", "--max-drop", "5"), "a percentage"),
        (("--max-drop", "5%"), "only with --data"),
    ],
)
def test_what_cannot_be_adapted_is_refused_and_leaves_nothing(project, embedder, arguments, words):
    np.save(project.folder / "few.npy", np.ones((3, 32), "f"))
    assert words in str(adapt(project, *arguments).expect(2).findings)
    assert not {"out", "orchestra-runs"} & {file.name for file in project.folder.iterdir()}


@pytest.mark.slow
def test_a_transformers_block_in_16_bits_is_all_on_qualcomms_npu(project, qnn):
    graph = """(float[N,16] x) => (float[N,16] embedding)
        <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
        a = MatMul(x, w) b = Div(a, root) c = Erf(b) d = Add(c, one) e = Mul(a, d) f = Mul(e, half)
        embedding = LayerNormalization(f, gain, bias) }"""
    model = onnx.load(project.folder / project.model(graph))
    weights = {"w": np.eye(16), "gain": RANDOM.uniform(0.5, 1, 16), "bias": RANDOM.normal(0, 0.1, 16)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a.astype("f"), n) for n, a in weights.items())
    onnx.save(model, project.folder / "model.onnx")
    np.save(project.folder / "x.npy", RANDOM.normal(size=(20, 16)).astype("f"))
    target = (
        "--provider",
        "qnn",
        "--device",
        "SIMULATOR",
        "--set",
        "options.offload_graph_io_quantization=false",
    )
    recipes = (
        adapt(project, "--data", "x.npy", "--max-drop", "0%", *target)
        .expect(1)
        .result["adaptation"]["recipes"]
    )
    assert [(each["work_share"], each["problem"]) for each in recipes] == [(1, "")] * 6
