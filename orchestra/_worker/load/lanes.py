"""Lanes: long-lived threads that send requests and time them."""

from __future__ import annotations

import ctypes
import itertools
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from time import perf_counter
from types import SimpleNamespace
from typing import TypeVar, cast

import onnxruntime as ort

from orchestra._runtime.values import error_text
from orchestra._worker.load.pacing import Halt, Schedule
from orchestra._worker.request.slots import Slot

T = TypeVar("T")
LaneTurn = tuple[Callable[[], object], Callable[[float], None]]
"""A request, and what takes its latency once the clock has stopped."""

_MOST_DISTINCT_ERRORS = 20
_CALIBRATION_REQUESTS = 100
_CALIBRATION_ROUNDS = 15
_BATCH = 8192  # Small enough that counting a batch neither holds the GIL for long nor shows in memory.


class Lane:
    def __init__(self, name: str, order: Sequence[int] = (0,)) -> None:
        self._order = order
        self.slots: list[Slot] = []
        self.check_only: list[Slot] = []
        self.had_error = False
        self.poisoned: set[Slot] = set()
        """Slots that were spoilt for a check whose request then failed, or was never sent."""
        self.waiting = False
        self.due: float | None = None
        """When the request in hand arrived, under a rate."""
        self.samples: list[tuple[str, array[float]]] = []
        """Latencies for each slot, under its shape's label."""
        self.parts: dict[str, array[float]] = {name: array("d") for name in ("service", "queue", "lag")}
        self.dropped = 0
        self._errors: list[str] = []
        self._known_errors: set[str] = set()
        self.watched_turns: Iterator[LaneTurn] | None = None
        """The turns of this window, when some of its answers are to be checked."""
        self._rotation: Iterator[LaneTurn] | None = None
        self._thread = ThreadPoolExecutor(1, name)

    def add(self, label: str, slot: Slot) -> None:
        self.slots.append(slot)
        self.samples.append((label, array("d")))

    def submit(self, work: Callable[[], T]) -> Future[T]:
        return self._thread.submit(work)

    def send_back_to_back(self, tickets: Iterable[object], halt: Halt) -> None:
        """The hot loop. Nothing but the request stands between the two clock readings."""
        clock = perf_counter
        self.had_error, self.due = False, None
        for _, (request, record) in zip(tickets, self._turns(), strict=False):
            try:
                started = clock()
                request()
                record(clock() - started)
            except Exception as error:
                self._failed(error, halt)
            if halt.now:
                return

    def send_on_schedule(self, schedule: Schedule, halt: Halt) -> None:
        """Latency counts from the scheduled arrival, so a stall shows in every request that it delays."""
        clock, turns, parts = perf_counter, self._turns(), self.parts
        self.had_error = False
        while (offset_s := schedule.take()) is not None:
            waited_s = clock() - schedule.origin - offset_s
            if waited_s > schedule.max_wait_s and schedule.origin + offset_s < halt.at:
                self.dropped += 1
                continue
            request, record = next(turns)
            self.waiting = True
            arrived = schedule.wait_for(offset_s, halt)
            self.waiting = False
            if not arrived:
                return
            self.due = due = schedule.origin + offset_s
            try:
                started = clock()
                request()
                ended = clock()
            except Exception as error:
                self._failed(error, halt)
                continue
            record(ended - due)
            parts["service"].append(ended - started)
            parts["queue"].append(started - due)
            if waited_s < 0:  # The lane was free, so the delay is our own.
                parts["lag"].append(started - due)

    def turns(self) -> list[LaneTurn]:
        return [
            (slot.request, times.append) for slot, (_, times) in zip(self.slots, self.samples, strict=True)
        ]

    def _turns(self) -> Iterator[LaneTurn]:
        """The slots in rotation, which carries on from one window to the next."""
        if self.watched_turns is not None:
            return self.watched_turns
        if self._rotation is None:
            turns = self.turns()
            self._rotation = itertools.cycle([turns[index] for index in self._order])
        return self._rotation

    def _failed(self, error: Exception, halt: Halt) -> None:
        self.had_error = True
        if halt.aborted:  # We cut this request short ourselves.
            return
        text = error_text(error)
        if len(self._known_errors) < _MOST_DISTINCT_ERRORS:
            self._known_errors.add(text)
        self._errors.append(text if text in self._known_errors else "other errors")

    def take_errors(self) -> Counter[str]:
        errors = self._errors[:]
        del self._errors[: len(errors)]
        return Counter(errors)

    def close(self) -> None:
        self._thread.shutdown()
        self.slots.clear()
        self.check_only.clear()
        self.poisoned.clear()
        self._rotation = None


def drain(samples: array[float]) -> Iterator[array[float]]:
    """Take what has been recorded. The lane may go on appending meanwhile."""
    count = len(samples)
    for start in range(0, count, _BATCH):
        yield samples[start : min(start + _BATCH, count)]
    del samples[:count]


def loop_cost_s() -> float:
    """Measure what a request costs here and would not cost in a C loop.

    That is the hot loop, the runtime's Python module converting a request's three objects, and letting go of
    the GIL. No model is free to run, so these are timed on stand-ins that do nothing else.
    `benchmarks/loop_cost.py` holds the figure against a real C loop.
    """
    options = ort.RunOptions()

    def convert_three() -> object:
        return options.terminate, options.terminate, options.terminate

    idle = ("Py_IsInitialized", ctypes.pythonapi)
    releasing, keeping = ctypes.CFUNCTYPE(None)(idle), ctypes.PYFUNCTYPE(None)(idle)
    return _turn_s(convert_three) + max(0.0, _turn_s(releasing) - _turn_s(keeping))


def _turn_s(request: Callable[[], object]) -> float:
    """Time one turn of the hot loop around `request`, in the least disturbed of a few rounds."""
    lane, rounds = Lane("calibration"), []
    lane.add("", cast(Slot, SimpleNamespace(request=request)))
    for _ in range(_CALIBRATION_ROUNDS):
        started = perf_counter()
        lane.send_back_to_back(range(_CALIBRATION_REQUESTS), Halt())
        rounds.append((perf_counter() - started) / _CALIBRATION_REQUESTS)
    return min(rounds)
