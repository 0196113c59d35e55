"""One run, from start to end. It alone owns the folder, the children and the verdict."""

from __future__ import annotations

import contextlib
import copy
import math
import time
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import TypeVar

import anyio

from orchestra._base.catalogue import verdict_of, with_effects
from orchestra._base.codec import decode, encode
from orchestra._base.findings import FindingsError, Verdict, as_failure
from orchestra._base.patches import difference
from orchestra._base.secrets import Secrets
from orchestra._base.verdicts import worst
from orchestra._config.loading import Config
from orchestra._config.schema import RunConfig
from orchestra._config.writing import to_toml
from orchestra._engine.freezes import Freezes
from orchestra._engine.model_files import ModelFiles
from orchestra._engine.monitor import host_facts
from orchestra._engine.observer import Observer
from orchestra._engine.settings import storable
from orchestra._engine.signals import Interrupt
from orchestra._link.child import Child, Family
from orchestra._protocol import events, pulse
from orchestra._protocol.sessions import Described, PluginRef
from orchestra._result.run import CaseResult, Result
from orchestra._result.soak import RESUME_HINT
from orchestra._store.destinations import Receipts, check_new_folder
from orchestra._store.folder import RunFolder
from orchestra._store.log import RunLog
from orchestra._store.scratch import scratch_folder
from orchestra._store.state import RunState
from orchestra.plugin import Finding

T = TypeVar("T")

_POLL_S = 0.1
_GRACE_S = 0.6  # For lanes to hand in their last samples; a stuck one is not waited for.
_SAVE_GAP_S = 30.0
_KEYS = {"SIGINT": "Ctrl-C", "SIGBREAK": "Ctrl-Break"}


@dataclass(frozen=True)
class _Destination:
    out: Path | None
    name: str
    configs: Mapping[str, Config]


