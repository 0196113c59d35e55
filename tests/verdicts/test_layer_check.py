"""The layer check: each layer is redone from the provider's own inputs."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from orchestra._graph.model import read_model
from orchestra._judge.layer_check import unless_too_loose
from orchestra._protocol import tensors
from orchestra._protocol.answers import Tolerance, VerifySettings
from orchestra._report.content.layers import layer_notes
from orchestra._result.outputs import LayerCheck, VerifyResult
from orchestra._runtime.values import run_unbound
from orchestra._verify.layers.check import LayerVerifier
from orchestra._verify.layers.cuts import CannotCutError
from orchestra._verify.requests import ReferenceModel
from orchestra.plugin import Approximation

RANDOM = np.random.default_rng(0)
X = {"x": RANDOM.uniform(-1, 1, (32, 64)).astype("f")}
WEIGHTS = {
    "s": np.float32(1 / 127),
    "z": np.uint8(128),
    "q": RANDOM.integers(-63, 64, (64, 64)).astype(np.int8),
    "qz": np.int8(0),
    "first": np.float32(0.002),
    "second": np.float32(0.003),
}
HEAD = "(float[32,64] x) => (float[32,64] y)"
QDQ = """{ a = QuantizeLinear(x, s, z) b = DequantizeLinear(a, s, z)
    v = DequantizeLinear(q, first) one = MatMul(b, v)
    c = QuantizeLinear(one, s, z) d = DequantizeLinear(c, s, z)
    w = DequantizeLinear(q, second) two = MatMul(d, w)
    e = QuantizeLinear(two, s, z) y = DequantizeLinear(e, s, z) }"""
QLINEAR = """{ a = QuantizeLinear(x, s, z) one = QLinearMatMul(a, s, z, q, first, qz, s, z)
    two = QLinearMatMul(one, s, z, q, second, qz, s, z) y = DequantizeLinear(two, s, z) }"""
DYNAMIC = """{ a, t, u = DynamicQuantizeLinear(x) one = MatMulInteger(a, q, u) f = Cast<to=1>(one)
    g = Mul(t, first) h = Mul(f, g) b, v, w = DynamicQuantizeLinear(h) two = MatMulInteger(b, q, w)
    i = Cast<to=1>(two) j = Mul(v, second) y = Mul(i, j) }"""
FLOAT = "{ v = Mul(w, first) one = MatMul(x, v) r = Relu(one) y = MatMul(r, w) }"
WIDE = WEIGHTS | {"s": np.float32(1 / 32767), "z": np.uint16(32768)}


@pytest.fixture
def check(build, tmp_path):
    """Judge a provider that runs the model with some weights `changed`, and then `spoil`s its tensors."""

    def run(graph, weights=WEIGHTS, exposure="dequantised", spoil=dict, known=(), opset=17, **changed):
        model = read_model(build(HEAD + graph, opset, **weights))
        settings = VerifySettings(
            precision=model.precision, tolerances={"y": Tolerance()}, approximations=known
        )
        layers = LayerVerifier(model, settings, tmp_path, exposure=exposure)
        layers.write_exposed(tmp_path / "exposed.onnx")
        proto = onnx.load(tmp_path / "exposed.onnx")
        for tensor in proto.graph.initializer:
            if tensor.name in changed:
                tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(changed[tensor.name]), tensor.name))
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        given = run_unbound(ort.InferenceSession(proto.SerializeToString(), options), X)
        return layers.verify(X | given | spoil(given), tmp_path / "evidence")

    return run


@pytest.mark.parametrize(
    ("graph", "exposure"),
    [(QDQ, "dequantised"), (QDQ, "integers"), (QLINEAR, "integers"), (DYNAMIC, "integers")],
)
def test_a_scale_that_is_2_percent_off_fails_in_its_own_layer(check, graph, exposure):
    right = check(graph, exposure=exposure)
    assert (right.verdict, right.layers) == ("pass", 3)
    assert right.steps == pytest.approx(0.5, abs=0.01)
    wrong = check(graph, exposure=exposure, first=WEIGHTS["first"] * np.float32(1.02))
    assert (wrong.verdict, wrong.node, wrong.wrong_layers) == ("fail", "one", 1)
    assert "steps" in wrong.reason
    assert "over its limit" in wrong.reason


def test_a_wrong_layer_is_saved_as_a_test_of_its_own(check, tmp_path):
    check(QDQ, first=np.float32(0.003))
    saved = tmp_path / "evidence"
    proto = onnx.load(saved / "model.onnx")
    onnx.checker.check_model(proto)
    assert [node.op_type for node in proto.graph.node].count("MatMul") == 1
    given, expected, actual = (
        onnx.numpy_helper.to_array(onnx.load_tensor(saved / name))
        for name in ("test_data_set_0/input_0.pb", "test_data_set_0/output_0.pb", "actual/output_0.pb")
    )
    exact = given @ WEIGHTS["q"] * WEIGHTS["first"]
    assert np.abs(expected - exact.clip(-128 / 127, 1)).max() < 0.51 / 127 < np.abs(actual - exact).max()


def test_one_element_may_be_a_step_off_but_not_two(check):
    def moved(steps):
        def spoil(given):
            given["y"][3, 5] += steps * WEIGHTS["s"]
            return given

        return check(QDQ, spoil=spoil)

    assert moved(1).verdict == "pass"
    assert "at [3, 5]" in moved(2.1).reason


def test_an_infinity_is_right_only_where_a_huge_scale_overflows(check):
    graph = "{ masked = Add(x, fill) a = QuantizeLinear(masked, s, z) y = DequantizeLinear(a, s, z) }"
    weights = {"fill": np.finfo("f").min, "z": np.uint16(65535)}

    def verdict(scale):
        infinite = {"y": np.full((32, 64), -np.inf, "f")}
        return check(graph, weights | {"s": np.float32(scale)}, spoil=lambda _: infinite, opset=21).verdict

    assert (verdict(5.1924e33), verdict(1.0)) == ("pass", "fail")


def test_a_known_approximation_widens_only_its_own_operator_and_width(check):
    def verdict(weights, operator):
        known = (Approximation(operator=operator, error=2**-6, when="16-bit"),)
        return check(QDQ, weights, known=known, opset=21, first=WEIGHTS["first"] * np.float32(1.02)).verdict

    assert verdict(WIDE, "MatMul") == "pass"
    assert verdict(WIDE, "Conv") == verdict(WEIGHTS, "MatMul") == "fail"


def test_a_known_approximation_holds_for_each_reader_of_its_layer(check):
    graph = """{ a = QuantizeLinear(x, s, z) b = DequantizeLinear(a, s, z) v = DequantizeLinear(q, first)
        one = MatMul(b, v) c = QuantizeLinear(one, s, z) d = DequantizeLinear(c, s, z)
        again = DequantizeLinear(c, s, z) two = Max(d, again)
        e = QuantizeLinear(two, s, z) y = DequantizeLinear(e, s, z) }"""

    def verdict(*known):
        return check(graph, known=known, first=WEIGHTS["first"] * np.float32(1.02)).verdict

    assert verdict() == "fail"
    assert verdict(Approximation(operator="MatMul", error=2**-6, when="8-bit")) == "pass"


@pytest.mark.parametrize("exposure", ["dequantised", "integers"])
def test_a_fused_layer_may_read_its_input_unrounded(check, exposure):
    graph = QDQ.replace("two = MatMul(d, w)", "two = Mul(d, gain)")
    weights = WEIGHTS | {"gain": np.float32(2)}

    def verdict(gain):
        def fused(given):
            exact = (
                np.rint(X["x"] / WEIGHTS["s"])
                * WEIGHTS["s"]
                @ WEIGHTS["q"]
                * WEIGHTS["first"]
                * np.float32(gain)
            )
            return {"y": np.rint(exact / WEIGHTS["s"]).clip(-128, 127) * WEIGHTS["s"]}

        return check(graph, weights, exposure, fused).verdict

    assert [verdict(2), verdict(2.04)] == ["pass", "fail"]


def test_a_float_layer_may_have_the_error_of_a_distant_zero_point(check):
    graph = "{ a = QuantizeLinear(x, coarse, z) b = DequantizeLinear(a, coarse, z) y = Add(b, x) }"
    weights = WEIGHTS | {"coarse": np.float32(1000.1)}

    def verdict(error):
        wrong = RANDOM.uniform(-error, error, (32, 64)).astype("f")
        return check(graph, weights, spoil=lambda given: {"y": given["y"] + wrong}).verdict

    assert [verdict(0.004), verdict(0.1)] == ["pass", "fail"]  # Half of fp32's step at 128,000, and far more.


def test_a_table_s_error_may_go_by_the_steps_of_its_input(check):
    graph = """{ a = QuantizeLinear(x, s, z) b = DequantizeLinear(a, s, z) one = Erf(b)
        c = QuantizeLinear(one, fine, z) y = DequantizeLinear(c, fine, z) }"""
    weights = WEIGHTS | {"fine": WEIGHTS["s"] / 8}
    known = (Approximation(operator="Erf", error=2**-8, when="8-bit", share_of="input"),)

    def verdict(steps):
        return check(graph, weights, known=known, spoil=lambda g: {"y": g["y"] + steps * weights["fine"]})

    assert [verdict(7).verdict, verdict(10).verdict] == ["pass", "fail"]


SQUASHED = """{ a = QuantizeLinear(x, s, z) b = DequantizeLinear(a, s, z) one = HardSigmoid(b)
    c = QuantizeLinear(one, narrow, z0) d = DequantizeLinear(c, narrow, z0) """
GATED = SQUASHED + "two = Mul(b, d) e = QuantizeLinear(two, s, z) y = DequantizeLinear(e, s, z) }"
SQUASHED = SQUASHED.replace(" d = ", " y = ") + "}"
NARROW = {"s": WIDE["s"], "z": WIDE["z"], "narrow": np.float32(0.6 / 65535), "z0": np.uint16(0)}


@pytest.mark.parametrize("exposure", ["dequantised", "integers"])
def test_a_range_of_the_device_s_own_is_read_as_the_device_reads_it(check, exposure):
    known = (Approximation(operator="HardSigmoid", error=0, when="16-bit", fixed_range=(0, 1)),)

    def verdict(graph, name, known=known, gain=0.6):
        def spoil(given):
            if name not in given:
                return {"c": np.rint(given["c"] * gain / 0.6).astype(np.uint16)}
            return {name: given[name] * np.float32(gain * 65536 / 65535)}

        return check(graph, NARROW, exposure, spoil, known, opset=21, narrow=np.float32(2**-16)).verdict

    assert verdict(GATED, "d") == "pass"
    assert check(GATED, NARROW, exposure, known=known, opset=21).verdict == "pass"
    assert verdict(GATED, "d", gain=0.61) == "fail"
    assert verdict(GATED, "d", known=()) == verdict(SQUASHED, "y") == "fail"


@pytest.mark.slow
@pytest.mark.parametrize(("graph", "verdict"), [(GATED, "pass"), (SQUASHED, "fail")], ids=["inner", "output"])
def test_the_simulator_s_own_range_is_wrong_only_in_an_output(project, build, qnn, graph, verdict):
    model = build(HEAD + graph, 21, **NARROW | {"narrow": np.float32(0.75 / 65535)})
    keys = {"model": str(model), "provider": "qnn", "device": "SIMULATOR", "cpu_nodes": "allow"}
    outcome = project.orchestra("verify", project.config(sessions={"s": keys}), "--json")
    result = outcome.case["sessions"]["s"]["verify"]
    assert result["verdict"] == result["layer_check"]["verdict"] == verdict


@pytest.mark.slow
@pytest.mark.parametrize(("zero", "finer"), [(np.uint8(128), 1), (np.uint16(32768), 16)])
def test_the_simulator_may_round_a_normalisation_s_bias_by_itself(project, build, qnn, zero, finer):
    graph = """{ a = QuantizeLinear(x, s, z) b = DequantizeLinear(a, s, z) gain = DequantizeLinear(g, gs)
        bias = DequantizeLinear(h, hs) one = LayerNormalization(b, gain, bias)
        c = QuantizeLinear(one, wider, z) y = DequantizeLinear(c, wider, z) }"""
    width, random = 256, np.random.default_rng(0)
    scales = {"s": 1 / 128, "gs": 1 / 256, "hs": 1 / 128 / 256, "wider": 1 / 32 / finer}
    weights = {name: np.float32(scale) for name, scale in scales.items()} | {"z": zero}
    weights["g"] = random.integers(128, 256, width, np.uint8)
    weights["h"] = random.integers(-9999, 9999, width, np.int32)
    model = build(f"(float[1,8,{width}] x) => (float[1,8,{width}] y) {graph}", 21, **weights)
    keys = {"model": str(model), "provider": "qnn", "device": "SIMULATOR", "cpu_nodes": "allow"}
    outcome = project.orchestra("verify", project.config(sessions={"s": keys}), "--json").expect(0)
    assert outcome.session["verify"]["layer_check"]["steps"] > 0.9


def test_wide_weights_widen_only_their_own_channels(check):
    stored = (WEIGHTS["q"] + np.int16(100)).astype(np.uint8)
    stored[0, 7] = 255
    weights = WEIGHTS | {"q": stored, "qz": np.uint8(100)}
    graph = QDQ.replace("first)", "first, qz)").replace("second)", "second, qz)")
    known = (Approximation(operator="MatMul", error=2**-4, when="wide weights"),)

    def verdict(channel):
        def spoil(given):
            given["y"][:, channel] += 5 * WEIGHTS["s"]
            return given

        return check(graph, weights, known=known, spoil=spoil).verdict

    assert [verdict(7), verdict(8)] == ["pass", "fail"]


def test_a_float_layer_is_held_to_its_own_noise(check):
    weights = {"w": RANDOM.standard_normal((64, 64)).astype("f"), "first": np.float32(1)}
    assert check(FLOAT, weights).verdict == "pass"
    wrong = check(FLOAT, weights, first=np.float32(1.001))
    assert (wrong.verdict, wrong.node, wrong.wrong_layers) == ("fail", "one", 1)


def test_exposing_a_float_leaves_the_fusion_that_ends_in_it(build, tmp_path):
    graph = """{ a = MatMul(x, w) p = Pow(a, three) b = Mul(p, cubic) c = Add(a, b) d = Mul(c, root)
        t = Tanh(d) e = Add(t, one) h = Mul(a, half) gelu = Mul(h, e) y = MatMul(gelu, w) }"""
    numbers = {"three": 3, "cubic": 0.044715, "root": 0.7978845608, "one": 1, "half": 0.5}
    weights = {name: np.float32(value) for name, value in numbers.items()}
    path = build(HEAD + graph, w=RANDOM.standard_normal((64, 64)).astype("f") / 8, **weights)
    layers = LayerVerifier(read_model(path), VerifySettings(tolerances={"y": Tolerance()}), tmp_path)
    layers.write_exposed(exposed := tmp_path / "exposed.onnx")
    options = ort.SessionOptions()
    options.log_severity_level, options.optimized_model_filepath = 3, str(tmp_path / "optimised.onnx")
    given = run_unbound(ort.InferenceSession(exposed, options), X)
    assert "FastGelu" in {node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node}
    found = layers.verify(X | given)
    assert (found.verdict, found.layers) == ("pass", 2)


def test_fewer_cuts_leave_out_what_a_sum_reads(check):
    graph = QDQ.replace("two = MatMul(d, w)", "m = MatMul(d, w) two = Add(m, d)")
    assert [check(graph, exposure=each).layers for each in ("dequantised", "few")] == [3, 2]


def test_quantisers_in_a_subgraph_are_not_claimed_to_be_checked(check):
    branch = "g () => (float[32,64] o) { a = QuantizeLinear(x, s, z) o = DequantizeLinear(a, s, z) }"
    with pytest.raises(CannotCutError, match="subgraph"):
        check(f"{{ y = If<then_branch = {branch}, else_branch = {branch}>(c) }}", WEIGHTS | {"c": np.True_})


def test_only_the_answer_that_the_layers_made_is_proved(exam):
    model = exam(HEAD + QDQ, (32, 64), **WEIGHTS)
    settings = VerifySettings(precision="quantised", tolerances={"y": Tolerance()})
    drifted = model.right()["y"] + RANDOM.integers(-1, 2, (32, 64)).astype("f") * WEIGHTS["s"]
    tensors.save(proved := f"{model.path}.proved", {"y": drifted})
    twin_runs = []
    judge = ReferenceModel(settings, model.model, model.model, lambda: twin_runs.append(1))

    def judged(answer):
        tensors.save(path := f"{model.path}.answer", {"y": answer})
        reference = replace(model.references[0], proved=proved)
        return judge.verify(path, model.feeds[0], reference, model.references[1:])["y"]

    same = judged(drifted)
    assert (same.verdict, same.judged_as, twin_runs) == ("pass", "layer by layer", [])
    other = judged(drifted * np.float32(1.02))
    assert other.judged_as == ""
    wide = replace(other, verdict="pass", rms_limit=0.3 * other.signal)
    assert unless_too_loose(settings, wide, None).verdict == "inconclusive"
    assert unless_too_loose(settings, replace(wide, rms_limit=0.2 * other.signal), None).verdict == "pass"


def test_the_note_claims_no_more_than_was_shown():
    def note(**fields):
        return layer_notes(
            VerifyResult(layer_check=LayerCheck(verdict="pass", layers=53, inputs=4, **fields))
        )[0]

    assert note(steps=1.3, same_outputs=True) == "every one of 53 layers within 1 step, on 4 inputs"
    assert "within 25 steps" in note(steps=25.2, same_outputs=True)
    assert "not the session's" in note(steps=0.5)


def test_verify_checks_the_layers_by_default_and_leaves_the_session_s_files_alone(project, build, tmp_path):
    saved = tmp_path / "optimised.onnx"
    keys = {
        "model": str(build(HEAD + QDQ, **WEIGHTS)),
        "session_options": {"optimized_model_filepath": str(saved)},
    }
    outcome = project.orchestra("verify", project.config(sessions={"s": keys}), "--json")
    found = outcome.case["sessions"]["s"]["verify"]["layer_check"]
    assert (found["verdict"], found["layers"], found["inputs"], found["same_outputs"]) == ("pass", 3, 4, True)
    assert len(onnx.load(saved).graph.output) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("steps", "verdict"), [(100, "fail"), (1 / 3, "pass")])
def test_a_provider_is_held_to_16_bit_steps(project, build, faulty, steps, verdict):
    graph = """{ a = QuantizeLinear(x, s, z) b = DequantizeLinear(a, s, z) m = Mul(b, g)
        c = QuantizeLinear(m, s, z) d = DequantizeLinear(c, s, z) y = MatMul(d, w) }"""
    gains, weights = (
        RANDOM.uniform(0.7, 1, (32, 64)).astype("f"),
        RANDOM.standard_normal((64, 64)).astype("f"),
    )
    keys = faulty(corrupt_after=0, corrupt_value=f"{steps * WIDE['s']:.9f}") | {"cpu_nodes": "allow"}
    keys["model"] = str(build(HEAD + graph, 21, s=WIDE["s"], z=WIDE["z"], g=gains, w=weights))
    outcome = project.orchestra("verify", project.config(sessions={"s": keys}), "--json")
    result = outcome.case["sessions"]["s"]["verify"]
    assert result["verdict"] == result["layer_check"]["verdict"] == verdict
    if verdict == "fail":
        assert result["layer_check"]["operator"] == "Mul"
        assert result["layer_check"]["folder"] == "evidence/s/layer"
