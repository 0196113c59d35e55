"""Free dimensions are unknowns, and the graph constrains them."""

import json
from pathlib import Path

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guessing import plan, refused, said, valid_feed
from orchestra._graph.model import read_model
from orchestra._inputs.axes import terms

STEP = """g (int64[batch,new] ids, float[batch,%s,8] past, int64[batch,%s] seen) => (float[?,?,?] y) {
    x = Gather(table, ids) keys = Concat<axis = 1>(past, x)
    turned = Transpose<perm = [0,2,1]>(keys) scores = MatMul(x, turned)
    m = Cast<to = 1>(seen) row = Unsqueeze(m, one) y = Add(scores, row) }"""
ATTENTION = """g (int64[batch,new] input_ids, int64[batch,whole] attention_mask,
        float[batch,1,past_length,head] past_key, float[batch,1,past_length,head] past_value)
    => (float[?,?,?] y, float[?,?,?,?] present_key, float[?,?,?,?] present_value) {
    q = Gather(table, input_ids) qkv = %s(q) n = ReduceSum<keepdims = 0>(attention_mask, axis)
    last = Sub(n, axis) lengths = Cast<to = 6>(last)
    shape = Shape(attention_mask) t = Gather(shape, one) total = Cast<to = 6>(t)
    y, present_key, present_value = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>
        (qkv, "", "", past_key, past_value, lengths, total) }"""


def shapes(model, **keys):
    return {name: value.shape for name, value in valid_feed(model, **keys).items()}


@pytest.fixture
def attention(model_of):
    return model_of(ATTENTION % "Identity", table=(100, 192), axis=[1], one=1)


@pytest.mark.parametrize("length", ['"past_length + new"', '"past_length + 1"', "total_length", "L", "?"])
def test_a_mask_covers_the_past_whatever_its_length_is_called(model_of, length):
    model = model_of(STEP % ("past_length", length), table=(50, 8), one=[1])
    assert shapes(model, dims={"past_length": 32})["seen"] == (1, 33)


def test_sizes_that_are_not_named_follow_a_concatenation(model_of):
    model = model_of(STEP % ("a", "b"), table=(50, 8), one=[1])
    assert shapes(model, dims={"a": 32, "new": 4})["seen"] == (1, 36)
    assert shapes(model, dims={"b": 36, "new": 4})["past"] == (1, 32, 8)


def test_a_model_that_only_takes_steps_gets_a_past(model_of):
    model = model_of(STEP % ("past_length", '"past_length + 1"'), table=(50, 8), one=[1])
    assert shapes(model) == {"ids": (1, 1), "past": (1, 128, 8), "seen": (1, 129)}


@pytest.mark.parametrize("also", [{}, {"whole": [17, 65, 257]}, {"whole": [17, 65, 257], "new": 1}])
def test_a_list_of_cache_lengths_is_not_crossed_with_what_follows_it(attention, also):
    feeds = plan(attention, dims={"past_length": [16, 64, 256], **also}).feeds
    assert [feed.shapes["attention_mask"] for feed in feeds] == [(1, 17), (1, 65), (1, 257)]


def test_a_mask_that_leaves_the_cache_unread_gets_a_warning(attention):
    assumptions = plan(attention, dims={"past_length": 2048, "whole": 1}).assumptions
    assert [each.key for each in assumptions if each.code == "sizes_disagree"] == ["dims.whole"]


def test_a_size_that_follows_another_is_not_written_as_config(attention):
    assert plan(attention).as_config()["dims"] == {"head": 64, "past_length": 0, "batch": 1, "new": 128}


def test_the_head_size_comes_from_the_attention(attention):
    assert shapes(attention)["past_key"] == (1, 1, 0, 64)


def test_genai_config_gives_what_the_graph_does_not(model_of):
    model = model_of(ATTENTION % "Shrink", table=(100, 96), axis=[1], one=1)
    path = Path(model.info.path)
    config = {"model": {"context_length": 100, "decoder": {"filename": path.name, "head_size": 32}}}
    path.with_name("genai_config.json").write_text(json.dumps(config), encoding="utf-8-sig")
    assert shapes(model, dims={"new": 8})["past_key"] == (1, 1, 0, 32)
    assert shapes(model)["input_ids"] == (1, 100)
    assert "up to 100" in str(refused(model, dims={"past_length": 100}))
    path.with_name("genai_config.json").write_text("{", encoding="utf-8")
    assert "genai_config.json" in str(refused(model, dims={"new": 2}))


