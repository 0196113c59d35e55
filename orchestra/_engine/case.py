"""One case, from start to end: its sessions, their fresh workers, and what is recorded of them."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any

from orchestra._base.catalogue import with_effects
from orchestra._base.findings import CrashedError, FindingsError, Verdict, under
from orchestra._base.units import format_size
from orchestra._config.loading import Config
from orchestra._engine import chooser, monitor
from orchestra._engine.checker import Checker
from orchestra._engine.footprint import Footprint
from orchestra._engine.gauges import Gauges
from orchestra._engine.parts import add_parts, part_result
from orchestra._engine.run import Run
from orchestra._engine.session import Session, blamed
from orchestra._engine.tasks import together
from orchestra._link.child import Child
from orchestra._protocol import events
from orchestra._protocol.sessions import PluginRef
from orchestra._protocol.windows import Tick
from orchestra._protocol.worker import Close
from orchestra._result.run import CaseResult, Result
from orchestra._result.session import PacingResult, SessionResult
from orchestra._stats.ledger import Ledger
from orchestra._stats.tally import count_errors
from orchestra._store.compile_cache import Entry
from orchestra.plugin import Finding


class Case:
    """Use it with `async with`. Whatever stops it becomes its verdict, and its workers end with it."""

    def __init__(
        self,
        run: Run,
        config: Config,
        case_id: str = "",
        *,
        matrix_values: Mapping[str, Any] | None = None,
        alone: bool = False,
        judged: bool = True,
    ) -> None:
        self.run = run
        self.config = config
        self.settings = config.run
        self.id = case_id
        self.sessions: list[Session] = []
        self.checkers: dict[str, Checker] = {}
        self.compiled: dict[str, Entry] = {}
        self.gauges = Gauges(run, case_id)
        self.footprints: dict[Child, Footprint] = {}
        self._started = events.CaseStarted(
            case=case_id, settings=dict(matrix_values or {}), alone=alone, judged=judged
        )
        self._every_worker: list[Child] = []
        self._folders: list[Path] = []

    async def __aenter__(self) -> Case:
        self.run.record(self._started)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        try:
            if isinstance(error, FindingsError):
                self.stop(error)
                await self._wind_down(error)
            elif error:
                self.run.record(events.CaseStopped(case=self.id, verdict="interrupted"))
        finally:
            for worker in self._every_worker:
                await worker.kill()
            for folder in self._folders:  # A matrix must not fill the disk with inputs.
                shutil.rmtree(folder, ignore_errors=True)
            self.note_on_case(self.run.log.take_findings())
            self.run.record(events.CaseFinished(case=self.id))
        return isinstance(error, FindingsError)

    def stop(self, error: FindingsError) -> None:
        findings = with_effects(error.findings, error.verdict)
        self.run.record(events.CaseStopped(case=self.id, findings=findings, verdict=error.verdict))

    async def _wind_down(self, error: FindingsError) -> None:
        if isinstance(error, CrashedError):
            self.run.open_folder()  # A crash is worth keeping, however early it came.
        else:
            await self.gauges.close()
            for worker in self.workers:
                await worker.dismiss()

    @property
    def result(self) -> CaseResult:
        """The facts so far, to be read only. Figures are in `ledger`, and judgements in `Run.judged`."""
        return self.run.state.cases[self.id].result

    @property
    def ledger(self) -> Ledger:
        return self.run.state.cases[self.id].ledger

    @property
    def models(self) -> list[Session]:
        """Give the sessions with their parts."""
        return [each for session in self.sessions for each in session.models]

    @property
    def by_worker(self) -> dict[Child, list[Session]]:
        groups: dict[Child, list[Session]] = {}
        for session in self.sessions:
            groups.setdefault(session.worker, []).append(session)
        return groups

    @property
    def workers(self) -> list[Child]:
        return list(self.by_worker)

    def new_worker(self, python: str | None, plugins: Iterable[PluginRef]) -> Child:
        self._every_worker.append(self.run.new_worker(python, plugins, self.settings))
        return self._every_worker[-1]

    def spare_worker(self, session: Session) -> Child:
        """Give a session another worker, for a job that must not reach its figures."""
        return self.new_worker(session.config.python, [session.job.plugin])

    def new_folder(self) -> Path:
        """Make a temporary folder that ends with the case."""
        self._folders.append(Path(tempfile.mkdtemp(dir=self.run.scratch)))
        return self._folders[-1]

    async def choose(self, *, timed: bool, must_verify: bool = True, cross_compile: bool = False) -> None:
        """Plan the sessions and open their workers. Only a `timed` case has thresholds and a rate.

        Without `must_verify`, an undecided check of outputs leaves the verdict alone.
        """
        self.sessions = await chooser.choose(
            self.run, self.config, self.new_worker, cross_compile=cross_compile
        )
        for session in self.sessions:
            add_parts(session)
            config, result = session.config, session.result
            result.verify.required = must_verify and config.verify is not False
            if timed:
                result.require = list(config.require)
            if timed and config.rate is not None:
                rate = None if config.rate == "search" else config.rate
                result.pacing = PacingResult(rate_per_s=rate, arrivals=config.arrivals or "poisson")
        self.run.record(
            events.SessionsChosen(case=self.id, sessions={s.name: s.result for s in self.sessions})
        )
        for session in self.sessions:
            self.note(session, session.findings)

    def resume(self, folder: Path, earlier: Result) -> None:
        """Carry on with the last case of a stored run, whose sessions are these."""
        self.run.resume(folder, earlier)
        for session in self.sessions:
            session.result = self.result.sessions[session.name]

    def editing(self, session: Session) -> contextlib.AbstractContextManager[SessionResult]:
        """Give a draft of the session's result, and record what is changed in it."""
        if session.owner:
            return self._editing_part(session, session.owner)
        return self.run.editing(session.result, self.id, session.name)

    @contextlib.contextmanager
    def _editing_part(self, part: Session, owner: Session) -> Iterator[SessionResult]:
        yield part.result
        with self.editing(owner) as result:
            result.parts[part.part] = part_result(part.result)

    def editing_case(self) -> contextlib.AbstractContextManager[CaseResult]:
        return self.run.editing(self.result, self.id)

    def note(self, session: Session, findings: Iterable[Finding], verdict: Verdict = "pass") -> None:
        """Record findings whose keys are relative to the session."""
        found = under(session.key, findings)
        self.note_on_case(found, verdict)
        for finding in found:
            if finding.code == "stand_in":
                self.run.announce(finding)

    def note_on_case(self, findings: Iterable[Finding], verdict: Verdict = "pass") -> None:
        self.run.note(findings, verdict, case=self.id)

    def note_failures(self, session: str, when: str, counts: Mapping[str, int]) -> None:
        if counts:
            with self.run.editing(self.result.sessions[session], self.id, session) as result:
                count_errors(result.failures.setdefault(when, {}), counts)

    async def check_models(self) -> None:
        """Stop if a model's files have changed, before the provider can be blamed for it."""
        for session in self.sessions:
            with blamed(session):
                await self.run.model_files.check(session.planned)

    async def check(self, when: str, *, fresh: bool = True) -> None:
        await self.check_models()
        for name, checker in self.checkers.items():
            failures = await checker.check(when, fresh=fresh)
            self.note_failures(name, "while outputs were being checked", failures)

    def add_tick(self, tick: Tick) -> None:
        self.run.record(events.Ticked(case=self.id, tick=tick, peak_rss_bytes=self.peak_rss_bytes()))
        self.guard_memory()

    def peak_rss_bytes(self) -> int:
        """Give the most that an application would have held so far, in the workers' present lives."""
        return sum(footprint.peak_bytes for footprint in self.footprints.values())

    def is_fresh(self, worker: Child) -> bool:
        """Say whether the worker's process has yet to be given buffers."""
        return worker not in self.footprints or self.footprints[worker].pid != worker.pid

    def guard_memory(self) -> None:
        held = monitor.rss_bytes(self.workers)
        limit = self.result.soak.memory_limit_bytes if self.result.soak else None
        if (limit and held > limit) or monitor.about_to_exhaust_memory(held):
            message = f"the worker was stopped before it ran out of memory, holding {format_size(held)}"
            raise CrashedError(Finding(code="out_of_memory", message=message))

    async def close(self) -> None:
        """Close the sessions and providers, and wait for it, since a crash in teardown is a crash."""
        await self.check_models()
        await self.gauges.close()
        await together(partial(worker.call, Close()) for worker in self.workers)
        for worker in self.workers:
            await worker.kill()
