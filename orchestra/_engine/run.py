"""The frame around every command that starts children: interrupts, clean-up and the stored result."""

from __future__ import annotations

import contextlib
import signal
import tempfile
import threading
from collections.abc import Awaitable, Callable, Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import TypeVar

import anyio

from orchestra._base.codec import decode
from orchestra._base.findings import FindingsError
from orchestra._base.secrets import Secrets
from orchestra._config.schema import RunConfig
from orchestra._engine.context import Context, Interrupt, Observer
from orchestra._engine.monitor import host_facts
from orchestra._result.run import Result
from orchestra._result.soak import RESUME_HINT
from orchestra._result.verdicts import worst
from orchestra._store.folder import RunFolder
from orchestra._store.log import RunLog
from orchestra.plugin import Finding

T = TypeVar("T")

_POLL_S = 0.1
_GRACE_S = 0.6  # For lanes to hand in their last samples; a stuck one is not waited for.


async def supervise(
    result: Result,
    run: RunConfig,
    body: Callable[[Context], Awaitable[object]],
    observer: Observer | None = None,
    interrupt: Interrupt | None = None,
) -> Result:
    """Run `body`, which fills in `result`. However it ends, the children are gone and the result is saved."""
    secrets = Secrets()
    folder = RunFolder(secrets)
    log = RunLog(folder, secrets)
    result.started, result.host = result.started or _now(), host_facts()
    with tempfile.TemporaryDirectory(prefix="orchestra-", ignore_cleanup_errors=True) as scratch:
        async with anyio.create_task_group() as tasks:
            context = Context(
                run=run,
                scratch=Path(scratch),
                tasks=tasks,
                secrets=secrets,
                folder=folder,
                log=log,
                observer=observer or Observer(),
                interrupt=interrupt or Interrupt(),
            )
            try:
                with anyio.CancelScope() as work:
                    tasks.start_soon(_watch, context, work)
                    await body(context)
            except FindingsError as error:
                result._note(error.findings, error.verdict)
            except anyio.get_cancelled_exc_class():
                context.interrupt.signal = "cancellation"
                raise
            finally:
                for child in list(context.children):
                    await child.kill()
                tasks.cancel_scope.cancel()
                _finish(context, result)
    return decode(Result, secrets.mask(result.to_dict()))


async def _watch(context: Context, work: anyio.CancelScope) -> None:
    while not context.stopping:
        context.freezes.total_s()
        await anyio.sleep(_POLL_S)
    work.deadline = anyio.current_time() + _GRACE_S
    for child in list(context.children):
        await child.stop_window(abort=True)


def _finish(context: Context, result: Result) -> None:
    folder, cause = context.folder, context.interrupt.signal
    resumable = any(case.soak and case.soak.unfinished for case in result.cases)
    if cause:
        code = "terminated" if cause in ("SIGTERM", "SIGHUP") else "interrupted"
        message = (
            f"stopped by {'Ctrl-C' if cause == 'SIGINT' else cause}; the figures cover the time until then"
        )
        hint = RESUME_HINT if resumable and folder.path else ""
        result._note([Finding(code=code, severity="warning", message=message, hint=hint)], "interrupted")
    result.verdict = worst([result.verdict, *(case.verdict for case in result.cases)])
    result.finished = _now()
    context.log.close()
    folder.event("finished", verdict=result.verdict)
    for _ in range(2):  # The save itself may be what fails.
        if folder.failure:
            result._note([folder.failure], "fail")
        folder.save(result)
        if not folder.failure:
            break
    folder.close(keep_checkpoint=resumable or folder.failure is not None)


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def run_blocking(start: Callable[[Interrupt], Awaitable[T]]) -> T:
    """Run to the end, turning Ctrl-C and its kin into an orderly stop."""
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
