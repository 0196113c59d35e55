"""The operators that tests are generated for. Their types, and which attributes they have, come from ONNX."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from onnx import TensorProto

from orchestra._optests.generated import layers, tensors
from orchestra._optests.generated.draft import Domain, Draft

TYPES = ("float", "float16", "double", "int32", "int64", "uint8", "int8", "bool")
TESTS_FOR_EACH_WEIGHT = 16


@dataclass(frozen=True, kw_only=True)
class Operator:
    operands: Callable[[Draft], None]
    weight: int = 1
    """Its share of the tests, which grows with the ways to combine its attributes."""
    domain: Domain = "any"
    copies: bool = False
    """Whether it only moves or tests values, so that the answer for NaN and infinity is defined."""
    overflows: bool = False
    """Whether the exact result for integers may be too large for their type, or a fraction."""
    empty_defined: bool = False
    """Whether the specification says what it makes of no elements, as it does for a sum."""
    typed_input: int = 0
    """The input whose type the tests vary."""
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Values of its attributes, in place of those in `CHOICES`."""


_FLAG = (0, 1, 1)
_FLAGS = """keepdims noop_with_empty_axes select_last_index exclusive reverse largest upper fmod transA transB
    ceil_mode count_include_pad antialias exclude_outside align_corners detect_negative detect_positive
    linear_before_reset"""
CHOICES: dict[str, Sequence[Any]] = dict.fromkeys(_FLAGS.split(), _FLAG) | {
    "alpha": (0.25, 0.5, 2.0),
    "beta": (0.25, 0.5, 1.0),
    "gamma": (0.5, 2.0),
    "bias": (0.5, 2.0),
    "lambd": (0.5, 1.5),
    "epsilon": (1e-3, 0.125),
    "p": (1, 2),
    "k": (-1, 0, 1),
    "size": (1, 3, 5),
    "approximate": ("none", "tanh"),
    "reduction": ("none", "add", "mul", "max", "min"),
    "direction": ("forward", "reverse", "bidirectional"),
    "padding_mode": ("zeros", "border", "reflection"),
    "cubic_coeff_a": (-0.5, -0.75),
    "nearest_mode": ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    "coordinate_transformation_mode": (
        *("half_pixel", "asymmetric", "align_corners"),
        *("pytorch_half_pixel", "half_pixel_symmetric"),
    ),
    "equation": ("ij,jk->ik", "bij,bjk->bik", "bij,bkj->bik", "ij->ji", "ij->i", "i,j->ij", "ii->i"),
    "to": (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL),
}
"""Values for an attribute of this name, in any operator whose schema has it."""


def _each(names: str, operands: Callable[[Draft], None], **traits: Any) -> dict[str, Operator]:
    return dict.fromkeys(names.split(), Operator(operands=operands, **traits))


_SMOOTH = """Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Mish Relu
    Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Tan Tanh ThresholdedRelu BitwiseNot Not"""
_PAIRS = "And Or Xor BitwiseAnd BitwiseOr BitwiseXor"
_SUMS = "ReduceSum ReduceProd ReduceL1 ReduceL2 ReduceSumSquare"

