"""Making the values that a plan describes."""

from __future__ import annotations

import hashlib
import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from orchestra._base.findings import refusal
from orchestra._data import stored
from orchestra._data.convert import from_numpy, numpy_type
from orchestra._graph.index import is_integer
from orchestra._graph.model import Model
from orchestra._inputs.fill import Fill
from orchestra._inputs.plan import SEQUENCE_ITEMS, Generated, InputPlan
from orchestra._inputs.shapes import Sizes
from orchestra._inputs.textures import textured
from orchestra._protocol.tensors import Value
from orchestra.plugin import Tensor

_WORDS = np.array(
    [first + second for first in ("ba", "de", "ki", "lo", "mu", "ne", "ra", "so") for second in "dklmnrst"],
    dtype=object,
)
_CHUNK_ELEMENTS = 1 << 20
# Longer rows are as good as certain to differ, and more rows would be slow to compare.
_SHORT_ROW = 32
_MOST_ROWS = 4096
_REDRAWS = 32
_SIGNALS = {"float", "float16", "bfloat16", "double", "uint8", "int8"}


def make_feed(model: Model, plan: InputPlan, index: int, seed: int) -> dict[str, Value]:
    """Each input's random values depend only on the seed, its name and its shape."""
    feed: dict[str, Value] = {}
    for tensor in model.info.inputs:
        source = plan.feeds[index].sources[tensor.name]
        if isinstance(source, Generated):
            digest = hashlib.sha256(repr((seed, tensor.name, source.shape)).encode()).digest()
            random = np.random.default_rng(int.from_bytes(digest, "little"))
            feed[tensor.name] = _make(tensor, model.types[tensor.name], source.fill, source.shape, random)
        else:
            feed[tensor.name] = None if source is None else stored.load(model, tensor, source)
    return feed


def expected_outputs(model: Model, plan: InputPlan, index: int) -> dict[str, Value] | None:
    """The outputs recorded with a feed, which may be only some of the model's."""
    recorded = plan.feeds[index].outputs
    return {
        t.name: stored.load(model, t, recorded[t.name]) for t in model.info.outputs if t.name in recorded
    } or None


def _make(
    tensor: Tensor, declared: onnx.TypeProto, fill: Fill, shape: Sizes, random: np.random.Generator
) -> Value:
    if declared.HasField("optional_type"):
        return _make(tensor, declared.optional_type.elem_type, fill, shape, random)
    if declared.HasField("sequence_type"):
        items = [(fill, shape)] * SEQUENCE_ITEMS
        if isinstance(fill.value, list):
            items = [(Fill(value=item), np.shape(item)) for item in fill.value]
        return [_make(tensor, declared.sequence_type.elem_type, *item, random) for item in items]
    if declared.HasField("map_type"):
        return _map(tensor, declared.map_type.key_type == onnx.TensorProto.STRING, fill, random)
    return from_numpy(_array(tensor.dtype, fill, shape, random))


def _map(tensor: Tensor, text_keys: bool, fill: Fill, random: np.random.Generator) -> dict[Any, Any]:
    if isinstance(fill.value, dict):
        values = np.array(list(fill.value.values()), numpy_type(tensor.dtype)).tolist()
        try:
            return dict(zip(map(str if text_keys else int, fill.value), values, strict=True))
        except ValueError as error:
            raise refusal(
                "bad_value", "this map's keys must be integers", key=f"inputs.{tensor.name}.value"
            ) from error
    keys = fill.keys or (list(_WORDS[:SEQUENCE_ITEMS]) if text_keys else list(range(SEQUENCE_ITEMS)))
    return dict(zip(keys, _array(tensor.dtype, fill, (len(keys),), random).tolist(), strict=True))


def _array(dtype: str, fill: Fill, shape: Sizes, random: np.random.Generator) -> NDArray[Any]:
    array = np.empty(shape, numpy_type(dtype))
    if fill.value is not None:
        value = np.array(fill.value, array.dtype)
        array[...] = value.reshape(shape) if value.size == array.size else value
    elif fill.counts_up:
        array[...] = (
            (np.arange(shape[-1]) if shape else 0) + (fill.range[0] if fill.range else 0) + fill.offset
        )
    elif fill.column_ranges:
        lows, highs = np.transpose(fill.column_ranges)
        array[...] = random.uniform(lows, highs, shape)
    elif fill.range and dtype in _SIGNALS and not fill.indexes and (items := textured(shape, random)):
        low, high = fill.range
        for number, item in enumerate(items):
            values = (item.astype(np.float64) * ((high - low) / 2) + (high + low) / 2).clip(low, high)
            array[number] = np.rint(values) if is_integer(dtype) else values
    elif array.size:
        flat = array.reshape(-1)
        # In chunks, since numbers are drawn at up to eight times their final size.
        for start in range(0, flat.size, _CHUNK_ELEMENTS):
            chunk = flat[start : start + _CHUNK_ELEMENTS]
            chunk[:] = _draw(dtype, fill, chunk.shape, random)
        if shape and 1 < shape[0] <= _MOST_ROWS and math.prod(shape[1:]) <= _SHORT_ROW:
            _separate_rows(array.reshape(shape[0], -1), dtype, fill, random)
    return array


def _separate_rows(rows: NDArray[Any], dtype: str, fill: Fill, random: np.random.Generator) -> None:
    """Equal rows would hide a provider that computes one row and copies it."""
    for _ in range(_REDRAWS):
        first = {tuple(row): index for index, row in enumerate(rows.tolist())}
        repeats = np.delete(np.arange(len(rows)), list(first.values()))
        if not repeats.size:
            return
        rows[repeats] = _draw(dtype, fill, (repeats.size, rows.shape[1]), random)


def _draw(dtype: str, fill: Fill, shape: Sizes, random: np.random.Generator) -> NDArray[Any]:
    if fill.among:
        return np.array(fill.among, object)[random.integers(len(fill.among), size=shape)]
    if dtype == "string":
        return _WORDS[random.integers(len(_WORDS), size=shape)]
    low, high = fill.range or (0, 1)
    if dtype == "bool" or is_integer(dtype) or fill.indexes:
        wide = np.uint64 if dtype == "uint64" else np.int64
        return random.integers(int(low), int(high), shape, dtype=wide, endpoint=True)
    if dtype.startswith("complex"):
        return random.uniform(low, high, shape) + 1j * random.uniform(low, high, shape)
    return random.uniform(low, high, shape)
