"""A model's noise: how far rounding alone moves each element of an output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra.plugin import Precision

MOST_NOISES = 8.0
"""How many times the model's noise an error may be. Most right answers stay under three."""
Floats = NDArray[Any]

SAMPLE_SIZE = 1 << 16
_GOLDEN = 0.6180339887498949

_STORED_BITS: dict[Precision, int] = {"fp32": 22, "tf32": 22, "fp16": 11, "bf16": 8, "quantised": 11}
_TYPE_BITS = {"float16": 11, "bfloat16": 8}
_ROUNDING = 0.42  # The root mean square of a rounding's relative error, in units of 2 ** -bits.
# Providers approximate functions such as exp and sigmoid, to about this share of a value, and this amount.
_LEAST_SHARE, _LEAST_NOISE = 1e-5, 1e-7
_ASSUMED_SHARE: dict[Precision, float] = {
    "fp32": 1e-4,
    "tf32": 3e-3,
    "fp16": 3e-3,
    "bf16": 1.5e-2,
    "quantised": 6e-2,
}
_GAUSSIAN_TAIL = 4.0

_EXPONENTS = 64  # Elements are grouped by their power of two, from -64 to 64. Zero has a group of its own.
_GROUPS = 2 * _EXPONENTS + 2
_ENOUGH = 32
_MOST_GROUPS_UP = 6
_FILL_BELOW = -9000.0


@dataclass(frozen=True, kw_only=True)
class Noise:
    """The default is the least that any model is allowed: an answer within it needs no twin."""

    precision: Precision = "fp32"
    share: float = _LEAST_SHARE
    """Of the output's spread, and of each element's distance from the rest."""
    by_size: Floats | None = None
    """What was measured, for the elements of each power of two. So large ones widen only their own limits."""
    tail: float = _GAUSSIAN_TAIL
    """How many times its noise the twin's worst element moved."""
    gain: float = 0.0
    """The largest share by which the twin's norm moved."""
    step: float = 0.0
    """That to which a conversion quantises the output itself."""

    @property
    def measured(self) -> bool:
        return self.by_size is not None


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where an output's values lie. An offset, a fill value or a few huge elements do not widen `spread`."""

    centre: float = 0.0
    spread: float = 0.0
    fill_below: float = -np.inf
    """Elements under this are a mask's fill value."""
    bits: int = 24
    """The significant bits of its type."""
    step: float = 0.0
    """1 for whole numbers."""


def assumed_noise(precision: Precision) -> Noise:
    """Give the noise of a typical model, for one that has no twin."""
    return Noise(precision=precision, share=_ASSUMED_SHARE[precision])


def is_whole(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu" or (dtype.kind == "V" and "int" in dtype.name)


def wide(array: NDArray[Any]) -> Floats:
    if array.dtype == np.bool_:
        array = array.view(np.uint8)  # A poisoned byte is neither false nor true.
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64).reshape(-1)


def sample(array: NDArray[Any]) -> NDArray[Any]:
    """Give a flat sample of the elements, from places that depend only on the size and follow no axis."""
    if array.size <= SAMPLE_SIZE:
        return array.reshape(-1)
    return array.flat[np.sort((np.arange(SAMPLE_SIZE) * _GOLDEN % 1 * array.size).astype(np.int64))]


