"""The verdicts as a user meets them."""

import numpy as np
import pytest

RANDOM = np.random.default_rng(0)
STEPS, SCALE = RANDOM.integers(-127, 128, (64, 100)).astype(np.int8), np.float32(0.006)
BIAS = np.full(100, -10.3, "f")
HEAD = "(float[8,64] x) => (float[8,100] logits)"
QDQ = """{ a = QuantizeLinear(x, t, z) d = DequantizeLinear(a, t, z)
    w = DequantizeLinear(q, s) logits = Gemm(d, w, b) }"""


def verify(project, sessions, *flags, **tables):
    return project.orchestra("verify", project.config(sessions=sessions, **tables), "--json", *flags)


def verdicts(outcome):
    return {name: session["verify"]["verdict"] for name, session in outcome.case["sessions"].items()}


@pytest.fixture
def classifiers(build):
    weights, steps = STEPS * SCALE, {"t": np.float32(1 / 127), "z": np.uint8(128), "s": SCALE, "b": BIAS}
    half = "(float16[8,64] x) => (float16[8,100] logits) { logits = Gemm(x, w, b) }"
    bytes_in = (
        "(uint8[8,64] x) => (uint8[8,100] logits) { d = DequantizeLinear(x, t, z) w = DequantizeLinear(q, s)"
    )
    paths = {
        "fp32": build(
            HEAD + "{ logits = Gemm(x, w, b) }",
            w=weights + np.float32(RANDOM.uniform(-3e-3, 3e-3, STEPS.shape)),
            b=BIAS,
        ),
        "weights": build(
            HEAD + "{ w = DequantizeLinear(q, s) logits = Gemm(x, w, b) }", q=STEPS, s=SCALE, b=BIAS
        ),
        "int8": build(HEAD + QDQ, q=STEPS, **steps),
        "bytes": build(
            bytes_in + " g = Gemm(d, w, b) logits = QuantizeLinear(g, o, top) }",
            q=STEPS,
            o=np.float32(0.1),
            top=np.uint8(230),
            **steps,
        ),
        "shuffled": build(HEAD + QDQ, q=STEPS[:, RANDOM.permutation(100)], **steps),
    }
    paths["half"] = build(half, w=weights.astype("f2"), b=BIAS.astype("f2"))
    return {name: str(path) for name, path in paths.items()}


@pytest.mark.slow
def test_faithful_conversions_pass_against_the_original_and_shuffled_classes_fail(project, classifiers):
    sessions = {name: {"model": path, "verify": {"against": "fp32"}} for name, path in classifiers.items()}
    sessions["fp32"].pop("verify")
    for name, limits in {
        "enough": {"top1": "80%", "kl": 0.01},
        "strict": {"outputs": {"log*": {"kl": 1e-9}}},
    }.items():
        sessions[name] = {"model": classifiers["int8"], "verify": {"against": "fp32", **limits}}
    sessions["lax"] = {"model": classifiers["shuffled"], "verify": {"against": "fp32", "top1": "50%"}}
    outcome = verify(project, sessions).expect(1)
    assert {name for name, verdict in verdicts(outcome).items() if verdict != "pass"} == {
        "shuffled",
        "strict",
        "lax",
    }
    assert "over 32 rows: its KL divergence" in outcome.said("output_differs")
    assert "under 50%" in outcome.said("output_differs")
    check = outcome.case["sessions"]["int8"]["verify"]["outputs"]["logits"]
    assert (check["rows"], check["top1"] > 0.9, 0 < check["kl"] < 1e-3, 40 < check["snr_db"] < 50) == (
        32,
        True,
        True,
        True,
    )


