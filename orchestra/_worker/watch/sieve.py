"""Sorting many answers into the few that the preparer has to judge."""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._protocol import tensors
from orchestra._protocol.tensors import Value

Outputs = Mapping[str, Value]

_NEAR = 0.1
_MOST_FAR = 64
_MOST_FAR_BYTES = 64 << 20
_SCALE_ELEMENTS = 4096


class FirstAnswer:
    """A session's first answer for one set of inputs. It is judged, and the rest are held to it."""

    def __init__(self, feed: int, outputs: Outputs, names: tuple[str, ...]) -> None:
        self.feed = feed
        self.outputs = outputs
        self.names = names
        self._typical: dict[str, float] = {}

    def distance(self, outputs: Outputs) -> float:
        """Give the largest change of an element, over its size. Any change but a float's is infinite."""
        return max(self._distance(name, outputs[name]) for name in self.names)

    def _distance(self, name: str, value: Value) -> float:
        first = self.outputs[name]
        if _same(value, first):
            return 0.0
        if not (isinstance(value, np.ndarray) and isinstance(first, np.ndarray)):
            return math.inf
        if value.shape != first.shape or first.dtype.kind not in "fc":
            return math.inf
        if name not in self._typical:
            self._typical[name] = _typical(first)
        wide = np.promote_types(first.dtype, np.float32)
        with np.errstate(all="ignore"):
            change = np.abs(np.subtract(value, first, dtype=wide))
            change /= np.add(np.abs(first), self._typical[name], dtype=change.dtype)
        largest = float(np.max(change, where=value != first, initial=0.0))
        return math.inf if math.isnan(largest) else largest


@dataclass(frozen=True)
class Kept:
    lane: int
    feed: int
    outputs: Outputs
    distance: float = 0.0


class Sieve:
    """The answers of one stretch of time that differed from their yardsticks. Lanes share it.

    Of those that differ a little, as when a provider's last bits vary, the farthest for each set of inputs
    stands for the rest. Each different answer that is far off is kept, until there is no more room.
    """

    def __init__(self) -> None:
        self.full = False
        """Nothing counts as checked from here on, since an answer that may be wrong had to be dropped."""
        self._farthest: dict[int, Kept] = {}
        self._far: dict[tuple[int, str], Kept] = {}
        self._far_bytes = 0
        self._lock = threading.Lock()

    def sift(self, lane: int, yardstick: FirstAnswer, outputs: Outputs) -> None:
        if not (distance := yardstick.distance(outputs)):
            return
        kept = Kept(lane, yardstick.feed, outputs, distance)
        if distance <= _NEAR:
            with self._lock:
                if kept.feed not in self._farthest or distance > self._farthest[kept.feed].distance:
                    self._farthest[kept.feed] = kept
            return
        key = kept.feed, tensors.digest({name: outputs[name] for name in yardstick.names})
        with self._lock:
            if key in self._far:
                return
            if len(self._far) >= _MOST_FAR or self._far_bytes >= _MOST_FAR_BYTES:
                self.full = True
                return
            self._far[key] = kept
            self._far_bytes += sum(map(tensors.value_bytes, outputs.values()))

    def kept(self) -> list[Kept]:
        return [*self._far.values(), *self._farthest.values()]


def _same(a: Value, b: Value) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        if a.shape != b.shape:
            return False
        return a.tolist() == b.tolist() if a.dtype.hasobject else a.tobytes() == b.tobytes()
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_same, a, b))
    return type(a) is type(b) and bool(a == b)


def _typical(array: NDArray[Any]) -> float:
    """Give a size that keeps the change of an element near zero from looking large."""
    sizes = np.abs(array.reshape(-1)[:: 1 + array.size // _SCALE_ELEMENTS]).astype(np.float64)
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.sort(sizes)[sizes.size // 2]) if sizes.size else 0.0