def test_a_decoder_takes_the_length_that_its_encoder_gives(model_of, tmp_path):
    encoder = model_of("g (float[N,30,4] x) => (float[N,30,4] y) { y = Relu(x) }")
    decoder = model_of("g (float[N,encoder_length,4] states) => (float[?,?,?] y) { y = Relu(states) }")
    onnx.save(encoder.proto, tmp_path / "encoder_model.onnx")
    onnx.save(decoder.proto, tmp_path / "decoder_model.onnx")
    assert shapes(read_model(tmp_path / "decoder_model.onnx")) == {"states": (1, 30, 4)}


@pytest.mark.parametrize(
    ("inputs", "first", "expected"),
    [
        ("float[a,b,8] x, float[1,c,4] h", "t = Transpose<perm = [1,0,2]>(x)", (1, 128, 8)),
        ("float[T,N,8] x, float[1,N,4] h", "t = Identity(x)", (128, 1, 8)),
        ("float[?,?,?] x, float[?,?,?] h", "t = Shrink(x) u = LSTM<hidden_size = 4>(x, w, r)", (128, 1, 8)),
    ],
)
def test_a_recurrent_state_has_one_row_for_each_sequence(model_of, inputs, first, expected):
    graph = f"g ({inputs}) => (float[?,?,?,?] y) {{ {first} y = LSTM<hidden_size = 4>(t, w, r, , , h) }}"
    model = model_of(graph, w=(1, 16, 8), r=(1, 16, 4))
    assert shapes(model) == {"x": expected, "h": (1, 1, 4)}
    three = [3 if size == 1 else 5 if size == 128 else size for size in expected]
    assert shapes(model, inputs={"x": {"shape": three}})["h"] == (1, 3, 4)


@pytest.mark.parametrize(
    ("declared", "body", "arrays", "expected"),
    [
        (
            "?,3,?,?",
            "c = Conv<strides = [48,8]>(x, w) y = Squeeze(c, two)",
            {"w": (4, 3, 48, 8)},
            (1, 3, 48, 224),
        ),
        ("N,4", "s = Slice(x, zero, end) y = Add(x, s)", {"zero": [0], "end": [10**9]}, (1, 4)),
        ("1,width", "y = Reshape(x, rows)", {"rows": [-1, 37]}, (1, 222)),
        ("N,L", "u = Unsqueeze(x, one) y = Conv<strides = [128]>(u, w)", {"w": (8, 1, 256)}, (1, 16000)),
        ("N,4,L", "y = Conv(x, w)", {"w": (2, 4, 200)}, (1, 4, 200)),
        (
            "N,?,?,?",
            "t = Transpose<perm = [0,3,1,2]>(x) y = Conv(t, w)",
            {"w": (2, 4, 1, 1)},
            (1, 224, 224, 4),
        ),
        (
            "N,2,L",
            "c = Conv<strides = [4]>(x, w) f = Flatten(c) y = Gemm(f, v)",
            {"w": (3, 2, 4), "v": (30, 2)},
            (1, 2, 40),
        ),
        (
            "N,L",
            "p = Pad(x, pads) u = Unsqueeze(p, one) c = Conv<strides = [128]>(u, w)"
            " d = Conv<strides = [4], pads = [1,1]>(c, v) y = Gather<axis = 2>(d, zero)",
            {"pads": [0, 0, 0, 64], "w": (2, 1, 256), "v": (2, 2, 3), "zero": 0},
            (1, 576),
        ),
        (
            "N,L",
            "s = Shape(x) n = Gather(s, zero) target = Concat<axis = 0>(n, rest) y = Reshape(x, target)",
            {"zero": [0], "rest": [3, 5]},
            (1, 15),
        ),
    ],
)
def test_windows_strides_and_reshapes_settle_a_size(model_of, declared, body, arrays, expected):
    model = model_of(f"g (float[{declared}] x) => (float[] y) {{ {body} }}", one=[1], two=[2], **arrays)
    assert shapes(model)["x"] == expected


