"""Outputs are judged by what the graph says that they mean."""

import numpy as np
import pytest

from orchestra._protocol.answers import Tolerance
from orchestra._verify.uninformative import uninformative_outputs

ONE = np.float32(1)
SCORES = [{"x": np.float32([[1.0, 0.9995, 0.2, -0.5], [0.1, 0.3, 0.9, -0.8]])}]
DETECTOR = """(float[1,40,4] boxes, float[1,1,40] x) => (float[K,4] kept, float[K] scores, int64[1] count) {
    s = Mul(x, one)  b = Mul(boxes, one)
    picks = NonMaxSuppression(b, s, most, overlap, least)
    rows = Gather<axis = 1>(picks, two)
    flat = Reshape(b, by4)  kept = Gather(flat, rows)
    line = Reshape(s, by1)  scores = Gather(line, rows)  count = Shape(rows) }"""


@pytest.mark.parametrize(
    ("graph", "tie", "wrong"),
    [
        ("(int64[2] y) { y = ArgMax<axis = 1, keepdims = 0>(s) }", np.int64([1, 2]), np.int64([2, 2])),
        (
            "(int32[2,1] y) { i = ArgMax<axis = -1>(s) y = Cast<to = 6>(i) }",
            np.int32([[1], [2]]),
            np.int32([[0], [9]]),
        ),
        (
            """(string[2] y) <string[4] t = {"a", "b", "c", "d"}>
                { i = ArgMax<axis = 1, keepdims = 0>(s) y = Gather(t, i) }""",
            np.array(["b", "c"], object),
            np.array(["d", "c"], object),
        ),
        (
            "(int64[2,2] y) <int64[1] k = {2}> { v, y = TopK(s, k) }",
            np.int64([[1, 0], [2, 1]]),
            np.int64([[0, 0], [2, 1]]),
        ),
        (
            "(bool[2,4] y) <float t = {0.9996}> { y = Less(s, t) }",
            np.array([[0, 0, 1, 1], [1, 1, 1, 1]], bool),
            np.array([[0, 1, 0, 1], [1, 1, 1, 1]], bool),
        ),
        (
            "(int64[2,4] y) <float t = {10}> { m = Mul(s, t) y = Cast<to = 7>(m) }",
            np.int64([[9, 10, 2, -5], [1, 3, 9, -8]]),
            np.int64([[10, 9, 4, -5], [1, 3, 9, -8]]),
        ),
    ],
    ids=["argmax", "cast", "label", "topk", "threshold", "truncated"],
)
def test_a_decision_may_differ_only_at_a_near_tie(exam, graph, tie, wrong):
    model = exam("(float[2,4] x) => " + graph.replace("{ ", "{ s = Mul(x, one) ", 1), SCORES, one=ONE)
    assert [model.verdicts("fp16", y=tie), model.verdicts("fp16", y=wrong)] == ["pass", "fail"]
    check = model.judge("fp32", y=tie)["y"]
    assert (check.verdict, check.explained_by) == ("fail", "fp16")
    assert model.verdicts("fp16", Tolerance(atol=0, rtol=0), y=tie) == "fail"


def test_labels_prove_nothing_when_noise_could_choose_any(exam):
    graph = """(float[50,4] x) => (int64[50] y) {
        a = Add(x, k) s = Sub(a, k) y = ArgMax<axis = 1, keepdims = 0>(s) }"""
    model = exam(graph, (50, 4), k=np.float32(500))
    assert model.verdicts("bf16", y=model.right(1)["y"]) == "inconclusive"


