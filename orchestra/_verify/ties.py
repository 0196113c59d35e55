"""Judging an output that is computed from a choice, a threshold or a rounding to whole numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._reference.estimates import is_numeric
from orchestra._result.outputs import OutputCheck

_MOST_IN_DOUBT = 0.5
_MOST_FURTHER, _MOST_IN_ALL = 1.5, 3.0


def follow_ties(
    failed: OutputCheck,
    got: Any,
    want: Any,
    alternatives: Sequence[Any],
    compare: Callable[[NDArray[Any]], OutputCheck],
) -> OutputCheck:
    """Judge a failure again by the reference's `alternatives`, in which near-ties went the other way.

    `compare` judges the answer against the array that it is given.
    """
    if not (alternatives and is_numeric(got) and is_numeric(want)):
        return failed
    alike = [each for each in alternatives if each.shape == got.shape]
    if got.shape != want.shape:
        for each in alike:
            if (check := compare(each)).verdict == "pass":
                return replace(check, reason="its shape follows from a near-tie that went the other way")
        return _undecided(failed) if alike else failed
    in_doubt = np.zeros(want.shape, bool)
    nearest, reach = want, 0.0
    for each in alike:
        in_doubt |= _apart(each, want) > 0
        nearest = np.where(_apart(got, each) < _apart(got, nearest), each, nearest)
        reach = max(reach, float(_apart(each, want).max(initial=0)))
    if not in_doubt.any():
        return failed
    # Among many alternatives, some element of one is near anything. A whole one is no such accident.
    candidates = [nearest] if in_doubt.mean() <= _MOST_IN_DOUBT else alike
    for candidate in candidates:
        if (check := compare(candidate)).verdict == "pass":
            moved = np.count_nonzero(_apart(candidate, want))
            return replace(check, reason=f"{moved:,} of {want.size:,} elements follow from near-ties")
    # Several ties may have gone another way together.
    rest_is_right = compare(np.where(in_doubt, got.astype(want.dtype), want)).verdict != "fail"
    sound = np.isfinite(got[in_doubt].astype(np.float64)).all()
    error = _apart(got, want)[in_doubt]
    as_far = error.max() <= _MOST_FURTHER * reach
    as_much = np.linalg.norm(error) <= _MOST_IN_ALL * max(np.linalg.norm(_apart(e, want)) for e in alike)
    if rest_is_right and sound and as_far and as_much:
        return _undecided(failed)
    return failed


def _undecided(failed: OutputCheck) -> OutputCheck:
    if failed.verdict != "fail":
        return failed
    reason = f"{failed.reason}; but near-ties inside the model change it as much, so that may be no fault"
    return replace(failed, verdict="inconclusive", reason=reason)


@np.errstate(all="ignore")
def _apart(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """Give the distance of each pair, or 0 where there is none."""
    kind = np.complex128 if first.dtype.kind == "c" else np.float64
    apart = np.abs(first.astype(kind) - second.astype(kind))
    return np.where(np.isfinite(apart), apart, 0.0)
