"""Outputs that prove nothing, since they are empty or the same for every input; and inputs that do better."""

from __future__ import annotations

import filecmp
import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._config.schema import SessionConfig
from orchestra._graph.model import Model
from orchestra._graph.wiring import is_heavy
from orchestra._inputs.plan import Generated, InputPlan
from orchestra._inputs.values import make_feed
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed, Reference

_EMPTY = "empty"
_GAINS = (1.0, 3.0, 10.0, 255.0, 0.1)
_CELLS = (4, 9)
_FIRST_SEED = 1 << 96


def vacuous_outputs(
    model: Model, names: Collection[str], feeds: Sequence[Feed], references: Sequence[Reference]
) -> dict[str, str]:
    """Give why each of these outputs proves nothing, if nothing else vouches for the work behind it."""
    usable = [(feed, each) for feed, each in zip(feeds, references, strict=True) if each.path]
    recorded = {name for _, reference in usable for name in reference.recorded}
    first: dict[str, str] = {}
    alike = set(names) - recorded
    for _, reference in usable:
        if not alike:
            break
        found = _digests(str(reference.path), alike)
        alike = {name for name in found if first.setdefault(name, found[name]) == found[name]}
    if not (usable and alike):
        return {}
    if all(filecmp.cmp(usable[0][0].path, feed.path, shallow=False) for feed, _ in usable[1:]):
        alike = {name for name in alike if first[name] == _EMPTY}
    tried = f"all {len(usable)} sets of inputs" if len(usable) > 1 else "these inputs"
    return {
        name: f"it is {'empty' if first[name] == _EMPTY else 'the same'} for {tried}, "
        "so a provider that computed nothing would pass"
        for name in _unvouched(model, alike, set(names) - alike)
    }


def _digests(path: str, names: Collection[str]) -> dict[str, str]:
    def digest(value: Any) -> str:
        if isinstance(value, list):
            return "".join(map(digest, value)) or _EMPTY
        if not isinstance(value, np.ndarray):
            return hashlib.sha256(repr(value).encode()).hexdigest()
        if not value.size:
            return _EMPTY
        if value.dtype.kind == "f":
            value += 0.0  # This makes one of the two zeros.
        data = (
            repr(value.tolist()).encode()
            if value.dtype.kind == "O"
            else value.reshape(-1).view(np.uint8).data
        )
        return hashlib.sha256(data).hexdigest()

    return {name: digest(value) for name, value in tensors.load(path).items() if name in names}


def _unvouched(model: Model, alike: set[str], telling: set[str]) -> list[str]:
    """Look further up the graph: an output is excused if all the heavy work behind it shows in another."""
    if not alike or (graph := model.index) is None:
        return [] if telling else sorted(alike)
    nodes, live = graph.nodes, graph.varying

    def work_behind(outputs: Collection[str]) -> set[int]:
        needed, found = set(outputs), set()
        for index, node in reversed(list(enumerate(nodes))):
            if not needed.isdisjoint(node.output) and not live.isdisjoint(node.output):
                needed.update(graph.reads[index])
                if is_heavy(node):
                    found.add(index)
        return found

    shown = work_behind(telling)
    return sorted(name for name in alike & live if not (telling and work_behind([name]) <= shown))


def bolder_feeds(model: Model, config: SessionConfig, plan: InputPlan, like: Feed) -> Iterator[Feed]:
    """Draw the generated inputs anew. Those with only a default range get other scales, zeros and patches.

    Fine noise looks the same everywhere to a model of images or sound.
    """
    given = config.inputs | config.checks.inputs
    sources = {name: s for name, s in plan.feeds[0].sources.items() if isinstance(s, Generated)}
    drawn = {name: s.fill for name, s in sources.items() if s.fill.value is None and not s.fill.counts_up}
    free = [
        name for name, fill in drawn.items() if not fill.reason and not (name in given and given[name].range)
    ]
    trials = [(gain, cells) for gain in _GAINS for cells in _CELLS] if drawn else []
    for number, (gain, cells) in enumerate(trials):
        feed = make_feed(model, plan, 0, _FIRST_SEED + number)
        for name in free:
            if isinstance(value := feed[name], np.ndarray) and value.dtype.kind in "fiu":
                bolder = _coarse(value, cells) * (value.dtype.type(gain) if value.dtype.kind == "f" else 1)
                feed[name] = np.asarray(np.maximum(bolder, 0) if number % 2 else bolder, value.dtype, "C")
        tensors.save(path := f"{like.path}.bolder-{number}", feed)
        yield replace(
            like, path=path, recorded=None, label=", ".join(filter(None, [like.label, "other inputs"]))
        )


def _coarse(array: NDArray[Any], cells: int) -> NDArray[Any]:
    """Make patches of one value along the last two axes of an image."""
    if array.ndim != 4:
        return array
    for axis in (-3, -2, -1):
        if (side := array.shape[axis]) > 2 * cells:
            array = np.take(array, np.arange(side) * cells // side, axis)
    return array
