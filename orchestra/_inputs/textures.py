"""Pictures and sound with natural structure.

A model averages fine noise away, and so answers every such input alike. Natural signals have as much power
in each octave as in the next.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._inputs.shapes import Sizes

_CHANNELS = (1, 3, 4)
_LEAST_SIDE = 16
_LEAST_SAMPLES = 8000
_COLOUR = 0.5
_SAMPLE_RATE = 16000
_HARMONICS = 6
_SYLLABLE = 2000


def textured(shape: Sizes, random: np.random.Generator) -> Iterator[NDArray[Any]] | None:
    """Give each item of a batch, within -1..1, if the shape is that of pictures or of sound."""
    if len(shape) == 4 and shape[1] in _CHANNELS and min(shape[2:]) >= _LEAST_SIDE:
        return (_picture(shape[1], shape[2:], random) for _ in range(shape[0]))
    if len(shape) == 4 and shape[3] in _CHANNELS and min(shape[1:3]) >= _LEAST_SIDE:
        return (np.moveaxis(_picture(shape[3], shape[1:3], random), 0, -1) for _ in range(shape[0]))
    item = shape[1:]
    if len(item) in (1, 2) and math.prod(item) == max(item) >= _LEAST_SAMPLES:
        return (_sound(max(item), random).reshape(item) for _ in range(shape[0]))
    return None


def _picture(channels: int, sides: Sizes, random: np.random.Generator) -> NDArray[Any]:
    picture = np.array([_octaves(sides, random) for _ in range(channels)])
    picture *= _COLOUR
    picture += _octaves(sides, random)
    picture *= random.uniform(0.4, 0.9)
    return np.asarray(np.tanh(picture, out=picture))


def _sound(samples: int, random: np.random.Generator) -> NDArray[Any]:
    """Give a voice whose pitch and loudness change with each syllable, over a noise floor."""

    def contour(low: float, high: float) -> NDArray[Any]:
        points = random.uniform(low, high, samples // _SYLLABLE + 2)
        return np.interp(np.arange(samples) / _SYLLABLE, np.arange(len(points)), points)

    phase = (np.cumsum(contour(90, 300) / _SAMPLE_RATE) % 1 * 2 * np.pi).astype(np.float32)
    voice = sum(random.uniform(0.2, 1) * np.sin(n * phase) for n in range(1, _HARMONICS + 1))
    return np.asarray(np.tanh(contour(0.1, 0.8) ** 2 * (voice + _octaves((samples,), random))))


def _octaves(sides: Sizes, random: np.random.Generator) -> NDArray[Any]:
    """Sum noise in blocks of every size, which also gives edges. The deviation is about 1."""
    levels = [sides]
    while max(levels[-1]) > 2:
        levels.append(tuple(side // 2 + 1 for side in levels[-1]))
    total = random.standard_normal(levels[-1], np.float32)
    for level in reversed(levels[:-1]):
        for axis, side in enumerate(level):
            total = total.take((np.arange(side) + random.integers(2)) // 2, axis)
        total += random.standard_normal(level, np.float32)
    total /= math.sqrt(len(levels))
    return total
