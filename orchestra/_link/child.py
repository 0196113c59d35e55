"""A disposable child process: commands, deadlines, and what to say when it dies."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import anyio
import psutil
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from orchestra._base.codec import decode, encode
from orchestra._base.findings import CrashedError, FindingsError, RefusedError, refusal
from orchestra._base.units import format_duration
from orchestra._engine.context import Context, StoppedError
from orchestra._protocol.channel import PROTOCOL
from orchestra._protocol.sessions import PluginRef
from orchestra._providers.discovery import package_folder
from orchestra.plugin import Finding

T = TypeVar("T")

_PACKAGE = Path(__file__).parent.parent
_LONGEST_EVENT_BYTES = 2**28
_LONGEST_LOG_LINE_BYTES = 8192
_LAST_LINES = 8
_START_TIMEOUT_S = 60.0
_WAIT_S = 1.0
_SHUTDOWN_S = 0.25
_TICK_MARGIN_S = 0.6  # A healthy worker is silent between ticks, however short the limit on a request.
_PIPE_ERRORS = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)
_ERRORS = {error.verdict: error for error in (FindingsError, RefusedError, CrashedError)}
_WINDOWS_FAULTS = {
    0xC0000005: "an access violation",
    0xC0000094: "an integer division by zero",
    0xC0000095: "an integer overflow",
    0xC00000FD: "a stack overflow",
    0xC0000409: "an abort",
}


class Child:
    """Starts on its first call, and again on the first call after it has died."""

    def __init__(
        self, context: Context, role: str, python: str | None = None, plugins: Iterable[PluginRef] = ()
    ) -> None:
        self.role = role
        self.pid = 0
        self._context = context
        self._python = python
        self._plugins = tuple(plugins)
        self._process: Process | None = None
        self._phase = ("starting", "")
        self._phases_logged: set[tuple[str, str]] = set()
        self._last_lines: deque[str] = deque(maxlen=_LAST_LINES)

    @property
    def alive(self) -> bool:
        return self._process is not None

    async def call(
        self,
        kind: type[T],
        command: str,
        *,
        on_event: Callable[[dict[str, Any]], object] | None = None,
        timeout_s: float | None = None,
        **arguments: Any,
    ) -> T:
        """Send a command and wait for its answer. Each phase that the child announces has a deadline."""
        if self._context.stopping:
            raise StoppedError
        await self.start()
        await self._send(command, arguments)
        run, limit = self._context.run, "load"
        while True:
            allowed_s = timeout_s or (run.load_timeout if limit == "load" else run.request_timeout)
            event = await self._receive(allowed_s, "" if timeout_s else f"run.{limit}_timeout")
            if event["event"] == "done":
                return decode(kind, event["value"])
            if event["event"] == "error":
                raise _ERRORS[event["verdict"]](*decode(tuple[Finding, ...], event["findings"]))
            if event["event"] == "phase":
                limit = event["limit"]
                self._enter_phase(event["name"], event["session"])
            elif event["event"] == "hello":
                self.pid = event["pid"]  # On Windows, a virtual environment's python.exe is only a launcher.
            elif on_event:
                on_event(event)

    async def do(self, command: str, **arguments: Any) -> None:
        await self.call(object, command, **arguments)

    async def stop_window(self, *, abort: bool) -> None:
        await self._send("stop", {"abort": abort})

    async def start(self) -> None:
        if self._process is not None:
            return
        packages = {"orchestra": str(_PACKAGE.parent)}
        if self._python:
            packages["pluggy"] = package_folder("pluggy")
            packages |= {name: at for plugin in self._plugins for name, at in plugin.packages.items()}
        module = "orchestra._worker.main" if self.role == "worker" else "orchestra._preparer.main"
        environment = os.environ | {"PYTHONIOENCODING": "utf-8:backslashreplace", "PYTHONUNBUFFERED": "1"}
        environment.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle pool spins beside the lanes.
        if not self._context.run.telemetry:
            environment |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        # Linux ties a child to the thread that started it, and trio starts it from one that soon ends.
        tied = sys.platform == "linux" and anyio.get_cancelled_exc_class() is asyncio.CancelledError
        arguments = [str(_PACKAGE / "_boot.py"), module, json.dumps(packages), *["tied"] * tied]
        try:
            # In a group of its own, so that Ctrl-C reaches only the core, which winds things down.
            self._process = process = await anyio.open_process(
                [self._python or sys.executable, *arguments],
                env=environment,
                start_new_session=sys.platform != "win32",
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            raise refusal("no_python", f"cannot run {self._python}: {error.strerror}", key="python") from None
        assert process.stdout is not None
        self.pid, self._phase = 0, ("starting", "")
        self._events = BufferedByteReceiveStream(process.stdout)
        self._log_closed = anyio.Event()
        self._last_lines.clear()
        self._phases_logged.clear()
        self._context.children.add(self)
        self._context.tasks.start_soon(self._copy_log, process, self._log_closed)

    async def kill(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        self._context.children.discard(self)
        with contextlib.suppress(OSError, psutil.Error):
            if sys.platform == "win32":
                for descendant in psutil.Process(process.pid).children(recursive=True):
                    descendant.kill()
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
        # A process stuck in a driver may not die at once, and must not hold us up.
        with anyio.move_on_after(0.5, shield=True):
            await self._log_closed.wait()
            await process.aclose()

    def hang(self, allowed_s: float, key: str, session: str = "") -> CrashedError:
        what = f"made no progress for {format_duration(allowed_s)} {self._doing(session)}, and was killed"
        advice = f"If it needs longer, raise {key}." if key else ""
        return CrashedError(
            Finding(code="hang", message=f"the {self.role} {what}", hint=self._with_log(advice))
        )

    def _enter_phase(self, name: str, session: str) -> None:
        if (name, session) != self._phase:
            self._phase = (name, session)
            if self._phase not in self._phases_logged:  # A soak would fill the log within a day.
                self._phases_logged.add(self._phase)
                self._context.log.logger.info(name, process=self.role, session=session)
            self._context.observer.phase(f"{session}: {name}" if session else name)

    async def _send(self, command: str, arguments: dict[str, Any]) -> None:
        line = json.dumps({"protocol": PROTOCOL, "command": command, "with": encode(arguments)}, default=str)
        if self._process is not None and self._process.stdin is not None:
            with contextlib.suppress(*_PIPE_ERRORS):  # Its death shows when we next read.
                await self._process.stdin.send(f"{line}\n".encode())

    async def _receive(self, allowed_s: float, key: str) -> dict[str, Any]:
        if not self.pid:
            allowed_s, key = _START_TIMEOUT_S, ""
        # Time is counted in short waits, so that a suspend of the whole machine costs only one of them.
        remaining_s = allowed_s + _TICK_MARGIN_S
        while remaining_s > 0:
            with anyio.move_on_after(min(remaining_s, _WAIT_S)):
                if (event := await self._next_event()) is not None:
                    return event
                break
            remaining_s -= _WAIT_S
        if remaining_s > 0:
            raise await self._death()
        await self.kill()
        raise self.hang(allowed_s, key)

    async def _next_event(self) -> dict[str, Any] | None:
        with contextlib.suppress(anyio.IncompleteRead, anyio.DelimiterNotFound, *_PIPE_ERRORS):
            while True:
                line = await self._events.receive_until(b"\n", _LONGEST_EVENT_BYTES)
                if line.startswith(b'{"protocol": %d,' % PROTOCOL):
                    with contextlib.suppress(ValueError):
                        return dict(json.loads(line))
                self._logged(line)
        return None

    async def _death(self) -> FindingsError:
        assert self._process is not None
        process = self._process
        with anyio.move_on_after(2, shield=True):
            await process.wait()
        await self.kill()
        if self._python and not self.pid:
            message = f"{self._python} could not start a worker; is it Python 3.10 or later, with numpy?"
            return refusal("bad_python", message, key="python", hint=self._with_log(""))
        status = process.returncode
        if status == -signal.SIGTERM:  # A shutdown sends it to every process, and ours may come later.
            await anyio.sleep(_SHUTDOWN_S)
            if self._context.stopping:
                return StoppedError()
        advice = (
            "Nothing in Orchestra sent it; the system may have run out of memory." if status == -9 else ""
        )
        message = f"the {self.role} {_ending(status)} {self._doing()}"
        return CrashedError(Finding(code="crash", message=message, hint=self._with_log(advice)))

    def _doing(self, session: str = "") -> str:
        session = session or self._phase[1]
        return f"while {self._phase[0]}" + (f" (session {session})" if session else "")

    def _with_log(self, advice: str) -> str:
        lines = ["Its last log lines:", *(f"  {line[:240]}" for line in self._last_lines)]
        return "\n".join(filter(None, [advice, *(lines if self._last_lines else [])]))

    def _logged(self, line: bytes) -> None:
        # On Windows the runtime writes its log in UTF-16.
        text = line.replace(b"\0", b"").decode(errors="replace")
        if (text := self._context.log.captured(self.role, text)) and not text.startswith(
            "Extension modules:"
        ):
            self._last_lines.append(text)

    async def _copy_log(self, process: Process, closed: anyio.Event) -> None:
        assert process.stderr is not None
        rest = b""
        with contextlib.suppress(*_PIPE_ERRORS):
            async for chunk in process.stderr:
                *lines, rest = (rest + chunk).split(b"\n")
                rest = rest[:_LONGEST_LOG_LINE_BYTES]
                for line in lines:
                    self._logged(line[:_LONGEST_LOG_LINE_BYTES])
        self._logged(rest)
        closed.set()


def _ending(status: int | None) -> str:
    if status is None:
        return "closed its pipe"
    if status in _WINDOWS_FAULTS:
        return f"died of {_WINDOWS_FAULTS[status]} ({status:#x})"
    with contextlib.suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"
