"""The steps in the life of a case: prepare, load, check, warm up and close."""

from __future__ import annotations

import contextlib
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestra._base.codec import decode, encode
from orchestra._base.findings import CrashedError, FindingsError, disk_full, errors, under
from orchestra._base.units import format_size
from orchestra._engine import monitor, windows
from orchestra._engine.checker import Checker
from orchestra._engine.compiled import use_compiled
from orchestra._engine.context import Context, together
from orchestra._engine.session import Session, dump
from orchestra._judge.placement import placement_findings
from orchestra._link.child import Child
from orchestra._protocol.answers import Feeds
from orchestra._protocol.sessions import Bound, Loaded, Opened
from orchestra._protocol.windows import Pace, Tick
from orchestra._result.run import CaseResult
from orchestra._result.session import PacingResult, ShapeResult
from orchestra._stats.ledger import Ledger
from orchestra._stats.tally import count_errors
from orchestra._store.compile_cache import Entry
from orchestra.plugin import ABSENT, Finding

_LEAST_MAX_WAIT_S = 2.0
_WAIT_REQUESTS = 20


class Case:
    def __init__(
        self,
        context: Context,
        preparer: Child,
        sessions: list[Session],
        result: CaseResult,
        command: str = "verify",
    ) -> None:
        self.context = context
        self.preparer = preparer
        self.sessions = sessions
        self.result = result
        self.checkers: dict[str, Checker] = {}
        self.compiled: dict[str, Entry] = {}
        self._warm_request_s: dict[str, float] = {}
        for session in sessions:
            config = session.config
            session.result.require = list(config.require) if command == "run" else []
            session.result.verify.required = command == "verify" or bool(config.verify)
            if config.rate is not None and command == "run":
                rate = None if config.rate == "search" else config.rate
                session.result.pacing = PacingResult(rate_per_s=rate, arrivals=config.arrivals or "poisson")
            result.sessions[session.name] = session.result
            self.note(session, session.findings)
        self.ledger = Ledger(result)

    def adopt(self, result: CaseResult) -> None:
        """Carry on with a stored result, or one that has just become a soak."""
        self.result, self.ledger = result, Ledger(result)
        for session in self.sessions:
            session.result = result.sessions[session.name]

    @property
    def workers(self) -> list[Child]:
        return list(windows.by_worker(self.sessions))

    def note(self, session: Session, findings: Iterable[Finding], verdict: str = "pass") -> None:
        found = under(session.key, findings)
        self.result._note(found, "fail" if errors(found) else verdict)
        for finding in found:
            if finding.code == "stand_in":
                self.context.observer.notice(decode(Finding, self.context.secrets.mask(encode(finding))))

    async def make_inputs(self) -> None:
        for session in self.sessions:
            try:
                parent = tempfile.mkdtemp(dir=self.context.scratch)
            except OSError as error:
                raise disk_full(error) or error from None
            folder = Path(parent, _folder_name(self.result.id, session.name))
            with blamed(session):
                feeds = await self.preparer.call(
                    Feeds,
                    "feeds",
                    config=dump(session.config),
                    translation=session.job.plan.translation,
                    seed=self.context.run.seed,
                    folder=str(folder),
                )
            session.job = replace(session.job, feeds=feeds)
            if session.config.verify is not False:
                self.checkers[session.name] = Checker(self.context, self.preparer, session, folder)

    async def prepare(self, *, bind: bool = True) -> None:
        """Everything before the timed window but the warm-up. Nothing overlaps, since loading is timed."""
        for checker in self.checkers.values():
            await checker.compute_references()
        for session in self.sessions:
            if session.config.compile:
                with blamed(session):
                    self.compiled[session.name], found = await use_compiled(
                        self.context, self.preparer, session
                    )
                self.note(session, found)
        await self.load(bind=bind)
        for checker in self.checkers.values():
            await checker.record_references({session.name: session for session in self.sessions})
        await self.check("before the timed window")

    async def load(self, *, bind: bool = True) -> None:
        """Without `bind`, the sessions are created and sent no request."""
        for session in self.sessions:
            with blamed(session):
                await self._load(session)
        for session in self.sessions if bind else ():
            with blamed(session):
                await self._bind(session)
        self.sample_memory()

    async def reopen(self) -> None:
        """Start the workers again, after they have been killed."""
        for worker, group in windows.by_worker(self.sessions).items():
            answers = await worker.call(list[Opened], "open", requests=[s.candidate.request for s in group])
            for session, opened in zip(group, answers, strict=True):
                if opened.absence or opened.host.devices != session.opened.host.devices:
                    changed = Finding(code=ABSENT, message="the runtime no longer lists the same devices")
                    raise FindingsError(*under(session.key, [opened.absence or changed]))

    async def check(self, when: str, *, fresh: bool = True) -> None:
        for name, checker in self.checkers.items():
            self.note_failures(
                name, "while outputs were being checked", await checker.check(when, fresh=fresh)
            )

    def note_failures(self, session: str, when: str, counts: Mapping[str, int]) -> None:
        if counts:
            count_errors(self.result.sessions[session].failures.setdefault(when, {}), counts)

    async def warm_up(self) -> None:
        def on_tick(tick: Tick) -> None:
            for name, session in tick.sessions.items():
                self.note_failures(name, "in the warm-up", session.errors)
                for histogram in session.latencies.values():
                    self._warm_request_s[name] = histogram["sum_s"] / max(1, sum(histogram["counts"]))
            self._guard_memory()

        for session in self.sessions:
            session.result.loop_cost_s = await session.worker.call(float, "loop_cost")
            session.result.worker = self.workers.index(session.worker)
            session.result.isolation = self.context.run.isolation
        if window := windows.warmup_window(self.context.run):
            await windows.drive(self.context, self.sessions, window, on_tick)

    def paces(self) -> dict[str, Pace]:
        paces = {}
        for session in self.sessions:
            if (pacing := session.result.pacing) and pacing.rate_per_s:
                request_s = self._warm_request_s.get(session.name) or session.result.first_request_s or 0.0
                pacing.max_wait_s = session.config.max_wait or max(
                    _LEAST_MAX_WAIT_S, _WAIT_REQUESTS * request_s
                )
                paces[session.name] = Pace(
                    rate_per_s=pacing.rate_per_s,
                    arrivals=pacing.arrivals,
                    max_wait_s=pacing.max_wait_s,
                    seed=f"{self.context.run.seed} {session.name}",
                    offset_s=self.ledger.tallies[session.name].elapsed_s,
                )
        return paces

    def add_tick(self, tick: Tick) -> None:
        self.ledger.add_tick(tick)
        self.sample_memory()
        self._guard_memory()

    def _guard_memory(self) -> None:
        held = monitor.rss_bytes(self.workers)
        limit = self.result.soak.memory_limit_bytes if self.result.soak else None
        if (limit and held > limit) or monitor.about_to_exhaust_memory(held):
            message = f"the worker was stopped before it ran out of memory, holding {format_size(held)}"
            raise CrashedError(Finding(code="out_of_memory", message=message))

    def sample_memory(self) -> None:
        peak = sum(monitor.peak_rss_bytes(worker.pid) for worker in self.workers if worker.alive)
        self.result.memory.peak_rss_bytes = max(self.result.memory.peak_rss_bytes, peak)

    async def close(self) -> None:
        """A crash in teardown is a crash, so it is waited for."""
        await together(partial(worker.do, "close") for worker in self.workers)

    async def _load(self, session: Session) -> None:
        loaded = await session.worker.call(Loaded, "load", job=session.job)
        result = session.result
        result.nodes, result.cpu_operators = loaded.nodes, loaded.cpu_operators
        for entry in result.chain:
            entry["options"] |= loaded.late_options.get(entry["name"], {})
        findings = [
            *loaded.findings,
            *placement_findings(result, forbid_cpu=session.config.cpu_nodes == "forbid"),
        ]
        if errors(findings):
            raise FindingsError(*findings)
        result.load_s = result.load_s or loaded.load_s
        if result.compile:
            result.compile.warm_load_s = result.load_s
        self.note(session, findings)

    async def _bind(self, session: Session) -> None:
        bound = await session.worker.call(Bound, "bind", session=session.name)
        result = session.result
        result.first_request_s = result.first_request_s or bound.first_request_s
        result.tensors, result.copies_in_request = bound.tensors[0], bound.copies_in_request
        shapes: dict[str, ShapeResult] = {}
        for feed, tensors in zip(session.job.feeds.timed, bound.tensors, strict=True):
            shapes.setdefault(feed.label, ShapeResult(label=feed.label, tensors=tensors))
        if len(shapes) > 1 and not result.by_shape:
            result.by_shape = list(shapes.values())
        self.note(session, bound.findings)


@contextlib.contextmanager
def blamed(session: Session) -> Iterator[None]:
    """Put the session's name on the findings of whatever stops it."""
    try:
        yield
    except FindingsError as error:
        raise type(error)(*under(session.key, error.findings)) from None


def _folder_name(case: str, session: str) -> str:
    return re.sub(r"[^\w.=,-]+", "_", f"{case}-{session}" if case else session)[-120:]
