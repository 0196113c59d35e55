"""The arrivals of one session, shared by its lanes. A free lane takes the next one and waits for its time.

So there is no generator thread to compete for the GIL, and the backlog takes no memory.
"""

from __future__ import annotations

import ctypes
import math
import threading
import time

from orchestra._protocol.windows import Pace, Window
from orchestra._stats.arrivals import SPIN_S, arrival_times

_LONGEST_SLEEP_S = 0.05


class Halt:
    """Ends a window. `now` costs the hot loop one attribute read."""

    __slots__ = ("aborted", "at", "now")

    def __init__(self) -> None:
        self.now = False
        self.at = math.inf
        """Arrivals due before this are still served: leaving them out would hide a backlog."""
        self.aborted = False

    def stop(self, at: float) -> None:
        self.at, self.now = min(self.at, at), True


class Schedule:
    def __init__(self, pace: Pace, window: Window) -> None:
        self.origin = 0.0
        """The window's start. It moves on by the length of a suspend."""
        self.max_wait_s = pace.max_wait_s
        self.duration_s = window.duration_s
        self.taken = 0
        self._times = enumerate(arrival_times(pace, window), 1)
        self._lock = threading.Lock()

    def take(self) -> float | None:
        with self._lock:
            self.taken, offset_s = next(self._times, (self.taken, None))
            return offset_s

    def behind_s(self, free_at: float) -> float:
        return 0.0 if self.duration_s is None else max(0.0, free_at - self.origin - self.duration_s)

    def wait_for(self, offset_s: float, halt: Halt) -> bool:
        """False when the window ends first."""
        while (due := self.origin + offset_s) < halt.at and not halt.aborted:
            remaining_s = due - time.perf_counter()
            if remaining_s <= 0:
                return True
            if remaining_s > SPIN_S:
                time.sleep(min(remaining_s - SPIN_S, _LONGEST_SLEEP_S))
            else:
                ctypes.memmove(0, 0, 0)  # The cheapest portable way to let go of the GIL.
        return False
