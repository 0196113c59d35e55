"""What the core asks the preparer about a failure."""

from __future__ import annotations

from dataclasses import dataclass

from orchestra._protocol.answers import Feed, VerifySettings
from orchestra._protocol.command import Command
from orchestra.plugin import Finding


@dataclass(frozen=True, eq=False, repr=False)
class ExplainConversion(Command[list[Finding]]):
    """Say which quantisers take a model away from `settings.reference_model`."""

    settings: VerifySettings
    feeds: tuple[Feed, ...]


@dataclass(frozen=True, eq=False, repr=False)
class ExplainOverflow(Command[list[Finding]]):
    """Say which value of `settings.reference_model`, which is in fp32, is too large for fp16."""

    settings: VerifySettings
    feeds: tuple[Feed, ...]


@dataclass(frozen=True)
class Saturation:
    full_range_weights: bool
    cpu_saturates: bool


@dataclass(frozen=True, eq=False, repr=False)
class CouldSaturate(Command[Saturation]):
    model: str
