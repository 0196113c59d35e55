"""Running a random model several times, to learn what all its answers have in common."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestra._protocol.answers import Spread
from orchestra._protocol.tensors import Value
from orchestra._reference.estimates import is_numeric, load_arrays
from orchestra._reference.noise import sample, wide

LEAST_RUNS = 8
"""Fewer show neither the range of the values nor that of the shape."""
# A small output is drawn more often, as far as that is quick.
_MOST_RUNS = 64
_ENOUGH_ELEMENTS = 4096
_LEAST_ELEMENTS = 32
_PATIENCE_S = 2.0
_STEADY_DEVIATION = 1.5


class Draw(NamedTuple):
    """What is kept of one output of one run."""

    shape: tuple[int, ...]
    low: float
    high: float
    finite: bool
    deviation: float
    """0 if too few elements differ from the usual one for it to be steady."""


def draws_of(outputs: Mapping[str, Value] | str) -> dict[str, Draw]:
    return {name: _draw(array) for name, array in load_arrays(outputs).items() if is_numeric(array)}


def measure_spreads(
    run: Callable[[], Mapping[str, Value]], *earlier: Mapping[str, Value]
) -> dict[str, Spread]:
    """The `earlier` answers count among the runs."""
    runs, started = [draws_of(outputs) for outputs in earlier], time.monotonic()
    while len(runs) < _MOST_RUNS:
        runs.append(draws_of(run()))
        elements = len(runs) * min((int(np.prod(draw.shape)) for draw in runs[-1].values()), default=0)
        slow = time.monotonic() - started > _PATIENCE_S
        if len(runs) >= LEAST_RUNS and elements >= (_LEAST_ELEMENTS if slow else _ENOUGH_ELEMENTS):
            break
    return spreads(runs)


def spreads(runs: Sequence[Mapping[str, Draw]]) -> dict[str, Spread]:
    """Give the spread of each output that has one rank, and some finite element, in every run."""
    found = {}
    for name in runs[0]:
        draws = [run[name] for run in runs if name in run]
        low, high = min(draw.low for draw in draws), max(draw.high for draw in draws)
        if len({len(draw.shape) for draw in draws}) > 1 or low > high:
            continue
        sizes = list(zip(*(draw.shape for draw in draws), strict=True))
        deviations = [draw.deviation for draw in draws]
        steady = max(deviations) < _STEADY_DEVIATION * min(deviations)
        found[name] = Spread(
            runs=len(draws),
            least_shape=tuple(map(min, sizes)),
            most_shape=tuple(map(max, sizes)),
            low=low,
            high=high,
            finite=all(draw.finite for draw in draws),
            deviation=min(deviations) if steady else 0.0,
        )
    return found


def deviation(array: NDArray[Any]) -> float:
    values = wide(sample(array)).real
    values = values[np.isfinite(values)]
    return float(values.std()) if values.size else 0.0


def _draw(array: NDArray[Any]) -> Draw:
    values = wide(array).real
    finite = values[np.isfinite(values)]
    unusual = np.count_nonzero(finite != np.median(sample(finite))) if finite.size else 0
    return Draw(
        shape=array.shape,
        low=float(finite.min(initial=np.inf)),
        high=float(finite.max(initial=-np.inf)),
        finite=finite.size == values.size,
        deviation=deviation(array) if unusual >= _LEAST_ELEMENTS else 0.0,
    )
