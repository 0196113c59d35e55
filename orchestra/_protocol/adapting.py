"""The commands of `adapt`. The preparer works on one model at a time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from orchestra._protocol.command import Command
from orchestra._protocol.sessions import OpenRequest
from orchestra._result.adaptation import Adaptation, RecipeResult
from orchestra.plugin import Finding


@dataclass(frozen=True, kw_only=True)
class Rewritten:
    """The model in float, once it has been rewritten for its target."""

    path: str
    adaptation: Adaptation
    recipes: tuple[str, ...]
    """From cheap to dear. There are none without data."""
    free_dims: tuple[str, ...]
    used_samples: tuple[str, ...]
    """The names of those that calibrate and choose, and so must not judge."""
    companions: dict[str, str]
    """The exporter's files, by name."""
    findings: tuple[Finding, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RewriteModel(Command[Rewritten]):
    config: dict[str, Any]
    request: OpenRequest
    folder: str
    seed: int


@dataclass(frozen=True, eq=False, repr=False)
class TryRecipe(Command[RecipeResult]):
    """Write a conversion of the rewritten model to `path`, and score it."""

    name: str
    path: str
