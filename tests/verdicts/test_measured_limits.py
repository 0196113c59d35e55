"""Limits come from the model's own noise and signal."""

import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._data.convert import write_data_set
from orchestra._graph.model import read_model
from orchestra._protocol import tensors
from orchestra._protocol.answers import Tolerance
from orchestra._reference.rounding import EXACT, Rounding, rounding
from orchestra._reference.twin import Twin
from orchestra._verify.logits import agreement, kl_divergence, top1_matches
from orchestra._verify.outputs import compare

RANDOM = np.random.default_rng(0)
W1, W2 = (RANDOM.standard_normal((64, 64)).astype("f") / 8 for _ in range(2))
HEAD = "(float[8,64] x) => (float[8,64] y)"
LAYERS = "a = MatMul(x, w1) b = Tanh(a) c = MatMul(b, w2)"
TYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16}


def network(exam, ending="y = Identity(c)", **more):
    return exam(f"{HEAD} {{ {LAYERS} {ending} }}", (8, 64), w1=W1, w2=W2, **more)


def computed_in(precision, model):
    def rounded(array):
        return array.astype(TYPES[precision]).astype("f")

    x = tensors.load(model.feeds[0].path)["x"]
    return rounded(rounded(np.tanh(rounded(rounded(x) @ rounded(W1)))) @ rounded(W2))


def test_no_twin_is_made_for_an_answer_that_agrees(exam):
    model = network(exam)
    assert model.verdicts("fp16", y=model.right()["y"] * np.float32(1 + 1e-6)) == "pass"
    assert not model.twin_steps


@pytest.mark.parametrize("precision", TYPES)
def test_real_rounding_is_about_one_noise_and_eleven_noises_fail(exam, precision):
    model = network(exam)
    right, answer = model.right()["y"], computed_in(precision, model)
    check = model.judge(precision, y=answer)["y"]
    assert check.verdict == "pass"
    assert 0.7 < check.rms_error / check.noise < 1.5
    assert check.signal == pytest.approx(right.std(), rel=0.1)
    for fault in (1.0, RANDOM.standard_normal(right.shape), right / right.std()):
        assert model.verdicts(precision, y=np.float32(right + 11 * check.noise * fault)) == "fail"


@pytest.mark.parametrize("precision", TYPES)
def test_an_undeclared_precision_is_named_but_is_not_blamed_for_a_gross_fault(exam, precision):
    model = network(exam)
    check = model.judge(y=computed_in(precision, model))["y"]
    assert (check.verdict, check.explained_by) == ("fail", precision)
    assert check.reason.startswith(f"it is off by {check.rms_error:.3g}")
    assert not model.judge(y=model.right(1)["y"])["y"].explained_by


def test_one_bad_element_among_right_ones_is_caught(exam):
    model = network(exam)
    answer = computed_in("fp16", model)
    answer[3, 5] += 0.01
    check = model.judge("fp16", y=answer)["y"]
    assert (check.verdict, check.worst_index) == ("fail", [3, 5])
    assert check.rms_error < check.rms_limit < check.atol < 0.01


@pytest.mark.parametrize(
    ("ending", "constant"),
    [
        ("y = Add(c, k)", np.float32(1000)),
        ("y = Add(c, k)", np.where(np.arange(64) < 16, 0, -1e9).astype("f")),
        ("y = Add(c, k)", np.where(np.arange(64) < 16, 0, -1e4).astype("f")),
        ("y = Mul(c, k)", np.where(np.arange(64) < 62, 1, 1e7).astype("f")),
    ],
    ids=["offset", "fill", "mild_fill", "huge_elements"],
)
def test_large_values_do_not_widen_the_limits_of_the_rest(exam, ending, constant):
    model = network(exam, ending, k=constant)
    answer = model.right()["y"]
    answer[:, :16] += 0.02
    assert model.verdicts(y=answer) == "fail"


def test_a_fill_value_may_saturate_in_half_precision_but_not_come_alive(exam):
    model = network(exam, "y = Where(live, c, fill)", live=np.arange(64) < 16, fill=np.float32(-3.4e38))
    right = model.right()["y"]
    assert [
        model.verdicts("fp16", y=np.where(right < -1e9, np.float32(v), right)) for v in (-65504, -np.inf, 0)
    ] == [
        "pass",
        "pass",
        "fail",
    ]


def test_probabilities_are_judged_at_their_own_sizes(exam):
    model = network(exam, "d = Mul(c, k) y = Softmax(d)", k=np.float32(10))
    scores = np.exp(10 * computed_in("fp16", model))
    answer = scores / scores.sum(axis=1, keepdims=True)
    assert model.verdicts("fp16", y=answer) == "pass"
    assert model.verdicts("fp16", y=np.where(answer < 1e-4, 1e-4, answer).astype("f")) == "fail"


def test_noise_that_drowns_the_signal_gives_no_pass(exam):
    model = network(exam, "d = Add(c, k) y = Sub(d, k)", k=np.float32(500))
    check = model.judge("bf16", y=np.float32((model.right()["y"] + 500).astype(TYPES["bf16"])) - 500)["y"]
    assert check.verdict == "inconclusive"
    assert "cannot be told" in check.reason


def test_given_limits_are_not_widened_by_noise_or_by_a_fill_value(exam):
    model = network(exam, "y = Where(live, c, fill)", live=np.arange(64) < 16, fill=np.float32(-1e9))
    answer = model.right()["y"] + np.float32(0.02)
    assert [
        model.verdicts("fp32", limits, y=answer) for limits in (Tolerance(atol=0.03), Tolerance(rtol=1e-3))
    ] == [
        "pass",
        "fail",
    ]
    assert model.verdicts("bf16", Tolerance(atol=1e-3, rtol=0), y=answer) == "fail"


