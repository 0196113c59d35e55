"""A disposable child process: commands, deadlines, and what to say when it dies."""

from __future__ import annotations

import asyncio
import contextlib
import errno
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import anyio
from anyio.abc import Process, TaskGroup

from orchestra._base.codec import decode
from orchestra._base.findings import CrashedError, FindingsError, RefusedError, StoppedError, refusal
from orchestra._base.units import format_duration
from orchestra._config.schema import RunConfig
from orchestra._link.adopted import AdoptedProcess
from orchestra._link.launch import ChildRole, launch, take_early
from orchestra._link.lines import LineReader
from orchestra._link.log_lines import decode_log_line, split_log
from orchestra._protocol.command import Command, Streaming, payload_type
from orchestra._protocol.messages import (
    Done,
    Failed,
    Hello,
    Item,
    Message,
    Phase,
    Stop,
    read_message,
    to_line,
)
from orchestra._protocol.sessions import PluginRef
from orchestra._protocol.worker import Close
from orchestra._providers.discovery import package_folder
from orchestra._store.log import RunLog
from orchestra._system import system
from orchestra._system.interface import Tie
from orchestra.plugin import Finding

T = TypeVar("T")

NO_PROCESS = "no_process"
"""The code for a child that the system would not start, which is no plugin's fault."""

_LONGEST_LOG_LINE_BYTES = 8192
_LAST_LINES = 8
_STACK_LINES = 4  # The signal, and the innermost frames. More would bury what the provider printed.
_STACK_STARTS = ("Fatal Python error", "Windows fatal exception")
_START_TIMEOUT_S = 60.0
_CLOSE_TIMEOUT_S = 10.0
_WAIT_S = 1.0
_SHUTDOWN_S = 0.25
_TICK_MARGIN_S = 0.6  # A healthy worker is silent between ticks, however short the limit on a request.
_PIPE_ERRORS = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN)
_ERRORS = {error.verdict: error for error in (FindingsError, RefusedError, CrashedError)}


@dataclass(kw_only=True)
class Family:
    """What the children of one run share."""

    tasks: TaskGroup
    log: RunLog
    on_phase: Callable[[str], None]
    stopping: Callable[[], bool]
    living: set[Child] = field(default_factory=set)


