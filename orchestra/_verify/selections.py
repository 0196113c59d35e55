"""Judging together the outputs that have a row for each thing selected."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._protocol.answers import Tolerance
from orchestra._reference.estimates import DRAWS, Arrays, NoiseEstimate, NoTwinError, is_numeric
from orchestra._reference.noise import Layout, Noise, noise_at
from orchestra._reference.rounding import Rounding
from orchestra._result.outputs import OutputCheck
from orchestra._verify import detections

_BORDERLINE_BITS = 2


def judge_selection(
    answers: Mapping[str, tuple[Any, Any]],
    count: int,
    given: Mapping[str, Tolerance | None],
    estimate: NoiseEstimate,
    draw: Callable[[Rounding, int], Arrays],
) -> dict[str, OutputCheck]:
    """Judge those of the outputs, each actual and expected, that have the reference's `count` of rows."""
    axes = {name: axis for name, pair in answers.items() if (axis := _row_axis(*pair, count)) is not None}
    if not axes:
        return {}
    got, want = (_table([answers[name][side] for name in axes], axes) for side in (0, 1))
    if got is None or want is None or max(len(got[0]), len(want[0])) > detections.MOST_ROWS:
        return {}
    expected, whole = want
    if np.isnan(expected).any():
        return {}

    def tables(*roundings: Rounding) -> list[detections.DetectionRows]:
        found = []
        for rounding in roundings:
            for number in range(DRAWS):
                with contextlib.suppress(NoTwinError):
                    found.append(_table([draw(rounding, number)[name] for name in axes], axes))
        return [each[0] for each in found if each and each[0].shape[1] == expected.shape[1]]

    least = noise_at(np.nan_to_num(expected), Noise(precision=estimate.precision), Layout())
    units = np.where(
        whole, 0.0, np.maximum(least, detections.column_noise(expected, tables(estimate.rounding)))
    )
    limits, start = detections.measured_limits(expected, units), 1
    for name, axis in axes.items():
        own = slice(start, start := start + int(np.prod(answers[name][1].shape[axis + 1 :])))
        if (tolerance := given[name]) and tolerance.atol is not None:
            limits[:, own], units[:, own] = (
                tolerance.atol + (tolerance.rtol or 0) * np.abs(expected[:, own]),
                0,
            )
    coarser = estimate.rounding.coarser(_BORDERLINE_BITS)
    check = detections.compare_rows(
        got[0], expected, limits, lambda: tables(estimate.rounding, coarser), units
    )
    # A count of the rows, or the like, stands or falls with them.
    counts = [
        n
        for n, (actual, _) in answers.items()
        if is_numeric(actual) and actual.reshape(-1)[:1].tolist() == [len(got[0])]
    ]
    names = list(axes)
    if len(got[0]) != len(expected):
        names += counts
    return {name: replace(check) for name in names}


def _table(
    outputs: list[NDArray[Any]], axes: Mapping[str, int]
) -> tuple[detections.DetectionRows, NDArray[Any]] | None:
    return detections.as_table(outputs, list(axes.values()))


def _row_axis(actual: Any, expected: Any, count: int) -> int | None:
    if not (is_numeric(actual) and is_numeric(expected) and actual.ndim == expected.ndim):
        return None
    differing = [axis for axis in range(expected.ndim) if actual.shape[axis] != expected.shape[axis]]
    if len(differing) > 1 or (differing and abs(expected.shape[differing[0]] - count) > count / 2):
        return None
    return next(iter(differing or [axis for axis, size in enumerate(expected.shape) if size == count]), None)
