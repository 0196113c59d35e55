"""Which provider has each node, and what that means for the work."""

from __future__ import annotations

from dataclasses import dataclass

from orchestra._result.placement import Stretch
from orchestra.plugin import Node

Assignment = tuple[tuple[Node, ...], ...]
"""In no order: the partitions of a provider that compiles, and single nodes of one that has kernels."""

LOG_MARK = "orchestra: end of the transcript"


@dataclass(frozen=True)
class Share:
    """A share of the work. It has a range when nodes cannot be told apart, or their work is unknown."""

    estimate: float | None
    least: float
    most: float

    @classmethod
    def exactly(cls, share: float) -> Share:
        return cls(share, share, share)


@dataclass(frozen=True, kw_only=True)
class Division:
    provider: Share
    cpu: Share
    partitions: int
    running_order: tuple[Stretch, ...] = ()


def is_compiled(node: Node) -> bool:
    """Say whether a node stands for a whole partition. The runtime names those after their provider."""
    return node.operator == "EPContext" or node.name.startswith(f"{node.provider}_")
