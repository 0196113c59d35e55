"""Lanes: long-lived threads that send requests and time them."""

from __future__ import annotations

import itertools
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from time import perf_counter
from typing import TypeVar

from orchestra._runtime.values import error_text
from orchestra._worker.slots import Slot

T = TypeVar("T")

_MOST_DISTINCT_ERRORS = 20


class Halt:
    """A flag that costs one attribute read to check."""

    __slots__ = ("aborted", "now")

    def __init__(self) -> None:
        self.now = False
        self.aborted = False


class Lane:
    def __init__(self, name: str) -> None:
        self.slots: list[Slot] = []
        self.check_only: list[Slot] = []
        self.had_error = False
        self._samples: list[tuple[str, array[float]]] = []
        self._errors: list[str] = []
        self._known_errors: set[str] = set()
        self._rotation: Iterator[tuple[Callable[[], object], Callable[[float], None]]] | None = None
        self._thread = ThreadPoolExecutor(1, name)

    def add(self, label: str, slot: Slot) -> None:
        self.slots.append(slot)
        self._samples.append((label, array("d")))

    def submit(self, work: Callable[[], T]) -> Future[T]:
        return self._thread.submit(work)

    def send_back_to_back(self, tickets: Iterable[object], halt: Halt) -> None:
        """The hot loop. Nothing but the request stands between the two clock readings."""
        clock = perf_counter
        self.had_error = False
        for _, (request, record) in zip(tickets, self._turns(), strict=False):
            if halt.now:
                return
            try:
                started = clock()
                request()
                record(clock() - started)
            except Exception as error:
                self._failed(error, halt)

    def _turns(self) -> Iterator[tuple[Callable[[], object], Callable[[float], None]]]:
        """The slots in rotation, which carries on from one window to the next."""
        if self._rotation is None:
            pairs = zip(self.slots, self._samples, strict=True)
            self._rotation = itertools.cycle([(slot.request, samples.append) for slot, (_, samples) in pairs])
        return self._rotation

    def _failed(self, error: Exception, halt: Halt) -> None:
        self.had_error = True
        if halt.aborted:  # We cut this request short ourselves.
            return
        text = error_text(error)
        if len(self._known_errors) < _MOST_DISTINCT_ERRORS:
            self._known_errors.add(text)
        self._errors.append(text if text in self._known_errors else "other errors")

    def drain(self) -> tuple[list[tuple[str, array[float]]], Counter[str]]:
        """Take what has been recorded. The lane may go on appending meanwhile."""
        taken = []
        for label, samples in self._samples:
            if batch := samples[:]:
                del samples[: len(batch)]
                taken.append((label, batch))
        errors = self._errors[:]
        del self._errors[: len(errors)]
        return taken, Counter(errors)

    def close(self) -> None:
        self._thread.shutdown()
        self.slots.clear()
        self.check_only.clear()
        self._rotation = None
