"""Turning Ctrl-C and its kin into an orderly stop."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import anyio

T = TypeVar("T")


@dataclass
class Interrupt:
    """Set from a signal handler, so it is only a flag."""

    signal: str = ""


def run_blocking(start: Callable[[Interrupt], Awaitable[T]]) -> T:
    """Run to the end, with the signals that would end the process setting the interrupt instead."""
    interrupt = Interrupt()
    with _signals_set(interrupt):
        return anyio.run(start, interrupt)


@contextlib.contextmanager
def _signals_set(interrupt: Interrupt) -> Iterator[None]:
    def handle(number: int, _frame: object) -> None:
        interrupt.signal = interrupt.signal or signal.Signals(number).name

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
                number = getattr(signal, name, None)
                # Under nohup the hang-up is ignored, and must stay so.
                if number and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
                    stack.callback(signal.signal, number, signal.signal(number, handle) or signal.SIG_DFL)
        yield