@pytest.mark.slow
def test_a_matrix_over_models_warns_or_ranks_them_by_against(project, classifiers):
    models = {"s.model": [classifiers[name] for name in ("shuffled", "int8")]}
    sessions = {"s": {"model": classifiers["int8"]}}
    assert "only against itself" in verify(project, sessions, matrix=models).expect(0).said(
        "models_not_compared"
    )
    sessions = {
        "s": sessions["s"] | {"verify": {"against": "o", "top1": "80%"}},
        "o": {"model": classifiers["fp32"]},
    }
    config = project.config(sessions=sessions, matrix=models, run={"requests": 20})
    outcome = project.orchestra("run", config, "--json").expect(1)
    [winner] = outcome.result["ranking"]["winners"]
    good = outcome.result["cases"][1]
    assert (winner, outcome.said("models_not_compared")) == (good["id"], "")
    assert outcome.result["ranking"]["scores"][winner] == pytest.approx(
        good["sessions"]["s"]["throughput_per_s"]
    )
    screen = project.orchestra("report", outcome.result["folder"]).stdout
    assert "top-1" in screen
    assert f"Closest to the reference first: {winner}" in screen


@pytest.mark.slow
def test_locate_names_the_layer_where_a_quantised_model_loses_accuracy(project, build):
    weights = {f"w{n}": RANDOM.standard_normal((64, 64)).astype("f") / 8 for n in range(3)}

    def model(*scales):
        lines, last = [], "x"
        for number in range(3):
            lines.append(f"[layer{number}] t{number} = MatMul({last}, w{number})")
            last = f"t{number}"
            if scales:
                lines.append(f"q{number} = QuantizeLinear({last}, s{number}, z)")
                lines.append(f"d{number} = DequantizeLinear(q{number}, s{number}, z)")
                last = f"d{number}"
        steps = {f"s{n}": np.float32(scale) for n, scale in enumerate(scales)} | {"z": np.int8(0)}
        return str(
            build(
                f"(float[8,64] x) => (float[8,64] y) {{ {' '.join(lines)} y = Neg({last}) }}",
                **weights,
                **steps,
            )
        )

    sessions = {
        "int8": {"model": model(0.02, 0.3, 0.02), "verify": {"against": "fp32", "kl": 1e-4}},
        "fp32": {"model": model()},
    }
    outcome = verify(project, sessions, "--locate").expect(1)
    assert 'MatMul "layer1"' in outcome.said("accuracy_lost")
    assert [round(layer["snr_db"], -1) for layer in outcome.session["verify"]["layers"]] == [40, 20, 20, 20]
    assert "layer1" in project.orchestra("report", outcome.result["folder"]).stdout


def test_no_pass_is_uninformative_and_globs_leave_outputs_out(project, build):
    found = "(float[64] x) => (int64[1,N] y) { n = Neg(x) over = Greater(n, k) y = NonZero(over) }"
    mixed = """(float[4] x) => (float[4] y, float[4] noise_a, float[4] noise_b) {
        y = Neg(x) noise_a = RandomNormalLike(x) noise_b = Neg(noise_a) }"""
    sessions = {
        "never": {"model": str(build(found, k=np.float32(1e6)))},
        "fallback": {"model": str(build(found, k=np.float32(2)))},
        "dead": {"model": str(build("(float[4] x) => (float[4] y) { a = Abs(x) n = Neg(a) y = Relu(n) }"))},
        "mixed": {"model": str(build(mixed)), "verify": {"outputs": {"*": False, "y": {"atol": 0}}}},
    }
    outcome = verify(project, sessions).expect(4)
    assert verdicts(outcome) == {
        "never": "inconclusive",
        "fallback": "pass",
        "dead": "inconclusive",
        "mixed": "pass",
    }
    assert "empty for all 4" in outcome.said("verify_inconclusive")
    assert '"noise_a", "noise_b" are not checked' in outcome.said("outputs_left_out")


def test_mistakes_in_the_limits_are_refused(project):
    tables = {"glob": {"outputs": {"z*": False}}, "all": {"outputs": {"*": False}}}
    outcome = verify(
        project, {name: {"model": project.model(), "verify": table} for name, table in tables.items()}
    )
    assert {finding["code"] for finding in outcome.expect(2).findings} == {
        "unknown_output",
        "nothing_to_verify",
    }
    outcome = verify(project, {"s": {"model": project.model(), "verify": {"top1": 99}}}).expect(2)
    assert '"99%"' in outcome.stdout + outcome.stderr


