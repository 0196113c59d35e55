"""Judging indices, labels and thresholded values by the scores behind them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._result.outputs import OutputCheck

Slack = Callable[[NDArray[Any]], NDArray[Any]]
"""Gives how far each of some scores may move."""

_MOST_OF_LEAD = 0.5
_MOST_FLIPPED = 0.5
_LAST_BITS = 1e-6


def along(array: NDArray[Any], scores: NDArray[Any], axis: int) -> NDArray[Any]:
    """Give something that was picked from `scores` their shape back, but for the axis picked along."""
    return array.reshape(
        [-1 if place == axis % scores.ndim else size for place, size in enumerate(scores.shape)]
    )


def in_score_order(values: NDArray[Any], places: object, scores: NDArray[Any], axis: int) -> NDArray[Any]:
    """Put picked values in the order of the scores at their own `places`, which checks the pairing."""
    keys = values = along(values, scores, axis)
    if isinstance(places, np.ndarray) and places.size == values.size:
        picked = along(places.astype(np.int64), scores, axis)
        keys = np.take_along_axis(scores, np.clip(picked, 0, scores.shape[axis] - 1), axis)
    return np.take_along_axis(values, np.lexsort((values, keys), axis), axis)


def compare_choices(
    actual: NDArray[Any],
    expected: NDArray[Any],
    scores: NDArray[Any],
    axis: int,
    slack: Slack,
    *,
    ordered: bool = True,
    labels: Sequence[Any] = (),
    shown: NDArray[np.bool_] | None = None,
) -> OutputCheck:
    """A choice is wrong only if its score is not within `slack` of the score of the reference's choice."""
    got, want = (along(_places(each, labels), scores, axis) for each in (actual, expected))
    counted = np.ones(want.shape, bool) if shown is None else along(shown, scores, axis)
    got, classes = np.where(counted, got, want), scores.shape[axis]

    def example(flat: int) -> tuple[list[int], str]:
        index = [int(place) for place in np.unravel_index(flat, expected.shape)]
        return index, f"at {index} it is {actual.flat[flat]}" + (
            f", not {expected.flat[flat]}" if ordered else ""
        )

    if (invalid := np.flatnonzero((got < 0) | (got >= classes))).size:
        index, text = example(int(invalid[0]))
        reason = f"{invalid.size} of {got.size} choices are none of the {classes} on offer; {text}"
        return OutputCheck(verdict="fail", reason=reason, worst_index=index)
    if repeats := int((np.diff(np.sort(got, axis), axis=axis) == 0).sum()):
        return OutputCheck(
            verdict="fail", reason=f"{repeats} of {got.size} choices repeat another in their row"
        )
    chosen, best = (np.take_along_axis(scores, each, axis).astype(np.float64) for each in (got, want))
    order = np.arange(got.size).reshape(got.shape)
    if not ordered:
        order = np.take_along_axis(order, np.argsort(chosen, axis), axis)
        chosen, best = np.sort(chosen, axis), np.sort(best, axis)
    with np.errstate(invalid="ignore"):
        gaps = np.where(chosen == best, 0.0, np.abs(chosen - best))
    wrong = ~(gaps <= slack(best))
    flips = int(((got != want) if ordered else (gaps > 0)).sum())
    judged_as = "choices" if ordered else "a set of choices"
    if wrong.any():
        index, text = example(int(order.reshape(-1)[np.argmax(np.where(wrong, gaps, -1.0))]))
        reason = (
            f"a choice scores {gaps[wrong].max():.3g} away from the right one, which is no near-tie "
            f"(up to {slack(best)[wrong][gaps[wrong].argmax()]:.3g}); "
            f"{int(wrong.sum())} of {got.size} elements are off; {text}"
        )
        return OutputCheck(verdict="fail", reason=reason, worst_index=index, judged_as=judged_as)
    lead = float(np.abs(best - scores.mean(axis, np.float64, keepdims=True)).mean())
    return _near_ties(flips, got.size, judged_as, telling=not gaps.max(initial=0) > _MOST_OF_LEAD * lead)


def _places(choices: NDArray[Any], labels: Sequence[Any]) -> NDArray[np.int64]:
    if not labels:
        choices = _made_whole(choices)
        with np.errstate(invalid="ignore"):
            return np.where(choices == choices.astype(np.int64), choices.astype(np.int64), -1)
    places = {label: place for place, label in enumerate(labels)}
    return np.array([places.get(label, -1) for label in choices.reshape(-1).tolist()], np.int64)


def compare_steps(
    actual: NDArray[Any],
    expected: NDArray[Any],
    scores: NDArray[Any],
    step: Callable[[NDArray[Any]], NDArray[Any]],
    slack: Slack,
    shown: NDArray[np.bool_] | None = None,
) -> OutputCheck:
    """An element is wrong only if no score within `slack` of its own would give it."""
    if actual.dtype == np.bool_:
        actual = actual.view(np.uint8)  # A poisoned byte is neither false nor true.
    actual = _made_whole(actual)
    flipped = np.flatnonzero((actual != expected) & (True if shown is None else shown))
    got, own = actual.reshape(-1)[flipped].astype(np.float64), scores.reshape(-1)[flipped].astype(np.float64)
    ends = np.array([step(own - slack(own)), step(own + slack(own))], np.float64)
    wrong = flipped[~((ends.min(axis=0) <= got) & (got <= ends.max(axis=0)))]
    if not wrong.size:
        telling = flipped.size <= _MOST_FLIPPED * np.count_nonzero(expected)
        return _near_ties(flipped.size, expected.size, "steps", telling=bool(telling))
    index = [int(place) for place in np.unravel_index(wrong[0], expected.shape)]
    reason = (
        f"{wrong.size} of {expected.size} elements are off, and not from a score at the edge of a step; "
        f"at {index} it is {actual.flat[wrong[0]]}, not {expected.flat[wrong[0]]}, "
        f"for a score of {scores.flat[wrong[0]]:.7g}"
    )
    return OutputCheck(verdict="fail", reason=reason, worst_index=index, judged_as="steps")


def _made_whole(array: NDArray[Any]) -> NDArray[Any]:
    """A device's conversion from fp16 can give 1.0000001 for 1."""
    if array.dtype.kind != "f":
        return array
    whole = np.rint(array)
    return np.where(np.isclose(array, whole, rtol=_LAST_BITS, atol=0), whole, array)


def _near_ties(flips: int, size: int, judged_as: str, *, telling: bool) -> OutputCheck:
    ties = f"{flips:,} of {size:,} elements differ, each at a near-tie" if flips else ""
    if telling:
        return OutputCheck(verdict="pass", reason=ties, judged_as=judged_as)
    reason = f"{ties}, but the scores lie so close that a wrong answer would look the same"
    return OutputCheck(verdict="inconclusive", reason=reason, judged_as=judged_as)
