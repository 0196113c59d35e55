"""Reading off a conversion how it rounds each of its original's tensors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from orchestra._graph.index import GraphIndex
from orchestra._graph.model import Model
from orchestra._graph.precision import is_dequantiser, is_quantiser
from orchestra._graph.walk import attribute
from orchestra._graph.wiring import SHAPE_READERS
from orchestra._verify.layers.quantisers import DYNAMIC, has_even_steps, integer_type

Array = NDArray[Any]


@dataclass(frozen=True)
class Steps:
    """The values that a quantiser can give: whole multiples of `scale`, from `least` to `most` of them."""

    scale: float
    least: float
    most: float

    @property
    def low(self) -> float:
        return self.least * self.scale

    @property
    def high(self) -> float:
        return self.most * self.scale

    def covering(self, low: float, high: float) -> Steps:
        """Give as many steps, calibrated for another range."""
        count, low, high = self.most - self.least, min(low, 0.0), max(high, 0.0)
        scale = (high - low) / count or 1.0
        return Steps(scale, round(low / scale), round(low / scale) + count)

    def round(self, values: Array) -> Array:
        return np.asarray(np.clip(np.rint(values / self.scale), self.least, self.most) * self.scale)


@dataclass(frozen=True)
class RoundedActivation:
    steps: Steps
    dynamic: bool = False
    """Its range is taken from each request."""
    also_float: bool = False
    """Some nodes read it unrounded."""


@dataclass(frozen=True)
class RoundedWeight:
    exact: Array
    rounded: Array
    scale: float | None
    """None if each channel has its own."""


class Conversion:
    """It names tensors as the original does. Quantisers keep names, or add the suffixes used here."""

    def __init__(self, model: Model, original: Model) -> None:
        assert model.index is not None and original.index is not None
        self._own, self._other = model.index, original.index
        self._folders = {
            self._own: Path(model.info.path).parent,
            self._other: Path(original.info.path).parent,
        }
        self.activations: dict[str, RoundedActivation] = {}
        self.weights: dict[str, RoundedWeight] = {}
        for name in self._other.varying | set(self._other.weights):
            axis = channel_axis(self._other, name)
            self._add(name, f"{name}_quantized", f"{name}_scale", f"{name}_zero_point", axis)
        for node in self._own.nodes:
            if node.op_type == DYNAMIC and node.input[0] in self._other.varying:
                self.activations[node.input[0]] = RoundedActivation(Steps(1.0, 0, 255), True, True)
            elif is_dequantiser(node) and not attribute(node, "block_size"):
                integers, scale, zero = [*node.input, ""][:3]
                axis = attribute(node, "axis")
                for name in self._names(node):
                    self._add(name, integers, scale, zero, 1 if axis is None else axis)

    def _names(self, dequantiser: onnx.NodeProto) -> Iterator[str]:
        """Give the one tensor of the original that a dequantiser's result stands for, if there is one."""
        source = self._own.producers.get(dequantiser.input[0])
        names = [source.input[0]] if source and is_quantiser(source) else []
        names += [dequantiser.output[0], dequantiser.input[0].removesuffix("_quantized")]
        for use in self._own.consumers.get(dequantiser.output[0], ()):
            same = self._other.producers.get(use.node.output[0])
            if same and same.op_type == use.node.op_type:
                names += same.input[use.slot : use.slot + 1]
        yield from [name for name in names if name in self._other.varying or name in self._other.weights][:1]

    def _add(self, name: str, integers: str, scale: str, zero: str = "", axis: int = -1) -> None:
        own, source = self._own, self._own.producers.get(integers)
        if scale not in own.weights or (zero and zero not in own.weights):
            return
        scales = self._read(own, scale).astype(np.float64)
        zeros = self._read(own, zero).astype(np.float64) if zero else np.zeros(1)
        if integers in own.weights:
            if name in self._other.weights:
                self._add_stored(name, self._read(own, integers), scales, zeros, axis)
            return
        if source is None or scales.size > 1:
            return
        if not is_quantiser(source):  # An operator on integers, whose zero point has their type.
            source = onnx.helper.make_node("QuantizeLinear", ["", scale, zero], [])
        if not has_even_steps(own, source):
            return
        limits = np.iinfo(onnx.helper.tensor_dtype_to_np_dtype(integer_type(own, source)))
        steps = Steps(scales.item(), limits.min - zeros.item(), limits.max - zeros.item())
        if name in self._other.weights:
            exact = self._read(self._other, name)
            self.weights[name] = RoundedWeight(exact, steps.round(exact).astype(np.float32), steps.scale)
        else:
            readers = [use.node for use in own.consumers.get(source.input[0], ())]
            also_float = any(not (is_quantiser(node) or node.op_type in SHAPE_READERS) for node in readers)
            self.activations[name] = RoundedActivation(steps, also_float=also_float)

    def _add_stored(self, name: str, stored: Array, scales: Array, zeros: Array, axis: int) -> None:
        shape = [-1 if each == axis % stored.ndim else 1 for each in range(stored.ndim)]
        if scales.size > 1 and (scales.size,) != stored.shape[axis:][:1]:
            return
        exact = self._read(self._other, name)
        rounded = np.asarray((stored - zeros.reshape(shape)) * scales.reshape(shape), np.float32)
        # A quantiser that makes a MatMul of a Gemm transposes its weights.
        if forms := [each for each in (rounded, rounded.T) if each.shape == exact.shape]:
            nearest = min(forms, key=lambda each: float(np.abs(each - exact).sum()))
            self.weights[name] = RoundedWeight(exact, nearest, scales.item() if scales.size == 1 else None)

    def _read(self, graph: GraphIndex, name: str) -> Array:
        tensor = onnx.TensorProto()  # Reading external data would change the shared one.
        tensor.CopyFrom(graph.weights[name])
        return onnx.numpy_helper.to_array(tensor, str(self._folders[graph]))


def channel_axis(graph: GraphIndex, weight: str) -> int:
    """Give the axis of a weight's output channels."""
    for node, _, _ in graph.consumers.get(weight, ()):
        if node.op_type in ("Conv", "Gather") or attribute(node, "transB"):
            return 0
        if node.op_type == "ConvTranspose":
            return 1
    return -1
