"""The rewrites and the recipes, on the real runtime and in this process."""

from functools import partial

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra._adapt.calibration import Calibration
from orchestra._adapt.parts import divide
from orchestra._adapt.recipes import name_nodes, recipes
from orchestra._adapt.rewrites.fills import bound_fills
from orchestra._adapt.rewrites.narrowing import narrow_float64
from orchestra._adapt.rewriting import Rewriter
from orchestra._commands.adapt import choosing
from orchestra._graph.model import read_model
from orchestra._result.accuracy import MetricResult
from orchestra._result.adaptation import RecipeResult
from orchestra.plugin import ModelFormats
from orchestra_tensorrt.formats import FORMATS
from support import write_model

RANDOM = np.random.default_rng(0)
MASKED = """(float[1,4] x, float[1,4] hidden) => (float[1,4] y, float[1,4] z)
    <float fill = {-3.4e38}, float far = {-1e9}> {
    m = Mul(hidden, fill) s = Add(x, m) y = Softmax(s) z = Max(x, far) }"""


def weights_of(path):
    return {each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer}


def rewriter(tmp_path, graph, **feed):
    made = Rewriter(read_model(write_model(tmp_path / "m.onnx", graph)), tmp_path / "new.onnx", None)
    made.check_on([feed])
    return made


@pytest.mark.parametrize(("hidden_score", "fill"), [(1, -100), (300, -1000)])
def test_a_fill_is_bounded_as_far_as_the_answers_allow(tmp_path, hidden_score, fill):
    x, hidden = np.float32([[0, 1, 2, hidden_score]]), np.float32([[0, 0, 0, 1]])
    made = rewriter(tmp_path, MASKED, x=x, hidden=hidden)
    for bound in (-100, -1000):
        made.apply("a fill", partial(bound_fills, bound=bound))
    assert weights_of(made.path) == {"fill": fill, "far": np.float32(-1e9)}
    assert [each.code for each in made.findings] == ["rewrite_left_out"] * (fill == -1000)


def test_float64_is_narrowed_unless_the_model_needs_it(tmp_path):
    graph = "(double[2] x) => (double[2] y) <double big = {%s}> { a = Add(x, big) y = Sub(a, big) }"
    for big, dtype in (("1", "float"), ("1e12", "double")):
        made = rewriter(tmp_path, graph % big, x=np.float64([0.25, 0.5]))
        made.apply("narrowing", narrow_float64)
        assert read_model(made.path).info.inputs[0].dtype == dtype


def converted(tmp_path, formats, scale=1.0):
    """Give each recipe's model, and its worst error as a share of the answer."""
    graph = """(float[1,16] x) => (float[1,8] y) {
        a = MatMul(x, w) b = Mul(a, a) c = Sqrt(b) d = Reshape(c, shape) e = Relu(d) y = Gemm(e, v, bias) }"""
    model = onnx.load(write_model(tmp_path / "m.onnx", graph))
    arrays = {"w": RANDOM.normal(0, scale, (16, 16)), "v": RANDOM.normal(size=(16, 8)), "bias": np.ones(8)}
    arrays = {name: array.astype("f") for name, array in arrays.items()} | {"shape": np.array([1, 16])}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in arrays.items())
    name_nodes(model)
    onnx.save(model, tmp_path / "m.onnx")
    feeds = [{"x": RANDOM.uniform(-1, 1, (1, 16)).astype("f")} for _ in range(16)]

    def answers(proto):
        session = ort.InferenceSession(proto.SerializeToString())
        return np.array([session.run(None, feed)[0] for feed in feeds])

    found, expected = {}, answers(model)
    for name, make in recipes(model, Calibration(tmp_path / "m.onnx", lambda: iter(feeds)), formats).items():
        found[name] = proto = make()
        assert np.abs(answers(proto) - expected).max() < 0.2 * np.abs(expected).max(), name
    return found


def zero_points(model):
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    return [weights[node.input[2]] for node in model.graph.node if node.op_type == "QuantizeLinear"]


def test_each_recipe_has_the_widths_that_it_names(tmp_path):
    models = converted(tmp_path, ModelFormats(wide_activations="uint16", reduce_range=True))
    assert {name: {point.dtype.name for point in zero_points(model)} for name, model in models.items()} == {
        "8 bits": {"uint8"},
        "8 bits, outliers clipped": {"uint8"},
        "16 bits for the worst 5%": {"uint8", "uint16"},
        "16 bits for the worst 20%": {"uint8", "uint16"},
        "16 bits": {"uint16"},
        "fp16": set(),
    }


def test_a_symmetric_device_gets_no_zero_point_and_no_integer_bias(tmp_path):
    model = converted(tmp_path, FORMATS)["8 bits"]
    assert [(point.dtype.name, int(point)) for point in zero_points(model)] == [("int8", 0)] * 2
    assert onnx.TensorProto.INT32 not in {each.data_type for each in model.graph.initializer}


def test_no_value_that_would_overflow_passes_through_fp16(tmp_path):
    model = converted(tmp_path, ModelFormats(activations=None), scale=200)["fp16"]
    producers = {node.output[0]: node.op_type for node in model.graph.node}
    (root,) = (node for node in model.graph.node if node.op_type == "Sqrt")
    assert producers[root.input[0]] == "Mul"
    types = {each.name: each.type.tensor_type.elem_type for each in model.graph.value_info}
    assert types[root.input[0]] == onnx.TensorProto.FLOAT
    assert onnx.TensorProto.FLOAT16 in {each.data_type for each in model.graph.initializer}


@given(st.integers(5, 3000), st.integers(0, 100))
def test_no_sample_is_in_two_parts_and_half_are_left_to_judge(count, seed):
    parts = divide(count, seed)
    assert parts.calibrating and parts.choosing
    assert len({*parts.calibrating, *parts.choosing}) + parts.judging == count <= 2 * parts.judging


def test_the_best_recipe_is_within_the_limit_then_placed_then_small_then_true():
    def recipe(name, size, drop, share=1.0, problem=""):
        accuracy = MetricResult(drop=drop)
        return RecipeResult(name=name, size_bytes=size, accuracy=accuracy, work_share=share, problem=problem)

    tried = [
        recipe("lossy", 100, 0.02),
        recipe("rejected", 100, 0.0, problem="it does not load"),
        recipe("half placed", 100, 0.0, share=0.6),
        recipe("near", 100, 0.009),
        recipe("nearer", 101, 0.007),
        recipe("large", 200, 0.0),
    ]
    assert choosing.best(tried, 0.01).name == "nearer"
    assert [each.name for each in tried if choosing.settles_it(each, 0.01)] == ["large"]
    assert choosing.best(tried[:2], 0.01) is None