class Child:
    """Starts on its first call, and again on the first call after it has died."""

    def __init__(
        self,
        family: Family,
        role: ChildRole,
        settings: RunConfig,
        python: str | None = None,
        plugins: Iterable[PluginRef] = (),
    ) -> None:
        self.role = role
        self.pid = 0
        self.intercept: Callable[[str], bool] | None = None
        """It is shown each printed line, and says whether to keep that out of the log."""
        self._family = family
        self._settings = settings
        self._python = python
        self._plugins = tuple(plugins)
        self._process: Process | None = None
        self._turn = anyio.Lock()
        self._unanswered = 0
        self._pause_s = 0.0
        self._phase = ("starting", "")
        self._phases_logged: set[tuple[str, str]] = set()
        self._last_lines: deque[str] = deque(maxlen=_LAST_LINES)
        self._stack: list[str] = []

    @property
    def alive(self) -> bool:
        return self._process is not None

    async def call(self, command: Command[T], *, timeout_s: float | None = None) -> T:
        """Send a command and wait for its answer. Each phase that the child announces has a deadline."""
        kind: type[T] = payload_type(command)
        return decode(kind, await self._exchange(command, lambda _: None, timeout_s))

    async def stream(
        self, command: Streaming[T], on_item: Callable[[T], object], *, pause_s: float = 0.0
    ) -> None:
        """Hand on each item. `pause_s` lets them gather in the pipe, which costs less than waking often."""
        kind: type[T] = payload_type(command)
        await self._exchange(command, lambda value: on_item(decode(kind, value)), None, pause_s)

    def forget_log(self) -> None:
        """Keep what was printed so far out of the account of a later crash."""
        self._last_lines.clear()
        self._stack.clear()

    async def stop_window(self, *, abort: bool) -> None:
        await self._send(Stop(abort))

    async def dismiss(self) -> None:
        """Let a worker's plugins release what they hold, and kill it. A failure to close is not reported."""
        if self.alive:
            with contextlib.suppress(FindingsError):
                await self.call(Close(), timeout_s=_CLOSE_TIMEOUT_S)
        await self.kill()

    async def _exchange(
        self,
        command: Command[Any],
        on_item: Callable[[Any], object],
        timeout_s: float | None,
        pause_s: float = 0.0,
    ) -> Any:
        async with self._turn:
            if self._family.stopping():
                raise StoppedError
            await self.start()
            self._unanswered += 1
            self._pause_s = pause_s
            await self._send(command)
            limits_s = {"load": self._settings.load_timeout, "request": self._settings.request_timeout}
            limit = "load"
            while True:
                key = "" if timeout_s else f"run.{limit}_timeout"
                match message := await self._receive(timeout_s or limits_s[limit], key):
                    case Hello():  # On Windows, the process that we started may be only a launcher.
                        self.pid = message.pid
                    case Phase():
                        limit = message.limit
                        self._enter_phase(message.name, message.session)
                    case Item() if self._unanswered == 1:
                        on_item(message.value)
                    case Done() | Failed() if self._unanswered > 1:  # It is for a call that was cancelled.
                        self._unanswered -= 1
                    case Done():
                        self._unanswered = 0
                        return message.value
                    case Failed():
                        self._unanswered = 0
                        raise _ERRORS[message.verdict](*message.findings)

    async def start(self) -> None:
        if self._process is not None:
            return
        lent = {}
        if self._python:
            lent["pluggy"] = package_folder("pluggy")
            lent |= {name: at for plugin in self._plugins for name, at in plugin.packages.items()}
        try:
            process, self._tie = await _open_process(self.role, self._python, lent, self._settings.telemetry)
        except OSError as error:
            if error.errno in _EXHAUSTED or not self._python:
                message = f"cannot start the {self.role}: {error.strerror}"
                hint = "Raise the system's limit (see ulimit -a), or close other programs."
                raise CrashedError(Finding(code=NO_PROCESS, message=message, hint=hint)) from None
            raise refusal("no_python", f"cannot run {self._python}: {error.strerror}", key="python") from None
        assert process.stdout is not None
        self._process = process
        self.pid, self._unanswered, self._phase = 0, 0, ("starting", "")
        self._events = LineReader(process.stdout)
        self._log_closed = anyio.Event()
        self.forget_log()
        self._phases_logged.clear()
        self._family.living.add(self)
        self._family.tasks.start_soon(self._copy_log, process, self._log_closed)

    async def kill(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        self._family.living.discard(self)
        self._tie.kill()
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
                self._family.log.write("info", name, process=self.role, session=session)
            self._family.on_phase(f"{session}: {name}" if session else name)

    async def _send(self, command: Command[Any] | Stop) -> None:
        if self._process is not None and self._process.stdin is not None:
            with contextlib.suppress(*_PIPE_ERRORS):  # Its death shows when we next read.
                await self._process.stdin.send(to_line(command))

    async def _receive(self, allowed_s: float, key: str) -> Message:
        if message := self._waiting_message():
            return message
        if not self.pid:
            allowed_s, key = _START_TIMEOUT_S, ""
        # Time is counted in short waits, so that a suspend of the whole machine costs only one of them.
        remaining_s = allowed_s + _TICK_MARGIN_S
        while remaining_s > 0:
            with anyio.move_on_after(min(remaining_s, _WAIT_S)):
                if (message := await self._next_message()) is not None:
                    return message
                break
            remaining_s -= _WAIT_S
        if remaining_s > 0:
            raise await self._death()
        await self.kill()
        raise self.hang(allowed_s, key)

    async def _next_message(self) -> Message | None:
        with contextlib.suppress(anyio.EndOfStream, *_PIPE_ERRORS):
            while (message := self._waiting_message()) is None:
                await self._events.read(self._pause_s)
            return message
        return None

    def _waiting_message(self) -> Message | None:
        while self._events.lines:
            if message := read_message(line := self._events.lines.popleft()):
                return message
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
        if status in system.shutdown_statuses:  # Every process is told, and our turn may come later.
            await anyio.sleep(_SHUTDOWN_S)
            if self._family.stopping():
                return StoppedError()
        advice = (
            "Nothing in Orchestra sent it; the system may have run out of memory." if status == -9 else ""
        )
        ending = "closed its pipe" if status is None else system.ending(status)
        message = f"the {self.role} {ending} {self._doing()}"
        return CrashedError(Finding(code="crash", message=message, hint=self._with_log(advice)))

    def _doing(self, session: str = "") -> str:
        session = session or self._phase[1]
        return f"while {self._phase[0]}" + (f" (session {session})" if session else "")

    def _with_log(self, advice: str) -> str:
        said = [f"  {line[:600]}" for line in (*self._last_lines, *self._stack[:_STACK_LINES])]
        return "\n".join(filter(None, [advice, "Its last log lines:" if said else "", *said]))

    def _logged(self, line: bytes) -> None:
        printed = decode_log_line(line)
        if not printed or (self.intercept and self.intercept(printed)):
            return
        text = self._family.log.captured(self.role, printed)
        if not text or text.startswith("Extension modules:"):
            return
        if text.startswith(_STACK_STARTS):
            self._stack = [text]
        elif self._stack and text.startswith(('File "', "Stack (", "Current thread", "<no Python frame>")):
            self._stack.append(text)
        else:
            self._last_lines.append(text)

    async def _copy_log(self, process: Process, closed: anyio.Event) -> None:
        assert process.stderr is not None
        rest = b""
        with contextlib.suppress(*_PIPE_ERRORS):
            async for chunk in process.stderr:
                lines, rest = split_log(rest + chunk)
                rest = rest[:_LONGEST_LOG_LINE_BYTES]
                for line in lines:
                    self._logged(line[:_LONGEST_LOG_LINE_BYTES])
        self._logged(rest)
        closed.set()


async def _open_process(
    role: ChildRole, python: str | None, lent: dict[str, str], telemetry: bool
) -> tuple[Process, Tie]:
    # trio starts a child from a thread that soon ends.
    tie = system.new_tie(lasting_thread=anyio.get_cancelled_exc_class() is asyncio.CancelledError)
    try:
        wanted = launch(role, python, lent, telemetry=telemetry, tie=tie.token)
        process: Process
        if early := take_early(role, wanted):
            process = AdoptedProcess(early)
        else:
            process = await anyio.open_process(
                wanted.arguments, env=wanted.environment, **system.child_options
            )
        tie.hold(process.pid)
    except BaseException:
        tie.kill()
        raise
    return process, tie
