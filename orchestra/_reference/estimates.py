"""What a model's twin shows about its answer to each input."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._data.convert import to_numpy
from orchestra._graph.model import Model
from orchestra._protocol import tensors
from orchestra._reference.noise import (
    MOST_NOISES,
    Noise,
    assumed_noise,
    is_whole,
    measure_noise,
    sample,
    wide,
)
from orchestra._reference.reach import Reach
from orchestra._reference.rounding import EXACT, Rounding
from orchestra._reference.ties import TieBreaker
from orchestra._reference.twin import Twin
from orchestra._result.outputs import OutputCheck
from orchestra._runtime.values import error_text
from orchestra.plugin import Approximation, Precision

Arrays = dict[str, Any]
Shown = Callable[[str, tuple[int, ...]], NDArray[np.bool_] | None]

DRAWS = 4


class NoTwinError(Exception):
    """The twin could not be made or run."""


@dataclass(kw_only=True)
class NoiseEstimate:
    """How far rounding alone moves each tensor, for one set of inputs."""

    precision: Precision
    rounding: Rounding
    measured: dict[str, Noise] = field(default_factory=dict)
    flipped: dict[str, float] = field(default_factory=dict)
    """The greatest share of a tensor's elements that a draw changed at all."""
    moved: dict[str, float] = field(default_factory=dict)
    """The most by which a draw changed a lone integer."""
    reshaped: set[str] = field(default_factory=set)
    """The tensors to which some draw gave another shape."""
    failure: str = ""
    """Why there is no twin."""

    def noise(self, name: str) -> Noise:
        return self.measured.get(name) or assumed_noise(self.precision)

    def in_doubt(self, name: str, failed: OutputCheck, got: NDArray[Any], want: NDArray[Any]) -> OutputCheck:
        """Make a failure inconclusive, if rounding changes the shape or the integers about as much."""
        at = f"rounding at {self.precision}".replace("at quantised", "alone")
        if got.shape != want.shape:
            if name in self.reshaped and want.size / 2 <= got.size <= 2 * want.size:
                reason = f"{failed.reason}, but {at} changes its shape too"
                return OutputCheck(verdict="inconclusive", reason=reason)
        elif failed.noise is None and is_whole(want.dtype):
            farthest = max(1.0, np.ptp(wide(sample(want))), MOST_NOISES * self.moved.get(name, 0.0))
            as_many = 0 < np.mean(got != want) <= MOST_NOISES * self.flipped.get(name, 0.0)
            if as_many and (failed.max_abs_error or np.inf) <= farthest:
                reason = f"{failed.reason}; but {at} changes about as many, so that may be no fault"
                return replace(failed, verdict="inconclusive", reason=reason)
        return failed


class NoiseEstimator:
    """Runs a model's twin, which is made when it is first needed."""

    def __init__(
        self,
        model: Model,
        custom_ops: str | None,
        inner: Iterable[str],
        on_progress: Callable[[], object],
        reach: Reach | None = None,
        approximations: tuple[Approximation, ...] = (),
    ) -> None:
        """`inner` are the tensors to give besides the outputs."""
        self._model = model
        self._custom_ops = custom_ops
        self._inner = list(inner)
        self._on_progress = on_progress
        self._reach = reach
        self._approximations = approximations
        self._tie_breaker: TieBreaker | None = None

    @functools.cached_property
    def _twin(self) -> Twin | str:
        if self._model.proto is None or self._model.info.contexts:
            return "a compiled or .ort model cannot be rewritten"
        self._on_progress()
        try:
            return Twin(self._model, self._custom_ops, self._inner, self._reach, self._approximations)
        except Exception as error:  # The runtime's exceptions share no narrower base.
            return error_text(error)

    def run(self, inputs: Mapping[str, tensors.Value], rounding: Rounding, draw: int = 0) -> Arrays:
        if isinstance(twin := self._twin, str):
            raise NoTwinError(twin)
        self._on_progress()
        try:
            return {name: to_numpy(value) for name, value in twin.run(inputs, rounding, draw).items()}
        except Exception as error:
            raise NoTwinError(error_text(error)) from None

    def other_ties(self, inputs: Mapping[str, tensors.Value], bits: int) -> list[Arrays]:
        """Give the answers that follow if near-ties go the other way. A model may make no decision."""
        self._on_progress()
        try:
            if self._tie_breaker is None:
                self._tie_breaker = TieBreaker(self._model, self._custom_ops)
            return [load_arrays(answer) for answer in self._tie_breaker.answers(inputs, bits)]
        except Exception:  # With no alternative, a failure stands.
            return []


def estimate_noise(
    run_twin: Callable[[Rounding, int], Arrays],
    precision: Precision,
    rounding: Rounding,
    draws: int = DRAWS,
    *,
    exact: Callable[[], Arrays] | None = None,
    shown: Shown = lambda name, shape: None,
    precision_of: Callable[[str], Precision] | None = None,
) -> NoiseEstimate:
    """`exact` gives every tensor with no rounding, where that is known already."""
    found = NoiseEstimate(precision=precision, rounding=rounding)
    try:
        drawn = [samples(run_twin(rounding, draw)) for draw in range(draws)]
        unrounded = exact() if exact else run_twin(EXACT, 0)
    except NoTwinError as error:
        found.failure = str(error)
        return found
    for name, expected in unrounded.items():
        if not is_numeric(expected):
            continue
        alike = [draw[name][1] for draw in drawn if name in draw and draw[name][0] == expected.shape]
        if len(alike) < draws:
            found.reshaped.add(name)
        if alike and expected.size:
            own = precision_of(name) if precision_of else precision
            found.measured[name] = measure_noise(expected, alike, own, shown(name, expected.shape))
            found.flipped[name] = max(float(np.mean(each != sample(expected))) for each in alike)
            if is_whole(expected.dtype) and expected.size == 1:  # A count has no spread to go by.
                found.moved[name] = float(np.abs(wide(np.array(alike)) - wide(expected)).max())
    return found


def samples(arrays: Arrays) -> dict[str, tuple[tuple[int, ...], NDArray[Any]]]:
    """Give the shape of each tensor of numbers, and a sample of its elements."""
    return {name: (array.shape, sample(array)) for name, array in arrays.items() if is_numeric(array)}


def is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind not in "OUS"


def load_arrays(source: str | Mapping[str, tensors.Value]) -> Arrays:
    """Give tensors, or those in the file at a path, in numpy's types."""
    values = tensors.load(source) if isinstance(source, str) else source
    return {name: to_numpy(value) for name, value in values.items()}
