"""Choosing which of a lane's requests to check, and checking them once the clock has stopped.

Each request is chosen by a throw of the dice, so no period in a fault can dodge the checks. The others
reach the hot loop straight from `itertools`, and cost no Python at all.
"""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from random import random
from time import perf_counter

from orchestra._worker.load.lanes import LaneTurn
from orchestra._worker.request.slots import Slot
from orchestra._worker.watch.probes import probe
from orchestra._worker.watch.sieve import FirstAnswer, Sieve

_UNSEEN_S = 0.5e-6  # What a check costs outside its own clock readings.
_BATCH_S = 100e-6
_STALL_S, _STALL_COSTS = 1.0, 10
_LEAST_ODDS = 1e-4
_FEWEST, _REMEMBERED = 3, 16  # Batches that the odds rest on.


class Sampler:
    def __init__(
        self,
        lane: int,
        turns: Sequence[LaneTurn],
        slots: Sequence[Slot],
        scales: Sequence[FirstAnswer],
        order: Sequence[int],
        poisoned: set[Slot],
    ) -> None:
        self.checked = 0
        self.stall_s = 0.0
        """The longest that a check stood still, which no latency shows."""
        self._lane = lane
        self._poisoned = poisoned
        self._sieve = Sieve()
        self._rotation = itertools.cycle([turns[index] for index in order])
        self._checking = {
            id(turn): self._checking_turn(turn, slot, yardstick)
            for turn, slot, yardstick in zip(turns, slots, scales, strict=True)
        }
        self._spent_s = 0.0
        self._cost_s = _BATCH_S
        self._costs_s: deque[float] = deque(maxlen=_REMEMBERED)
        self._turns_s: deque[float] = deque(maxlen=_REMEMBERED)

    def turns(self, sieve: Sieve, share: float) -> Iterator[LaneTurn]:
        """Give the turns of one window, in which checks may take `share` of the time."""
        self._sieve = sieve
        return itertools.chain.from_iterable(self._stretches(share))

    def _checking_turn(
        self, turn: LaneTurn, slot: Slot, yardstick: FirstAnswer
    ) -> tuple[Slot, Callable[[], object], tuple[LaneTurn]]:
        (request, record), (poison, unchanged) = turn, probe(slot, yardstick)

        def record_and_check(latency_s: float) -> None:
            started = perf_counter()
            self._poisoned.remove(slot)
            if not unchanged():
                self._sieve.sift(self._lane, yardstick, slot.outputs())
            self.checked += not self._sieve.full
            record(latency_s)
            self._spent_s += perf_counter() - started
            if self._spent_s > _STALL_S and self._spent_s > _STALL_COSTS * max(
                self._costs_s, default=math.inf
            ):
                self.stall_s = max(self.stall_s, self._spent_s)

        return slot, poison, ((request, record_and_check),)

    def _stretches(self, share: float) -> Iterator[Iterable[LaneTurn]]:
        """Check in batches, and set the odds again after each. The first batch skips no request."""
        rotation, checking, odds = self._rotation, self._checking, 1.0
        while not self._sieve.full:
            gaps = _gaps(odds, math.ceil(_BATCH_S / self._cost_s))
            began, self._spent_s = perf_counter(), 0.0
            for gap in gaps:
                if gap:
                    yield itertools.islice(rotation, gap)
                started = perf_counter()
                slot, poison, turn = checking[id(next(rotation))]
                self._poisoned.add(slot)
                try:
                    poison()  # Or the buffer would still hold the right answer if nothing were written.
                except Exception as error:
                    turn = ((_raising(error), turn[0][1]),)
                self._spent_s += perf_counter() - started
                yield turn
            odds = self._learn(gaps, perf_counter() - began, share)
        yield rotation

    def _learn(self, gaps: Sequence[int], elapsed_s: float, share: float) -> float:
        """Note what a batch cost, and give the odds for the next."""
        self._turns_s.append(elapsed_s / (sum(gaps) + len(gaps)))
        costs_s = self._costs_s
        costs_s.append(self._spent_s / len(gaps))
        if len(costs_s) < _FEWEST:
            return 1.0
        # The dearest batch is left out: it ran cold, or the system interrupted it.
        self._cost_s = (sum(costs_s) - max(costs_s)) / (len(costs_s) - 1) + _UNSEEN_S
        # A quick turn stands for them all, since time that a busy host takes away is not there to spend.
        turn_s = sorted(self._turns_s)[len(self._turns_s) // 8]
        return min(1.0, max(share * turn_s / self._cost_s, _LEAST_ODDS))


def _gaps(odds: float, count: int) -> list[int]:
    """Draw how many requests go unchecked before each check."""
    if odds >= 1:
        return [0] * count
    scale = 1 / math.log1p(-odds)
    return [int(scale * math.log(1 - random())) for _ in range(count)]


def _raising(error: Exception) -> Callable[[], None]:
    """Make a failure to reach the buffers count as the request's."""

    def request() -> None:
        raise error

    return request
