"""A failure names its cause, and a remedy that was tried."""

import re
import shutil
import sys

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from orchestra._graph.model import read_model
from orchestra._judge.layers import worst_layers
from orchestra._locate.causes import conversion_causes, has_full_range_weights
from orchestra._locate.layers import chart_layers
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed
from orchestra._reference.overflow import find_overflow

RANDOM = np.random.default_rng(0)
INPUTS = [{"x": RANDOM.standard_normal((16, 32)).astype("f")} for _ in range(4)]
WEIGHTS = {name: (RANDOM.standard_normal((32, 32)) / 6).astype("f") for name in ("v", "w")}
HEAD = "(float[16,32] x) => (float[16,32] y)"
LAYERS = HEAD + "{ [first] a = MatMul(x, v) r = Relu(a) [second] y = MatMul(r, w) }"


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def quantised(path, samples=INPUTS, **options):
    out = path.with_suffix(".int8.onnx")
    quantization.quantize_static(
        path, out, Samples(samples), activation_type=quantization.QuantType.QUInt8, **options
    )
    return out


def saved(path, inputs):
    feeds = [Feed(label="", path=f"{path}.{number}") for number in range(len(inputs))]
    for feed, values in zip(feeds, inputs, strict=True):
        tensors.save(feed.path, values)
    return feeds


def causes(path, original, inputs=INPUTS):
    found = conversion_causes(read_model(path), read_model(original), saved(path, inputs), None, lambda: None)
    return {each.code: f"{each.message} {each.hint}" for each in found}


def gain_db(text):
    before, after = re.search(r"from (\S+) dB to (\S+) dB", text).groups()
    return float(after) - float(before)


@pytest.mark.parametrize("form", [quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator])
def test_calibrating_on_other_pixels_is_blamed_on_the_input(build, form):
    original = build(LAYERS, **WEIGHTS)
    samples = [{"x": RANDOM.random((16, 32), "f")}]
    [(code, text)] = causes(quantised(original, samples, quant_format=form), original).items()
    assert code == "range_clips"
    assert 'the input "x" covers 0 to ' in text
    assert gain_db(text) > 20


def test_an_outlier_in_calibration_makes_a_range_too_wide(build):
    original = build(LAYERS, **WEIGHTS)
    found = causes(quantised(original, [{"x": 40 * INPUTS[0]["x"]}]), original)
    assert list(found) == ["range_too_wide"]


def test_a_sound_conversion_is_blamed_only_for_its_bits(build):
    original = build(LAYERS, **WEIGHTS)
    assert list(causes(quantised(original, per_channel=True), original)) == ["too_few_bits"]


def test_a_fault_that_is_not_of_rounding_is_given_no_cause(build):
    original = build(LAYERS, **WEIGHTS)
    proto = onnx.load(path := quantised(original))
    next(node for node in proto.graph.node if node.name == "second").op_type = "Gemm"
    next(node for node in proto.graph.node if node.name == "second").attribute.append(
        onnx.helper.make_attribute("alpha", -1.0)
    )
    onnx.save(proto, path)
    assert causes(path, original) == {}


@pytest.mark.parametrize("fill", [np.finfo("f").min, -1e4])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_quantised_mask_fill_is_named(build, fill):
    graph = """(float[16,32] x, float[32] hidden) => (float[16,32] y) {
        bias = Mul(hidden, fill) a = MatMul(x, v) m = Add(a, bias) s = Softmax(m) y = MatMul(s, w) }"""
    original = build(graph, fill=np.float32(fill), **WEIGHTS)
    inputs = [feed | {"hidden": (np.arange(32) > 20).astype("f")} for feed in INPUTS]
    found = causes(quantised(original, inputs), original, inputs)
    assert list(found) == ["huge_scale"]
    assert gain_db(found["huge_scale"]) > 10


def test_scores_that_share_a_scale_with_boxes_are_named(build):
    graph = """(float[16,32] x) => (float[16,36] y) {
        boxes = MatMul(x, b) a = MatMul(x, v) scores = Sigmoid(a)
        [head] y = Concat<axis=1>(boxes, scores) }"""
    original = build(graph, b=200 * WEIGHTS["w"][:, :4], v=WEIGHTS["v"])
    found = causes(quantised(original), original)
    assert list(found) == ["unlike_parts"]
    assert 'Concat "head"' in found["unlike_parts"]


@pytest.mark.parametrize("dynamic", [False, True])
def test_one_scale_for_unlike_channels_is_named(build, dynamic):
    sizes = np.geomspace(1, 0.002, 32).astype("f")
    graph = HEAD + "{ [first] a = MatMul(x, v) b = Div(a, sizes) y = MatMul(b, w) }"
    original = build(graph, v=WEIGHTS["v"] * sizes, sizes=sizes, w=WEIGHTS["w"])
    if dynamic:
        quantization.quantize_dynamic(original, path := original.with_suffix(".int8.onnx"))
    else:
        path = quantised(
            original,
            op_types_to_quantize=["MatMul"],
            extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"]},
        )
    found = causes(path, original)
    assert list(found) == ["one_weight_scale"]
    assert '"v" of MatMul "first"' in found["one_weight_scale"]


def test_the_layer_that_adds_the_error_is_blamed_and_not_one_that_magnifies_it(build):
    graph = HEAD + "{ [first] a = MatMul(x, v) [second] y = MatMul(a, w) }"
    v = WEIGHTS["v"] * np.geomspace(1, 0.01, 32).astype("f")
    original = build(graph, v=v, w=np.linalg.inv(v))
    path = build(graph, v=v.round(2), w=np.linalg.inv(v))
    layers = chart_layers(read_model(path), read_model(original), saved(path, INPUTS), None, lambda: None)
    assert layers[1].snr_db < layers[0].snr_db - 10
    assert [layer.node for layer in worst_layers(layers, 2)] == ["first"]


