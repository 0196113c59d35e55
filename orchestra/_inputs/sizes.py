"""What the graph allows for a free dimension, and what size to assume for it."""

from __future__ import annotations

from collections.abc import Iterator

from orchestra._graph.index import SAME_SHAPE, SAME_VALUES, GraphIndex, Shape, Use, is_integer, words
from orchestra._graph.walk import attribute
from orchestra._inputs.axes.trace import AxisRole
from orchestra._inputs.roles import table_axis
from orchestra.plugin import Tensor

LENGTH = 128
_IMAGE_SIDE = 224
_VOLUME_SIDE = 32
_AUDIO_SAMPLES = 16000
AUDIO_CHUNK = 512
_AUDIO_WORDS = {"samples", "waveform", "waveforms", "wav", "wavs", "pcm"}


def usual_size(tensor: Tensor, shape: Shape, axis: int, role: AxisRole | None) -> int:
    named = words(str(shape[axis]))
    if named & {"batch", "bs"} or role == "batch":
        return 1
    if role == "samples":
        return _AUDIO_SAMPLES
    if role == "time" and len(shape) <= 3 and not (named | words(tensor.name)) & _AUDIO_WORDS:
        return LENGTH
    if "past" in named and "+" not in str(shape[axis]):
        return 0
    if named & {"seq", "sequence", "length", "len", "time", "tokens", "frames"} and axis == 0:
        return LENGTH
    if axis == 0:
        return 1 if len(shape) > 1 else LENGTH
    if named & {"channel", "channels"}:
        return 3 if len(shape) > 3 else 1
    if len(shape) > 3 and not named & {"seq", "sequence", "length"}:
        channels_last = shape[-1] in (1, 3, 4)
        return 3 if axis == 1 and not channels_last else _IMAGE_SIDE if len(shape) == 4 else _VOLUME_SIDE
    if named & {"height", "width"}:
        return _IMAGE_SIDE
    audio = (named | words(tensor.name)) & _AUDIO_WORDS
    return _AUDIO_SAMPLES if audio and not is_integer(tensor.dtype) else LENGTH


def assumed_rank(graph: GraphIndex | None, tensor: Tensor) -> int:
    if graph is not None:
        for use in graph.uses(tensor.name, SAME_SHAPE):
            if use.node.op_type in ("Conv", "ConvTranspose") and (weight := graph.weight_shape(use.other)):
                return len(weight)
    return 2


def greatest_sizes(graph: GraphIndex, name: str, rank: int) -> dict[int, int]:
    """Limits set by tables, such as one of positions, that are cut or indexed by the input's size."""
    limits: dict[int, int] = {}
    for axis, limit in _limits(graph, name, rank):
        if 0 <= axis < rank and limit > 0:
            limits[axis] = min(limit, limits.get(axis, limit))
    return limits


def _limits(graph: GraphIndex, name: str, rank: int) -> Iterator[tuple[int, int]]:
    for use in graph.uses(name, SAME_SHAPE):
        if use.node.op_type == "EmbedLayerNormalization" and use.slot == 0:
            yield 1, (graph.weight_shape(use.operand(3)) or (0,))[0]
        elif use.node.op_type == "Shape":
            yield from _limits_of_shape(graph, use, rank)
        elif use.node.op_type == "Gather" and use.slot == 1 and attribute(use.node, "axis", 0) == 0:
            # An embedding keeps the axes of its indices.
            table = graph.weight_shape(use.operand(0))
            for later in graph.uses(use.node.output[0], SAME_SHAPE):
                if table and later.node.op_type == "Shape":
                    yield from _limits_of_shape(graph, later, rank + len(table) - 1)


def _limits_of_shape(graph: GraphIndex, shape: Use, rank: int) -> Iterator[tuple[int, int]]:
    axes = range(rank)[attribute(shape.node, "start", 0) : attribute(shape.node, "end", rank)]
    sizes = [(axes[0], shape.node.output[0])] if len(axes) == 1 else []
    for use in graph.uses(shape.node.output[0], SAME_SHAPE):
        first = graph.number(use.operand(1)) if use.slot == 0 else None
        if first is None or not -len(axes) <= first < len(axes):
            continue
        if use.node.op_type == "Gather":
            sizes.append((axes[int(first)], use.node.output[0]))
        elif use.node.op_type == "Slice" and (end := graph.number(use.operand(2))) is not None:
            picked = axes[int(first) : int(end)]
            sizes += [(picked[0], use.node.output[0])] if len(picked) == 1 else []
    for axis, size in sizes:
        for use in graph.uses(size, SAME_VALUES | {"Add"}):
            for rows in _rows_reached(graph, use):
                yield axis, rows - use.offset


def _rows_reached(graph: GraphIndex, use: Use) -> Iterator[int]:
    if use.node.op_type == "Slice" and use.slot == 2:
        table = graph.weight_shape(use.operand(0))
        axis = graph.number(use.operand(3)) if use.operand(3) else 0
        if table and axis is not None and -len(table) <= axis < len(table):
            yield table[int(axis)]
    elif use.node.op_type == "Range" and use.slot == 1 and graph.number(use.operand(2)) == 1:
        for later in graph.uses(use.node.output[0], SAME_VALUES | {"Add"}):
            name, axis = table_axis(later) or ("", 0)
            if (table := graph.weight_shape(name)) and -len(table) <= axis < len(table):
                yield table[axis] - later.offset
