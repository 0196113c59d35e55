from __future__ import annotations

from dataclasses import dataclass

from orchestra.plugin import FindingKind


@dataclass(frozen=True)
class Row(FindingKind):
    """One of Orchestra's own kinds of finding."""

    outcome: str = "error"
    """The outcome of an ONNX test that ends with this error."""
