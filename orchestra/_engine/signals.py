"""Turning Ctrl-C and its kin into an orderly stop."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

import anyio

from orchestra._system import system

T = TypeVar("T")


@dataclass
class Interrupt:
    """Set from a signal handler, so it is only a flag."""

    signal: str = ""


def run_blocking(start: Callable[[Interrupt], Awaitable[T]]) -> T:
    """Run to the end, with the signals that would end the process setting the interrupt instead."""
    interrupt = Interrupt()

    def stop(name: str) -> None:
        interrupt.signal = interrupt.signal or name

    on_main_thread = threading.current_thread() is threading.main_thread()
    with system.stop_requests(stop) if on_main_thread else contextlib.nullcontext():
        return anyio.run(start, interrupt)
