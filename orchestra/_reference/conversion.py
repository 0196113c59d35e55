"""Carrying tensors between a model and its conversion, whose inputs and outputs may be of other types."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from orchestra._data.convert import from_numpy, numpy_type
from orchestra._graph.model import Model
from orchestra._protocol import tensors
from orchestra._reference.estimates import Arrays, is_numeric, load_arrays
from orchestra._reference.noise import is_whole


def convert_inputs(path: str, own: Model, other: Model) -> str | None:
    """Write a feed of `own` in the types that `other` takes, and give its path, unless they are the same."""
    types = {tensor.name: tensor.dtype for tensor in own.info.inputs}
    changed = {t.name: t.dtype for t in other.info.inputs if types.get(t.name, t.dtype) != t.dtype}
    if not changed:
        return None
    feed = load_arrays(path)
    for name, dtype in changed.items():
        if is_numeric(value := feed[name]) and dtype != "string":
            wanted = numpy_type(dtype)
            if is_whole(value.dtype) and not is_whole(wanted):
                value = _dequantised(own, value, _dequantisers(own, name))
            elif is_whole(wanted) and not is_whole(value.dtype):
                scale, zero = _step(other, _dequantisers(other, name))
                value = np.clip(np.rint(value / scale) + zero, *_range(wanted))
            feed[name] = np.asarray(value).astype(wanted)
    tensors.save(converted := f"{path}.converted", {name: from_numpy(value) for name, value in feed.items()})
    return converted


def dequantised_outputs(model: Model, actual: Arrays, expected: Arrays) -> Arrays:
    """Give as real numbers the outputs that the model quantises and the reference does not."""
    for name, value in actual.items():
        want: Any = expected.get(name)
        if is_numeric(value) and is_numeric(want) and is_whole(value.dtype) and not is_whole(want.dtype):
            nodes = model.proto.graph.node if model.proto else ()
            producers = (node for node in nodes if node.op_type == "QuantizeLinear" and name in node.output)
            actual[name] = _dequantised(model, value, producers)
    return actual


def _range(dtype: np.dtype[Any]) -> tuple[float, float]:
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)


def _dequantisers(model: Model, name: str) -> Iterable[onnx.NodeProto]:
    if model.index is None:
        return ()
    uses = model.index.uses(name, frozenset({"Identity", "Reshape", "Transpose"}))
    return (
        use.node
        for use in uses
        if use.node.op_type.startswith(("DequantizeLinear", "QLinear")) and not use.slot
    )


def _dequantised(model: Model, value: NDArray[Any], nodes: Iterable[onnx.NodeProto]) -> NDArray[Any]:
    scale, zero = _step(model, nodes)
    return np.asarray((value.astype(np.float32) - np.float32(zero)) * np.float32(scale))


def _step(model: Model, nodes: Iterable[onnx.NodeProto]) -> tuple[float, float]:
    """Give the first node's scale and zero point. With none, the numbers stand for themselves."""
    for node in nodes:
        graph = model.index
        assert graph is not None
        if scale := graph.number(node.input[1]):
            return scale, (graph.number(node.input[2]) if len(node.input) > 2 else 0.0) or 0.0
    return 1.0, 0.0
