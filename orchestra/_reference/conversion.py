"""Carrying tensors between a model and its conversion, whose inputs and outputs may be of other types."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from orchestra._data.convert import from_numpy, numpy_type, to_numpy
from orchestra._graph.model import Model
from orchestra._protocol.tensors import Value
from orchestra._reference.estimates import Arrays, is_numeric
from orchestra._reference.noise import is_whole


def converted_inputs(feed: Mapping[str, Value], own: Model, other: Model) -> dict[str, Value]:
    """Give those inputs of a feed of `own` that `other` takes in another type, in that type."""
    types = {tensor.name: tensor.dtype for tensor in own.info.inputs}
    converted = {}
    for tensor in other.info.inputs:
        name = tensor.name
        if name not in feed or types.get(name) == tensor.dtype or tensor.dtype == "string":
            continue
        value: Any = to_numpy(feed[name])
        if is_numeric(value):
            wanted = numpy_type(tensor.dtype)
            if is_whole(value.dtype) and not is_whole(wanted):
                value = _dequantised(own, value, _dequantisers(own, name))
            elif is_whole(wanted) and not is_whole(value.dtype):
                scale, zero = _step(other, _dequantisers(other, name))
                value = np.clip(np.rint(value / scale) + zero, *_range(wanted))
            converted[name] = from_numpy(np.asarray(value).astype(wanted))
    return converted


def folded_inputs(
    feed: Mapping[str, Value], original: Mapping[str, Value], given: Collection[str]
) -> dict[str, Value]:
    """Give the original's own values for the inputs that its conversion has made constants of.

    One that was drawn at random is left out: it would not be that constant, and the answers would differ.
    """
    return {
        name: value
        for name, value in original.items()
        if name not in feed
        and (name in given or (isinstance(value, np.ndarray) and len(np.unique(value)) < 2))
    }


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
