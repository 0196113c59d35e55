"""A case for each combination of the matrix's values."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestra._config.axes import Axis, nested
from orchestra._config.problems import Problem
from orchestra._config.schema import SessionConfig
from orchestra._config.sessions import ConfigLayer, build, overridden
from orchestra._config.values import MAX_CASES

Layers = tuple[Sequence[ConfigLayer], Sequence[ConfigLayer]]
"""A session has layers from the file, and layers from the command line."""


@dataclass(frozen=True)
class Combination:
    positions: tuple[int, ...]
    """These are the positions of its value in each axis."""
    sessions: dict[str, SessionConfig]


@dataclass(frozen=True)
class Matrix:
    axes: tuple[Axis, ...] = field(compare=False)
    shared: dict[str, dict[str, Any]] = field(compare=False)
    """These are each session's keys before the matrix sets any. They need not make a whole session."""
    cases: tuple[Combination, ...]

    def settings(self, case: Combination) -> dict[str, Any]:
        return {axis.key: axis.written[at] for axis, at in zip(self.axes, case.positions, strict=True)}


def case_id(settings: Mapping[str, Any]) -> str:
    return ",".join(f"{key}={spelt(value)}" for key, value in settings.items())


def spelt(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + case_id(value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(spelt, value)) + "]"
    return json.dumps(value) if isinstance(value, bool) else str(value)


def expand(
    axes: Sequence[Axis], layers: Mapping[str, Layers], errors: list[Problem], warnings: list[Problem]
) -> Matrix:
    """Make a case for each combination of the axes' values. With no axis there is one case."""
    shared = {name: overridden(*each)[0] for name, each in layers.items()}
    if (count := math.prod(len(axis.values) for axis in axes)) > MAX_CASES:
        message = f"these lists cross to {count:,} cases, and the limit is {MAX_CASES}"
        errors.append(Problem(("matrix",), message, "Use fewer values, or several configs.", "limit"))
        return Matrix(tuple(axes), shared, ())
    cases = []
    for positions in itertools.product(*(range(len(axis.values)) for axis in axes)):
        # A key for one session beats the same key for all.
        chosen = sorted(zip(axes, positions, strict=True), key=lambda pair: pair[0].session is not None)
        sessions = {}
        for name, (written, overriding) in layers.items():
            varied = [
                ConfigLayer(("matrix", axis.key, at), nested(axis.path, axis.values[at]), len(axis.path))
                for axis, at in chosen
                if axis.session in (None, name)
            ]
            built = build(name, layers, written, overriding, varied)
            errors += built.errors
            warnings += built.warnings
            if built.session:
                sessions[name] = built.session
        cases.append(Combination(positions, sessions))
    matrix = Matrix(tuple(axes), shared, tuple(cases))
    if axes and not errors:
        errors += _repeats(matrix)[:1]
    return matrix


def _repeats(matrix: Matrix) -> list[Problem]:
    first: dict[str, Combination] = {}
    problems = []
    for case in matrix.cases:
        name = case_id(matrix.settings(case))
        asked = json.dumps([each.model_dump(mode="json") for each in case.sessions.values()], sort_keys=True)
        for twin in (first.setdefault(asked, case), first.setdefault(name, case)):
            differing = zip(matrix.axes, twin.positions, case.positions, strict=True)
            problems += [
                Problem(
                    ("matrix", axis.key, at),
                    f"makes the same case as the value at [{earlier}]",
                    "Remove the repeat, or the key that overrules this one.",
                    "conflict",
                )
                for axis, earlier, at in differing
                if earlier != at
            ]
    return problems
