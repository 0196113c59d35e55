from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from orchestra._judge.checks import combine
from orchestra._protocol.answers import Tolerance
from orchestra._reference.noise import measure_noise
from orchestra._verify.outputs import ErrorScales, compare
from orchestra.plugin import Precision

precisions = st.sampled_from(get_args(Precision))
floats = arrays.arrays(np.float32, arrays.array_shapes(min_dims=0), elements=st.floats(-100, 100, width=32))
numbers = arrays.arrays(
    st.sampled_from(["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8"]),
    arrays.array_shapes(min_dims=0, min_side=0),
    elements={"allow_nan": False},
)


def verdict(actual, expected, precision="fp32", **limits):
    return compare(actual, expected, Tolerance(**limits), precision).verdict


@given(numbers, precisions)
def test_an_output_matches_itself(array, precision):
    assert verdict(array.copy(), array, precision) == "pass"


@given(floats, precisions, st.sampled_from([np.nan, np.inf, -np.inf, 1e4]), st.data())
def test_one_wild_element_fails_and_is_located(expected, precision, wild, data):
    index = [data.draw(st.integers(0, side - 1)) for side in expected.shape]
    actual = expected.copy()
    actual[tuple(index)] = wild
    check = compare(actual, expected, Tolerance(), precision)
    assert (check.verdict, check.worst_index) == ("fail", index)


@given(floats, st.floats(-1, 1), st.floats(0, 0.1), st.floats(0, 1))
def test_given_limits_mean_what_they_mean_to_numpy(expected, shift, rtol, atol):
    expected = expected.astype(np.float64)
    actual = np.asarray(expected + shift)
    passed = verdict(actual, expected, rtol=rtol, atol=atol) == "pass"
    assert passed == np.allclose(actual, expected, rtol=rtol, atol=atol)


@given(floats)
def test_half_precision_rounding_passes_at_half_precision(expected):
    assert verdict(expected.astype(np.float16).astype(np.float32), expected, "fp16") == "pass"


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (np.int64([2**60 + 1]), np.int64([2**60])),
        (np.uint8([0xA5]).view(bool), np.array([True])),
        (np.zeros((1, 2)), np.zeros(2)),
        (np.zeros(4, np.float32), np.float32([1e-6, 2e-6, 3e-6, 9e-4])),
        (np.array(["a"], object), np.array(["b"], object)),
        ([np.zeros(1)], [np.zeros(1), np.zeros(1)]),
        ([{1: 0.5}], [{1: 0.75}]),
        ({"a": 1.0}, {"b": 1.0}),
        (None, np.zeros(1)),
    ],
)
def test_differences_of_every_kind_fail(actual, expected):
    assert verdict(actual, expected) == "fail"


def test_a_nan_reference_proves_nothing_unless_it_was_recorded():
    array = np.float32([1, np.nan])
    assert verdict(array, array) == "inconclusive"
    assert compare(array, array, Tolerance(), "fp32", recorded=True).verdict == "pass"
    assert compare(np.float32([1, 1]), array, Tolerance(), "fp32", recorded=True).verdict == "fail"


@pytest.mark.parametrize("limits", [Tolerance(), Tolerance(atol=1e-3)])
def test_the_finite_elements_beside_a_nan_are_compared(limits):
    expected = np.float32([*range(63), np.nan])
    for answer in (expected, np.nan_to_num(expected)):
        check = compare(answer, expected, limits, "fp32")
        assert (check.verdict, "NaN in 1 of 64" in check.caveat) == ("pass", True)
    expected[20:] = np.nan
    assert compare(expected, expected, limits, "fp32").verdict == "inconclusive"
    assert compare(expected + 1, expected, limits, "fp32").verdict == "fail"


def test_a_cosine_alone_judges_only_direction():
    expected = np.float32([1, 2, 3])
    assert [verdict(a, expected, cosine=0.99) for a in (expected * 2, -expected, expected * 0)] == [
        "pass",
        "fail",
        "fail",
    ]


@given(st.permutations([1.0, 1.0001, 2.0]))
def test_one_failure_decides_many_checks_in_any_order(values):
    check = combine(compare(np.array([value]), np.ones(1), Tolerance(), "fp32") for value in values)
    assert (check.verdict, check.max_abs_error) == ("fail", 1.0)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 1000])
def test_the_atol_that_goes_with_a_given_rtol_follows_the_upper_quartile_of_the_sizes(count):
    expected = np.random.default_rng(count).lognormal(0, 3, count)
    scale = min(5 * np.percentile(expected, 75), expected.max())
    assert compare(expected, expected, Tolerance(rtol=1e-3), "fp32").atol == pytest.approx(
        max(1e-5, 1e-3 * scale)
    )


def test_an_element_that_is_small_by_chance_is_not_held_to_a_dead_channels_noise():
    random = np.random.default_rng(0)
    live, dead = random.standard_normal(4000), random.uniform(1, 2, 4000) * 1e-9
    expected = np.concatenate([live, dead])

    def draw():
        return np.concatenate([live + random.standard_normal(4000) / 100, dead])

    known = ErrorScales(noise=measure_noise(expected, [draw() for _ in range(4)], "quantised"))
    for error, outcome in ((0.01, "pass"), (0.5, "fail")):
        actual = draw()
        actual[-1] += error
        assert compare(actual, expected, Tolerance(), "quantised", scales=known).verdict == outcome