@pytest.mark.parametrize("ordered", [0, 1])
def test_an_unsorted_topk_is_a_set_of_pairs(exam, ordered):
    graph = f"(float[2,99] x) => (float[2,5] v, int64[2,5] i) {{ v, i = TopK<sorted = {ordered}>(x, k) }}"
    model = exam(graph, (2, 99), k=np.int64([5]))
    v, i = (each[:, ::-1].copy() for each in model.right().values())
    assert model.verdicts(v=v, i=i) == ("fail" if ordered else "pass")
    assert "fail" in model.verdicts(v=v)
    assert "fail" in model.verdicts(i=i)
    assert "fail" in model.verdicts(v=v, i=(i + 1) % 99)


@pytest.mark.parametrize("ending", ["Softmax(v)", "Mul(two, v)", "Neg(v)", "Div(v, total)"])
def test_what_is_made_of_an_unsorted_topk_is_a_set_too(exam, ending):
    graph = f"""(float[2,99] x) => (float[2,5] y, int64[2,5] i) {{
        v, i = TopK<sorted = 0>(x, k) total = ReduceSum(v, one) y = {ending} }}"""
    model = exam(graph, (2, 99), k=np.int64([5]), one=np.int64([1]), two=2 * ONE)
    y, i = (each[:, ::-1].copy() for each in model.right().values())
    assert model.verdicts(y=y, i=i) == "pass"
    assert "fail" in model.verdicts(y=y)
    assert "fail" in model.verdicts(i=i)
    assert "fail" in model.verdicts(y=y * np.float32(1.01), i=i)


@pytest.mark.parametrize(("ordered", "verdict"), [(0, "inconclusive"), (1, "fail")])
def test_an_order_that_cannot_be_followed_from_an_unsorted_topk_is_no_proof_of_a_fault(
    exam, ordered, verdict
):
    graph = f"(float[2,99] x) => (float[5,2] y) {{ v, i = TopK<sorted = {ordered}>(x, k) y = Transpose(v) }}"
    model = exam(graph, (2, 99), k=np.int64([5]))
    y = model.right()["y"][::-1].copy()
    assert [model.verdicts(y=y), model.verdicts(y=y * np.float32(1.01))] == [verdict, "fail"]


def test_outputs_of_an_unsorted_topk_do_not_pass_when_their_pairing_cannot_be_seen(exam):
    graph = (
        "(float[2,99] x) => (float[2,5] v, int64[2,5] row) { v, i = TopK<sorted = 0>(x, k) row = Div(i, k) }"
    )
    model = exam(graph, (2, 99), k=np.int64([5]))
    for name, right in model.right().items():
        assert model.judge(**{name: right[:, ::-1].copy()})[name].verdict == "inconclusive"


def test_an_unsorted_topk_excuses_no_order_past_a_sum_over_its_results(exam):
    graph = "(float[9,99] x) => (float[9,1] y) { v, i = TopK<sorted = 0>(x, k) y = ReduceSum(v, one) }"
    model = exam(graph, (9, 99), k=np.int64([5]), one=np.int64([1]))
    assert model.verdicts(y=model.right()["y"][::-1].copy()) == "fail"


def test_a_count_that_rounding_moves_fails_only_when_it_is_far_off(exam):
    graph = """(float[300,300] x) => (int64[1,1] y) {
        s = Mul(x, one) g = Greater(s, bound) n = Cast<to = 7>(g) y = ReduceSum(n) }"""
    model = exam(graph, (300, 300), one=ONE, bound=np.float32(0.7))
    right = model.right()["y"]
    assert model.verdicts("fp16", y=right + 3) in ("pass", "inconclusive")
    assert model.verdicts("fp16", y=right + 1000) == "fail"


def test_a_whole_number_may_be_off_in_its_last_bits(exam):
    model = exam("(float[2,4] x) => (float[2,4] y) { y = Sign(x) }", SCORES)
    right = model.right()["y"]
    assert [model.verdicts("fp16", y=right * np.float32(by)) for by in (1.0000001, 1.01)] == ["pass", "fail"]