@pytest.mark.slow
def test_a_request_that_the_reference_rejects_gives_no_passing_figure(project, build, openvino):
    graph = "(float[?,3,?,?] x) => (float[?,?,?] y) { c = Conv<strides = [48,8]>(x, w) y = Squeeze(c, two) }"
    model = str(build(graph, w=np.ones((4, 3, 48, 8), "f"), two=np.int64([2])))
    keys = {"provider": "openvino", "threads": 1, "inputs": {"x": {"shape": [1, 3, 224, 224]}}}
    outcome = project.run(model=model, require=["max < 10s"], **keys).expect(4)
    assert outcome.said("request_rejected")
    assert outcome.session["thresholds"][0]["verdict"] == "inconclusive"


@pytest.mark.slow
def test_openvino_passes_with_flipped_labels_and_an_unsorted_topk(project, build, openvino):
    graph = """(float[1,3,48,48] x) => (int64[1,44,44] labels) {
        c = Conv(x, w1) r = Relu(c) logits = Conv(r, w2) labels = ArgMax<axis = 1, keepdims = 0>(logits) }"""
    w1, w2 = (RANDOM.standard_normal(shape).astype("f") / 8 for shape in ((16, 3, 3, 3), (19, 16, 3, 3)))
    top = "(float[1,1000] x) => (float[1,10] v, int64[1,10] i) { v, i = TopK<sorted = 0>(x, k) }"
    sessions = {
        "labels": {"model": str(build(graph, w1=w1, w2=w2)), "options": {"precision": "BF16"}},
        "top": {"model": str(build(top, k=np.int64([10])))},
    }
    outcome = verify(project, sessions, defaults={"provider": "openvino", "device": "CPU"})
    if outcome.said("unsupported_precision"):
        pytest.skip("this CPU has no bf16")
    assert "near-tie" in outcome.expect(0).session["verify"]["reason"]


@pytest.mark.slow
def test_locate_tells_rounding_from_a_wrong_node(project, build, openvino):
    graph = """(float[8,64] x) => (float[8,64] y) {
        a = MatMul(x, w) b = Tanh(a) c = MatMul(b, w) d = Tanh(c) y = MatMul(d, w) }"""
    model = str(build(graph, w=RANDOM.standard_normal((64, 64)).astype("f") / 8))
    sessions = {"tight": {"options": {"precision": "BF16"}, "verify": {"atol": 1e-5, "rtol": 0}}}
    outcome = verify(
        project, sessions, "--locate", defaults={"model": model, "provider": "openvino", "device": "CPU"}
    )
    if outcome.said("unsupported_precision"):
        pytest.skip("this CPU has no bf16")
    found = outcome.expect(1).session["verify"]["location"]
    assert (found["cause"], found["node"]) == ("rounding", None)
    assert "too tight" in outcome.said("rounding_builds_up")


@pytest.mark.slow
def test_a_padded_sentence_passes_on_int8_minilm_against_fp32(project):
    ids = np.zeros((1, 64), np.int64)
    ids[0, :9] = [101, 2129, 2079, 1045, 25141, 2026, 20786, 1029, 102]
    np.savez(
        project.folder / "text.npz", input_ids=ids, attention_mask=np.int64(ids > 0), token_type_ids=0 * ids
    )
    hub = "hf:Xenova/all-MiniLM-L6-v2/onnx/"
    sessions = {
        "int8": {"model": hub + "model_quantized.onnx", "verify": {"against": "fp32"}},
        "fp32": {"model": hub + "model.onnx"},
    }
    check = verify(project, sessions, defaults={"data": "text.npz"}).expect(0).session["verify"]["outputs"]
    assert check["last_hidden_state"]["max_abs_error"] < 1
