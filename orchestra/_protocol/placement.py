"""Which provider has each node, and what that means for the work."""

from __future__ import annotations

from dataclasses import dataclass, replace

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

    def with_hidden_cpu(self, share: float) -> Division:
        """Move a share of the provider's own work to the CPU."""
        if not share:
            return self
        own, cpu, kept = self.provider, self.cpu, 1 - share
        on_device = Share(own.estimate and own.estimate * kept, own.least * kept, own.most * kept)
        on_cpu = Share(None, cpu.least + own.least * share, min(cpu.most + own.most * share, 1.0))
        return replace(self, provider=on_device, cpu=on_cpu)


def is_compiled(node: Node) -> bool:
    """Say whether a node stands for a whole partition. The runtime names those after their provider."""
    return node.operator == "EPContext" or node.name.startswith(f"{node.provider}_")