@pytest.mark.parametrize(
    ("graph", "opset"),
    [
        ("{ a = Mul(x, k) y = Exp(a) }", 8),
        ("{ h = Cast<to = 10>(x) a = Mul(h, h) y = Cast<to = 1>(a) }", 17),
        ("{ g = com.microsoft.Gelu(x) a = Mul(g, k) y = Neg(a) }", 17),
        ("{ y = Sin(a) a = Mul(x, k) }", 17),
        (
            """<bool go = {1}> { y = If(go) <then_branch = t () => (float[8,64] p) { p = Mul(x, k) },
                                             else_branch = e () => (float[8,64] q) { q = Neg(x) }> }""",
            17,
        ),
    ],
    ids=["old_opset", "half", "runtime_operator", "unsorted", "subgraph"],
)
def test_a_twin_is_exact_until_it_is_told_to_round(exam, graph, opset):
    model = exam(HEAD + graph, (8, 64), opset, k=np.float32(1.1))
    twin, inputs, right = Twin(model.model, None), tensors.load(model.feeds[0].path), model.right()["y"]
    np.testing.assert_allclose(twin.run(inputs, EXACT)["y"], right, rtol=2e-3, atol=1e-6)
    for draw in range(4):
        assert 5e-4 < np.std(twin.run(inputs, Rounding(8, 8), draw)["y"] - right) / right.std() < 2e-2


def test_an_approximated_function_is_allowed_only_to_a_provider_that_declares_it(exam):
    model = exam(HEAD + "{ y = Softmax(x) }", (8, 64))
    right = model.right()["y"]
    coarse = np.float32(right * RANDOM.uniform(0.994, 1.006, right.shape))
    assert model.verdicts("fp16", y=coarse) == "fail"
    assert model.verdicts("fp16", function_bits=8, y=coarse) == "pass"
    assert model.verdicts("fp16", function_bits=8, y=right * np.float32(1.03)) == "fail"


def test_approximated_functions_widen_no_limit_of_a_model_without_them(exam):
    model = network(exam)
    answer = computed_in("fp16", model)
    assert model.judge("fp16", function_bits=8, y=answer) == model.judge("fp16", y=answer)


def test_a_twin_finds_external_weights(exam):
    model = network(exam)
    onnx.save(onnx.load(model.path), model.path, save_as_external_data=True, location="w.bin")
    found = Twin(read_model(model.path), None).run(tensors.load(model.feeds[0].path), EXACT)
    np.testing.assert_allclose(found["y"], model.right()["y"], atol=1e-6)


def test_each_kind_of_quantisation_has_its_own_rounding(build):
    def quantised(zero, steps=np.int8):
        values = (
            "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)" if zero is not None else "d = Neg(x)"
        )
        graph = f"{HEAD} {{ {values} w = DequantizeLinear(k, s) y = MatMul(d, w) }}"
        return read_model(
            build(graph, 21, s=np.float32(0.01), z=zero or np.uint8(0), k=np.ones((64, 64), steps))
        )

    original = read_model(build(f"{HEAD} {{ y = MatMul(x, w) }}", w=W1))
    kinds = [
        quantised(np.uint8(1)),
        quantised(None),
        quantised(np.uint16(1), np.int16),
        quantised(None, ml_dtypes.int4),
    ]
    assert [rounding("fp32", each, original)[:2] for each in kinds] == [(6, 5), (6, 8), (9, 9), (2, 8)]


def test_comparing_and_saving_evidence_take_less_memory_than_the_output(tmp_path):
    expected = RANDOM.standard_normal(1 << 22, np.float32)
    actual, signature = expected + 1, onnx.parser.parse_model("<ir_version: 9> g () => (float[N] y) {}")
    tracemalloc.start()
    verdicts = [
        compare(actual, expected, limits, "fp32").verdict for limits in (Tolerance(), Tolerance(atol=2))
    ]
    write_data_set(tmp_path, signature, {}, {"y": actual})
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert verdicts == ["fail", "pass"]
    assert peak_bytes < expected.nbytes / 2
    assert onnx.load_tensor(tmp_path / "output_0.pb") == onnx.numpy_helper.from_array(actual, "y")


@given(st.integers(0, 999), st.floats(-50, 50))
def test_kl_is_that_of_the_probabilities_and_ignores_an_offset(seed, offset):
    actual, expected = np.random.default_rng(seed).standard_normal((2, 5, 7))
    p, q = (np.exp(each) / np.exp(each).sum(axis=1, keepdims=True) for each in (expected, actual))
    wanted = (p * np.log(p / q)).sum(axis=1)
    np.testing.assert_allclose(kl_divergence(actual + offset, expected), wanted, atol=1e-9)
    np.testing.assert_allclose(kl_divergence(q, p), wanted, atol=1e-9)
    found = agreement(actual.T[None], expected.T[None], axis=1)
    assert (found.rows, found.top1) == (5, np.mean(actual.argmax(1) == expected.argmax(1)))
    assert found.kl == pytest.approx(wanted.mean())


def test_a_flip_within_the_margin_matches_and_nan_never_does():
    expected, actual = np.float32([[1, 0.95, 0]] * 3), np.float32([[0, 1, 0], [0, 0, 1], [np.nan, 0, 0]])
    assert top1_matches(actual, expected, margin=0.1).tolist() == [True, False, False]
    assert kl_divergence(actual, expected)[2] == np.inf
