"""Judging a random output by what all the reference's answers have in common."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._protocol.answers import Spread
from orchestra._reference.estimates import is_numeric
from orchestra._reference.noise import wide
from orchestra._reference.spread import LEAST_RUNS, deviation
from orchestra._result.outputs import OutputCheck

# These are in widths of the range that the reference's runs covered. A long tail takes a few elements past
# the first, and none past the second.
_NEAR_WIDTHS = 4.0
_FAR_WIDTHS = 1e4
_MOST_OUTSIDE = 0.02
_MOST_INFINITE = 1e-4  # The logarithm of a uniform draw is infinite once in 2 ** 24.
_LEAST_DEVIATION = 1 / 8


def compare_random(actual: Any, spread: Spread) -> OutputCheck | None:
    """Give None if nothing is wrong, but the reference's runs were too few to show that it is right."""
    if not is_numeric(actual):
        return OutputCheck(verdict="fail", reason="it is not a tensor of numbers, and the reference's is")
    values, enough = wide(actual).real, spread.runs >= LEAST_RUNS
    reason = _not_finite(values, spread)
    if enough:
        reason = _wrong_shape(actual.shape, spread) or reason or _out_of_range(values, spread)
    if reason:
        return OutputCheck(verdict="fail", reason=reason, judged_as="random")
    if not (enough and spread.finite):
        return None
    caveat = (
        f"is random, so only its shape, finiteness and range were checked, by {spread.runs} reference runs"
    )
    return OutputCheck(verdict="pass", caveat=caveat, judged_as="random")


def _wrong_shape(shape: tuple[int, ...], spread: Spread) -> str:
    limits = list(zip(spread.least_shape, spread.most_shape, strict=True))
    if len(shape) == len(limits) and all(
        abs(size - (least + most) / 2) <= (_NEAR_WIDTHS + 0.5) * (most - least)
        for size, (least, most) in zip(shape, limits, strict=True)
    ):
        return ""
    sizes = ", ".join(str(least) if least == most else f"{least} to {most}" for least, most in limits)
    return f"its shape is {list(shape)}, and the reference's is [{sizes}]"


def _not_finite(values: NDArray[Any], spread: Spread) -> str:
    count = int(np.count_nonzero(~np.isfinite(values)))
    if spread.finite and (np.isnan(values).any() or count > _MOST_INFINITE * values.size):
        return f"{count:,} of {values.size:,} elements are NaN or infinite, and the reference's never are"
    return ""


def _out_of_range(values: NDArray[Any], spread: Spread) -> str:
    values, width = values[np.isfinite(values)], spread.high - spread.low
    beyond = np.maximum(spread.low - values, values - spread.high)
    outside = int(np.count_nonzero(beyond > _NEAR_WIDTHS * width))
    if outside > _MOST_OUTSIDE * values.size or (beyond > _FAR_WIDTHS * width).any():
        return (
            f"{outside:,} of {values.size:,} elements lie far outside the reference's range, "
            f"{spread.low:.3g} to {spread.high:.3g}; the worst is {values[beyond.argmax()]:.3g}"
        )
    if (own := deviation(values)) < _LEAST_DEVIATION * spread.deviation:
        return f"its standard deviation is {own:.3g}, and the reference's is at least {spread.deviation:.3g}"
    return ""
