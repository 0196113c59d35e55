"""Generated inputs reach what the model does with real ones."""

import numpy as np
import pytest

from orchestra._config.schema import SessionConfig
from orchestra._graph.model import read_model
from orchestra._inputs.plan import plan_inputs
from orchestra._inputs.probes import write_probes
from orchestra._inputs.values import make_feed
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed

TABLE = np.random.default_rng(0).standard_normal((100, 8)).astype("f")


def planned(path, **keys):
    model, config = read_model(path), SessionConfig(model=str(path), **keys)
    return model, config, plan_inputs(model, config)


def drawn(path, seed=0):
    model, _, plan = planned(path)
    return make_feed(model, plan, 0, seed)["x"]


def probes(path, **keys):
    found = write_probes(*planned(path, **keys), Feed(label="", path=f"{path}.feed"))
    return [tensors.load(probe.feed.path) for probe in found]


@pytest.mark.parametrize(
    ("declared", "axis", "low", "high"),
    [("float[2,3,64,50]", 3, -1, 1), ("uint8[1,64,64,3]", 1, 0, 255), ("float[2,16000]", 1, -1, 1)],
)
def test_pictures_and_sound_change_little_from_one_element_to_the_next(build, declared, axis, low, high):
    path = build(f"({declared} x) => ({declared} y) {{ y = Identity(x) }}")
    x = drawn(path).astype(float)
    assert low <= x.min() < x.min() + (high - low) / 2 < x.max() <= high
    assert np.diff(x, axis=axis).std() < x.std()  # That of independent numbers is 1.4 times as much.
    assert not np.array_equal(x, drawn(path, 1))


def test_an_input_covers_the_range_of_its_quantiser(build):
    graph = "(float[999] x) => (float[999] y) { q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }"
    x = drawn(build(graph, s=np.float32(2), z=np.int8(-28)))
    assert (x.min(), x.max()) == pytest.approx((-200, 310), abs=5)


def test_hashed_ids_are_large(build):
    graph = "(int64[32] x) => (float[32,8] y) { b = Mod(x, rows) y = Gather(table, b) }"
    assert 1 << 24 < drawn(build(graph, rows=np.int64(100), table=TABLE)).max() < 1 << 31


def test_each_column_spans_the_thresholds_of_the_trees(build):
    graph = """(float[200,2] x) => (float[200,1] y) { y = ai.onnx.ml.TreeEnsembleRegressor<
        nodes_modes = ["BRANCH_LEQ", "BRANCH_LEQ", "LEAF"], nodes_featureids = [1, 1, 0],
        nodes_values = [500.0, 900.0, 0.0]>(x) }"""
    x = drawn(build(graph))
    assert np.abs(x[:, 0]).max() <= 1
    assert 400 < x[:, 1].min() < 500 < 900 < x[:, 1].max() < 1000


def test_every_value_that_an_input_is_compared_with_is_tried(build):
    graph = """(int64[1] x) => (bool[1] y) { a = Equal(x, p) b = Equal(q, x) y = Or(a, b) }"""
    path = build(graph, p=np.int64(42), q=np.int64(7000))
    assert [feed["x"].item() for feed in probes(path)] == [42, 7000]
    assert not probes(path, inputs={"x": {"range": [0, 5]}})


def test_a_mirrored_start_does_not_hide_that_an_input_is_sound(build):
    graph = """(float[B,N] x) => (float[B,4,T] y) { s = Slice(x, start, end, one, back)
        j = Concat<axis = 1>(s, x) u = Unsqueeze(j, one) y = Conv<strides = [160]>(u, w) }"""
    numbers = {"one": [1], "start": [119], "end": [-(2**63)], "back": [-1]}
    assert drawn(build(graph, w=np.ones((4, 1, 400), "f"), **numbers)).shape[1] > 8000


def test_a_conversion_that_ignores_its_mask_fails_though_no_timed_input_is_padded(project, build):
    graph = """(int64[1,16] ids, int64[1,16] attention_mask) => (float[1,16,8] y) {
        e = Gather(table, ids) k = Transpose<perm = [0, 2, 1]>(e) s = MatMul(e, k)
        m = Cast<to = 1>(attention_mask) n = Sub(one, m) b = Mul(n, fill) t = Add(s, b)
        p = Softmax(t) y = MatMul(p, e) }"""
    sessions = {
        name: {"model": str(build(graph, table=TABLE, one=np.float32(1), fill=np.float32(fill)))}
        for name, fill in (("sound", -1e4), ("unmasked", 0))
    }
    sessions["unmasked"]["verify"] = {"against": "sound"}
    outcome = project.orchestra("verify", project.config(sessions=sessions), "--json").expect(1)
    assert "a padded mask" in outcome.said("output_differs")
    verify = outcome.case["sessions"]["sound"]["verify"]
    assert (verify["verdict"], verify["different_inputs"]) == ("pass", 5)
