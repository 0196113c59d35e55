"""How far a quantised tensor lies from the value that it should be a rounding of, in steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from orchestra._graph.index import GraphIndex
from orchestra._graph.walk import attribute
from orchestra._graph.wiring import is_heavy
from orchestra._reference.noise import Noise, layout, noise_at
from orchestra._verify.layers import quantisers
from orchestra._verify.layers.cuts import Cut
from orchestra._verify.layers.graphs import redone
from orchestra.plugin import Approximation

_ROUNDING = 0.5
_MOST_STEPS = 1.5  # Any further, and the integer is two from the nearest. Right providers stay under 1.3.
_MOST_MEAN_EXCESS = 0.01  # Of what lies past the rounding. Right providers stay under 0.002.
_LEAST_ELEMENTS = 500  # A smaller tensor may have the total excess of one of this size.
_MEAN_NOISES, _WORST_TAILS = 2.0, 3.0
_BYTE_STEPS = 255
_BESIDE_WIDE = 1 / 64  # The share of a wide channel's allowance that the others of its layer get.

Steps = NDArray[np.float32]


class Residual(NamedTuple):
    steps: float
    """The farthest that an element lies from the unrounded value."""
    wrong: str = ""
    """What is past its limit, worded to follow the layer's name."""


@np.errstate(all="ignore")
def judge_steps(
    index: GraphIndex,
    cut: Cut,
    given: Mapping[str, Any],
    replayed: Mapping[str, Any],
    approximations: Sequence[Approximation],
    noise: Noise | None = None,
) -> Residual:
    """`given` has the provider's tensors. `noise` is that of the float which the quantiser rounds."""
    node, got, value = cut.quantiser, given[cut.tensor], replayed[redone(cut.tensor)]
    assert node is not None
    if got.shape != value.shape:
        return Residual(0.0, f"has the shape {list(got.shape)}, not {list(value.shape)}")
    if not got.size:
        return Residual(0.0)
    if value.dtype.kind in "iu":  # The reference has rounded it too, perhaps a tie the other way.
        off = np.abs(np.subtract(got, value, dtype=np.float32))
        return _judge(np.maximum(off - _ROUNDING, 0), 0.0, _ROUNDING)
    scale, zero = _scale_and_zero(node, cut.tensor, given, replayed, got.ndim)
    kind = got.dtype
    if kind.kind not in "iu":
        kind = onnx.helper.tensor_dtype_to_np_dtype(quantisers.integer_type(index, node))
        got = got.astype(np.float32) / scale + zero
    least, most = np.iinfo(kind).min, np.iinfo(kind).max
    input_range = _input_step(cut, replayed) / scale.max()
    known = _known_error(index, cut, approximations, got.shape, most - least, input_range) * (most - least)
    spread: Any = np.float32(0)
    tail = 0.0
    if noise:
        finite = np.nan_to_num(value.astype(np.float32))
        spread, tail = noise_at(finite, noise, layout(value)) / scale, _WORST_TAILS * noise.tail
    exact = np.clip(value.astype(np.float32, copy=False) / scale + zero, least, most)
    off = np.asarray(np.abs(got - exact))
    if not np.isfinite(off.max()):
        end = np.clip(got, least, most)  # With a huge scale, the range's end dequantises to an infinity.
        off = np.where(np.isinf((end - zero) * scale), np.abs(end - exact), off)
        # What a NaN is quantised to is not defined.
        off = np.where(np.isnan(exact), 0, np.nan_to_num(off, nan=most - least, posinf=most - least))
    if noise:  # Noise cannot bring back what lies far outside the range, and near a mask's fill it overflows.
        outside = np.abs(finite / scale + zero - exact)
        spread = np.where((outside > tail * spread) | np.isinf(spread), 0, spread)
    found = _judge(off, known + _MEAN_NOISES * spread, known + tail * spread)
    if node.op_type == quantisers.DYNAMIC and not found.wrong:
        slack = float(np.max(known + tail * spread))
        return found._replace(wrong=_judge_range(value, float(scale), float(zero), slack))
    return found


def unrounded_inputs(
    layers: Sequence[Cut], slot: int, given: Mapping[str, Any], replayed: Mapping[str, Any]
) -> dict[str, Any]:
    """Give each layer's dequantised input of that number as it was before rounding, where that is near."""
    found = {}
    for layer in layers:
        for name, quantiser in list(layer.rounded_inputs.items())[slot : slot + 1]:
            got, value = given[name], replayed[redone(name)]
            if got.dtype.kind == "f" and got.shape == value.shape:
                step, _ = _scale_and_zero(quantiser, name, given, replayed, got.ndim)
                found[name] = np.where(np.abs(value - got) <= step, value, got).astype(got.dtype)
    return found


