"""What an answer is verified against."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._protocol.answers import Reference
from orchestra._protocol.tensors import Value
from orchestra._reference.estimates import DRAWS, Arrays, NoiseEstimate, NoTwinError, load_arrays
from orchestra._reference.rounding import EXACT, Rounding
from orchestra._verify.meanings import Meanings
from orchestra.plugin import Precision

Tensors = str | Mapping[str, Value]
"""Tensors by name, or the path of their file."""
Estimator = Callable[[Precision, Precision, int], NoiseEstimate]


class Expected:
    """The reference's answer to one set of inputs, and what is known of the model that gave it.

    This class knows nothing of the model: outputs are compared element by element, and their noise is assumed
    unless an `estimator` measures it. Subclasses add what a request or a trace can find out.
    """

    draws: tuple[int, ...] = (1, DRAWS)
    """How many runs of the twin each attempt to settle an output takes."""
    converted = False
    """Whether the answer comes from a conversion of the reference's model."""
    stepped = False
    """Whether the first axis of every tensor is the step."""
    logits = False
    """Whether the outputs are the scores that a generation chooses its tokens by."""

    def __init__(
        self,
        reference: Reference | None = None,
        values: Mapping[str, Value] | None = None,
        estimator: Estimator | None = None,
    ) -> None:
        """`values` stand in for the reference's file."""
        self.reference = reference or Reference()
        self._values: Tensors = values or self.reference.path or {}
        self._estimator = estimator

    @property
    def has_values(self) -> bool:
        return bool(self._values)

    def load(self, answer: Tensors) -> tuple[Arrays, Arrays]:
        """Give an answer and the reference's, in a form in which they can be compared."""
        return load_arrays(answer), load_arrays(self._values)

    @functools.cached_property
    def meanings(self) -> Meanings:
        return Meanings(None)

    def noise(self, precision: Precision, arithmetic: Precision, draws: int) -> NoiseEstimate:
        """`arithmetic` is the provider's own precision, and `precision` covers the model's too."""
        if self._estimator:
            return self._estimator(precision, arithmetic, draws)
        return NoiseEstimate(precision=precision, rounding=EXACT)

    def precision(self, name: str, coarsest: Precision, arithmetic: Precision) -> Precision:
        """Give one output's own precision, which is finer than the `coarsest` if that does not feed it."""
        return coarsest

    def other_ties(self, name: str, arithmetic: Precision) -> list[Any]:
        """Give what an output would be, had the near-ties inside the model gone the other way."""
        return []

    def inner(self) -> Arrays:
        """Give the tensors behind the outputs, which `meanings` names."""
        return {}

    def shown(self, name: str, shape: tuple[int, ...]) -> NDArray[np.bool_] | None:
        """Give where an output's elements count, or None if they all do."""
        return None

    def twin_outputs(self, names: tuple[str, ...], rounding: Rounding, draw: int) -> Arrays:
        raise NoTwinError("the model is not known")
