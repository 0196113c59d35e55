"""How far an output lies from its reference. It is summed in chunks, so that it takes little memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._reference.noise import Floats, wide

_CHUNK = 1 << 14
_LARGEST_HALF = 65504.0
_LARGEST_SUM = 1e300


@dataclass(kw_only=True)
class Distance:
    """Each element has a unit, its noise or its limit, and its score is its error in that unit."""

    shown: int = 0
    undefined: int = 0
    """Elements whose reference is NaN."""
    off: int = 0
    """Elements whose score is over the threshold."""
    largest: float = 0.0
    largest_at: int = 0
    largest_relative: float = 0.0
    worst_score: float = 0.0
    worst_at: int = 0
    live: int = 0
    """The elements that the sums below hold: finite on both sides, and no fill value."""
    errors: float = 0.0
    """Like the next four, a sum of squares."""
    units: float = 0.0
    scores: float = 0.0
    actual: float = 0.0
    expected: float = 0.0
    product: float = 0.0
    plain_scores: float = 0.0

    def rms(self, squares: float) -> float:
        return math.sqrt(squares / max(1, self.live))

    @property
    def cosine(self) -> float | None:
        if not (self.actual and self.expected):
            return 0.0 if self.actual or self.expected else None
        return min(1.0, self.product / math.sqrt(self.actual) / math.sqrt(self.expected))


@np.errstate(all="ignore")
def distance(
    actual: NDArray[Any],
    expected: NDArray[Any],
    unit: Callable[[Floats], Floats],
    threshold: float,
    *,
    shown: NDArray[np.bool_] | None = None,
    fill_below: float = -math.inf,
    fills_saturate: bool = False,
    nan_must_match: bool = False,
) -> Distance:
    """`unit` is given elements of the reference. With `fills_saturate`, a fill value may overflow fp16.

    Where the reference is NaN any answer will do, since operators treat NaN differently on each provider.
    """
    found = Distance()
    flat_actual, flat_expected = actual.reshape(-1), expected.reshape(-1)
    for start in range(0, expected.size, _CHUNK):
        part = slice(start, start + _CHUNK)
        got, want = wide(flat_actual[part]), wide(flat_expected[part])
        exact_in_doubles = expected.dtype.kind == "f" or expected.itemsize < 8
        ordinary = shown is None and fill_below == -math.inf and exact_in_doubles and want.dtype.kind == "f"
        if ordinary and _add_ordinary(found, start, got, want, unit, threshold):
            continue
        counted = np.ones(want.size, bool) if shown is None else shown.flat[part]
        finite, undefined = np.isfinite(got) & np.isfinite(want), np.isnan(want)
        same = (got == want) | (undefined & np.isnan(got) if nan_must_match else undefined)
        fill = want.real < fill_below
        if fills_saturate:
            same |= fill & (want.real < -_LARGEST_HALF) & (got.real <= -_LARGEST_HALF)
        error = np.where(same, 0.0, np.where(finite, np.abs(got - want), np.inf))
        if expected.dtype.kind in "iu" and actual.dtype == expected.dtype:
            error = np.maximum(error, flat_actual[part] != flat_expected[part])  # Doubles merge large ones.
        error[~counted] = 0.0
        want = np.where(np.isfinite(want), want, 0.0)
        units = unit(want)
        score = np.where(np.isinf(error), np.inf, np.where(error > 0, error / units, 0.0))
        found.shown += int(np.count_nonzero(counted))
        found.undefined += int(np.count_nonzero(undefined & counted))
        found.off += int(np.count_nonzero(score > threshold))
        place = int(np.argmax(np.where(np.isinf(score), error, 0.0) if np.isinf(score).any() else score))
        if (score[place], error[place]) > (found.worst_score, found.largest if np.isinf(score[place]) else 0):
            found.worst_score, found.worst_at = float(score[place]), start + place
        error[fill & (score <= threshold)] = 0.0  # A fill value's rounding is not the output's error.
        if error[place := int(np.argmax(error))] > found.largest:
            found.largest, found.largest_at = float(error[place]), start + place
        live = finite & counted & ~fill
        _add(found, got[live], want[live], error[live], units[live], score[live])
    return found


def _add_ordinary(
    found: Distance, start: int, got: Floats, want: Floats, unit: Callable[[Floats], Floats], threshold: float
) -> bool:
    """Add a chunk in a third of the steps if all its numbers are finite, and tell whether they were."""
    error = np.abs(got - want)
    if not math.isfinite(largest := error[at := int(error.argmax())]):
        return False
    units = unit(want)
    score = error / units if largest else error
    if not math.isfinite(worst := score[place := int(score.argmax())]):
        return False
    found.shown += want.size
    found.off += int(np.count_nonzero(score > threshold))
    if worst > found.worst_score:
        found.worst_score, found.worst_at = float(worst), start + place
    if largest > found.largest:
        found.largest, found.largest_at = float(largest), start + at
    _add(found, got, want, error, units, score)
    return True


def _add(found: Distance, got: Floats, want: Floats, error: Floats, units: Floats, score: Floats) -> None:
    def dot(first: Floats, second: Floats) -> float:
        # Unlike `np.dot`, this starts no threads, which would spin on beside a timed request.
        total = np.einsum("i,i", first.conj() if first.dtype.kind == "c" else first, second)
        return min(float(total.real), _LARGEST_SUM)

    found.live += want.size
    found.units += dot(units, units)
    found.actual += dot(got, got)
    found.expected += dot(want, want)
    found.product += dot(got, want)
    if error.any():
        relative = (error / np.abs(want)).max(initial=0, where=want != 0)
        found.largest_relative = max(found.largest_relative, float(relative))
        found.errors += dot(error, error)
        found.scores += dot(score, score)
        found.plain_scores += float(score.sum())