def test_what_would_overflow_fp16_is_found_in_an_fp32_model(build):
    path = build(HEAD + "{ big = Mul(x, k) [square] p = Mul(big, big) y = Sqrt(p) }", k=np.float32(400))
    paths = [feed.path for feed in saved(path, INPUTS)]
    [found] = find_overflow(read_model(path), paths, None, lambda: None, "fp32")
    assert found.message.startswith('Mul "square" reaches')


def integer_layer(build, largest):
    graph = """(float[8,64] x) => (float[8,64] y) {
        a = QuantizeLinear(x, s, z) d = DequantizeLinear(a, s, z) w = DequantizeLinear(q, ws, wz)
        m = MatMul(d, w) b = QuantizeLinear(m, ys, z) y = DequantizeLinear(b, ys, z) }"""
    weights = RANDOM.choice([-1, 1], 64) * RANDOM.integers(largest // 2, largest + 1, (64, 64))
    scales = {"s": np.float32(1 / 127), "ws": np.float32(0.001), "ys": np.float32(0.015)}
    return build(graph, z=np.uint8(128), q=weights.astype(np.int8), wz=np.int8(0), **scales)


def test_only_weights_of_more_than_seven_bits_can_saturate(build):
    assert [has_full_range_weights(read_model(integer_layer(build, n))) for n in (64, 127)] == [False, True]


def test_a_failed_conversion_is_explained_after_its_error_with_no_flag(project, build):
    original = build(LAYERS, **WEIGHTS)
    # Full weights would saturate on a CPU without VNNI, which is another failure.
    path = quantised(original, [{"x": RANDOM.random((16, 32), "f") / 4}], reduce_range=True)
    np.savez(project.folder / "sample.npz", **INPUTS[0])
    flags = "--against", original, "--data", "sample.npz", "--set", "verify.cosine=0.99"
    shown = project.orchestra("verify", path, *flags).expect(1)
    assert re.search(r'(?s)has moved the output.*cause: the quantiser of the input "x".*adapt', shown.stdout)


def test_a_fault_of_the_optimiser_is_named_with_its_pass(project, build):
    graph = """(float[4,1] x) => (float[4,2] y) { p = Pow(x, two) m = ReduceMean<axes=[-1]>(p)
        e = Add(m, eps) r = Sqrt(e) n = Div(x, r) y = Mul(scale, n) }"""
    outcome = project.run(
        model=str(build(graph, two=np.float32(2), eps=np.float32(0.1), scale=np.float32([1, 2])))
    )
    if outcome.status == 0:
        pytest.skip("this runtime has mended the fusion")
    said = outcome.expect(1).said("optimiser_fault")
    assert "SimplifiedLayerNormFusion" in said
    assert 'optimization = "basic"' in said


@pytest.mark.slow
def test_a_missed_accuracy_is_explained(project, build):
    graph = "(float[1,32] x) => (float[1,32] logits) { a = MatMul(x, v) r = Relu(a) logits = MatMul(r, w) }"
    original = build(graph, **WEIGHTS)
    (project.folder / "sets").mkdir()
    for number in range(60):
        np.savez(project.folder / f"sets/{number}.npz", x=RANDOM.standard_normal((1, 32), "f"))
    path = quantised(original, [{"x": RANDOM.random((1, 32), "f")} for _ in range(9)], reduce_range=True)
    flags = "--against", original, "--data", "sets", "--set", 'require=["accuracy.drop < 1%"]', "--json"
    outcome = project.orchestra("verify", path, *flags).expect(1)
    assert [each["verdict"] for each in outcome.session["thresholds"]] == ["fail"]
    assert 'the input "x"' in outcome.said("range_clips")


@pytest.mark.slow
@pytest.mark.parametrize("after", [0, 30])
def test_a_faulty_provider_is_not_blamed_on_the_optimiser(project, build, faulty, after):
    path = build(HEAD + "{ y = Mul(x, x) }")
    outcome = project.run(model=str(path), run={"requests": 100}, **faulty(corrupt_after=after)).expect(1)
    assert outcome.said("output_differs")
    assert not outcome.said("optimiser_fault")


@pytest.mark.slow
@pytest.mark.parametrize("route", ["run", "soak", "compile"])
def test_an_operator_that_the_provider_lacks_is_named(project, faulty, route):
    model = project.model(HEAD + "{ a = Mul(x, x) y = Erf(a) }")
    session = {"model": model, "cpu_nodes": "forbid", **faulty(compiles=1)}
    soak = {"soak": {"interval": 1}, "run": {"duration": 5}} if route == "soak" else {}
    command = ("compile", "--out", "out") if route == "compile" else ("run",)
    outcome = project.orchestra(*command, project.config(sessions={"s": session}, **soak), "--json").expect(1)
    assert "lacks Erf" in outcome.said("device_lacks")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind gives the worker a CPU without VNNI")
def test_saturation_is_named_and_its_setting_tried(project, build):
    python = project.folder / "python"
    python.write_text(f'#!/bin/sh\nexec valgrind -q --tool=none "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    outcome = project.run(model=str(integer_layer(build, 127)), python=str(python), command="verify")
    if outcome.status == 0:
        pytest.skip("this CPU does not saturate")
    assert "That was tried" in outcome.expect(1).said("int8_saturation")
