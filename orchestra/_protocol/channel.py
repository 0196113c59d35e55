"""A child's end of the pipe to the core: JSON lines in, JSON lines out."""

from __future__ import annotations

import contextlib
import faulthandler
import json
import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any, Literal, NoReturn

from orchestra._base.codec import decode
from orchestra._base.findings import FindingsError, as_failure
from orchestra._protocol.command import handlers
from orchestra._protocol.messages import Done, Failed, Hello, Item, Message, Phase, Stop, to_line


class Channel:
    """Takes over the standard streams, so that what a library prints goes to the log instead."""

    def __init__(self) -> None:
        self._commands = os.fdopen(os.dup(0), "rb")
        self._events = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._lock = threading.Lock()
        self.on_stop: Callable[[bool], None] = lambda abort: None
        faulthandler.enable(all_threads=False)

    def item(self, value: object) -> None:
        """Send one of the values of a streaming command."""
        self._send(Item(value))

    def _send(self, message: Message) -> None:
        line = to_line(message)
        with self._lock:
            try:
                # The leading newline ends whatever a start-up script left on the pipe.
                self._events.write(b"\n" + line)
                self._events.flush()
            except OSError:
                _exit()

    def phase(self, name: str, session: str = "", limit: Literal["load", "request"] = "load") -> None:
        """Say what comes next, which starts a new deadline and names the culprit of a crash."""
        self._send(Phase(name, session, limit))

    def serve(self, services: Iterator[object]) -> NoReturn:
        """Answer each command with a service's method for it, until the core goes.

        The next service is taken only for a command that those so far do not answer.
        """
        pending: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(pending,), daemon=True).start()
        self._send(Hello(os.getpid()))
        known = handlers(next(services))
        while True:
            line = pending.get()
            try:
                while line["kind"] not in known:
                    known |= handlers(next(services))
                kind, handle = known[line["kind"]]
                self._send(Done(handle(decode(kind, line["with"]))))
            except Exception as error:
                if not isinstance(error, FindingsError):
                    traceback.print_exception(error)
                failure = as_failure(error, line["kind"])
                self._send(Failed(failure.verdict, failure.findings))

    def _listen(self, pending: queue.SimpleQueue[dict[str, Any]]) -> None:
        for line in map(json.loads, self._commands):
            if line["kind"] == Stop.__name__:
                self.on_stop(decode(Stop, line["with"]).abort)
            else:
                pending.put(line)
        _exit()


def _exit() -> NoReturn:
    # A normal exit aborts, or blocks, while another thread is inside the runtime.
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(0)
