"""What can be decided though the model is random, or the rows or the inputs are few."""

import numpy as np
import pytest

from orchestra._judge.totals import OutputTotals
from orchestra._protocol.answers import Tolerance
from orchestra._result.outputs import OutputCheck

NOISY = "(float[4,64] x) => (float[4,64] y) { r = RandomNormalLike(x) y = Mul(x, r) }"
SQUARE = "(float[1,64] x) => (float[1,64] y) { y = Mul(x, x) }"


def test_a_random_output_is_judged_by_its_shape_finiteness_and_range(exam):
    model = exam(NOISY, (4, 64))
    other_draw = np.float32(np.random.default_rng(1).standard_normal((4, 64)) * 0.58)
    check = model.judge(y=other_draw)["y"]
    assert (check.verdict, "shape, finiteness and range" in check.caveat) == ("pass", True)
    faults = {
        "NaN": np.where(other_draw == other_draw.max(), np.float32("nan"), other_draw),
        "its shape": other_draw[:2],
        "range": other_draw * 1000,
        "deviation": other_draw * 0,
    }
    for said, answer in faults.items():
        check = model.judge(y=answer)["y"]
        assert (check.verdict, said in check.reason) == ("fail", True), check


def test_limits_on_a_random_output_cannot_be_shown_to_hold(exam):
    check = exam(NOISY, (4, 64)).judge(limits=Tolerance(atol=0.1))["y"]
    assert (check.verdict, "verify.inputs" in check.remedy) == ("inconclusive", True)


def test_one_random_bit_is_not_taken_for_a_fixed_answer(exam):
    model = exam("(float[1] x) => (float[1] y) { y = Bernoulli(x) }", [{"x": np.float32([0.5])}] * 8)
    assert all(reference.unstable == ("y",) for reference in model.references)
    assert [model.verdicts(y=np.float32([bit])) for bit in (0, 1, 9)] == ["pass", "pass", "fail"]


@pytest.mark.parametrize(
    ("rows", "misses", "limit", "verdict", "remedy"),
    [
        (4, 0, 0.99, "inconclusive", "about 299 rows"),
        (299, 0, 0.99, "pass", ""),
        (400, 3, 0.99, "inconclusive", "rows"),
        (400, 4, 0.99, "inconclusive", "lower"),
        (400, 5, 0.99, "fail", ""),
        (2000, 12, 0.99, "pass", ""),
        (2000, 13, 0.99, "inconclusive", "rows"),
        (4, 0, 1.0, "pass", ""),
    ],
)
def test_a_share_passes_only_on_enough_rows_for_its_misses(rows, misses, limit, verdict, remedy):
    totals = OutputTotals(1)
    totals.add(0, {"y": OutputCheck(verdict="pass", rows=rows, top1=1 - misses / rows, min_top1=limit)}, {})
    check = totals.outputs()["y"]
    assert (check.verdict, remedy in check.remedy) == (verdict, True), check


def test_one_set_of_data_gets_a_generated_input_beside_it(project, build):
    np.save(project.folder / "x.npy", np.linspace(-1, 1, 64, dtype="f")[None])
    dead = "(float[1,64] x) => (float[1,64] y) { a = Abs(x) n = Neg(a) y = Relu(n) }"
    sessions = {"square": {"model": str(build(SQUARE))}, "dead": {"model": str(build(dead))}}
    config = project.config(sessions=sessions, defaults={"data": "x.npy"})
    outcome = project.orchestra("verify", config, "--json").expect(4)
    square, dead = (outcome.case["sessions"][name]["verify"] for name in sessions)
    assert (square["verdict"], square["checked"] > 1, dead["verdict"]) == ("pass", True, "inconclusive")


@pytest.mark.slow
@pytest.mark.parametrize("limits", [True, {"precision": "fp16"}, {"atol": 0.01}])
def test_a_stale_provider_fails_on_one_set_of_data(project, build, faulty, limits):
    np.save(project.folder / "x.npy", np.linspace(-1, 1, 64, dtype="f")[None])
    outcome = project.run(model=str(build(SQUARE)), data="x.npy", verify=limits, **faulty(stale=1))
    assert "other inputs" in outcome.expect(1).said("output_differs")


@pytest.mark.slow
def test_a_stream_may_flip_a_label_at_a_near_tie_and_no_further(project, build, faulty):
    weights = np.random.default_rng(0).standard_normal((16, 8)).astype("f") / 3
    weights[:, 1] = weights[:, 0]
    graph = """(float[1,32,16] x, float[1,32,16] h) => (int64[1,32] label, float[1,32,16] h_out) {
        s = Add(x, h) h_out = Tanh(s) m = MatMul(h_out, w) scores = Mul(m, g)
        label = ArgMax<axis = 2, keepdims = 0>(scores) }"""
    model = str(build(graph, w=weights, g=np.linspace(1, 1 + 1e-6, 8).astype("f")))
    keys = {"model": model, "cpu_nodes": "allow", "stream": {"steps": 20, "state": {"h": "h_out"}}}
    near = project.run(command="verify", **keys, **faulty(jitter=1)).expect(0)
    assert "near-tie" in near.session["verify"]["reason"]
    stale = project.run(command="verify", **keys, **faulty(stale=1)).expect(1)
    assert "first at step" in stale.said("output_differs")
