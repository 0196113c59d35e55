"""Precision belongs to a tensor, and a decision's near-ties to all that follows from it."""

import ml_dtypes
import numpy as np
import pytest

from orchestra._graph.model import read_model
from orchestra._protocol.answers import Tolerance
from orchestra._reference.noise import Noise
from orchestra._reference.overflow import find_overflow
from orchestra._reference.reach import find_reach, output_step
from orchestra._verify.outputs import ErrorScales, compare
from orchestra._verify.uninformative import uninformative_outputs

RANDOM = np.random.default_rng(0)
W = RANDOM.standard_normal((64, 64)).astype("f") / 8
HEAD = "(float[8,64] x) => (float[8,64] y)"
STEPS = {"s": np.float32(1 / 127), "z": np.uint8(128)}


@pytest.mark.parametrize(
    "side",
    [
        "q = QuantizeLinear(x, s, z) side = DequantizeLinear(q, s, z)",
        "h = Cast<to = 10>(x) side = Cast<to = 1>(h)",
    ],
    ids=["quantised", "half"],
)
def test_a_coarse_branch_loosens_only_what_it_feeds(exam, side):
    graph = f"(float[8,64] x) => (float[8,64] y, float[8,64] side) {{ y = MatMul(x, w) {side} }}"
    model = exam(graph, (8, 64), w=W, **STEPS)
    wrong = {name: value * np.float32(1.0005) for name, value in model.right().items()}
    assert {name: check.verdict for name, check in model.judge(**wrong).items()} == {
        "y": "fail",
        "side": "pass",
    }


def test_each_weight_of_a_conversion_is_rounded_as_it_was_quantised(build):
    body = "a = MatMul(x, first) b = MatMul(a, byte) c = MatMul(b, nibble) y = MatMul(c, last)"
    original = build(f"{HEAD} {{ {body} }}", 21, first=W, byte=W, nibble=W, last=W)
    reading = "byte = DequantizeLinear(byte_quantized, s) nibble = DequantizeLinear(nibble_Q4, s)"
    stored = {"byte_quantized": np.ones(W.shape, np.int8), "nibble_Q4": np.ones(W.shape, ml_dtypes.int4)}
    conversion = build(f"{HEAD} {{ {reading} {body} }}", 21, first=W, last=W, s=STEPS["s"], **stored)
    reach = find_reach(read_model(original), read_model(conversion))
    assert reach.plain == {"a"}
    assert reach.weight_kinds == {
        "first": "plain_weights",
        "byte": "wide_weights",
        "nibble": "weights",
        "last": "plain_weights",
    }


@pytest.mark.parametrize(
    ("zero", "precision", "step"),
    [(np.zeros((), ml_dtypes.bfloat16), "bf16", 0), (np.int16(0), "quantised", 0.5)],
)
def test_a_vendors_quantiser_is_read_by_its_types(build, zero, precision, step):
    body = """q = com.microsoft.ExtendedQuantizeLinear(x, s, z)
        y = com.microsoft.ExtendedDequantizeLinear(q, s, z)"""
    model = read_model(build(f"{HEAD} {{ {body} }}", s=np.float32(0.5), z=zero))
    assert (model.precision, output_step(model, "y")) == (precision, step)


def test_a_conversion_that_is_well_past_its_noise_and_near_its_signal_does_not_pass():
    right, error = RANDOM.standard_normal((2, 4096)).astype("f")
    scales = ErrorScales(noise=Noise(by_size=np.full(130, 0.14)), converted=True)
    checks = [
        compare(right + size * error, right, Tolerance(), "quantised", scales=scales) for size in (0.1, 0.4)
    ]
    assert [check.verdict for check in checks] == ["pass", "inconclusive"]


