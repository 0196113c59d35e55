"""How well one set of class scores agrees with another."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CHUNK = 1 << 17
_LEAST_PROBABILITY = 1e-8  # Half precision has nothing smaller, and the logarithm of 0 is unbounded.
_SUM_TOLERANCE = 0.02


@dataclass(frozen=True)
class Agreement:
    rows: int
    top1: float
    """The share of the rows whose best class is the reference's."""
    kl: float
    """The mean over the rows, in nats."""


def top1_matches(actual: NDArray[Any], expected: NDArray[Any], margin: float = 0.0) -> NDArray[np.bool_]:
    """Tell for each row whether the reference scores the chosen class within `margin` of its own best.

    Classes lie along the last axis.
    """
    chosen = np.take_along_axis(expected, np.argmax(actual, axis=-1)[..., None], axis=-1)[..., 0]
    return np.asarray((chosen >= expected.max(axis=-1) - margin) & ~np.isnan(actual).any(axis=-1))


@np.errstate(all="ignore")
def kl_divergence(actual: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.float64]:
    """Give KL(reference || actual) for each row, in nats. A row that holds NaN gives infinity.

    Classes lie along the last axis. They are logits, unless the reference's rows are probabilities already.
    """
    got, want = actual.astype(np.float64), expected.astype(np.float64)
    if (want >= 0).all() and (np.abs(want.sum(axis=-1) - 1) < _SUM_TOLERANCE).all():
        got, want = (np.log(np.maximum(each, _LEAST_PROBABILITY)) for each in (got, want))
    got, want = _log_softmax(got), _log_softmax(want)
    weights = np.exp(want)
    found = np.where(weights == 0, 0.0, weights * (want - got)).sum(axis=-1)
    return np.where(np.isnan(found), np.inf, np.maximum(found, 0.0))


def _log_softmax(scores: NDArray[Any]) -> NDArray[Any]:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def agreement(
    actual: NDArray[Any], expected: NDArray[Any], axis: int = -1, shown: NDArray[np.bool_] | None = None
) -> Agreement | None:
    """Give both figures over the rows that are shown and hold no NaN in the reference, if there are any."""
    rows, matches, divergence = 0, 0, 0.0
    for got, want in _rows(actual, expected, axis % expected.ndim, shown):
        defined = ~np.isnan(want).any(axis=-1)
        got, want = got[defined], want[defined]
        rows += len(want)
        matches += int(top1_matches(got, want).sum())
        divergence += float(kl_divergence(got, want).sum())
    return Agreement(rows, matches / rows, divergence / rows) if rows else None


def _rows(
    actual: NDArray[Any], expected: NDArray[Any], axis: int, shown: NDArray[np.bool_] | None
) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    if not expected.size:
        return
    outer, classes, inner = math.prod(expected.shape[:axis]), expected.shape[axis], -1
    got, want = (each.reshape(outer, classes, inner) for each in (actual, expected))
    inner, step = want.shape[2], max(1, _CHUNK // classes)
    places = np.arange(outer * inner) if shown is None else np.flatnonzero(np.moveaxis(shown, axis, 0)[0])
    for start in range(0, places.size, step):
        before, after = np.divmod(places[start : start + step], inner)
        yield got[before, :, after].astype(np.float64), want[before, :, after].astype(np.float64)
