"""Each provider's share of the work, and the order in which they take turns."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from orchestra._graph.model import Model
from orchestra._placement import work
from orchestra._placement.matching import Matching, match
from orchestra._placement.work import NodeWork, StaticShape
from orchestra._protocol.placement import Assignment, Division, Share, is_compiled
from orchestra._result.placement import Stretch
from orchestra.plugin import CPU_PROVIDER


def divide(
    model: Model, inputs: Mapping[str, StaticShape], assignment: Assignment, provider: str
) -> Division:
    steps = work.steps(model.proto, inputs) if model.proto else []
    matching = match(steps, assignment)
    owners = {index: assignment[entry][0].provider for index, entry in matching.entries.items()}
    compiled = [
        node for nodes in assignment for node in nodes if is_compiled(node) and node.provider == provider
    ]
    if compiled:  # They hold whatever is not seen elsewhere.
        owners |= {i: provider for i, step in enumerate(steps) if i not in owners and not step.constant}
    entries = [nodes for nodes in assignment if nodes[0].provider == provider]
    total = sum(steps[index].work for index in owners)
    if not total:  # There is no graph, or no arithmetic in it.
        counts = Counter(node.provider for nodes in assignment for node in nodes)
        own, cpu = (Share.exactly(counts[name] / counts.total()) for name in (provider, CPU_PROVIDER))
        return Division(provider=own, cpu=cpu, partitions=len(entries))

    own, cpu = (_share(steps, matching, owners, name, total) for name in (provider, CPU_PROVIDER))
    partitioned = any(len(nodes) > 1 for nodes in entries)
    whole = {
        index: entry for index, entry in matching.entries.items() if partitioned and owners[index] == provider
    }
    stretches = tuple(_stretch(steps, turn, owners, total) for turn in _turns(steps, owners, whole))
    turns = sum(stretch.provider == provider for stretch in stretches)
    partitions = len(compiled) or (len(entries) if partitioned else turns or 1)
    if model.info.contexts:  # Nothing says how much work is inside.
        return Division(
            provider=Share(None, own.least, 1.0), cpu=Share(None, 0.0, cpu.most), partitions=partitions
        )
    return Division(provider=own, cpu=cpu, partitions=partitions, running_order=stretches)


def _share(
    steps: Sequence[NodeWork], matching: Matching, owners: Mapping[int, str], provider: str, total: float
) -> Share:
    estimate = least = most = sum(steps[index].work for index, name in owners.items() if name == provider)
    for group in matching.guessed.values():
        works = sorted(steps[index].work for index in group if index in owners)
        taken = [steps[index].work for index in group if owners.get(index) == provider]
        least += sum(works[: len(taken)]) - sum(taken)
        most += sum(works[len(works) - len(taken) :]) - sum(taken)
    return Share(estimate / total, least / total, most / total)


def _turns(steps: Sequence[NodeWork], owners: Mapping[int, str], whole: Mapping[int, int]) -> list[list[int]]:
    """Order the steps so that each provider goes on for as long as it can. `whole` gives partitions."""
    first: dict[int, int] = {}
    units: dict[int, list[int]] = defaultdict(list)
    waits: dict[int, set[int]] = defaultdict(set)
    sources: dict[str, set[int]] = {}
    for index, step in enumerate(steps):
        before = set().union(*(sources.get(name, ()) for name in step.reads))
        if index in owners and not step.constant:
            unit = first.setdefault(whole[index], index) if index in whole else index
            units[unit].append(index)
            waits[unit] |= before - {unit}
            before = {unit}
        sources |= dict.fromkeys(step.writes, before)
    followers: dict[int, list[int]] = defaultdict(list)
    ready: dict[str, list[int]] = defaultdict(list)
    for unit, earlier in waits.items():
        for other in earlier:
            followers[other].append(unit)
        if not earlier:
            heapq.heappush(ready[owners[unit]], unit)

    turns: list[list[int]] = []
    current = ""
    while units:
        queue = ready[current] or min((each for each in ready.values() if each), default=[])
        # A wrong guess at a node can make partitions wait for each other.
        unit = heapq.heappop(queue) if queue else next(iter(units))
        if owners[unit] != current or unit in whole:
            turns.append([])
        current = owners[unit]
        turns[-1] += units.pop(unit)
        for follower in followers[unit]:
            waits[follower].discard(unit)
            if not waits[follower] and follower in units:
                heapq.heappush(ready[owners[follower]], follower)
    return turns


def _stretch(steps: Sequence[NodeWork], turn: list[int], owners: Mapping[int, str], total: float) -> Stretch:
    heaviest = sorted((steps[index] for index in turn), key=lambda step: -step.work)
    return Stretch(
        provider=owners[turn[0]],
        operators=dict(Counter(step.operator for step in heaviest)),
        work_share=sum(step.work for step in heaviest) / total,
    )