@pytest.mark.parametrize("spoil", ["small ones", "one element", "norm"])
def test_a_failure_shows_a_figure_beyond_its_limit(spoil):
    right = RANDOM.uniform(-1, 1, 4096).astype("f")
    noise = Noise(share=0.05) if spoil == "norm" else Noise()
    if spoil != "norm":
        right[:64] *= 1e5
    wrong = right.copy()
    wrong[{"small ones": slice(64, None), "one element": 99, "norm": slice(None)}[spoil]] *= (
        1.001 if spoil == "one element" else 1.15
    )
    check = compare(wrong, right, Tolerance(), "fp32", scales=ErrorScales(noise=noise))
    assert check.verdict == "fail"
    assert check.rms_error > check.rms_limit or check.max_abs_error > check.atol


@pytest.mark.parametrize(
    ("ending", "gain", "cause"),
    [
        ("p = Mul(h, h) m = ReduceMean<axes = [-1]>(p) r = Sqrt(m) y = Div(h, r)", 1, None),
        ("p = Mul(h, h) m = ReduceMean<axes = [-1]>(p) r = Sqrt(m) y = Div(h, r)", 1000, 'Mul "p"'),
        ("a = Add(h, fill) b = Add(a, fill) y = Softmax(b)", 1, None),
    ],
    ids=["small", "large", "mask"],
)
def test_overflow_of_fp16_is_seen_if_it_changes_an_output(exam, ending, gain, cause):
    graph = f"(float16[8,64] x) => (float16[8,64] y) {{ h = MatMul(x, w) {ending} }}"
    inputs = [{"x": RANDOM.uniform(-1, 1, (8, 64)).astype("f2")}]
    model = exam(
        graph, inputs, w=(gain * W).astype("f2"), fill=np.where(np.arange(64) < 9, 0, -65504).astype("f2")
    )
    found = find_overflow(model.model, [model.feeds[0].path], None, lambda: None)
    assert [finding.message[:7] for finding in found] == ([cause] if cause else [])


@pytest.mark.parametrize(("bias", "silent"), [(-9, True), (0, False)])
def test_each_part_of_a_joined_output_must_say_something(exam, bias, silent):
    graph = """(float[8,64] x) => (float[128,8] y) { boxes = MatMul(x, w) l = MatMul(boxes, w) m = Add(l, b)
        scores = HardSigmoid(m) j = Concat<axis = -1>(boxes, scores) y = Transpose<perm = [1, 0]>(j) }"""
    model = exam(graph, (8, 64), w=W, b=np.float32(bias))
    found = uninformative_outputs(model.model, ["y"], model.feeds * 2, model.references * 2)
    assert ('its part "scores"' in found.reasons.get("y", ""), found.different_inputs) == (silent, 3)


def test_a_near_tie_is_followed_through_a_lookup(exam):
    codes = W / np.linalg.norm(W, axis=1, keepdims=True)
    frames = [RANDOM.uniform(-1, 1, (8, 64)).astype("f") for _ in range(3)]
    frames[0][0] = codes[1] * np.float32(1.00001) + codes[2]
    graph = (
        HEAD + "{ s = MatMul(x, w) i = ArgMax<axis = 1, keepdims = 0>(s) c = Gather(codes, i) y = Neg(c) }"
    )
    model = exam(graph, [{"x": each} for each in frames], w=codes.T, codes=codes)

    def choosing(code):
        return np.vstack([-codes[code], model.right()["y"][1:]])

    assert "follow from near-ties" in model.judge(y=choosing(2))["y"].reason
    answers = choosing(2), choosing(3), model.right(1)["y"]
    assert [model.verdicts(y=answer) for answer in answers] == ["pass", "inconclusive", "fail"]


def test_a_rounded_duration_may_change_the_length_only_at_a_near_tie(exam):
    graph = """(float[3] x) => (float[N] y) { d = Mul(x, two) c = Ceil(d) t = ReduceSum<keepdims = 0>(c)
        y = Range(zero, t, one) }"""
    numbers = {"zero": np.float32(0), "one": np.float32(1), "two": np.float32(2)}
    model = exam(graph, [{"x": np.float32([1.2, 2.500005, 3.3])}], **numbers)
    assert [model.verdicts(y=np.arange(count, dtype="f")) for count in (15, 14)] == ["pass", "fail"]
