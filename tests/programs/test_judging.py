import numpy as np
import onnx
import pytest

from orchestra._graph.model import read_model
from orchestra._placement import work
from orchestra._protocol.answers import Tolerance
from orchestra._reference.noise import measure_noise
from orchestra._reference.rounding import EXACT
from orchestra._reference.session import reference_session
from orchestra._reference.twin import Twin
from orchestra._verify.outputs import ErrorScales
from orchestra._verify.steps import judge_steps, judge_tokens, step_errors
from rig import decoders
from support import write_model

RANDOM = np.random.default_rng(0)
LOGITS = (3 * RANDOM.standard_normal((12, 1, 4000))).astype(np.float32)
ROUNDED = [LOGITS + 0.02 * RANDOM.standard_normal(LOGITS.shape, np.float32) for _ in range(3)]


def judged(actual, expected=LOGITS, draws=ROUNDED[:2], *, logits=True):
    scales = ErrorScales(noise=measure_noise(expected, draws, "bf16"))
    check = judge_steps(actual, expected, Tolerance(), "bf16", scales, logits=logits)
    return check, check.step


def test_rounding_passes_though_it_flips_a_near_tie():
    expected = LOGITS.copy()
    expected[3, 0, :2] = 20.0, 19.99
    actual = ROUNDED[2] - LOGITS + expected
    actual[3, 0, :2] = 19.98, 20.01
    check, step = judged(actual, expected, [each - LOGITS + expected for each in ROUNDED[:2]])
    assert (check.verdict, step) == ("pass", None)


@pytest.mark.parametrize(("gap", "said"), [(0.0, "KL divergence"), (0.5, "chooses a token")])
def test_an_error_in_the_likely_tokens_fails_though_each_logit_is_within_its_limit(gap, said):
    expected = LOGITS.copy()
    expected[5, 0, :2] = 20.0, 20.0 - gap
    actual = ROUNDED[2] - LOGITS + expected
    actual[5, 0, :2] = expected[5, 0, :2] + np.array([-0.36, 0.36])
    draws = [each - LOGITS + expected for each in ROUNDED[:2]]
    assert judged(actual, expected, draws, logits=False)[1] is None
    check, step = judged(actual, expected, draws)
    assert step == 6
    assert said in check.reason


def test_logits_that_rounding_shifts_together_pass_and_scaled_ones_fail():
    expected = LOGITS + 3
    shifts = np.resize(np.float32([0.4, -0.4]), (12, 1, 1))
    draws = [ROUNDED[0] + 3 + shifts, ROUNDED[1] + 3 - shifts]
    assert judged(expected + 0.8, expected, draws)[0].verdict == "pass"
    assert "norm is 1.14" in judged(expected + 0.8, expected, draws, logits=False)[0].reason
    assert "spread is 1.15" in judged(expected * 1.15, expected, draws)[0].reason


def test_a_stream_of_single_numbers_is_judged_whole_and_still_names_its_step():
    expected = np.sin(np.arange(700, dtype=np.float32))[:, None]
    draws = [expected + 0.001 * RANDOM.standard_normal(expected.shape, np.float32) for _ in range(3)]
    assert judged(draws[2], expected, draws[:2], logits=False)[1] is None
    draws[2][450:] += np.linspace(0.1, 1, 250, dtype=np.float32)[:, None]
    assert judged(draws[2], expected, draws[:2], logits=False)[1] == 451
    errors = step_errors(draws[2], expected)
    assert (len(errors.steps), errors.steps[-1]) == (256, 700)
    assert errors.errors[-1] == pytest.approx(1, abs=0.01)


def test_a_timed_generation_may_part_only_at_a_near_tie_and_keeps_its_scores():
    checked = LOGITS.copy()
    checked[4, 0, :2] = 20.0, 19.99
    tokens, scores = checked.argmax(-1), checked.max(-1)
    assert judge_tokens(tokens, scores + 0.01, checked, 0.05).verdict == "pass"
    assert "step 1 of 12" in judge_tokens(tokens, scores + 1, checked, 0.05).reason
    tokens[4:] = 1
    assert judge_tokens(tokens, scores, checked, 0.05).verdict == "pass"
    tokens[4] = 2
    assert "step 5 of 12" in judge_tokens(tokens, scores, checked, 0.05).reason


def test_attention_over_a_cache_costs_its_queries_times_its_positions(draft, tmp_path):
    drafted = draft(decoders.grouped(tmp_path / "built"), generate={"prompt_tokens": 4, "new_tokens": 16})
    steps = work.steps(drafted.models[""].proto, drafted.shapes[""][0])
    (attention,) = (step.work for step in steps if step.operator == "GroupQueryAttention")
    assert attention == 2 * (4 * 64) * (20 + 4)


def test_the_twin_of_a_model_with_four_bit_weights_computes_what_the_model_does(tmp_path):
    graph = """(float[2, 64] x) => (float[2, 32] y) {
        y = com.microsoft.MatMulNBits<K = 64, N = 32, bits = 4, block_size = 32, accuracy_level = 4>(x, b, s)
    }"""
    proto = onnx.load(write_model(tmp_path / "int4.onnx", graph))
    weights = {"b": RANDOM.integers(256, size=(32, 2, 16), dtype=np.uint8), "s": np.full(64, 0.1, np.float32)}
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(each, name) for name, each in weights.items())
    onnx.save(proto, tmp_path / "int4.onnx")
    model, feed = read_model(tmp_path / "int4.onnx"), {"x": RANDOM.standard_normal((2, 64), np.float32)}
    (expected,) = reference_session(model.info.path, None).run(None, feed)
    np.testing.assert_array_equal(Twin(model, None).run(feed, EXACT)["y"], expected)
