"""The life of a case: prepare, load, check, warm up, measure, check again, judge."""

from __future__ import annotations

import contextlib
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestra._measure import judging
from orchestra._measure.thresholds import parse_threshold
from orchestra._records.findings import FindingsError, errors, under
from orchestra._records.jobs import Bound, Feeds, Loaded, Tick, Window
from orchestra._records.result import CaseResult, ShapeResult
from orchestra._supervise import driving
from orchestra._supervise.checking import Checker
from orchestra._supervise.child import Child
from orchestra._supervise.choosing import Session, dump
from orchestra._supervise.compile_cache import Entry
from orchestra._supervise.compiling import use_compiled
from orchestra._supervise.context import Context, together
from orchestra._supervise.monitor import peak_rss_bytes
from orchestra._supervise.tally import Tally
from orchestra.plugin import Finding


class Case:
    def __init__(
        self, context: Context, preparer: Child, sessions: list[Session], result: CaseResult
    ) -> None:
        self.context = context
        self.preparer = preparer
        self.sessions = sessions
        self.result = result
        self.checkers: dict[str, Checker] = {}
        self.compiled: dict[str, Entry] = {}
        self.tallies = {session.name: Tally() for session in sessions}
        self._warmup_errors = {session.name: Counter[str]() for session in sessions}
        self._cpu_s = self._worker_s = 0.0
        for session in sessions:
            result.sessions[session.name] = session.result
            self.note(session, session.findings)

    @property
    def workers(self) -> list[Child]:
        return list(driving.by_worker(self.sessions))

    def note(self, session: Session, findings: Iterable[Finding], verdict: str = "pass") -> None:
        found = under(session.key, findings)
        self.result._note(found, "fail" if errors(found) else verdict)
        for finding in found:
            if finding.code == "stand_in":
                self.context.observer.notice(finding)

    async def make_inputs(self) -> None:
        for session in self.sessions:
            folder = Path(
                tempfile.mkdtemp(dir=self.context.scratch), _folder_name(self.result.id, session.name)
            )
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

    async def prepare(self) -> None:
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
        await self.load()
        for checker in self.checkers.values():
            await checker.record_references({session.name: session for session in self.sessions})
        await self.check("before the timed window")

    async def load(self) -> None:
        for session in self.sessions:
            with blamed(session):
                await self._load(session)
        for session in self.sessions:
            with blamed(session):
                await self._bind(session)
        self.sample_memory()

    async def check(self, when: str, *, fresh: bool = True) -> None:
        for checker in self.checkers.values():
            await checker.check(when, fresh=fresh)

    async def warm_up(self) -> None:
        def on_tick(tick: Tick) -> None:
            for name, session in tick.sessions.items():
                self._warmup_errors[name].update(session.errors)

        if window := driving.warmup_window(self.context.run):
            await driving.drive(self.context, self.sessions, window, on_tick)

    async def measure(self) -> None:
        await self.warm_up()
        window = driving.timed_window(self.context.run)

        def on_tick(tick: Tick) -> None:
            self.add_tick(tick)
            self.context.folder.event("tick", case=self.result.id, tick=tick)
            self.context.observer.progress(self._done(window), self.tallies)

        await driving.drive(self.context, self.sessions, window, on_tick)
        await self.check("in the timed window", fresh=False)
        await self.check("after the timed window")

    def add_tick(self, tick: Tick) -> None:
        for name, session in tick.sessions.items():
            self.tallies[name].add(session)
        self._cpu_s += tick.cpu_s
        self._worker_s += tick.elapsed_s
        self.sample_memory()

    def sample_memory(self) -> None:
        peak = sum(peak_rss_bytes(worker.pid) for worker in self.workers if worker.alive)
        self.result.memory.peak_rss_bytes = max(self.result.memory.peak_rss_bytes, peak)

    async def close(self) -> None:
        """A crash in teardown is a crash, so it is waited for."""
        await together(partial(worker.do, "close") for worker in self.workers)

    def conclude(self, command: str) -> None:
        """Judge whatever was measured, however the case ended."""
        elapsed_s = self._worker_s / len(self.workers)
        self.result.cpu_cores = self._cpu_s / elapsed_s if elapsed_s else None
        for session in self.sessions:
            tally = self.tallies[session.name]
            tally.fill(session.result)
            thresholds = (
                [parse_threshold(text) for text in session.config.require] if command == "run" else []
            )
            allowed = judging.allows_errors(thresholds)
            failures = {"while measuring": tally.errors, "in the warm-up": self._warmup_errors[session.name]}
            if checker := self.checkers.get(session.name):
                failures["while outputs were being checked"] = Counter(checker.request_errors)
                self.note(
                    session, *checker.conclude(asked=command == "verify" or bool(session.config.verify))
                )
            for when, counts in failures.items():
                self.note(session, judging.error_findings(counts, when, allowed=allowed))
            peak = self.result.memory.peak_rss_bytes
            session.result.thresholds = [
                judging.judge(threshold, session.result, peak) for threshold in thresholds
            ]
            for judged in session.result.thresholds:
                self.result._note([], judged.verdict)

    async def _load(self, session: Session) -> None:
        loaded = await session.worker.call(Loaded, "load", job=session.job)
        result = session.result
        result.nodes, result.cpu_operators = loaded.nodes, loaded.cpu_operators
        for entry in result.chain:
            entry["options"] |= loaded.late_options.get(entry["name"], {})
        findings = [
            *loaded.findings,
            *judging.placement_findings(result, forbid_cpu=session.config.cpu_nodes == "forbid"),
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
        result.by_shape = list(shapes.values()) if len(shapes) > 1 else []
        self.note(session, bound.findings)

    def _done(self, window: Window) -> float:
        if window.requests:
            return min(tally.sent for tally in self.tallies.values()) / window.requests
        return min(1.0, max(tally.elapsed_s for tally in self.tallies.values()) / (window.duration_s or 1))


@contextlib.contextmanager
def blamed(session: Session) -> Iterator[None]:
    """Put the session's name on the findings of whatever stops it."""
    try:
        yield
    except FindingsError as error:
        raise type(error)(*under(session.key, error.findings)) from None


def _folder_name(case: str, session: str) -> str:
    return re.sub(r"[^\w.=,-]+", "_", f"{case}-{session}" if case else session)[-120:]
