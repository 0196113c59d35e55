"""Matching two sets of rows, such as detections, whose order and whose borderline members may differ."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._reference.noise import is_whole
from orchestra._result.outputs import OutputCheck

DetectionRows = NDArray[np.float64]

MOST_ROWS = 4096
_MOST_COLUMNS = 256
_USUAL_RESIDUAL = 0.9  # A quantile, since the twin's few rows that were swapped for others are no noise.
_MOST_UNITS, _MOST_RMS_UNITS = 16.0, 5.0
_MOST_SPREAD = 0.5
_MOST_BORDERLINE = 0.25
_JUDGED_AS = "a set of rows"


def as_table(
    outputs: Sequence[NDArray[Any]], axes: Sequence[int]
) -> tuple[DetectionRows, NDArray[np.bool_]] | None:
    """Put outputs side by side, and say which columns are whole. None if their rows do not correspond.

    Each output's rows lie along its axis in `axes`. The axes before it, such as a batch, become a column.
    """
    sides = {
        (math.prod(each.shape[:axis]), each.shape[axis]) for each, axis in zip(outputs, axes, strict=True)
    }
    if len(sides) > 1:
        return None
    [(batches, rows)] = sides
    columns: list[NDArray[Any]] = [np.repeat(np.arange(batches), rows)[:, None]]
    for each, axis in zip(outputs, axes, strict=True):
        columns.append(each.reshape(batches * rows, math.prod(each.shape[axis + 1 :])))
    whole = np.concatenate([np.full(each.shape[1], is_whole(each.dtype)) for each in columns])
    return np.concatenate([each.astype(np.float64) for each in columns], axis=1), whole


def column_noise(expected: DetectionRows, draws: Sequence[DetectionRows]) -> DetectionRows:
    """Give how far each column moves, between each row and the nearest one in the twin's draws."""
    spreads = expected.std(axis=0) + 1e-3 * np.abs(expected).mean(axis=0) + 1e-30 if len(expected) else 1.0
    residuals = [np.zeros((0, expected.shape[1]))]
    for draw in draws:
        got, want = _pairs(draw, expected, np.broadcast_to(spreads, expected.shape))
        residuals.append(np.abs(draw[got] - expected[want]))
    moved = np.concatenate(residuals)
    return np.quantile(moved, _USUAL_RESIDUAL, axis=0) if len(moved) else np.zeros(expected.shape[1])


def measured_limits(expected: DetectionRows, units: DetectionRows) -> DetectionRows:
    """Keep each limit well inside the distance between one row and another."""
    spreads = expected.std(axis=0) if len(expected) > 2 else np.zeros(expected.shape[1])
    return np.minimum(
        _MOST_UNITS * units, np.maximum(np.where(spreads, _MOST_SPREAD * spreads, np.inf), 4 * units)
    )


def compare_rows(
    actual: DetectionRows,
    expected: DetectionRows,
    limits: DetectionRows,
    draws: Callable[[], Sequence[DetectionRows]],
    units: DetectionRows,
) -> OutputCheck:
    """`limits` and `units` of noise are for each element of `expected`.

    `draws` gives the rows of twins that round somewhat more than the provider, to show which are borderline.
    """
    got, want = _pairs(actual, expected, limits)
    errors = np.abs(actual[got] - expected[want])
    check = OutputCheck(verdict="pass", judged_as=_JUDGED_AS, max_abs_error=float(errors.max(initial=0)))
    if (noisy := units[want] > 0).any():
        level = math.sqrt(np.square(errors[noisy] / units[want][noisy]).mean())
        if level > _MOST_RMS_UNITS:
            reason = (
                f"its rows are off by up to {errors.max():.3g}, and on average {level:.2g} times the noise"
            )
            return replace(check, verdict="fail", reason=reason)
    missing, extra = np.delete(np.arange(len(expected)), want), np.delete(np.arange(len(actual)), got)
    if not (missing.size or extra.size):
        return check
    counts = f"{missing.size} of the reference's {len(expected)} rows are missing, and {extra.size} are extra"
    lost, gained, twin_unmatched = np.zeros(missing.size, bool), np.zeros(extra.size, bool), 0
    widest = np.broadcast_to(limits.max(axis=0, initial=0), (extra.size, expected.shape[1]))
    for draw in draws():
        own, kept = _pairs(draw, expected, 2 * limits)
        lost |= ~np.isin(missing, kept)
        gained[_pairs(np.delete(draw, own, axis=0), actual[extra], 2 * widest)[1]] = True
        twin_unmatched = max(twin_unmatched, len(draw) + len(expected) - 2 * kept.size)
    few = max(missing.size, extra.size) <= _MOST_BORDERLINE * len(expected)
    if few and lost.all() and gained.all():
        return replace(check, reason=f"{counts}, each of them borderline")
    unexplained = int((~lost).sum() + (~gained).sum())
    if 2 * unexplained <= twin_unmatched or _tied_for_last(actual[extra], expected, missing):
        reason = f"{counts}, which rounding or a tie could explain, and so could a fault"
        return replace(check, verdict="inconclusive", reason=reason)
    side, row = (
        ("missing", expected[missing[np.argmin(lost)]]) if missing.size else ("extra", actual[extra[0]])
    )
    values = ", ".join(f"{value:.6g}" for value in row[1:9]) + (", …" if len(row) > 9 else "")
    return replace(check, verdict="fail", max_abs_error=None, reason=f"{counts}; [{values}] is {side}")


def _tied_for_last(extra: DetectionRows, expected: DetectionRows, missing: NDArray[Any]) -> bool:
    """Tell whether the rows that differ tie with others for the lowest score, so that any may be kept."""
    if len(extra) != missing.size or len(expected) < 3:
        return False
    falls = (np.diff(expected, axis=0) <= 0).all(axis=0) & (expected[0] > expected[-1])
    tied = (np.concatenate([extra, expected[missing], expected[-2:]]) == expected[-1]).all(axis=0)
    return bool((falls & tied).any())


@np.errstate(all="ignore")
def _pairs(
    actual: DetectionRows, expected: DetectionRows, limits: DetectionRows
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pair rows one to one, closest first, where every element is within its limit."""

    def scores(rows: DetectionRows, row: int, columns: Any) -> DetectionRows:
        errors = np.abs(rows[:, columns] - expected[row, columns])
        same = rows[:, columns] == expected[row, columns]
        return np.asarray(np.where(same, 0.0, errors / limits[row, columns]).max(axis=1, initial=0))

    width = expected.shape[1]
    some = np.arange(width) if width <= _MOST_COLUMNS else np.linspace(0, width - 1, _MOST_COLUMNS, dtype=int)
    nearest = np.full(len(expected), np.inf)
    for row in range(len(expected) if len(actual) else 0):
        nearest[row] = np.nanmin(np.append(scores(actual, row, some), np.inf))
    free, got, want = np.ones(len(actual), bool), [], []
    for row in np.argsort(nearest, kind="stable")[: np.count_nonzero(nearest <= 1)]:
        found = np.where(free, np.nan_to_num(scores(actual, row, some), nan=np.inf), np.inf)
        best = int(np.argmin(found))
        if found[best] <= 1 and scores(actual[best : best + 1], row, slice(None))[0] <= 1:
            free[best] = False
            got.append(best)
            want.append(row)
    return np.array(got, np.intp), np.array(want, np.intp)
