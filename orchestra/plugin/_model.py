"""What a model file says of itself."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Tensor:
    """This is an input or an output of a model."""

    name: str
    role: Literal["input", "output"]
    dtype: str
    """This is ONNX's name for the element type, in lower case: `float`, `int64`, `string`, `bfloat16`."""
    shape: tuple[int | str | None, ...] | None
    """Each dimension is a size, a name, or None when it has neither. An unknown rank is None."""
    kind: Literal["tensor", "sequence", "map", "sparse"] = "tensor"
    optional: bool = False

    @property
    def bindable(self) -> bool:
        """Say whether this is a plain tensor of numbers. A model with any other kind runs unbound."""
        return self.kind == "tensor" and not self.optional and self.dtype != "string"

    @property
    def static(self) -> bool:
        """Say whether it is bindable and its every dimension is known."""
        known = self.shape is not None and all(isinstance(size, int) and size >= 0 for size in self.shape)
        return self.bindable and known


@dataclass(frozen=True, kw_only=True)
class ContextNode:
    """An EPContext node is a part of the model that a provider has already compiled."""

    source: str
    binary: str | None = None
    """This file holds the compiled code. It is None when the code is embedded or held by another node."""


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """This holds what the model file says of itself, and the shapes that it will be given."""

    path: str = ""
    weight_files: tuple[str, ...] = ()
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    operators: Mapping[str, int] = field(default_factory=dict)
    """It counts the nodes of each operator, subgraphs included."""
    opset: int | None = None
    contexts: tuple[ContextNode, ...] = ()
    feeds: tuple[Mapping[str, tuple[int, ...]], ...] = ()
    """It holds the shape of each tensor input, for each set of inputs that requests rotate through."""
