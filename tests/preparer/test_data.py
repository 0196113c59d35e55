"""The data that people already have."""

import base64
import contextlib
import io
import json
import tracemalloc

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from guessing import feed, plan, refused, said
from orchestra._base.findings import RefusedError
from orchestra._inputs.values import expected_outputs, make_feed

X = np.arange(8, dtype="float32").reshape(2, 4)
TEXT = "g (int64[B,S] ids, int64[B,S] attention_mask) => (int64[B,S] y) { y = Mul(ids, attention_mask) }"


def encoded(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return {"array": base64.b64encode(buffer.getvalue()).decode(), "polygraphy_class": "ndarray"}


def codes(planned):
    return {finding.code for finding in planned.assumptions}


def test_a_raw_file_takes_the_models_type_and_its_size_settles_one_dimension(relu, tmp_path):
    X.tofile(path := str(tmp_path / "any.bin"))
    np.testing.assert_equal(feed(relu, inputs={"x": {"file": path}})["x"], X)
    np.testing.assert_equal(feed(relu, data=[path])["x"], X)
    X.ravel()[:7].tofile(path := str(tmp_path / "short.bin"))
    assert "28 bytes" in str(error := refused(relu, data=[path])) and "a multiple of 16" in str(error)


def test_a_raw_file_needs_a_shape_when_two_dimensions_are_free(model_of, tmp_path):
    model = model_of("g (float[A,B] x) => (float[A,B] y) { y = Relu(x) }")
    X.tofile(path := str(tmp_path / "x.bin"))
    assert "inputs.x.shape" in str(refused(model, inputs={"x": {"file": path}}))
    assert feed(model, inputs={"x": {"file": path, "shape": [4, 2]}})["x"].shape == (4, 2)
    assert feed(model, inputs={"x": {"file": path}}, dims={"A": 1})["x"].shape == (1, 8)


def test_a_shape_beside_a_file_that_has_its_own_must_agree(relu, tmp_path):
    np.save(path := str(tmp_path / "x.npy"), X)
    assert refused(relu, inputs={"x": {"file": path, "shape": [1, 4]}}).findings[0].key == "inputs.x.shape"


def test_folders_of_files_named_after_the_inputs_are_sets(model_of, tmp_path):
    for number in range(2):
        (folder := tmp_path / "blobs" / str(number)).mkdir(parents=True)
        np.full(3, number, "int64").tofile(folder / "ids.bin")
        np.ones(3, "int64").tofile(folder / "attention_mask.bin")
    model = model_of(TEXT)
    planned = plan(model, data=[str(tmp_path / "blobs")], dims={"B": 1})
    assert [make_feed(model, planned, index, 0)["ids"].tolist() for index in (0, 1)] == [[[0] * 3], [[1] * 3]]
    assert not planned.assumptions


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_polygraphys_json_gives_a_set_for_each_feed(relu, tmp_path, encoding):
    (path := tmp_path / "in.json").write_text(
        json.dumps([{"x": encoded(X)}, {"x": encoded(X[:1])}]), encoding
    )
    planned = plan(relu, data=[str(path)])
    np.testing.assert_equal([make_feed(relu, planned, index, 0)["x"] for index in (0, 1)], [X, X[:1]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([{"x": {"tensor": "AAAA", "polygraphy_class": "Tensor"}}], "pickled"),
        ([{"x": encoded(np.array([{}]))}], "pickled"),
        ([{"x": [1, 2]}], "not one of Polygraphy's arrays"),
        ([{"x": {"array": encoded(X)["array"][:-8]}}], "truncated"),
        ({"lst": [], "polygraphy_class": "RunResults"}, "not a list of Polygraphy's inputs"),
    ],
)
def test_other_json_is_refused_with_the_cause(relu, tmp_path, content, cause):
    (path := tmp_path / "in.json").write_text(json.dumps(content), "utf-8")
    assert cause in str(refused(relu, data=[str(path)]))


@settings(
    derandomize=True,
    max_examples=60,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.integers(0, 300), st.binary(max_size=3))
def test_damaged_json_is_read_or_refused(relu, tmp_path, at, junk):
    content = json.dumps([{"x": encoded(X)}]).encode()
    (path := tmp_path / "in.json").write_bytes(content[:at] + junk + content[at + 1 :])
    with contextlib.suppress(RefusedError):
        assert feed(relu, data=[str(path)])["x"].shape[1] == 4


def test_the_model_zoos_lists_give_inputs_and_outputs(relu, tmp_path):
    np.savez(path := str(tmp_path / "test_data_0.npz"), inputs=[X], outputs=[X + 1])
    planned = plan(relu, data=[path])
    np.testing.assert_equal(make_feed(relu, planned, 0, 0), {"x": X})
    np.testing.assert_equal(expected_outputs(relu, planned, 0), {"y": X + 1})
    np.savez(path := str(tmp_path / "two.npz"), inputs=[X, X])
    assert "not a list of 1" in str(refused(relu, data=[path]))


def test_tensors_with_stale_names_go_by_their_numbers_with_a_warning(relu, tmp_path):
    (folder := tmp_path / "set").mkdir()
    onnx.save_tensor(onnx.numpy_helper.from_array(X, "data"), folder / "input_0.pb")
    assert "stale_name" in codes(plan(relu, data=[str(folder)]))
    np.testing.assert_equal(feed(relu, data=[str(folder)])["x"], X)


def test_inputs_that_data_leaves_out_are_derived(model_of, tmp_path):
    model, ids = model_of(TEXT), np.ones((2, 7), "int64")
    np.savez(tmp_path / "a.npz", ids=ids)
    np.savez(tmp_path / "b.npz", ids=ids, attention_mask=0 * ids)
    np.savez(tmp_path / "c.npz", ids=ids, y=ids)
    planned = plan(model, data=[str(tmp_path / f"{name}.npz") for name in "abc"])
    masks = [make_feed(model, planned, index, 0)["attention_mask"] for index in range(3)]
    np.testing.assert_equal(masks, [ids, 0 * ids, ids])
    assert "data_incomplete" in codes(planned) and not planned.feeds[2].outputs


def test_test_data_beside_a_model_is_mentioned(relu, tmp_path):
    (tmp_path / "test_data_set_0").mkdir()
    assert "test_data_set_0 lies beside the model" in said(relu)


def test_strings_cost_no_more_than_they_hold(model_of, tmp_path):
    model = model_of("g (string[N] x) => (string[N] y) { y = Identity(x) }")
    texts = [b"a" * 20_000] + [b""] * 10_000
    tensor = onnx.TensorProto(data_type=onnx.TensorProto.STRING, dims=[len(texts)], string_data=texts)
    onnx.save_tensor(tensor, path := str(tmp_path / "x.pb"))
    np.savez_compressed(tmp_path / "x.npz", x=np.zeros(1_000_001, "S1"))
    tracemalloc.start()
    try:
        assert len(feed(model, inputs={"x": {"file": path}})["x"][0]) == 20_000
        assert "the limit is 1,000,000" in str(refused(model, data=[str(tmp_path / "x.npz")]))
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_perf_test_reads_files_named_without_an_underscore(project):
    (folder := project.folder / "test_data_set_0").mkdir()
    onnx.save_tensor(onnx.numpy_helper.from_array(X), folder / "input0.pb")
    project.orchestra("perf-test", "-m", "times", "-r", "2", project.model()).expect(0)
