"""Reading the results that a device keeps in a range of its own, whatever their quantiser says.

The device's own layers read such a tensor rightly. Once it is exposed, its integers may be dequantised
elsewhere, by the model's scale. That is the exposure's doing, unless the model itself gives the tensor.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from orchestra._graph.index import GraphIndex
from orchestra._verify.layers import quantisers
from orchestra._verify.layers.cuts import Cut
from orchestra._verify.layers.graphs import redone
from orchestra.plugin import Approximation


class Reading(NamedTuple):
    """One way to take an exposed tensor, and the steps that it is then judged in."""

    values: Any
    scale: Any
    zero: Any
    rescaled: bool = False


@np.errstate(all="ignore")
def best_reading(
    index: GraphIndex,
    cut: Cut,
    given: Mapping[str, Any],
    replayed: Mapping[str, Any],
    approximations: Sequence[Approximation],
) -> Reading | None:
    """Give None for a tensor that has only the model's range. The node may have run off the device."""
    if cut.quantiser is None or not (fixed := quantisers.fixed_range(index, cut.quantiser, approximations)):
        return None
    got, exact = given[cut.tensor], replayed[redone(cut.tensor)]
    scale, zero = (
        replayed[redone(cut.tensor, "scale")],
        replayed.get(redone(cut.tensor, "zero"), np.zeros(())),
    )
    if got.dtype != np.float32 or got.shape != exact.shape or not got.size or scale.size > 1:
        return None
    integers = np.iinfo(onnx.helper.tensor_dtype_to_np_dtype(quantisers.integer_type(index, cut.quantiser)))
    scale, zero = (each.astype(np.float32).reshape(()) for each in (scale, zero))
    low, high = fixed
    if integers.min < 0:
        low = -high
    own_scale = np.float32((high - low) / 2**integers.bits)
    own_zero = np.float32(integers.min - low / own_scale)
    readings = [Reading(got, scale, zero), Reading(got, own_scale, own_zero)]
    if cut.tensor not in index.outputs:
        values = np.asarray((np.rint(got / scale) + zero - own_zero) * own_scale)
        readings.append(Reading(values, own_scale, own_zero, rescaled=True))

    def steps_off(reading: Reading) -> float:
        wanted = np.clip(exact / reading.scale, integers.min - reading.zero, integers.max - reading.zero)
        return float(np.abs(reading.values / reading.scale - wanted).mean())

    return min(readings, key=steps_off)