def layout(expected: NDArray[Any], shown: NDArray[np.bool_] | None = None) -> Layout:
    values = wide(sample(expected)).real
    kept = np.isfinite(values) if shown is None else np.isfinite(values) & sample(shown)
    values, fill_below = np.sort(values[kept]), -np.inf
    if values.size > 2 and values[0] < _FILL_BELOW:
        rest = values[values > 0.99 * values[0]]
        if 0 < rest.size < values.size - 1 and np.abs(rest).max() < -values[0] / 8:
            values, fill_below = rest, 0.99 * values[0]
    distinct = values[np.diff(values, prepend=-np.inf) > 0]
    sizes = np.sort(np.abs(distinct[distinct != 0]))
    centre, spread = 0.0, float(sizes[(sizes.size - 1) // 2]) if sizes.size else 0.0
    if distinct.size > 1:  # The narrowest range that holds a third of the distinct values.
        count = max(1, distinct.size // 3)
        widths = distinct[count:] - distinct[:-count]
        start = int(np.argmin(widths))
        centre, spread = float(distinct[start + count // 2]), min(spread, float(widths[start]))
    bits = _TYPE_BITS.get(expected.dtype.name, 3 if expected.itemsize == 1 else 24)
    if is_whole(expected.dtype):
        return Layout(centre=centre, spread=spread, step=1.0)
    return Layout(centre=centre, spread=spread, fill_below=fill_below, bits=bits)


def live_sample(expected: NDArray[Any], shown: NDArray[np.bool_] | None = None) -> Floats:
    """Give a sample of the elements that are finite, shown, and no fill value."""
    values = wide(sample(expected))
    live = np.isfinite(values) & (values.real >= layout(expected, shown).fill_below)
    return values[live if shown is None else live & sample(shown)]


def noise_at(want: Floats, noise: Noise, lying: Layout) -> Floats:
    """Give the noise of each of these finite elements of the reference."""
    size = np.abs(want)
    rounding = _ROUNDING * 2.0 ** -min(_STORED_BITS[noise.precision], lying.bits)
    least = noise.share * (lying.spread + np.minimum(np.abs(want - lying.centre), size))
    least += rounding * size + (_LEAST_NOISE + max(lying.step, noise.step) / 4)
    return least if noise.by_size is None else np.maximum(least, noise.by_size[_groups(size)])


@np.errstate(all="ignore")
def measure_noise(
    expected: NDArray[Any],
    draws: Sequence[NDArray[Any]],
    precision: Precision,
    shown: NDArray[np.bool_] | None = None,
) -> Noise:
    """Measure how far the twin's outputs, or their samples, lie from the reference.

    `shown` is true at the elements that count, in the reference's shape.
    """
    lying, want = layout(expected, shown), wide(sample(expected))
    live = np.isfinite(want) & (want.real >= lying.fill_below) & (True if shown is None else sample(shown))
    want, twins = want[live], np.array([wide(sample(draw))[live] for draw in draws])
    twins = np.where(np.isfinite(twins), twins, want)
    if not twins.size:
        return assumed_noise(precision)
    moved, groups = np.abs(twins - want), _groups(np.abs(want))
    squares = np.bincount(groups, np.square(moved).sum(axis=0), _GROUPS)
    by_size = _pooled(squares, np.bincount(groups, minlength=_GROUPS) * len(draws))
    # An element that is near zero by chance is as noisy as those that rounding carries across zero, though
    # the others of its size may be a dead channel's, which hardly move.
    crossing = np.bincount(groups, (twins.real * want.real < 0).any(axis=0), _GROUPS) > 0
    by_size = np.maximum(by_size, np.maximum.accumulate((by_size * crossing)[::-1])[::-1])
    tail = float((moved / noise_at(want, Noise(precision=precision, by_size=by_size), lying)).max())
    norm = np.linalg.norm(want)
    gain = float(np.abs(np.linalg.norm(twins, axis=1) / norm - 1).max()) if norm else 0.0
    return Noise(precision=precision, by_size=by_size, tail=max(tail, _GAUSSIAN_TAIL), gain=gain)


def _groups(sizes: Floats) -> NDArray[np.intp]:
    exponents = np.clip(np.frexp(sizes)[1], -_EXPONENTS, _EXPONENTS)
    return np.where(sizes > 0, exponents + _EXPONENTS + 1, 0)


def _pooled(squares: Floats, counts: NDArray[Any]) -> Floats:
    """Give each group's root mean square. A thin one borrows from the smaller, then the next larger."""
    found = np.sqrt(squares / np.maximum(counts, 1))
    occupied = np.flatnonzero(counts[1:]) + 1
    for group in range(1, _GROUPS):
        if counts[group] >= _ENOUGH:
            continue
        nearest = np.array([*range(group, 0, -1), *range(group + 1, min(group + _MOST_GROUPS_UP, _GROUPS))])
        used = nearest[: np.searchsorted(np.cumsum(counts[nearest]), _ENOUGH) + 1]
        found[group] = max(found[group], np.sqrt(squares[used].sum() / max(1, counts[used].sum())))
    if occupied.size:  # A zero that a Relu gave may lie just short of being the smallest of the rest.
        found[: occupied[0]] = np.maximum(found[: occupied[0]], found[occupied[0]])
    return found  # type: ignore[no-any-return]