def _input_step(cut: Cut, replayed: Mapping[str, Any]) -> float:
    """Give the step of the input of a layer that is a function of one quantised tensor, and else 0."""
    if len(cut.rounded_inputs) != 1 or any(map(is_heavy, cut.nodes)):
        return 0.0
    (name,) = cut.rounded_inputs
    return float(np.max(replayed.get(redone(name, "scale"), 0.0)))


def _scale_and_zero(
    node: onnx.NodeProto, tensor: str, given: Mapping[str, Any], replayed: Mapping[str, Any], rank: int
) -> tuple[Steps, Steps]:
    if node.op_type == quantisers.DYNAMIC:  # The provider's own, which are judged apart.
        found = [given[node.output[1]], given[node.output[2]]]
    else:
        found = [replayed[redone(tensor, "scale")], replayed.get(redone(tensor, "zero"), np.zeros(()))]
    along = [-1 if axis == attribute(node, "axis", 1) % rank else 1 for axis in range(rank)]
    scale, zero = (each.astype(np.float32).reshape(along if each.size > 1 else ()) for each in found)
    return scale, zero


def _judge(off: Steps, usual: Any, rare: Any) -> Residual:
    """Most elements may be `usual` steps further off than rounding leaves them, and any one `rare` steps."""
    farthest = float(off.max())
    if farthest <= _ROUNDING + _MOST_MEAN_EXCESS:
        return Residual(farthest)
    limits = np.broadcast_to(_MOST_STEPS + rare, off.shape)
    at = np.unravel_index(np.argmax(off - limits), off.shape)
    if off[at] > limits[at]:
        where = f"at {[int(each) for each in at]}"
        return Residual(
            farthest, f"is off by {off[at]:,.2f} steps {where}, over its limit of {limits[at]:,.2f}"
        )
    excess = float(np.maximum(off - (_ROUNDING + usual), 0).mean())
    limit = _MOST_MEAN_EXCESS * max(1.0, _LEAST_ELEMENTS / off.size)
    if excess > limit:
        size = f"is off by {excess:,.4f} steps more than rounding explains, on average"
        return Residual(farthest, f"{size}, over its limit of {limit:.4f} (and by {farthest:,.2f} at most)")
    return Residual(farthest)


def _judge_range(value: NDArray[Any], scale: float, zero: float, slack: float) -> str:
    """Hold the range that a dynamic quantiser chose against that of its input."""
    low, high = min(float(value.min()), 0.0), max(float(value.max()), 0.0)
    if not 0 < high - low < np.inf:
        return ""
    off = max(abs(-zero * scale - low), abs((_BYTE_STEPS - zero) * scale - high)) * _BYTE_STEPS / (high - low)
    if off <= _MOST_STEPS + slack:
        return ""
    return f"has a range that is off by {off:,.2f} steps, over its limit of {_MOST_STEPS + slack:,.2f}"


def _known_error(
    index: GraphIndex,
    cut: Cut,
    approximations: Sequence[Approximation],
    shape: tuple[int, ...],
    steps: int,
    input_range: float,
) -> Any:
    """Give the share of the range by which the provider is known to be off, for each channel or for all.

    `input_range` is as a multiple of the result's.
    """
    found: Any = np.float32(0)
    for node in cut.nodes:
        for each in approximations:
            if each.operator != quantisers.float_operator(node):
                continue
            if each.when == "wide weights":
                found = np.maximum(found, np.float32(each.error) * _wide_channels(index, node, shape))
            elif each.when in ("always", "16-bit" if steps > _BYTE_STEPS else "8-bit"):
                error = each.error * input_range if each.share_of == "input" else each.error
                found = np.maximum(found, np.float32(error))
    return found


def _wide_channels(index: GraphIndex, node: onnx.NodeProto, shape: tuple[int, ...]) -> Any:
    """Give 1 for each channel of a product with a weight too far from its zero point for an int8."""
    source = quantisers.dequantiser_of(index, node.input[1])
    stored = [index.weights.get(name) for name in source.input[::2]] if source else [None]
    tensors = [each for each in stored if each is not None]
    if len(tensors) < len(stored) or tensors[0].data_type != onnx.TensorProto.UINT8:
        return False
    if any(each.external_data for each in tensors):
        return True
    weights, *zero = (onnx.numpy_helper.to_array(each).astype(np.int16) for each in tensors)
    is_conv = node.op_type.startswith("Conv")
    rows = np.moveaxis(weights, 0 if is_conv or attribute(node, "transB") else -1, 0)
    rows, zeros = rows.reshape(len(rows), -1), zero[0].reshape(-1, 1) if zero else np.zeros((1, 1))
    if len(zeros) not in (1, len(rows)):
        return True
    wide = np.abs(rows - zeros).max(axis=1) > np.iinfo(np.int8).max
    wide = np.where(wide, 1.0, _BESIDE_WIDE * wide.any()).astype(np.float32)
    axis = 1 if is_conv else len(shape) - 1
    if len(shape) < 2 or shape[axis] != wide.size:
        return wide.max()
    return wide.reshape([-1 if each == axis else 1 for each in range(len(shape))])
