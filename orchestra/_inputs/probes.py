"""Inputs that reach what the timed ones do not: a padded mask, and the values that the graph tests for.

They are only checked. Timing them would flatter some providers, and the model need not accept them.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from orchestra._config.schema import SessionConfig
from orchestra._graph.index import is_integer
from orchestra._graph.model import Model
from orchestra._inputs.caches import find_cache
from orchestra._inputs.plan import Generated, InputPlan
from orchestra._inputs.ranges import compared_values
from orchestra._inputs.values import make_feed
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed
from orchestra._protocol.tensors import Value
from orchestra._protocol.verifying import Probe

_FIRST_SEED = 1 << 97
_MOST_PROBES = 8
_EVERY = 4
"""One element in so many gets a compared value."""


def write_probes(model: Model, config: SessionConfig, plan: InputPlan, like: Feed) -> list[Probe]:
    """Change only inputs whose values were guessed. `like` is the plan's first feed."""
    graph, sources = model.index if plan.guessed_values else None, plan.feeds[0].sources
    if config.data or graph is None:
        return []
    guessed = {t: source for t in plan.guessed_values if isinstance(source := sources[t.name], Generated)}
    guessed = {t: source for t, source in guessed.items() if t.kind == "tensor" and 0 not in source.shape}
    probes: list[Probe] = []

    def add(feed: dict[str, Value], what: str, *, ordinary: bool) -> None:
        tensors.save(path := f"{like.path}.probe-{len(probes)}", feed)
        label = ", ".join(filter(None, [like.label, what]))
        probes.append(Probe(feed=replace(like, path=path, recorded=None, label=label), ordinary=ordinary))

    masks = [t.name for t, each in guessed.items() if each.fill.masks and len(each.shape) == 2]
    # Where padding goes beside a cache is for each decoder to say.
    if masks and find_cache(model, graph) is None:
        feed = make_feed(model, plan, 0, _FIRST_SEED)
        if [name for name in masks if _pad(feed[name])]:
            add(feed, "a padded mask", ordinary=True)

    compared = {t: found for t, each in guessed.items() if (found := compared_values(graph, t, each.fill))}
    ordinary = all(is_integer(tensor.dtype) for tensor in compared)
    for number in range(_MOST_PROBES if compared else 0):
        feed, done = make_feed(model, plan, 0, _FIRST_SEED + 1 + number), True
        for tensor, values in compared.items():
            if isinstance(array := feed[tensor.name], np.ndarray):
                places = array.reshape(-1)[::_EVERY]
                places[:] = np.take(values, np.arange(places.size) + number * places.size, mode="wrap")
                done = done and (number + 1) * places.size >= len(values)
        add(feed, "values that the graph tests for", ordinary=ordinary)
        if done:
            break
    return probes


def _pad(mask: Value) -> bool:
    """Hide the end of each row, by a different amount, and tell whether that changed the mask."""
    if not isinstance(mask, np.ndarray) or mask.shape[1] < 2:
        return False
    length = mask.shape[1]
    for number, row in enumerate(mask):
        row[max(1, length * (5 - number % 4) // 8) :] = not row[0]
    return True
