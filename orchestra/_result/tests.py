"""What is recorded of a test beyond its outcome."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(kw_only=True)
class SuiteFacts:
    suite: str = ""
    """The built-in suite that it is from, if any."""
    element_type: str = ""
    traits: list[str] = field(default_factory=list)
    """What sets it apart from other tests of its operator, such as `mode=cubic` or `rank 3`."""
    before: str | None = None
    """Its outcome in the baseline."""
    change: str | None = None
    """Against the baseline: `broke`, `declined` or `fixed`."""
    cpu_work: dict[str, float] | None = None
    """Only for a model with no test data: the share of its work that each operator keeps on the CPU."""