OPERATORS: dict[str, Operator] = {
    **_each(_SMOOTH, tensors.unary),
    **_each("Abs Neg Shrink", tensors.unary, overflows=True),
    **_each("Cast", tensors.unary, weight=2),
    **_each("IsInf IsNaN", tensors.unary, copies=True),
    **_each("Log Sqrt", tensors.unary, domain="positive"),
    **_each("Reciprocal", tensors.unary, domain="nonzero"),
    **_each("Acos Asin Atanh", tensors.unary, domain="unit"),
    **_each("Acosh", tensors.unary, domain="above_one"),
    **_each("Add Sub Mul", tensors.binary, weight=2, overflows=True),
    **_each("Div Mod", tensors.division, weight=3, overflows=True),
    **_each("Pow", tensors.by_small, domain="positive", overflows=True),
    **_each("BitShift", tensors.by_small, choices={"direction": ("LEFT", "RIGHT")}),
    **_each(_PAIRS, tensors.binary),
    **_each("Equal Greater GreaterOrEqual Less LessOrEqual", tensors.binary, copies=True),
    **_each("Max Min Mean Sum", tensors.variadic),
    **_each("PRelu", tensors.slope, overflows=True),
    **_each("Where", tensors.where, copies=True, typed_input=1),
    **_each("Clip", tensors.clip),
    **_each("LogSoftmax Softmax LpNormalization", tensors.along_axis),
    **_each("ArgMax ArgMin Hardmax", tensors.along_axis, domain="tied"),
    **_each(_SUMS, tensors.reduction, weight=2, overflows=True, empty_defined=True),
    **_each("ReduceMean", tensors.reduction, weight=2, overflows=True),
    **_each("ReduceMax ReduceMin", tensors.reduction),
    **_each("ReduceLogSumExp", tensors.reduction, overflows=True),
    **_each("ReduceLogSum", tensors.reduction, domain="positive", overflows=True),
    **_each("CumSum", tensors.cumulative, overflows=True),
    **_each("TopK", tensors.top_k, weight=3, domain="tied"),
    **_each("Flatten", tensors.along_axis, copies=True),
    **_each("Transpose", tensors.transpose, copies=True),
    **_each("Reshape", tensors.reshape, copies=True),
    **_each("Squeeze", tensors.squeeze, copies=True),
    **_each("Unsqueeze", tensors.unsqueeze, copies=True),
    **_each("Expand", tensors.expand, copies=True),
    **_each("Tile", tensors.tile, copies=True),
    **_each("Concat", tensors.concat, copies=True),
    **_each("Split", tensors.split, copies=True),
    **_each("Slice", tensors.slices, weight=3, copies=True),
    **_each(
        "Pad", tensors.pad, weight=3, copies=True, choices={"mode": ("constant", "reflect", "edge", "wrap")}
    ),
    **_each("Trilu", tensors.triangle, copies=True),
    **_each("Gather", tensors.gather, weight=4, copies=True),
    **_each("GatherElements", tensors.gather_elements, copies=True),
    **_each("GatherND", tensors.gather_nd, copies=True),
    **_each("ScatterElements", tensors.scatter_elements, weight=2, overflows=True),
    **_each("ScatterND", tensors.scatter_nd, weight=2, overflows=True),
    **_each("OneHot", tensors.one_hot, weight=2, typed_input=2),
    **_each("Compress", tensors.compress, copies=True),
    **_each("ReverseSequence", tensors.reverse_sequence, copies=True),
    **_each("NonZero", tensors.matrix),
    **_each("Det", tensors.square),
    **_each("MatMul", layers.matmul, weight=2, empty_defined=True, overflows=True),
    **_each("Gemm", layers.gemm, weight=2, overflows=True),
    **_each("Einsum", layers.einsum, overflows=True),
    **_each("Conv", layers.conv, weight=4),
    **_each("ConvTranspose", layers.conv_transpose, weight=4),
    **_each("AveragePool MaxPool", layers.pool, weight=6),
    **_each("LpPool", layers.pool, weight=3),
    **_each("GlobalAveragePool GlobalMaxPool GlobalLpPool", layers.channels_first),
    **_each("LRN", layers.picture),
    **_each("MeanVarianceNormalization", layers.picture, choices={"axes": ([0, 2, 3], [2, 3])}),
    **_each("BatchNormalization", layers.batch_norm),
    **_each("InstanceNormalization", layers.instance_norm),
    **_each("GroupNormalization", layers.group_norm),
    **_each("LayerNormalization", layers.layer_norm),
    **_each("DepthToSpace", layers.depth_to_space, copies=True, choices={"mode": ("DCR", "CRD")}),
    **_each("SpaceToDepth", layers.space_to_depth, copies=True),
    **_each(
        "Resize",
        layers.resize,
        weight=12,
        overflows=True,
        choices={"mode": ("nearest", "nearest", "linear", "cubic")},
    ),
    **_each("GridSample", layers.grid_sample, weight=2, choices={"mode": ("linear", "nearest", "cubic")}),
    **_each("RNN", partial(layers.recurrent, gates=1), domain="unit"),
    **_each("GRU", partial(layers.recurrent, gates=3), domain="unit"),
    **_each("LSTM", partial(layers.recurrent, gates=4), domain="unit"),
}
