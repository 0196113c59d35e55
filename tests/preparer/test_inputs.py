import numpy as np
import pytest

from guessing import feed, plan, refused, run
from orchestra._data.convert import from_numpy, to_numpy, write_data_set
from orchestra._graph.model import read_model
from orchestra._inputs.values import expected_outputs, make_feed
from orchestra._models.sources import fetch
from orchestra._protocol import tensors

PAIR = "g (float[A,B] x, float[A,B] z) => (float[A,B] y) { y = Add(x, z) }"


@pytest.fixture
def encoder(model_of):
    return read_model(fetch("builtin:encoder"))


@pytest.mark.parametrize("name", ["resnet", "encoder"])
def test_builtin_outputs_depend_on_inputs(model_of, name):
    model = read_model(fetch(f"builtin:{name}"))
    (output,) = run(model, feed(model, dims={"batch": 2}))
    assert np.abs(output[0] - output[1]).max() > 0.05


def test_encoder_gets_a_real_length_and_a_mask_of_ones(encoder):
    lines = [finding.message for finding in plan(encoder).assumptions]
    assert "sequence = 128 (assumed; the model allows up to 512)" in lines
    assert "attention_mask: all 1 (a mask)" in lines
    assert "512" in str(refused(encoder, dims={"sequence": 513}))


def test_assumptions_written_as_config_give_the_same_values(encoder):
    tables = plan(encoder).as_config()
    assert not plan(encoder, **tables).assumptions
    np.testing.assert_equal(feed(encoder, **tables), feed(encoder))


def test_all_unknown_names_are_refused_at_once(encoder):
    error = refused(encoder, dims={"sequnce": 4}, inputs={"input_id": {"value": 1}})
    assert {finding.key for finding in error.findings} == {"dims.sequnce", "inputs.input_id"}
    assert all("Did you mean" in finding.hint for finding in error.findings)


def test_dims_are_crossed_and_shapes_go_in_step(model_of):
    pair = model_of(PAIR)
    crossed = plan(pair, dims={"A": [1, 2], "B": [3, 4]})
    assert [f.label for f in crossed.feeds] == ["A=1 B=3", "A=1 B=4", "A=2 B=3", "A=2 B=4"]
    stepped = plan(pair, inputs={"x": {"shapes": [[1, 2], [3, 4]]}})
    assert [f.shapes["z"] for f in stepped.feeds] == [(1, 2), (3, 4)]
    assert "must agree" in str(refused(pair, inputs={"x": {"shape": [1, 2]}, "z": {"shape": [1, 3]}}))


def test_unnamed_dimensions_follow_each_other(model_of):
    model = model_of(PAIR.replace("A,B", "?,4"))
    feeds = plan(model, inputs={"x": {"shapes": [[2, 4], [3, 4]]}}).feeds
    assert [f.label for f in feeds] == ["x=[2,4] z=[2,4]", "x=[3,4] z=[3,4]"]


def test_a_size_that_would_never_run_is_refused(relu):
    assert "N = 8" in str(refused(relu, dims={"N": [2, 8]}, inputs={"x": {"shape": [2, 4]}}))


def test_provider_options_drive_and_limit_sizes(model_of):
    pair, implied = model_of(PAIR), {"x": ((5, 5), (2, 8))}
    assert plan(pair, implied).feeds[0].shapes == {"x": (5, 8), "z": (5, 8)}
    assert refused(pair, implied=implied, dims={"B": [4, 9]}).findings[0].key == "dims.B"


def test_huge_inputs_are_refused_without_being_made(model_of):
    assert refused(model_of(PAIR), dims={"A": 10**9, "B": 10**9}).findings[0].code == "inputs_too_large"


@pytest.mark.parametrize(
    "table",
    [{"value": "a"}, {"value": [1, 2, 3]}, {"value": [[1], [1, 2]]}, {"range": (0, 1e60)}, {"shape": [4]}],
)
def test_bad_input_tables_are_refused(relu, table):
    assert refused(relu, inputs={"x": table}).findings[0].key == f"inputs.x.{next(iter(table))}"


