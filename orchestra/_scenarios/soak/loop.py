"""A soak: windows of load, with a pause after each to sample usage and check outputs."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from itertools import chain

import anyio

from orchestra._base.findings import CrashedError, FindingsError
from orchestra._base.units import format_duration
from orchestra._config.schema import RequestCount, SoakConfig
from orchestra._engine import monitor, windows
from orchestra._engine.case import Case
from orchestra._engine.context import StoppedError
from orchestra._protocol.windows import Tick, Window
from orchestra._result.soak import Incident, Point, SessionPoint
from orchestra._stats.tally import Tally
from orchestra.plugin import Finding

_CHECKPOINT_S = 60.0
_FIRST_BACK_OFF_S = 0.5
_LONGEST_BACK_OFF_S = 60.0
_MOST_CRASH_FINDINGS = 10


class Soak:
    _totals: Tick

    def __init__(self, case: Case, config: SoakConfig, checkpoint: Callable[[], None]) -> None:
        assert case.result.soak is not None
        self._case = case
        self._config = config
        self._checkpoint = checkpoint
        self._state = case.result.soak
        self._began = time.monotonic() - self._state.elapsed_s
        self._frozen_before_s = case.context.freezes.total_s()
        self._workers_frozen_s = self._frozen_recorded_s = 0.0
        self._behind_s: dict[str, float] = {}
        self._checkpointed_s = self._checked_s = self._recreated_s = self._state.elapsed_s
        self._sent_since_recreate = 0
        self._known_faults = set(self._faults())
        self._start_interval()

    @property
    def _now_s(self) -> float:
        return time.monotonic() - self._began - self._frozen_s

    @property
    def _frozen_s(self) -> float:
        """A suspend shows in both. Ctrl-Z stops only the core, and the workers go idle."""
        return max(self._workers_frozen_s, self._case.context.freezes.total_s() - self._frozen_before_s)

    async def run(self, *, resumed: bool) -> None:
        state, restarting = self._state, False
        if resumed:
            state.life += 1
            self.incident("resumed", "the soak was resumed, in new workers")
        self._checkpoint()
        try:
            while state.unfinished:
                try:
                    if restarting:
                        await self._restart()
                    restarting = False
                    await self._interval()
                except CrashedError as error:
                    await self._crashed(error)
                    restarting = True
        finally:
            self._flush(None)
            self._checkpoint()

    def incident(self, kind: str, message: str) -> str:
        """Record something that happened now, and give the time in words."""
        clock = datetime.now().astimezone().isoformat(timespec="seconds")
        incident = Incident(kind=kind, t_s=self._now_s, time=clock, message=message)
        self._state.incidents.append(incident)
        self._case.context.folder.event("incident", case=self._case.result.id, incident=incident)
        self._case.context.observer.notice(
            Finding(code=kind, severity="warning", message=f"{clock}: {message}")
        )
        return f"{format_duration(incident.t_s)} into the soak ({clock})"

    async def _interval(self) -> None:
        case, state = self._case, self._state
        ends_s = min(
            (math.floor(self._now_s / state.interval_s + 0.5) + 1) * state.interval_s, state.duration_s
        )
        while True:
            await windows.drive(case.context, case.sessions, self._window(ends_s), self._on_tick)
            if case.context.stopping:
                raise StoppedError
            recreating, ended = self._recreate_due(), self._now_s >= ends_s
            if ended:
                self._flush(await self._point(with_sessions=True))
            await self._check()
            if recreating:
                await self._recreate()
            if ended:
                break
        if self._now_s - self._checkpointed_s >= _CHECKPOINT_S:
            self._checkpointed_s = self._now_s
            self._checkpoint()

    def _window(self, ends_s: float) -> Window:
        every, requests = self._config.recreate_every, None
        if isinstance(every, RequestCount):
            requests = every.requests - self._sent_since_recreate
        elif every is not None:
            ends_s = min(ends_s, self._recreated_s + every)
        duration_s = max(ends_s - self._now_s, 0.001)
        # The backlog outlasts the pause, or an overload would be forgiven at every interval.
        behind_s, self._behind_s = self._behind_s, {}
        paces = {
            name: replace(pace, behind_s=behind_s.get(name, 0.0)) for name, pace in self._case.paces().items()
        }
        return Window(name="soaking", duration_s=duration_s, requests=requests, paces=paces)

    def _recreate_due(self) -> bool:
        every = self._config.recreate_every
        if isinstance(every, RequestCount):
            return self._sent_since_recreate >= every.requests
        return every is not None and self._now_s >= self._recreated_s + every

    def _on_tick(self, tick: Tick) -> None:
        case = self._case
        self._workers_frozen_s += tick.suspended_s
        tick = replace(tick, suspended_s=self._frozen_s - self._frozen_recorded_s)
        self._frozen_recorded_s += tick.suspended_s
        before = max(tally.sent for tally in self._tallies.values())
        for name, session in tick.sessions.items():
            self._tallies[name].add(session)
            self._behind_s[name] = session.behind_s
        self._sent_since_recreate += max(tally.sent for tally in self._tallies.values()) - before
        self._totals = replace(
            self._totals,
            elapsed_s=self._totals.elapsed_s + tick.elapsed_s,
            cpu_s=self._totals.cpu_s + tick.cpu_s,
            suspended_s=self._totals.suspended_s + tick.suspended_s,
        )
        case.add_tick(tick)  # Last, since it raises when memory is short.
        case.context.observer.progress(min(1.0, self._now_s / self._state.duration_s), case.ledger)

    def _start_interval(self) -> None:
        self._tallies = {session.name: Tally(batched=False) for session in self._case.sessions}
        self._totals = Tick(sessions={}, elapsed_s=0.0, cpu_s=0.0)

    def _flush(self, point: Point | None) -> None:
        """Write the interval. One that was cut short has its requests but no sample of usage."""
        case = self._case
        if point or self._totals.elapsed_s:
            tick = replace(self._totals, sessions={name: t.as_tick() for name, t in self._tallies.items()})
            case.context.folder.event("interval", case=case.result.id, tick=tick, point=point, durable=True)
        if point:
            case.ledger.add_point(point)
        else:
            self._state.elapsed_s = max(self._state.elapsed_s, self._now_s)
        self._start_interval()

    async def _point(self, *, with_sessions: bool) -> Point:
        case = self._case
        sessions = {
            name: SessionPoint(
                p50_s=tally.all.percentile(50) if tally.all.count else None,
                p99_s=tally.all.percentile(99) if tally.all.count else None,
                throughput_per_s=tally.throughput_per_s or 0.0,
                errors=tally.errors.total(),
            )
            for name, tally in self._tallies.items()
            if with_sessions
        }
        return Point(
            t_s=self._now_s,
            requests=sum(tally.all.count + tally.errors.total() for tally in case.ledger.tallies.values()),
            usage=await monitor.usage(case.workers),
            life=self._state.life,
            cycles=self._state.cycles,
            sessions=sessions,
        )

    async def _check(self) -> None:
        case = self._case
        when = f"between {format_duration(self._checked_s)} and {format_duration(self._now_s)} into the soak"
        await case.check(when, fresh=False)
        await case.check(when)
        self._checked_s = self._now_s
        for (name, kind), text in self._faults().items():
            if (name, kind) not in self._known_faults:
                self._known_faults.add((name, kind))
                self.incident(kind, f"{name}: {text}")
                self._flush(None)
                self._checkpoint()

    def _faults(self) -> dict[tuple[str, str], str]:
        """What has gone wrong so far without stopping a worker, by session and kind."""
        faults = {}
        for name, session in self._case.result.sessions.items():
            if session.verify.verdict == "fail":
                faults[name, "corruption"] = f"an output {session.verify.reason}"
            if first := next(chain(self._case.ledger.tallies[name].errors, *session.failures.values()), None):
                faults[name, "request_failed"] = f"the first request to fail: {first}"
        return faults

    async def _recreate(self) -> None:
        case = self._case
        for worker in case.workers:
            await worker.do("unload")
        point = replace(await self._point(with_sessions=False), cycles=self._state.cycles + 1)
        case.context.folder.event("cycle", case=case.result.id, point=point)
        case.ledger.add_cycle(point)
        try:
            await case.load()
        except (CrashedError, StoppedError):
            raise
        except FindingsError as error:
            case.result._note(self._timed(error), "fail")
            raise FindingsError from None
        self._sessions_are_new()

    def _sessions_are_new(self) -> None:
        self._recreated_s, self._sent_since_recreate, self._behind_s = self._now_s, 0, {}

    def _timed(self, error: FindingsError) -> list[Finding]:
        """Record an incident, and give its findings with the time."""
        when = self.incident(error.findings[0].code, error.findings[0].message)
        return [replace(finding, message=f"{when}, {finding.message}") for finding in error.findings]

    async def _crashed(self, error: FindingsError) -> None:
        case = self._case
        for worker in case.workers:
            await worker.kill()
        self._flush(None)
        timed, spent = self._timed(error), case.result.restarts >= self._config.max_restarts
        # Noted here, since only what is in the checkpoint outlasts a resume.
        case.result._note(timed if spent or case.result.restarts < _MOST_CRASH_FINDINGS else [], "crashed")
        if spent:
            message = f"the soak ended early: soak.max_restarts is {self._config.max_restarts}"
            raise CrashedError(Finding(code="restarts_spent", severity="warning", message=message))
        self._checkpoint()

    async def _restart(self) -> None:
        case = self._case
        await anyio.sleep(min(_FIRST_BACK_OFF_S * 2 ** min(case.result.restarts, 10), _LONGEST_BACK_OFF_S))
        case.result.restarts += 1
        self._state.life += 1
        try:
            await case.reopen()
            await case.load()
        except StoppedError:
            raise
        except FindingsError as error:  # A device often needs a while after a crash.
            raise CrashedError(*error.findings) from None
        await case.warm_up()
        self._sessions_are_new()
        self._checkpoint()
