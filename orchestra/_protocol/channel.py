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
import typing
from collections.abc import Callable
from typing import Any, Literal, NoReturn

from orchestra._base.codec import decode, encode
from orchestra._base.findings import CrashedError, FindingsError, disk_full
from orchestra.plugin import Finding

PROTOCOL = 1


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

    def send(self, event: str, **fields: Any) -> None:
        line = json.dumps({"protocol": PROTOCOL, "event": event, **encode(fields)})
        with self._lock:
            try:
                # The leading newline ends whatever a start-up script left on the pipe.
                self._events.write(f"\n{line}\n".encode())
                self._events.flush()
            except OSError:
                _exit()

    def phase(self, name: str, session: str = "", limit: Literal["load", "request"] = "load") -> None:
        """Say what comes next, which starts a new deadline and names the culprit of a crash."""
        self.send("phase", name=name, session=session, limit=limit)

    def serve(self, service: object) -> NoReturn:
        """Answer each command with the service's method of that name, until the core goes."""
        pending: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(pending,), daemon=True).start()
        self.send("hello", pid=os.getpid())
        while True:
            command = pending.get()
            try:
                method = getattr(service, command["command"])
                hints = typing.get_type_hints(method)
                value = method(**{key: decode(hints[key], item) for key, item in command["with"].items()})
                self.send("done", value=value)
            except Exception as error:
                failure = _explained(error, command["command"])
                self.send("error", verdict=failure.verdict, findings=failure.findings)

    def _listen(self, pending: queue.SimpleQueue[dict[str, Any]]) -> None:
        for line in self._commands:
            command = json.loads(line)
            if command["command"] == "stop":
                self.on_stop(command["with"]["abort"])
            else:
                pending.put(command)
        _exit()


def _explained(error: Exception, command: str) -> FindingsError:
    if known := error if isinstance(error, FindingsError) else disk_full(error):
        return known
    traceback.print_exception(error)
    message = f"{command} raised {type(error).__name__}: {error}"
    hint = "The traceback is in log.jsonl."
    return CrashedError(Finding(code="internal_error", message=message, hint=hint))


def _exit() -> NoReturn:
    # A normal exit aborts, or blocks, while another thread is inside the runtime.
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(0)
