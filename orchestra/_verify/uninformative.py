"""Outputs that prove nothing, since they are empty or the same for every input; and inputs that do better."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._base.digests import file_digest
from orchestra._base.findings import RefusedError
from orchestra._config.schema import InputConfig, SessionConfig
from orchestra._data.stored import StoredValue
from orchestra._graph.model import Model
from orchestra._graph.wiring import is_heavy
from orchestra._inputs.plan import Generated, InputPlan, plan_inputs
from orchestra._inputs.values import make_feed
from orchestra._protocol import tensors
from orchestra._protocol.answers import Feed, Reference, Uninformative
from orchestra._verify.joined import silent_parts

_EMPTY = "empty"
_GAINS = (1.0, 3.0, 10.0, 255.0, 0.1)
_FIRST_SEED = 1 << 96


def uninformative_outputs(
    model: Model,
    names: Collection[str],
    feeds: Sequence[Feed],
    references: Sequence[Reference],
    *,
    can_vary: bool = False,
) -> Uninformative:
    """Find the outputs that prove nothing, if nothing else vouches for the work behind them.

    Unless the inputs `can_vary`, one set of them is all that there is to check.
    """
    usable = [(feed, each) for feed, each in zip(feeds, references, strict=True) if each.path]
    if not usable:
        return Uninformative()
    different = len({file_digest(Path(feed.path)) for feed, _ in usable})
    one_input = different == 1
    recorded = set.intersection(*(set(reference.recorded) for _, reference in usable))
    first: dict[str, str] = {}
    alike = set(names) if one_input and can_vary else set(names) - recorded
    for _, reference in usable:
        if not alike:
            break
        found = _digests(str(reference.path), alike)
        alike = {name for name in found if first.setdefault(name, found[name]) == found[name]}
    if one_input and not can_vary:
        alike = {name for name in alike if first[name] == _EMPTY}
    tried = f"all {len(usable)} sets of inputs" if len(usable) > 1 else "these inputs"
    reasons, lacking, telling = {}, [], set(names) - alike
    if not one_input:
        parts = silent_parts(model, telling - recorded, [str(each.path) for _, each in usable])
        silent = {part.tensor for part in parts if part.silent}
        telling = (telling - {part.output for part in parts}) | {p.tensor for p in parts if not p.silent}
        unvouched = _unvouched(model, silent, telling)
        for part in (part for part in parts if part.tensor in unvouched):
            reasons[part.output] = (
                f'its part "{part.tensor}" is the same for {tried}, '
                "so a provider that did not compute that would pass"
            )
    for name in _unvouched(model, alike, telling):
        if one_input and (first[name] != _EMPTY or name in recorded):
            reasons[name] = (
                "there is one set of inputs, so a provider that repeated its first answer would pass"
            )
            lacking.append(name)
        else:
            what = "empty" if first[name] == _EMPTY else "the same"
            reasons[name] = f"it is {what} for {tried}, so a provider that computed nothing would pass"
    return Uninformative(reasons=reasons, one_input=tuple(lacking), different_inputs=different)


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


def fallback_inputs(
    model: Model, config: SessionConfig, plan: InputPlan, like: Feed, numbers: Iterable[int]
) -> Iterator[Feed]:
    """Draw the inputs of `like` anew. Those with only a default range get other scales, and zeros."""
    tables = config.inputs | config.checks.inputs
    plan = _without_files(model, config, tables, plan)
    drawn = {}
    for name, source in plan.feeds[0].sources.items():
        if isinstance(source, Generated) and source.fill.value is None and not source.fill.counts_up:
            drawn[name] = source.fill
    for number in numbers if drawn else ():
        feed, new = tensors.load(like.path), make_feed(model, plan, 0, _FIRST_SEED + number)
        for name, fill in drawn.items():
            feed[name] = value = new[name]
            has_range = fill.reason or (name in tables and tables[name].range)
            if not has_range and isinstance(value, np.ndarray) and value.dtype.kind in "fiu":
                feed[name] = _varied(value, _GAINS[number // 2], with_zeros=number % 2 == 1)
        tensors.save(path := f"{like.path}.fallback-{number}", feed)
        label = ", ".join(filter(None, [like.label, "other inputs"]))
        yield replace(like, path=path, recorded=None, label=label)


def _without_files(
    model: Model, config: SessionConfig, tables: Mapping[str, InputConfig], plan: InputPlan
) -> InputPlan:
    """Plan to generate, in their own shapes, the tensors that the first feed reads from files."""
    first = plan.feeds[0]
    read = [name for name in first.shapes if isinstance(first.sources[name], StoredValue)]
    if not read:
        return plan
    inputs = dict(tables)
    for name, shape in first.shapes.items():
        table = InputConfig() if name in read else tables.get(name, InputConfig())
        inputs[name] = table.model_copy(update={"shape": list(shape), "shapes": None})
    try:
        return plan_inputs(model, config.model_copy(update={"data": [], "dims": {}, "inputs": inputs}))
    except RefusedError:
        return plan


def _varied(value: NDArray[Any], gain: float, *, with_zeros: bool) -> NDArray[Any]:
    if value.dtype.kind == "f":
        value = value * value.dtype.type(gain)
    return np.asarray(np.maximum(value, 0) if with_zeros else value, value.dtype, "C")
