"""Comparing one output with its reference."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._judge.checks import combine
from orchestra._protocol.answers import Tolerance
from orchestra._result.outputs import OutputCheck
from orchestra.plugin import Precision


@dataclass(frozen=True)
class _Default:
    rtol: float
    atol_share: float
    """Of the output's typical size: rounding errors scale with what was summed, not with each result."""
    cosine: float | None
    tail: float = 1.0
    """The size used may rise to this multiple of the typical one, as far as the output's peak does."""
    gain: float | None = None
    """How far the norm may be off, where wide limits and a cosine would both let a wrong scale through."""


_DEFAULTS: dict[Precision, _Default] = {
    "fp32": _Default(1e-3, 1e-3, None, tail=5.0),
    "tf32": _Default(1e-2, 2e-2, 0.999),
    "fp16": _Default(1e-2, 5e-2, 0.999),
    "bf16": _Default(5e-2, 2e-1, 0.99),
    "quantised": _Default(1e-1, 1.0, 0.95, tail=6.0, gain=0.1),
}
_RECORDED_RTOL = 1e-3
_LEAST_ATOL = 1e-5
_TYPICAL_PERCENTILE = 75  # Low enough to pass over a mask's huge negative values.


def compare(
    actual: Any, expected: Any, tolerance: Tolerance, precision: Precision, *, recorded: bool = False
) -> OutputCheck:
    """An element matches when `|actual - expected| <= atol + rtol * |expected|`."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        if actual.keys() != expected.keys():
            return _differs(f"its keys are {list(actual)[:8]}, not {list(expected)[:8]}")
        actual, expected = np.array([actual[key] for key in expected]), np.array(list(expected.values()))
    if type(actual) is not type(expected):
        return _differs(f"it is {_kind(actual)}, not {_kind(expected)}")
    if expected is None:
        return OutputCheck(verdict="pass")
    if isinstance(expected, list):
        if len(actual) != len(expected):
            return _differs(f"it has {len(actual)} items, not {len(expected)}")
        pairs = zip(actual, expected, strict=True)
        return combine(compare(a, e, tolerance, precision, recorded=recorded) for a, e in pairs)
    if actual.shape != expected.shape:
        return _differs(f"its shape is {list(actual.shape)}, not {list(expected.shape)}")
    if expected.dtype.kind in "OU" or actual.dtype.kind in "OU":
        return _compare_text(actual, expected)
    return _compare_numbers(actual, expected, tolerance, precision, recorded)


def _differs(reason: str) -> OutputCheck:
    return OutputCheck(verdict="fail", reason=reason)


def _kind(value: Any) -> str:
    return {type(None): "empty", list: "a sequence", dict: "a map"}.get(type(value), "a tensor")


def _index(flat: int, shape: tuple[int, ...]) -> list[int]:
    return [int(position) for position in np.unravel_index(flat, shape)]


def _compare_text(actual: NDArray[Any], expected: NDArray[Any]) -> OutputCheck:
    wrong = np.flatnonzero(actual.astype(object) != expected.astype(object))
    if not wrong.size:
        return OutputCheck(verdict="pass")
    index = _index(wrong[0], expected.shape)
    return OutputCheck(
        verdict="fail",
        worst_index=index,
        reason=f"{wrong.size} of {expected.size} strings differ; at {index} it is "
        f"{str(actual.flat[wrong[0]])!r}, not {str(expected.flat[wrong[0]])!r}",
    )


def _wide(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype == np.bool_:
        array = array.view(np.uint8)  # A poisoned byte is neither false nor true.
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64).reshape(-1)


def _limits(
    expected: NDArray[Any], sizes: NDArray[Any], tolerance: Tolerance, precision: Precision, recorded: bool
) -> tuple[float | None, float | None, float | None]:
    """The rtol, atol and least cosine. Setting one kind of limit turns off the default of the other."""
    by_element = tolerance.rtol is not None or tolerance.atol is not None
    if tolerance.cosine is not None and not by_element:
        return None, None, tolerance.cosine
    default = _DEFAULTS[precision]
    whole = expected.dtype == np.bool_ or "int" in expected.dtype.name
    cosine = None
    if whole and not (precision == "quantised" and expected.dtype.kind in "iu" and expected.itemsize == 1):
        rtol, atol = 0.0, 0.0
    elif recorded:
        rtol, atol = _RECORDED_RTOL, _LEAST_ATOL
    elif whole:
        rtol, atol = 0.0, max(1.0, 0.05 * float(sizes.max(initial=0)))
    else:
        typical = _typical(sizes[sizes > 0]) if sizes.any() else 0.0
        scale = min(default.tail * typical, float(sizes.max(initial=0)))
        rtol, atol = default.rtol, max(_LEAST_ATOL, default.atol_share * scale)
        cosine = default.cosine if typical > _LEAST_ATOL else None
    if not by_element:
        return rtol, atol, cosine
    return (
        rtol if tolerance.rtol is None else tolerance.rtol,
        atol if tolerance.atol is None else tolerance.atol,
        tolerance.cosine,
    )


def _typical(sizes: NDArray[Any]) -> float:
    """Give what `np.percentile` would. Its first call imports `numpy.ma`, which takes 10 ms."""
    below, share = divmod((sizes.size - 1) * _TYPICAL_PERCENTILE / 100, 1)
    places = [int(below), min(int(below) + 1, sizes.size - 1)]
    low, high = np.partition(sizes, places)[places]
    return float(low + (high - low) * share)


def _cosine(got: NDArray[Any], want: NDArray[Any]) -> float | None:
    peaks = [float(np.abs(vector).max(initial=0)) for vector in (got, want)]
    if not all(peaks):
        return 0.0 if any(peaks) else None
    got, want = got / peaks[0], want / peaks[1]
    return min(1.0, float(np.vdot(got, want).real / np.linalg.norm(got) / np.linalg.norm(want)))


@np.errstate(all="ignore")
def _compare_numbers(
    actual: NDArray[Any], expected: NDArray[Any], tolerance: Tolerance, precision: Precision, recorded: bool
) -> OutputCheck:
    got, want = _wide(actual), _wide(expected)
    if not recorded and (undefined := int(np.isnan(want).sum())):
        reason = f"the reference is NaN in {undefined} of {want.size} elements, so these inputs prove nothing"
        return OutputCheck(verdict="inconclusive", reason=reason)
    finite = np.isfinite(got) & np.isfinite(want)
    same = (got == want) | (np.isnan(got) & np.isnan(want))
    error = np.where(same, 0.0, np.where(finite, np.abs(got - want), np.inf))
    if expected.dtype.kind in "iu" and actual.dtype == expected.dtype:
        error = np.maximum(error, (actual != expected).reshape(-1))  # Doubles merge large integers.
    size = np.where(np.isfinite(want), np.abs(want), 0.0)
    rtol, atol, min_cosine = _limits(expected, size, tolerance, precision, recorded)
    check = OutputCheck(verdict="pass", rtol=rtol, atol=atol, min_cosine=min_cosine, max_abs_error=0.0)
    if not want.size:
        return check
    excess = error if rtol is None or atol is None else error - (atol + rtol * size)
    wrong = np.isinf(error) if rtol is None else excess > 0
    worst = int(np.argmax(excess if wrong.any() else error))
    largest = float(error.max())
    check.max_abs_error = largest if np.isfinite(largest) else None
    check.max_rel_error = float((error / size)[finite & (size > 0)].max(initial=0))
    check.cosine = _cosine(got[finite], want[finite])
    check.worst_index = _index(worst, expected.shape)
    if wrong.any():
        check.verdict = "fail"
        check.reason = (
            f"{int(wrong.sum())} of {want.size} elements are off; the worst, at {check.worst_index}, "
            f"is {got[worst]:.7g}, not {want[worst]:.7g}"
        )
        if np.isnan(got[worst]):
            check.reason += " (an element that the provider never wrote also reads as NaN)"
    elif min_cosine is not None and check.cosine is not None and check.cosine < min_cosine:
        check.verdict = "fail"
        check.reason = f"its cosine with the reference is {check.cosine:.5f}, under {min_cosine}"
    elif (limit := _DEFAULTS[precision].gain) and min_cosine is not None and tolerance == Tolerance():
        gain = float(np.linalg.norm(got[finite]) / np.linalg.norm(want[finite]))
        if abs(gain - 1) > limit:
            check.verdict = "fail"
            check.reason = f"its norm is {gain:.3g} times the reference's, more than {limit:.0%} off"
    return check
