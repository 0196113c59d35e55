"""The commands of the layer check."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from orchestra._protocol.answers import Feed, VerifySettings
from orchestra._protocol.command import Command
from orchestra._protocol.sessions import SessionJob
from orchestra._result.outputs import LayerCheck

Exposure = Literal["dequantised", "integers", "few"]
"""What dequantisers give; the integers that they read; or only what a single heavy node reads."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HasDrifted(Command[bool]):
    """Tell whether an answer is further from the reference than fp32's rounding goes, unless magnified."""

    answer: str
    reference: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ExposeLayers(Command[SessionJob]):
    """Write a copy of the model that gives each layer's result, and say how to load it."""

    settings: VerifySettings
    job: SessionJob
    scratch: str
    exposure: Exposure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class VerifyLayers(Command[LayerCheck]):
    """Judge what the model that was last exposed gave."""

    feed: Feed
    exposed: str
    answer: str
    """What the session itself gave."""
    proved: str
    """Where to write the model's outputs, if every layer is right."""
    evidence: str | None


@dataclass(frozen=True, eq=False, repr=False)
class ForgetLayers(Command[None]):
    """Free the reference's copy of the model."""
