"""What planning a generation or a stream gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestra._base.findings import RefusedError, refusal
from orchestra._graph.model import Model
from orchestra._inputs.plan import FeedPlan, InputPlan
from orchestra._protocol.programs import Program
from orchestra._protocol.tensors import Value
from orchestra._result.steps import GenerationResult, StreamResult
from orchestra.plugin import Finding

Shapes = dict[str, tuple[int, ...]]
Bounds = Mapping[str, tuple[tuple[int, int], ...]]
"""By input, the least and the most that the provider's options allow of each axis."""


@dataclass(frozen=True, kw_only=True)
class Draft:
    program: Program
    models: Mapping[str, Model]
    """By part. The session's own is under no name."""
    shapes: Mapping[str, list[Shapes]]
    """By part, the inputs of enough of its calls to show the range of each size."""
    labels: list[str]
    make_feed: Callable[[int, int], dict[str, Value]]
    """Takes the place of a label, and a seed."""
    synthetic: bool
    findings: list[Finding]
    on_cpu: frozenset[str] = frozenset()
    """The parts that run on the CPU provider, whatever the session's is."""
    vocabulary: int | None = None
    tables: Mapping[str, Any] = field(default_factory=dict)
    """The keys of a config that say what was assumed."""
    generation: GenerationResult | None = None
    stream: StreamResult | None = None

    def inputs(self, part: str) -> InputPlan:
        """Describe a part's calls as the plugin's hooks expect those of a plain session."""
        distinct = {repr(shapes): shapes for shapes in self.shapes[part]}.values()
        feeds = tuple(FeedPlan(label="", shapes=shapes, sources={}, outputs={}) for shapes in distinct)
        return InputPlan(feeds=feeds, assumptions=(), synthetic=self.synthetic)


def assumed(key: str, message: str) -> Finding:
    return Finding(code="assumed_input", severity="info", key=key, message=message)


def unfit(code: str, message: str, hint: str = "") -> RefusedError:
    return refusal(code, message, key="generate", hint=hint)
