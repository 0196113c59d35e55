"""What a model says of the inputs that have to be made up for it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from orchestra._data import stored
from orchestra._data.convert import to_numpy
from orchestra._data.stored import StoredValue
from orchestra._graph.index import GraphIndex
from orchestra._graph.model import Model
from orchestra._inputs import branches, companions
from orchestra._inputs.caches import Cache, find_cache
from orchestra._inputs.fill import Fill
from orchestra._inputs.relations import ExportSettings
from orchestra._inputs.roles import choose_fill
from orchestra._models.encoder import encoded_length
from orchestra._models.genai import read_genai_config
from orchestra._protocol.tensors import ELEMENT_TYPES
from orchestra.plugin import Tensor


class Reading(NamedTuple):
    graph: GraphIndex | None
    fills: Mapping[str, Fill]
    switches: Mapping[str, Sequence[branches.Switch]]
    conditions: Mapping[str, bool]
    """The conditions of `If` nodes that the inputs decide."""
    cache: Cache | None
    wants_past: bool
    """Whether the user has picked the branch that reads the cache."""
    beside: ExportSettings


def read(model: Model, generated: Sequence[Tensor], chosen: Mapping[str, Fill | StoredValue]) -> Reading:
    """`chosen` holds the values that the user gave."""
    inputs = model.info.inputs
    needs_graph = generated or "If" in model.info.operators or any(not tensor.static for tensor in inputs)
    graph = model.index if needs_graph else None
    cache, switches = find_cache(model, graph), branches.find_switches(graph, inputs)
    fills = {
        tensor.name: companions.switch(tensor, switches[tensor.name], cache)
        if tensor.name in switches
        else choose_fill(graph, tensor, inputs, cache)
        for tensor in generated
        if tensor.dtype in ELEMENT_TYPES
    }
    sources = {**fills, **chosen}
    values = {t.name: single_value(model, t, sources.get(t.name)) or 0 for t in inputs if t.name in switches}
    return Reading(
        graph=graph,
        fills=fills,
        switches=switches,
        conditions=branches.taken(switches, values),
        cache=cache,
        wants_past=any(values.get(name) for name, fill in fills.items() if fill.tells_of),
        beside=_beside(model, cache),
    )


def _beside(model: Model, cache: Cache | None) -> ExportSettings:
    genai = read_genai_config(Path(model.info.path)) if cache else None
    return ExportSettings(genai, encoded_length(model))


def single_value(model: Model, tensor: Tensor, source: Fill | StoredValue | None) -> float | None:
    """Give the value of an input that has one element, unless it is random."""
    if source is None or (isinstance(source, StoredValue) and math.prod(source.shape or ()) != 1):
        return None
    value: Any = source.value if isinstance(source, Fill) else to_numpy(stored.load(model, tensor, source))
    return float(np.ravel(value)[0]) if value is not None and np.size(value) == 1 else None
