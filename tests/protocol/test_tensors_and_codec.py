"""What travels between processes arrives unchanged."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from orchestra._base.codec import decode, encode
from orchestra._protocol import tensors
from orchestra._result.outputs import OutputCheck, VerifyResult
from orchestra._result.run import CaseResult, Result
from orchestra._result.session import SessionResult
from orchestra.plugin import Finding, Tensor

shapes = arrays.array_shapes(min_dims=0, min_side=0)
numeric = st.sampled_from(["?", "u1", "<i2", ">i8", "<f2", ">f4", "<f4", "<f8", ">c8"])
plain = arrays.arrays(numeric, shapes)
packed = st.tuples(st.sampled_from(["bfloat16", "int4", "uint2"]), shapes).map(
    lambda kind: tensors.Packed(*kind, b"\n" * tensors.size_bytes(*kind))
)
values = st.one_of(
    plain,
    plain.map(np.transpose),
    plain.filter(lambda array: array.ndim).map(lambda array: array[::2]),
    arrays.arrays(object, shapes, elements=st.text()),
    packed,
    st.none(),
    st.lists(plain, max_size=3),
    st.lists(st.dictionaries(st.integers() | st.text(), st.floats(allow_nan=False)), max_size=2),
)
figures = st.floats(allow_nan=False, allow_infinity=False)
findings = st.builds(Finding, code=st.text(), message=st.text())
checks = st.builds(OutputCheck, cosine=st.none() | figures, worst_index=st.none() | st.lists(st.integers()))
sessions = st.builds(
    SessionResult,
    verify=st.builds(VerifyResult, outputs=st.dictionaries(st.text(), checks, max_size=2)),
    latency_s=st.none() | st.dictionaries(st.text(), figures, max_size=2),
)
cases = st.builds(CaseResult, sessions=st.dictionaries(st.text(), sessions, max_size=2))
results = st.builds(Result, findings=st.lists(findings, max_size=2), cases=st.lists(cases, max_size=2))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tensors")


def assert_same(loaded, saved):
    if isinstance(saved, np.ndarray):
        assert (loaded.dtype.name, loaded.shape) == (saved.dtype.name, saved.shape)
        assert loaded.dtype.isnative
        assert loaded.flags.c_contiguous
        np.testing.assert_array_equal(loaded, saved)
    elif isinstance(saved, list):
        for pair in zip(loaded, saved, strict=True):
            assert_same(*pair)
    else:
        assert loaded == saved


@given(saved=st.dictionaries(st.text(), values, max_size=4))
def test_values_come_back_from_a_file_in_native_layout(folder, saved):
    loaded = tensors.load(tensors.save_by_content(folder, saved))
    assert list(loaded) == list(saved)
    assert_same(list(loaded.values()), list(saved.values()))


def test_only_equal_values_share_a_file(folder):
    outputs = [np.zeros(4), np.zeros(4), np.zeros((2, 2)), np.zeros(4, np.int64), np.ones(4)]
    paths = [tensors.save_by_content(folder, {"y": output}) for output in outputs]
    assert paths[0] == paths[1]
    assert len(set(paths)) == 4


@given(results)
def test_a_result_comes_back_from_json(result):
    assert decode(Result, json.loads(json.dumps(encode(result), allow_nan=False))) == result


@given(st.none() | st.lists(st.none() | st.integers(0) | st.text()).map(tuple))
def test_a_shape_comes_back_as_a_tuple(shape):
    tensor = Tensor(name="x", role="input", dtype="float", shape=shape)
    assert decode(Tensor, json.loads(json.dumps(encode(tensor)))) == tensor


def test_figures_that_json_lacks_become_null():
    assert encode({"a": [float("nan"), float("inf"), 1.0]}) == {"a": [None, None, 1.0]}


def test_fields_from_a_later_version_are_skipped():
    assert decode(OutputCheck, {"verdict": "pass", "later": 1}) == OutputCheck(verdict="pass")