@pytest.mark.parametrize(
    "graph",
    [
        "g (int64[N] i) => (float[N] y) <float[3] t = {1,2,3}> { y = Gather(t, i) }",
        "g (int64[N] i) => (float[N] y) <int8[3] q = {1,2,3}, float s = {1}>"
        "{ t = DequantizeLinear(q, s) y = Gather(t, i) }",
        "g (float[M,2] t, int64[64] i) => (float[64,2] y) { y = Gather(t, i) }",
        "g (float[3] x, int64[64] i) => (float[64] y) { t = Relu(x) y = Gather(t, i) }",
        "g (int32[N] a, int32[N] b) => (int32[N] y) { y = Mod(a, b) }",
        "g (float[2,6] x, int64[3] s) => (float[?,?,?] y) { y = Reshape(x, s) }",
        "g (float[2,6] x, int64[2] a) => (float[?,?] y) { y = ReduceSum(x, a) }",
        "g (float[N,K] x) => (float[N,1] y) <float[3,1] w = {1,2,3}> { y = MatMul(x, w) }",
        "g (seq(float[2]) x) => (float[?] y) { y = ConcatFromSequence<axis=0>(x) }",
        "g (optional(float[2]) x) => (float[2] y) { y = OptionalGetElement(x) }",
        "g (map(string,float) x) => (float[1,2] y)"
        '{ y = ai.onnx.ml.DictVectorizer<string_vocabulary=["a","b"]>(x) }',
    ],
)
def test_generated_inputs_are_valid_for_the_graph(model_of, graph):
    model = model_of(graph)
    (output,) = run(model, feed(model))
    assert np.isfinite(output).all() and output.any()


@pytest.mark.parametrize("dtype", tensors.ELEMENT_TYPES)
def test_every_element_type_is_made_and_survives_a_data_set(model_of, tmp_path, dtype):
    model = model_of(f"g ({dtype}[3,5] x, {dtype} s) => ({dtype}[3,5] y) {{ y = Identity(x) }}")
    values = feed(model)
    assert len({str(row) for row in to_numpy(values["x"])}) == 3
    assert values["s"].shape == ()
    np.testing.assert_equal(from_numpy(to_numpy(values["x"])), values["x"])
    write_data_set(tmp_path / "set", model.proto, values, {"y": values["x"]})
    read = plan(model, data=[str(tmp_path / "set")])
    np.testing.assert_equal(make_feed(model, read, 0, 1), values)
    np.testing.assert_equal(expected_outputs(model, read, 0), {"y": values["x"]})


@pytest.mark.parametrize("kind", ["seq(float[2])", "optional(seq(float[2]))", "map(int64,float)"])
def test_containers_survive_a_data_set(model_of, tmp_path, kind):
    model = model_of(f"g ({kind} x) => ({kind} y) {{ y = Identity(x) }}")
    write_data_set(tmp_path / "set", model.proto, feed(model), {})
    (tmp_path / "set/input_0.pb").rename(tmp_path / "set/input0.pb")
    np.testing.assert_equal(feed(model, seed=1, data=[str(tmp_path / "set")]), feed(model))


def test_values_depend_on_seed_and_name_but_not_on_other_inputs(model_of):
    pair = model_of(PAIR)
    values = feed(pair)
    assert (values["x"] != values["z"]).any() and (values["x"] != feed(pair, seed=1)["x"]).any()
    np.testing.assert_equal(feed(pair, inputs={"x": {"value": 0}})["z"], values["z"])


def test_byte_order_and_layout_do_not_matter(relu, tmp_path):
    plain = np.arange(8, dtype="float32").reshape(2, 4)
    np.save(tmp_path / "x.npy", np.asfortranarray(plain.astype(">f4")))
    np.testing.assert_equal(run(relu, feed(relu, data=[str(tmp_path / "x.npy")]))[0], plain)


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"X": np.ones((1, 4), "float32")}, 'Did you mean "x"'),
        ({"x": np.ones((1, 4))}, 'double for "x", not float'),
        ({"x": np.ones((1, 5), "float32")}, "[1,5], but the model takes [N,4]"),
        ({"x": np.array([{}])}, "pickled"),
    ],
)
def test_wrong_data_shows_found_and_expected(relu, tmp_path, arrays, said):
    np.savez(tmp_path / "d.npz", **arrays)
    assert said in str(refused(relu, data=[str(tmp_path / "d.npz")]))


def test_an_input_table_cannot_replace_all_of_the_data(relu, tmp_path):
    ones, data = np.ones((2, 4), "float32"), [str(tmp_path / "d.npz")]
    np.savez(data[0], x=ones, y=ones)
    assert not plan(relu, data=data).synthetic
    np.testing.assert_equal(expected_outputs(relu, plan(relu, data=data), 0), {"y": ones})
    assert refused(relu, data=data, inputs={"x": {"value": 3}}).findings[0].code == "data_unused"


def test_a_data_set_of_another_model_is_refused_by_its_shape(model_of, relu, tmp_path):
    other = model_of("g (float[N,5] image) => (float[N,5] y) { y = Relu(image) }")
    write_data_set(tmp_path / "set", other.proto, feed(other), {})
    assert "[1,5], but the model takes [N,4]" in str(refused(relu, data=[str(tmp_path / "set")]))
