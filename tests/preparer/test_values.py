"""Inputs get the values that an application would send."""

import numpy as np
import pytest

from guessing import plan, run, said, valid_feed

BRANCHES = """<then_branch = a () => (float[1,4] p) { p = Abs(x) },
    else_branch = b () => (float[1,4] q) { n = Abs(x) q = Neg(n) }> }"""


@pytest.mark.parametrize(
    ("declared", "test", "value", "then"),
    [
        ("int64", "c = Equal(pick, rate)", 16000, True),
        ("int64", "c = Less(rate, pick)", 16001, True),
        ("int64", "e = Equal(pick, rate) c = Not(e)", 16000, False),
        ("bool[1]", "c = Identity(pick)", True, True),
        ("float[1]", "c = Cast<to = 9>(pick)", 1, True),
    ],
)
def test_an_input_that_picks_a_branch_takes_the_tested_value(model_of, declared, test, value, then):
    graph = f"g (float[1,4] x, {declared} pick) => (float[1,4] y) {{ {test} y = If(c) {BRANCHES}"
    model = model_of(graph, rate=16000)
    values = valid_feed(model)
    assert values["pick"] == value
    assert (run(model, values)[0] > 0).all() == then
    ran, other = ("then branch (1 node)", "else branch (2 nodes)")[:: 1 if then else -1]
    assert f"runs the {ran} of its If; its {other} is neither timed nor checked" in said(model)


def test_the_branch_is_stated_for_the_users_own_values(model_of, tmp_path):
    model = model_of(f"g (float[1,4] x, bool[1] pick) => (float[1,4] y) {{ y = If(pick) {BRANCHES}")
    assert "false runs the else branch" in said(model, inputs={"pick": {"value": False}})
    for flag in (True, False):
        np.savez(tmp_path / f"{flag}.npz", x=np.ones((1, 4), "f"), pick=[flag])
    assert "true runs the then branch" in said(model, data=[str(tmp_path / "True.npz")])
    assert "both branches" in said(model, data=[str(tmp_path / f"{flag}.npz") for flag in (True, False)])


def test_a_merged_decoder_reads_its_cache_when_it_has_one(model_of):
    model = model_of(f"""g (int64[1,new] ids, float[1,2,past_length,4] past, float[1,4] x,
        bool[1] use_cache_branch) => (float[1,4] y) {{ y = If(use_cache_branch) {BRANCHES}""")
    assert not valid_feed(model)["use_cache_branch"]
    assert valid_feed(model, dims={"past_length": 5})["use_cache_branch"]
    shapes = plan(model, inputs={"use_cache_branch": {"value": True}}).feeds[0].shapes
    assert (shapes["ids"], shapes["past"]) == ((1, 1), (1, 2, 128, 4))


def test_positions_start_at_the_length_of_the_past(model_of):
    graph = """g (int64[1,new] position_ids, float[1,2,past_length,4] past) => (float[1,?,4] y) {
        y = Gather(table, position_ids) }"""
    values = valid_feed(model_of(graph, table=(64, 4)), dims={"past_length": 32, "new": 3})
    assert values["position_ids"].tolist() == [[32, 33, 34]]


@pytest.mark.parametrize(("dims", "total"), [({}, 128), ({"n": 40}, 41)])
def test_the_lengths_of_an_attention_agree_with_its_tensors(model_of, dims, total):
    model = model_of("""g (float[1,s,32] q, float[1,2,n,16] k, float[1,2,n,16] v, int32[1] a, int32[1] b)
        => (float[1,?,32] y, float[1,2,?,16] key, float[1,2,?,16] value) {
        y, key, value = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>
            (q, q, q, k, v, a, b) }""")
    values = valid_feed(model, dims=dims)
    assert (values["a"].item(), values["b"].item()) == (total - 1, total)


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("int64[1,2] orig_target_sizes", [[30, 40]]),
        ("float[1,2] im_shape", [[30, 40]]),
        ("float[1,2] scale_factor", [[1, 1]]),
        ("int64 sample_rate", 16000),
        ("int32[1] num_beams", [4]),
        ("float[1] score_threshold", [0.5]),
    ],
)
def test_sizes_scales_and_rates_are_plausible(model_of, declared, expected):
    model = model_of(f"g (float[1,3,30,40] image, {declared}) => (float[1,3,30,40] y) {{ y = Relu(image) }}")
    assert valid_feed(model)[declared.split()[1]].tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "listed", "known"),
    [
        ("string", 'cats_strings = ["north", "south"]', {"north", "south"}),
        ("int64", "cats_int64s = [30, 40]", {30, 40}),
    ],
)
def test_a_category_is_one_that_the_model_knows(model_of, dtype, listed, known):
    body = f"c = Concat<axis = 0>(x) y = ai.onnx.ml.OneHotEncoder<{listed}, zeros = 0>(c)"
    model = model_of(f"g ({dtype}[40] x) => (float[40,2] y) {{ {body} }}")
    assert set(valid_feed(model)["x"].tolist()) == known


@pytest.mark.parametrize(
    "ending", ["y = Sqrt(x)", "y = Log(x)", "y = Pow(x, eps)", "a = Add(x, eps) y = Log(a)"]
)
def test_a_root_or_a_logarithm_gets_positive_numbers(model_of, ending):
    model = model_of(f"g (float[1,80] x) => (float[1,80] y) <float eps = {{1e-6}}> {{ {ending} }}")
    assert np.isfinite(run(model, valid_feed(model))[0]).all()


@pytest.mark.parametrize("shape", ["1,3,8,6", "N,3,8,6"])
def test_sizes_to_resize_to_keep_the_batch_and_the_channels(model_of, shape):
    model = model_of(f"g (float[{shape}] x, int64[4] to) => (float[?,?,?,?] y) {{ y = Resize(x, , , to) }}")
    assert valid_feed(model)["to"].tolist() == [1, 3, 8, 6]


def test_a_fused_attentions_vector_of_a_mask_holds_lengths(model_of):
    graph = """g (float[N,S,16] x, int32[N] mask_index) => (float[?,?,?] y) {
        y = com.microsoft.Attention<num_heads = 2>(x, w, bias, mask_index) }"""
    values = valid_feed(model_of(graph, w=(16, 48), bias=(48,)), dims={"S": 20})
    assert values["mask_index"].tolist() == [20]


def test_regions_lie_in_images_that_the_batch_has(model_of):
    graph = """g (float[N,2,16,16] x, float[9,4] boxes, int64[9] image) => (float[?,?,?,?] y) {
        y = RoiAlign(x, boxes, image) }"""
    assert set(valid_feed(model_of(graph), dims={"N": 2})["image"].tolist()) <= {0, 1}


def test_a_detectors_settings_let_it_keep_some_boxes(model_of):
    model = model_of("""g (float[1,20,4] boxes, float[1,1,20] scores, int64[1] a, float[1] b, float[1] c)
        => (int64[?,3] y) { y = NonMaxSuppression(boxes, scores, a, b, c) }""")
    assert 0 < len(run(model, valid_feed(model))[0]) < 20