def test_only_the_branch_that_runs_constrains_a_size(model_of):
    graph = """g (float[1,L] x, int64 sr) => (float[1,2] y) { wide = Equal(sr, rate) y = If(wide)
        <then_branch = a () => (float[1,2] p) { p = MatMul(x, long) },
         else_branch = b () => (float[1,2] q) { q = MatMul(x, short) }> }"""
    model = model_of(graph, rate=16000, long=(512, 2), short=(256, 2))
    assert shapes(model)["x"] == (1, 512)
    assert shapes(model, inputs={"sr": {"value": 8000}})["x"] == (1, 256)


def test_axes_that_meet_agree_whatever_they_are_called(model_of):
    graph = "g (float[A,B] x, float[C,D] z) => (float[?,?] y) { t = Transpose(z) y = Add(x, t) }"
    model = model_of(graph)
    assert shapes(model, dims={"A": 3, "B": 5})["z"] == (5, 3)
    assert "D = 3 (follows A, which it meets in Add)" in said(model, dims={"A": 3})


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.text("ab01 +-*/().,", max_size=12), st.integers(1, 50), st.integers(1, 50))
def test_a_name_is_arithmetic_or_else_only_a_name(name, a, b):
    size = terms.parse(name, {"a", "b"})
    if isinstance(size, terms.Sum):
        whole = name.replace("//", "/").replace("/", "//")
        assert terms.evaluate(size, {"a": a, "b": b}) == eval(whole.strip(), {"a": a, "b": b})


@settings(derandomize=True, max_examples=100, database=None, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 4)), max_size=5), st.integers(1, 20))
def test_solving_undoes_any_stack_of_windows(layers, wanted):
    size = terms.free("n")
    for span, stride in layers:
        size = terms.windows(size, span, stride)
    assert terms.evaluate(size, {"n": terms.solve(size, wanted, "n", {})}) == wanted


@pytest.mark.parametrize(
    "body",
    [
        'y = Einsum<equation = "ab,bc->ac">(x, w)',
        """y = Loop(two, , x) <body = b (int64 i, bool go, float[] v) => (bool on, float[] u) {
            on = Identity(go) u = MatMul(v, w) }>""",
        """y = Scan<num_scan_inputs = 1, body = b (float[] row) => (float[] u) { u = MatMul(row, w) }>(x)""",
    ],
)
def test_axes_are_followed_into_equations_and_loops(model_of, body):
    model = model_of(f"g (float[3,K] x) => (float[] y) {{ {body} }}", w=(7, 7), two=2)
    assert shapes(model)["x"] == (3, 7)


def test_the_standard_attention_ties_its_past_and_its_mask(project):
    graph = """(float[1,a,32] q, float[b,c,d,e] k, float[f,g,d,h] v, bool[i,j] m)
        => (float[] y, float[] keys, float[] values) {
        y, keys, values = Attention<q_num_heads = 2, kv_num_heads = 2>(q, q, q, m, k, v) }"""
    found = shapes(read_model(project.folder / project.model(graph, opset=23)), dims={"a": 3, "d": 5})
    assert (found["k"], found["v"], found["m"]) == ((1, 2, 5, 16), (1, 2, 5, 16), (3, 8))


def test_a_model_that_carries_a_state_gets_a_chunk_of_audio(model_of):
    graph = """g (float[N,L] x, float[1,N,4] h) => (float[?,?,?,?] y) {
        u = Unsqueeze(x, one) c = Conv<strides = [64]>(u, basis) t = Transpose<perm = [2,0,1]>(c)
        y = LSTM<hidden_size = 4>(t, w, r, , , h) }"""
    model = model_of(graph, one=[1], basis=(8, 1, 256), w=(1, 16, 8), r=(1, 16, 4))
    assert shapes(model)["x"] == (1, 512)


def test_an_image_of_which_the_graph_fixes_only_the_area_is_square(model_of):
    graph = """g (float[N,3,H,W] x) => (float[?,10] y) {
        c = Conv<strides = [4,4]>(x, kernel) f = Flatten(c) y = MatMul(f, dense) }"""
    model = model_of(graph, kernel=(2, 3, 4, 4), dense=(2 * 13 * 13, 10))
    assert shapes(model)["x"] == (1, 3, 52, 52)
    assert shapes(model, dims={"H": 4})["x"] == (1, 3, 4, 676)
