"""The known ways in which a quantiser loses accuracy, and how each would be mended."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from orchestra._graph.index import GraphIndex
from orchestra._locate.simulation import joints
from orchestra._locate.steps import Array, RoundedWeight, Steps, channel_axis

FILL = -100.0  # Softmax gives it nothing, and it costs a quantiser little range.
_HUGE = 5e3  # The smallest fill value in use is -10,000.
_TOO_WIDE = 6  # Times the values' range. Calibration on other samples stays well under it.
_UNLIKE = 16
_LEAST_IN_SLICE = 8
_CLIPPING_OVER_ROUNDING = 4
_CHANNEL_GAIN = 2


@dataclass(frozen=True)
class Fault:
    code: str
    tensor: str
    message: str
    size: float
    """The error that it adds to the original's own values, as a share of their power."""
    mended: Steps | Array | None
    """None leaves the tensor in float."""


@dataclass
class Activation:
    """What the original's values of one tensor were, over the inputs so far."""

    name: str
    steps: Steps
    low: float = 0.0
    high: float = 0.0
    count: int = 0
    clipped: int = 0
    power: float = 0.0
    clipping: float = 0.0
    unlike: list[tuple[float, float]] = field(default_factory=list)
    """For each input, the peaks of its small parts and of the whole, if they are unlike."""

    def add(self, graph: GraphIndex, values: Array) -> None:
        if all(use.node.op_type == "Relu" for use in graph.consumers.get(self.name, ())):
            values = values if self.name in graph.outputs else np.maximum(values, 0)
        fills = _fills(values)
        live = values[np.isfinite(values) & ~fills].astype(np.float64)
        if not live.size:
            return
        self.low, self.high = min(self.low, live.min()), max(self.high, live.max())
        beyond = np.abs(live - np.clip(live, self.steps.low, self.steps.high))
        self.count += live.size
        self.clipped += int(np.count_nonzero(beyond > self.steps.scale))
        self.power += float(live.var()) * live.size
        self.clipping += float(np.square(beyond).sum())
        self.unlike += _unlike_parts(graph, self.name, np.abs(np.where(fills, 0, values)))

    def fault(self, graph: GraphIndex, *, dynamic: bool) -> Fault:
        steps, whose = self.steps, f"the quantiser of {title(graph, self.name)}"
        rounding = self.count * steps.scale * steps.scale / 12
        size = min(1.0, (rounding + self.clipping) / self.power) if self.power else 0.0
        span = f"{self.low:.3g} to {self.high:.3g}"
        ranges = f"covers {steps.low:.3g} to {steps.high:.3g}, and its values span {span}"
        fitted = steps.covering(self.low, self.high)
        if not steps.low > min(-_HUGE, -_UNLIKE * (self.high - self.low)):  # An infinite scale may give NaN.
            message = f"{whose} has a scale of {steps.scale:.3g}, to reach a mask's fill value"
            return Fault("huge_scale", self.name, message, size, steps.covering(self.low + FILL, self.high))
        if not dynamic and self.clipped and self.clipping > _CLIPPING_OVER_ROUNDING * rounding:
            message = f"{whose} {ranges}, so {100 * self.clipped / self.count:.2g}% of them are clipped"
            return Fault("range_clips", self.name, message, size, fitted)
        if not dynamic and self.high > self.low and not steps.scale < _TOO_WIDE * fitted.scale:
            return Fault("range_too_wide", self.name, f"{whose} {ranges}", size, fitted)
        if self.unlike:
            small, large = np.max(self.unlike, axis=0)
            if small < _UNLIKE * steps.scale:
                message = (
                    f"{whose} has one step of {steps.scale:.3g} for parts that reach {large:.3g} "
                    f"and parts that stay within {small:.3g}"
                )
                return Fault("unlike_parts", self.name, message, min(1.0, (steps.scale / small) ** 2), None)
        message = f"no range is wrong, but rounding adds up, most at {title(graph, self.name)}"
        return Fault("too_few_bits", self.name, message, size, None)


def _fills(values: Array) -> Array:
    """Mark what a mask has filled in: hugely negative values, which stand far from all others."""
    fills = values <= min(-_HUGE, 0.9 * values.min(initial=0))
    rest = np.abs(values[~fills]).max(initial=0)
    return np.asarray(fills & (rest * _UNLIKE < -values.min(initial=0)))


def _unlike_parts(graph: GraphIndex, name: str, sizes: Array) -> list[tuple[float, float]]:
    """Look at what Concat joined, or else for an axis along which most slices are far below the largest."""
    if not sizes.size or not (large := float(sizes.max())):
        return []
    if joined := joints(graph, name):
        peaks = [float(part.max()) for part in np.split(sizes, joined[1], joined[0]) if part.any()]
    else:
        axes = [axis for axis, length in enumerate(sizes.shape) if 1 < length <= sizes.size / _LEAST_IN_SLICE]
        slices = [_peaks(sizes, axis) for axis in axes]
        peaks = [float(np.quantile(each[each > 0], 0.5, method="lower")) for each in slices if each.max() > 0]
    small = min(peaks, default=large)
    return [(small, large)] if small * _UNLIKE < large else []


def _peaks(sizes: Array, axis: int) -> Array:
    others = tuple(each for each in range(sizes.ndim) if each != axis % sizes.ndim)
    return np.asarray(sizes.max(axis=others, keepdims=True))


def weight_faults(graph: GraphIndex, name: str, weight: RoundedWeight) -> Iterator[Fault]:
    exact = weight.exact
    if weight.scale is None or not exact.size:
        return
    if (fills := _fills(exact)).any():
        message = f'the constant "{name}" has a scale of {weight.scale:.3g}, to reach {exact.min():.3g}'
        yield Fault("huge_scale", name, message, 0.0, np.asarray(np.where(fills, FILL, exact)))
    elif exact.ndim > 1 and exact.any():
        peaks = _peaks(np.abs(exact), channel_axis(graph, name))
        live, most = peaks[peaks > 0], max(1, round(float(peaks.max()) / weight.scale))
        if live.max() > _CHANNEL_GAIN * np.quantile(live, 0.1):
            scales = np.where(peaks > 0, peaks, 1) / most
            reader = next((f" of {title(graph, use.node.output[0])}" for use in graph.consumers[name]), "")
            message = (
                f'the weights "{name}"{reader} have one scale, though the peaks of their channels '
                f"range from {live.min():.3g} to {live.max():.3g}"
            )
            size = float(np.minimum(1, np.square(weight.scale / live)).mean())
            yield Fault("one_weight_scale", name, message, size, np.rint(exact / scales) * scales)


def title(graph: GraphIndex, tensor: str) -> str:
    if node := graph.producers.get(tensor):
        return f'{node.op_type} "{node.name or tensor}"'
    return f'the input "{tensor}"'