@pytest.fixture
def detector(exam):
    """Its boxes do not overlap. The last that it keeps is just over the threshold."""
    corners = np.random.default_rng(0).permutation(40)[:, None] * 10.3 + [0, 0.7, 5.1, 6.2]
    scores = np.linspace(0.95, 0.01, 40, dtype="f")
    constants = {
        "most": np.int64([40]),
        "overlap": np.float32([0.5]),
        "least": scores[20:21] - np.float32(1e-5),
    }
    constants |= {"two": np.int64(2), "by4": np.int64([-1, 4]), "by1": np.int64([-1]), "one": ONE}
    return exam(DETECTOR, [{"boxes": corners[None].astype("f"), "x": scores[None, None]}], **constants)


def rows_of(model, rows):
    right = model.right()
    return {"kept": right["kept"][rows], "scores": right["scores"][rows], "count": np.int64([len(rows)])}


def test_detections_match_in_any_order_and_a_borderline_one_may_be_missing(detector):
    assert detector.verdicts(**rows_of(detector, np.arange(21)[::-1])) == "pass"
    halved = {name: np.float32(np.float16(v)) for name, v in rows_of(detector, np.arange(20)).items()}
    assert detector.verdicts("fp16", **halved | {"count": np.int64([20])}) == "pass"


def test_detections_that_are_lost_moved_doubled_or_mispaired_fail(detector):
    right = detector.right()
    assert (
        "1 of the reference's 21 rows are missing"
        in detector.judge(**rows_of(detector, np.arange(1, 21)))["kept"].reason
    )
    for wrong in (
        rows_of(detector, np.arange(1, 21)),
        rows_of(detector, [0, *range(21)]),
        rows_of(detector, np.arange(0)),
        {"kept": right["kept"] + 2},
        {"scores": right["scores"][::-1].copy()},
        {"count": np.int64([3])},
    ):
        assert "fail" in detector.verdicts("fp16", **wrong)


def test_positions_that_a_mask_hides_are_left_out_but_not_of_a_pooled_output(exam):
    graph = """(float[B,S,4] x, int64[B,S] attention_mask) => (float[B,S,4] tokens, float[B,4] pooled) {
        tokens = Tanh(x)  pooled = ReduceMean<axes = [1], keepdims = 0>(tokens) }"""
    x = np.random.default_rng(0).standard_normal((2, 4, 4)).astype("f")
    model = exam(graph, [{"x": x, "attention_mask": np.int64([[1, 1, 1, 0], [1, 1, 0, 0]])}])
    tokens, pooled = model.right().values()
    tokens[0, 3], tokens[1, 2:], pooled[0, 3] = -9, 9, 9
    assert (
        model.verdicts(tokens=tokens) == model.verdicts("fp32", Tolerance(atol=1e-6), tokens=tokens) == "pass"
    )
    assert model.judge(pooled=pooled)["pooled"].verdict == "fail"
    spoiled = np.where(tokens == -9, np.float32(np.nan), tokens)
    assert model.judge(tokens=spoiled)["tokens"].verdict == "fail"
    tokens[0, 2, 1] += 0.01
    assert model.judge(tokens=tokens)["tokens"].worst_index == [0, 2, 1]


@pytest.mark.parametrize(
    ("outputs", "uninformative"),
    [
        ("int64[1] label", ["label"]),
        ("int64[1] label, float[1,4] s", []),
        ("int64[1] label, float[1,4] n", ["label"]),
    ],
)
def test_a_constant_output_is_uninformative_unless_its_work_shows_in_another(exam, outputs, uninformative):
    graph = f"""(float[1,4] x) => ({outputs}) {{
        n = Neg(x)  s = Gemm(x, w, b)  label = ArgMax<axis = 1, keepdims = 0>(s) }}"""
    model = exam(graph, (1, 4), w=np.eye(4, dtype="f"), b=np.float32([9, 0, 0, 0]))
    assert (
        list(uninformative_outputs(model.model, model.right(), model.feeds, model.references).reasons)
        == uninformative
    )
