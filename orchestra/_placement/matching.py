"""Finding the runtime's nodes in the model's own graph.

The runtime reports nodes after it has rewritten the graph, by names that may be new, repeated or empty.
"""

from __future__ import annotations

import bisect
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from orchestra._placement.work import NodeWork, family
from orchestra._protocol.placement import Assignment, is_compiled

# What rewriting adds to the name of a node, or of its output.
_ADDED = re.compile(r"^fused |(/\w+Fusion/?\w*|_nchwc|_quant|_token_\d+)+$")


@dataclass
class Matching:
    entries: dict[int, int] = field(default_factory=dict)
    """The entry of the assignment that has each step, both by their positions."""
    guessed: dict[str, list[int]] = field(default_factory=dict)
    """By family, the steps that no name identified, and that may therefore be each other's."""


def match(steps: Sequence[NodeWork], assignment: Assignment) -> Matching:
    matching, named = Matching(), _by_name(steps)
    unnamed = []
    for entry, nodes in enumerate(assignment):
        anchor = None
        for node in nodes:
            found = (named.get((name, family(node.operator))) for name in _spellings(node.name))
            index = next((each for each in found if each is not None), None)
            if index is not None and index not in matching.entries:
                matching.entries[index], anchor = entry, index
            elif not is_compiled(node):
                unnamed.append((entry, anchor, family(node.operator)))

    free: dict[str, list[int]] = defaultdict(list)
    for index, step in enumerate(steps):
        if index not in matching.entries and not step.constant:
            free[family(step.operator)].append(index)
    matching.guessed = {kind: list(indices) for kind, indices in free.items()}
    latest: dict[int, int] = {}
    for entry, anchor, kind in unnamed:
        if candidates := free[kind]:  # A partition lists its nodes in order, so look just past the last.
            after = bisect.bisect(candidates, max(latest.get(entry, -1), -1 if anchor is None else anchor))
            latest[entry] = candidates.pop(min(after, len(candidates) - 1))
            matching.entries[latest[entry]] = entry

    # A node that is declined may be expanded into others, which then make a partition of their own.
    seen = {family(node.operator) for nodes in assignment for node in nodes}
    found_entries = set(matching.entries.values())
    expansions = (e for e, nodes in enumerate(assignment) if len(nodes) > 1 and e not in found_entries)
    vanished = sorted(i for kind, left in free.items() if kind not in seen for i in left if steps[i].work)
    matching.entries |= dict(zip(vanished, expansions, strict=False))
    return matching


def _by_name(steps: Sequence[NodeWork]) -> dict[tuple[str, str], int]:
    repeats = Counter(step.name for step in steps)
    named = {(name, family(s.operator)): index for index, s in enumerate(steps) for name in s.writes[:1]}
    return named | {
        (step.name, family(step.operator)): index
        for index, step in enumerate(steps)
        if step.name and repeats[step.name] == 1
    }


def _spellings(name: str) -> Iterator[str]:
    yield name
    yield _ADDED.sub("", name)
