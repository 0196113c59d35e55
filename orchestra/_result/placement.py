"""Where a session's work ran."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class LeftNode:
    node: str
    operator: str
    reason: str | None = None
    """None when the provider gives none."""
    remedy: str | None = None


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """Nodes that one provider runs before it hands over."""

    provider: str
    operators: dict[str, int]
    """Counts of the model's own nodes, the operator with the most work first."""
    work_share: float
