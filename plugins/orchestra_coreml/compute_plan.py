"""Core ML's own plan of where each operation runs. Every choice of compute units includes the CPU."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from orchestra.plugin import Explanation, Finding, LogLine

_FUNCTION = "profile function : "
_OPERATION = re.compile(r"Operation: .*, Device Usage: .*?ML(\w+)ComputeDevice.*, Estimated Cost: ([\d.]+)")
_DOUBT = "Core ML runs some of its own nodes on the CPU, and"
_MOST_SPREAD = 0.1


def explain(log: Sequence[LogLine]) -> Explanation:
    partitions: list[dict[str, float]] = []
    for line in log:
        if _FUNCTION in line.text:
            partitions.append(defaultdict(float))
        elif partitions and (match := _OPERATION.search(line.text)):
            partitions[-1][match[1]] += float(match[2])
    if not partitions or not all(sum(costs.values()) for costs in partitions):
        return Explanation(unproved=f'{_DOUBT} says which only with ModelFormat = "MLProgram" and macOS 14.4')
    shares = [costs["CPU"] / sum(costs.values()) for costs in partitions]
    # Costs are shares of one partition, so those of two cannot be added.
    if max(shares) - min(shares) > _MOST_SPREAD:
        between = f"from {min(shares):.0%} to {max(shares):.0%}"
        return Explanation(unproved=f"{_DOUBT} plans {between} of a partition's cost there")
    message = f"Core ML plans {max(shares):.0%} of its own cost on the CPU; asking for that slows loading"
    note = Finding(code="compute_plan", severity="info", message=message)
    return Explanation(cpu_share=max(shares), findings=(note,))
