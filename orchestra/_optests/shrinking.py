"""Making a failing model smaller: fewer nodes, then fewer attributes, smaller shapes and plainer values."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import onnx
from onnx import numpy_helper

from orchestra._graph.index import GraphIndex
from orchestra._graph.pieces import Cutter, Piece
from orchestra._graph.walk import fed_inputs
from orchestra._locate.runner import Probing
from orchestra._optests.specimen import Arrays, InvalidModelError, Specimen, declare

StillFails = Callable[[Specimen], Probing[bool]]

_MOST_PARTS = 8
_LARGEST_PARAMETER = 16


def fewer_nodes(specimen: Specimen, still_fails: StillFails) -> Probing[Specimen]:
    """Bisect for the shortest start of the model that fails, and then for the shortest end of that."""
    cutter = Cutter(index := GraphIndex(specimen.proto))
    live = sorted(cutter.piece(output.name for output in specimen.proto.graph.output).nodes)
    if len(live) < 2:
        return specimen
    values = specimen.tensors()

    def build(piece: Piece) -> Specimen:
        def declared(name: str) -> onnx.ValueInfoProto:
            return declare(name, values[name]) if name in values else onnx.ValueInfoProto(name=name)

        proto = cutter.build(piece, declared, lambda name: numpy_helper.from_array(values[name], name))
        return Specimen(proto, {entry.name: values[entry.name] for entry in fed_inputs(proto)})

    def stretch(start: int, end: int) -> Specimen:
        nodes = live[start:end]
        read = {name for place in nodes for name in index.reads[place]}
        ends = [name for place in nodes for name in index.writes[place] if name not in read]
        return build(cutter.piece(ends, set(nodes)))

    try:
        every = build(cutter.piece(name for place in live for name in index.writes[place])).run_on_cpu()
    except InvalidModelError:
        return specimen
    if not all(isinstance(value, np.ndarray) for value in every.values()):
        return specimen
    values |= every
    passing, end = 0, len(live)
    while end - passing > 1:
        middle = (passing + end) // 2
        if (yield from still_fails(smaller := stretch(0, middle))):
            specimen, end = smaller, middle
        else:
            passing = middle
    start, passing = 0, end
    while passing - start > 1:
        middle = (start + passing) // 2
        if (yield from still_fails(smaller := stretch(middle, end))):
            specimen, start = smaller, middle
        else:
            passing = middle
    return specimen


def simpler(specimen: Specimen, still_fails: StillFails) -> Probing[Specimen]:
    """Take each simplification that still fails, until none does."""
    for candidates in (_smaller_shapes, _fewer_attributes, _smaller_shapes, _plainer_values):
        skipped, improved = 0, True
        while improved:
            improved = False
            for number, candidate in enumerate(candidates(specimen)):
                if number >= skipped and (yield from still_fails(candidate)):
                    specimen, skipped, improved = candidate, number, True
                    break
    return specimen


def _with(specimen: Specimen, changed: Arrays) -> Specimen:
    proto = onnx.ModelProto()
    proto.CopyFrom(specimen.proto)
    for entry in proto.graph.input:
        if entry.name in changed:
            entry.CopyFrom(declare(entry.name, changed[entry.name]))
    for tensor in proto.graph.initializer:
        if tensor.name in changed:
            tensor.CopyFrom(numpy_helper.from_array(changed[tensor.name], tensor.name))
    return Specimen(proto, {name: changed.get(name, array) for name, array in specimen.inputs.items()})


def _data(specimen: Specimen) -> Arrays:
    """Leave out the constants that look like parameters: scalars, and short lists of int64."""
    return {
        name: array
        for name, array in specimen.tensors().items()
        if name in specimen.inputs
        or (
            array.ndim
            and not (array.dtype == np.int64 and array.ndim == 1 and array.size <= _LARGEST_PARAMETER)
        )
    }


def _smaller_shapes(specimen: Specimen) -> Iterator[Specimen]:
    """Axes of one size are likely to belong together, so they are cut together before each is cut alone."""
    data = _data(specimen)
    by_size: dict[int, list[tuple[str, int]]] = {}
    for name, array in data.items():
        for axis, size in enumerate(array.shape):
            by_size.setdefault(size, []).append((name, axis))
    for size in sorted((size for size in by_size if size > 1), reverse=True):
        together = by_size[size]
        for axes in (together, *([each] for each in together if len(together) > 1)):
            for kept in dict.fromkeys([(0, 1), (0, size // 2), (size // 2, size)]):
                changed = dict(data)
                for name, axis in axes:
                    changed[name] = changed[name].take(range(*kept), axis)
                yield _with(specimen, changed)


def _fewer_attributes(specimen: Specimen) -> Iterator[Specimen]:
    for place, node in enumerate(specimen.proto.graph.node):
        for number in range(len(node.attribute)):
            candidate = _with(specimen, {})
            del candidate.proto.graph.node[place].attribute[number]
            yield candidate


def _plainer_values(specimen: Specimen) -> Iterator[Specimen]:
    """Try counting, and then ones in ever smaller parts. Zeros would be divided by."""
    for name, array in _data(specimen).items():
        if array.dtype.kind not in "fiu" or not array.size:
            continue
        counting = (np.arange(array.size) % 9 + 1).astype(array.dtype).reshape(array.shape)
        if np.array_equal(array, counting) or (array == 1).all():
            continue
        yield _with(specimen, {name: counting})
        for parts in (2, _MOST_PARTS):
            for part in np.array_split(np.arange(array.size), parts):
                if (array.flat[part] != 1).any():
                    plainer = array.copy()
                    plainer.flat[part] = 1
                    yield _with(specimen, {name: plainer})
