"""Handling signals for a while."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Callable, Iterable, Iterator


@contextlib.contextmanager
def handling(numbers: Iterable[signal.Signals], on_signal: Callable[[str], None]) -> Iterator[None]:
    def handle(number: int, _frame: object) -> None:
        on_signal(signal.Signals(number).name)

    with contextlib.ExitStack() as stack:
        for number in numbers:
            stack.callback(signal.signal, number, signal.signal(number, handle) or signal.SIG_DFL)
        yield