class Run:
    """Everything that a result says gets there through `record`, so the journal can rebuild it."""

    scratch: Path
    family: Family
    preparer: Child

    def __init__(
        self,
        start: Result,
        settings: RunConfig,
        observer: Observer | None = None,
        interrupt: Interrupt | None = None,
        *,
        strict: bool = False,
        assume_present: bool = False,
    ) -> None:
        self.settings = settings
        self.observer = observer or Observer()
        self.interrupt = interrupt or Interrupt()
        self.strict = strict
        self.assume_present = assume_present
        self.tries_guesses = True
        self.secrets = Secrets()
        self.folder = RunFolder(self.secrets)
        self.receipts = Receipts()
        self.log = RunLog(self.folder, self.secrets)
        self.freezes = Freezes()
        self.model_files = ModelFiles()
        self.described: dict[str, Described] = {}
        self.state = RunState(start)
        self._destination: _Destination | None = None
        self._saved_at = math.inf
        begun = replace(start, findings=[], started=_now(), host=host_facts())
        begun._note(start.findings)
        self.record(events.Started(begun))

    @property
    def pulse(self) -> Path:
        return self.scratch / "pulse"

    @property
    def stopping(self) -> bool:
        return bool(self.interrupt.signal or self.folder.failure)

    async def conduct(self, body: Callable[[Run], Awaitable[object]], *, show_phases: bool = True) -> Result:
        """Run `body`. However it ends, the children are gone and the result is stored."""
        watcher = self.observer if show_phases else Observer()
        with scratch_folder() as self.scratch:
            async with anyio.create_task_group() as tasks:
                self.family = Family(
                    tasks=tasks, log=self.log, on_phase=watcher.phase, stopping=lambda: self.stopping
                )
                try:
                    self.preparer = self.new_preparer()
                    with anyio.CancelScope() as work:
                        tasks.start_soon(self._watch, work)
                        await body(self)
                except Exception as error:
                    self._stopped_by(error)
                except anyio.get_cancelled_exc_class():
                    self.interrupt.signal = "cancellation"
                    raise
                finally:
                    for child in list(self.family.living):
                        await child.kill()
                    tasks.cancel_scope.cancel()
                    result = self._finish()
        return self.masked(result)

    def new_preparer(self) -> Child:
        return Child(self.family, "preparer", self.settings)

    def new_worker(
        self, python: str | None = None, plugins: Iterable[PluginRef] = (), settings: RunConfig | None = None
    ) -> Child:
        return Child(self.family, "worker", settings or self.settings, python, plugins)

    def record(self, event: events.Event, *, durable: bool = False) -> None:
        """Append an event to the journal, and apply it. A `durable` one survives a power cut."""
        self.folder.add_event(event)
        self.state.apply(event)
        if durable:
            self.folder.sync()
        finished_part = isinstance(event, events.CaseFinished | events.RoundFinished)
        if finished_part and time.monotonic() - self._saved_at > _SAVE_GAP_S:
            self._save()

    def note(
        self, findings: Iterable[Finding], verdict: Verdict = "pass", *, case: str | None = None
    ) -> None:
        """Record findings, with their effects. `verdict` is that of the error that they came in."""
        found = with_effects(findings, verdict)
        verdict = worst([verdict, verdict_of(found)])
        if found or verdict != "pass":
            self.record(events.Noted(case=case, findings=found, verdict=verdict))

    @contextlib.contextmanager
    def editing(self, part: T, case: str, session: str | None = None) -> Iterator[T]:
        """Give a draft of `part`, a case's or a session's result, and record what is changed in it."""
        # An edit replaces a session's shapes whole. Copying hundreds for each answer would take minutes.
        shapes = getattr(part, "by_shape", None)
        before, draft = (copy.deepcopy(part, {id(shapes): shapes}) for _ in range(2))
        yield draft
        if changes := difference(before, draft):
            self.record(events.Changed(case=case, session=session, changes=changes))

    def judged(self, case: str) -> CaseResult:
        return self.state.cases[case].judged()

    def announce(self, finding: Finding) -> None:
        """Show a finding at once, ahead of the report."""
        self.observer.notice(self.masked(finding))

    def masked(self, value: T) -> T:
        """Give a dataclass with no secret in it."""
        return decode(type(value), self.secrets.mask(encode(value))) if self.secrets else value

    def store_in(self, out: Path | None, name: str, configs: Mapping[str, Config]) -> None:
        """Say where the run and its configs go. Nothing is made before `open_folder`."""
        if out:
            check_new_folder(out)
        self._destination = _Destination(out, name, configs)

    def open_folder(self) -> None:
        """Make the run folder, once nothing is left that would refuse the run."""
        if self.folder.path or not (destination := self._destination):
            return
        self.folder.create(destination.out, destination.name)
        for name, config in destination.configs.items():
            self.folder.write(name, self.config_text(config))
        self._save()

    def resume(self, folder: Path, earlier: Result) -> None:
        """Take over a stored run's folder, and carry on with its last case in place of this run's."""
        self.folder.reopen(folder)
        start = replace(self.state.result, started=earlier.started, cases=earlier.cases)
        self.record(events.Started(start))
        self.checkpoint()

    def config_text(self, config: Config) -> str:
        return to_toml(storable(config, self.described))

    def checkpoint(self) -> None:
        """Spare a reader the replay of a long journal."""
        self.folder.save_checkpoint(self.state.snapshot())
        self._save()

    def _save(self) -> Result:
        result = self.state.view()
        result.folder = str(self.folder.path) if self.folder.path else None
        self.folder.save(result)
        self._saved_at = time.monotonic()
        return result

    async def _watch(self, work: anyio.CancelScope) -> None:
        while not self.stopping:
            pulse.write(self.pulse, self.freezes.awake_s())
            self.observer.tick()
            await anyio.sleep(_POLL_S)
        work.deadline = anyio.current_time() + _GRACE_S
        for child in list(self.family.living):
            await child.stop_window(abort=True)

    def _stopped_by(self, error: Exception) -> None:
        failure = as_failure(error, "Orchestra")
        unexpected = failure is not error and failure.verdict == "crashed"
        if unexpected and not (self._destination or self.folder.path):
            raise error  # With no log to hold its traceback, it is the caller's to show.
        self.note(failure.findings, failure.verdict)
        if unexpected:
            self.log.write("error", "".join(traceback.format_exception(error)))
            with contextlib.suppress(FindingsError):
                self.open_folder()

    def _finish(self) -> Result:
        folder, resumable = self.folder, self.state.resumable
        if cause := self.interrupt.signal:
            self.note([_stop_notice(cause, RESUME_HINT if resumable and folder.path else "")])
        self.receipts.save()
        self.log.close()
        self.record(events.Finished(at=_now()))
        for _ in range(2):  # The save itself may be what fails.
            if folder.failure:
                self.note([folder.failure])
            result = self._save()
            if not folder.failure:
                break
        if warnings := folder.warnings():
            self.note(warnings)
            result = self._save()
        folder.close(keep_checkpoint=resumable or folder.failure is not None)
        return result


def _stop_notice(cause: str, hint: str) -> Finding:
    code = "terminated" if cause in ("SIGTERM", "SIGHUP") else "interrupted"
    message = f"stopped by {_KEYS.get(cause, cause)}; the figures cover the time until then"
    return Finding(code=code, severity="warning", message=message, hint=hint)


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")
