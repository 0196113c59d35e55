"""The conversions that a device takes, from cheap to dear."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import onnx
from onnx_ir.passes import common as passes

from orchestra._adapt.calibration import Calibration
from orchestra._adapt.halving import to_float16
from orchestra._adapt.quantising import quantise
from orchestra._adapt.rewrites.folding import tidy
from orchestra.plugin import ModelFormats

Recipes = dict[str, Callable[[], onnx.ModelProto]]

_SHARES_WIDENED = (0.05, 0.2)


def name_nodes(model: onnx.ModelProto) -> str:
    """Give each node a name of its own and each tensor its type, by which the quantiser knows them."""
    tidy(model, passes.NameFixPass())
    model.CopyFrom(onnx.shape_inference.infer_shapes(model, data_prop=True))
    return ""


def recipes(model: onnx.ModelProto, calibration: Calibration, formats: ModelFormats) -> Recipes:
    coarsest_first = cache(calibration.coarsest_first)

    def partly_wide(share: float) -> onnx.ModelProto:
        tensors = coarsest_first()[: max(1, round(share * len(coarsest_first())))]
        return quantise(model, calibration.without_outliers, formats, wide_tensors=set(tensors))

    found: Recipes = {}
    if formats.activations:
        found["8 bits"] = lambda: quantise(model, calibration.extremes, formats)
        found["8 bits, outliers clipped"] = lambda: quantise(model, calibration.without_outliers, formats)
    if formats.activations and formats.wide_activations and formats.mixed_widths:
        for share in _SHARES_WIDENED:
            found[f"16 bits for the worst {share:.0%}"] = partial(partly_wide, share)
    if formats.wide_activations:
        found["16 bits"] = lambda: quantise(model, calibration.extremes, formats, wide=True)
    if formats.takes_float16:
        found["fp16"] = lambda: to_float16(model, calibration.extremes)
    return found
