"""A soak: windows of load, with a pause after each to sample usage and check outputs."""

from __future__ import annotations

import contextlib
import math
from dataclasses import replace
from datetime import datetime
from itertools import chain
from pathlib import Path

import anyio

from orchestra._base.findings import CrashedError, FindingsError, StoppedError
from orchestra._base.units import format_duration
from orchestra._config.schema import RequestCount, SoakConfig
from orchestra._engine import loading, monitor, windows
from orchestra._engine.case import Case
from orchestra._engine.model_files import ModelChangedError
from orchestra._protocol import events
from orchestra._protocol.windows import Tick, Window
from orchestra._protocol.worker import Unload
from orchestra._result.run import Result
from orchestra._result.soak import Incident, Point, SessionPoint
from orchestra._scenarios.soak import record
from orchestra._scenarios.soak.alone import trace_growth
from orchestra._scenarios.soak.budget import CheckBudget
from orchestra._stats.ticks import TickSum
from orchestra._system import system
from orchestra.plugin import Finding

_CHECKPOINT_S = 60.0
_LONGEST_UNRECORDED_S = 15.0
_FIRST_BACK_OFF_S = 0.5
_LONGEST_BACK_OFF_S = 60.0
_MOST_CRASH_FINDINGS = 10
_ANSWER_S = 0.001  # What a check is taken to spend on each answer, until one has been timed.


async def soak(case: Case, resumed: tuple[Path, Result] | None = None) -> None:
    """Load and soak a case that has its inputs. `resumed` is a stored soak to finish, and its folder."""
    run, config = case.run, case.config.soak
    assert config is not None
    run.record(events.SoakStarted(case=case.id, soak=await record.new_record(case.config, case.sessions)))
    if resumed:
        folder, earlier = resumed
        record.check_unchanged(folder, run.config_text(case.config), earlier.cases[-1], case.result)
        record.check_secrets(earlier.cases[-1], case.sessions)
    with contextlib.ExitStack() as stack:
        if config.metrics:
            from orchestra._scenarios.soak.prometheus import serving

            stack.enter_context(serving(config.metrics, lambda: case.ledger))
        if resumed:
            case.resume(folder, earlier)
            case.note_on_case(record.host_changes(earlier.host, run.state.result.host))
            case.note_on_case(finding for finding in earlier.findings if finding.code == "journal_damaged")
        run.open_folder()
        stack.enter_context(system.staying_awake())
        await loading.prepare(case)
        await windows.warm_up(case)
        await _Soak(case, config).run(resumed=resumed is not None)
        await trace_growth(case)


class _Soak:
    def __init__(self, case: Case, config: SoakConfig) -> None:
        assert case.result.soak is not None
        self._case = case
        self._config = config
        self._checkpoint = case.run.checkpoint
        self._state = case.result.soak
        self._unrecorded = TickSum(case.result.sessions)
        self._in_interval = TickSum(case.result.sessions)
        self._began = system.clock_s() - self._state.elapsed_s
        self._frozen_before_s = case.run.freezes.total_s()
        self._workers_frozen_s = self._frozen_recorded_s = 0.0
        self._behind_s: dict[str, float] = {}
        self._checkpointed_s = self._checked_s = self._recreated_s = self._state.elapsed_s
        self._sent_since_recreate = self._sent_at_check = 0
        self._known_faults = set(self._faults())
        self._judged_s = self._checked_s
        self._gauges_in_cycle: dict[str, float] = {}
        answers = sum(len(each.job.feeds.checked) * each.config.concurrency for each in case.sessions)
        self._judging, self._checking = CheckBudget(), CheckBudget(answers * _ANSWER_S)

    @property
    def _now_s(self) -> float:
        return system.clock_s() - self._began - self._frozen_s

    @property
    def _frozen_s(self) -> float:
        """A suspend shows in both. Ctrl-Z stops only the core, and the workers go idle."""
        return max(self._workers_frozen_s, self._case.run.freezes.total_s() - self._frozen_before_s)

    async def run(self, *, resumed: bool) -> None:
        state, restarting = self._state, False
        if resumed:
            self._new_life(restart=False)
            self.incident("resumed", "the soak was resumed, in new workers")
        self._checkpoint()
        self._began = system.clock_s() - state.elapsed_s - self._frozen_s  # That was no part of the soak.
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
        self._case.run.record(events.IncidentSeen(case=self._case.id, incident=incident), durable=True)
        self._case.run.announce(Finding(code=kind, severity="warning", message=f"{clock}: {message}"))
        return f"{format_duration(incident.t_s)} into the soak ({clock})"

    async def _interval(self) -> None:
        case, state = self._case, self._state
        ends_s = min(
            (math.floor(self._now_s / state.interval_s + 0.5) + 1) * state.interval_s, state.duration_s
        )
        while True:
            await windows.drive(case, self._window(ends_s), self._on_tick)
            if case.run.stopping:
                raise StoppedError
            recreating, ended = self._recreate_due(), self._now_s >= ends_s
            self._flush(await self._point(with_sessions=True) if ended else None)
            await self._check(last=recreating or not state.unfinished)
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
            name: replace(pace, behind_s=behind_s.get(name, 0.0))
            for name, pace in windows.paces(self._case).items()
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
        before = self._in_interval.most_sent
        self._in_interval.add(tick)
        self._unrecorded.add(tick)
        self._gauges_in_cycle |= {key: gauge.mean for key, gauge in tick.gauges.items()}
        self._sent_since_recreate += self._in_interval.most_sent - before
        self._behind_s |= {name: session.behind_s for name, session in tick.sessions.items()}
        first_errors = any(
            part.errors and not case.ledger.tallies[name].errors for name, part in tick.sessions.items()
        )
        if first_errors or self._unrecorded.total.elapsed_s > _LONGEST_UNRECORDED_S:
            self._flush(None)
        case.guard_memory()
        case.run.observer.progress(min(1.0, self._now_s / self._state.duration_s), case.ledger)

    def _flush(self, point: Point | None) -> None:
        """Record the requests since the last time. With a `point`, the interval ends."""
        case, ticks = self._case, self._unrecorded
        if point or ticks.total.elapsed_s:
            event = events.Soaked(
                case=case.id,
                tick=ticks.as_tick(),
                point=point,
                elapsed_s=point.t_s if point else self._now_s,
                peak_rss_bytes=case.peak_rss_bytes(),
            )
            case.run.record(event, durable=point is not None)
        self._unrecorded = TickSum(case.result.sessions)
        if point:
            self._in_interval = TickSum(case.result.sessions)

    def _new_life(self, *, restart: bool) -> None:
        with self._case.editing_case() as result:
            assert result.soak is not None
            result.soak.life += 1
            result.restarts += restart
        self._in_interval = TickSum(self._case.result.sessions)

    async def _point(self, *, with_sessions: bool) -> Point:
        case = self._case
        sent = {
            name: sum(each.sent - each.dropped for each in (tally, self._unrecorded.tallies[name]))
            for name, tally in case.ledger.tallies.items()
        }
        sessions = {
            name: SessionPoint(
                p50_s=tally.all.percentile(50) if tally.all.count else None,
                p99_s=tally.all.percentile(99) if tally.all.count else None,
                throughput_per_s=tally.throughput_per_s or 0.0,
                errors=tally.errors.total(),
                requests=sent[name],
            )
            for name, tally in self._in_interval.tallies.items()
            if with_sessions
        }
        return Point(
            t_s=self._now_s,
            requests=sum(sent.values()),
            usage=await monitor.usage(case.workers),
            life=self._state.life,
            cycles=self._state.cycles,
            sessions=sessions,
            gauges={
                key: gauge.mean for key, gauge in self._in_interval.total.gauges.items() if with_sessions
            },
        )

    def _since(self, began_s: float) -> str:
        return f"between {format_duration(began_s)} and {format_duration(self._now_s)} into the soak"

    async def _check(self, *, last: bool) -> None:
        """Check outputs as far as the budgets allow, and in full after these sessions' `last` load."""
        if last or self._judging.due:
            with self._judging.spending():
                await self._judge_timed_answers()
        if last or self._checking.due:
            with self._checking.spending():
                await self._check_every_input()
        for (name, kind), text in self._faults().items():
            if (name, kind) not in self._known_faults:
                self._known_faults.add((name, kind))
                self.incident(kind, f"{name}: {text}")

    async def _judge_timed_answers(self) -> None:
        await self._case.check_models()
        for checker in self._case.checkers.values():
            await checker.check_watched(self._since(self._judged_s))
        self._judged_s = self._now_s

    async def _check_every_input(self) -> None:
        case, when = self._case, self._since(self._checked_s)
        await case.check(when, fresh=False)
        await case.check(when)
        sent = max(tally.sent for tally in case.ledger.tallies.values())
        await windows.check_under_load(case, when, sent=sent - self._sent_at_check)
        self._sent_at_check = sent
        self._checked_s = self._now_s

    def _faults(self) -> dict[tuple[str, str], str]:
        """Give what has gone wrong so far without stopping a worker, by session and kind."""
        faults = {}
        for name, session in self._case.result.sessions.items():
            if session.verify.verdict == "fail":
                faults[name, "corruption"] = f"an output {session.verify.reason}"
            if first := next(chain(self._case.ledger.tallies[name].errors, *session.failures.values()), None):
                faults[name, "request_failed"] = f"the first request to fail: {first}"
        return faults

    async def _recreate(self) -> None:
        case = self._case
        # Only a live session can read its device's memory.
        on_device = (await monitor.usage(case.workers)).device_bytes
        for worker in case.workers:
            await worker.call(Unload())
        point = await self._point(with_sessions=False)
        point = replace(point, cycles=point.cycles + 1, usage=replace(point.usage, device_bytes=on_device))
        point, self._gauges_in_cycle = replace(point, gauges=self._gauges_in_cycle), {}
        case.run.record(events.Cycled(case=case.id, point=point))
        try:
            await loading.load(case)
        except (CrashedError, ModelChangedError, StoppedError):
            raise
        except FindingsError as error:
            case.note_on_case(self._timed(error), error.verdict)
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
        # It is noted and not raised, since a resume forgets why a case stopped.
        case.note_on_case(timed if spent or case.result.restarts < _MOST_CRASH_FINDINGS else [], "crashed")
        if spent:
            message = f"the soak ended early: soak.max_restarts is {self._config.max_restarts}"
            raise CrashedError(Finding(code="restarts_spent", severity="warning", message=message))
        case.run.folder.sync()

    async def _restart(self) -> None:
        case = self._case
        await anyio.sleep(min(_FIRST_BACK_OFF_S * 2 ** min(case.result.restarts, 10), _LONGEST_BACK_OFF_S))
        self._new_life(restart=True)
        try:
            await loading.reopen(case)
            await loading.load(case)
        except (ModelChangedError, StoppedError):
            raise
        except FindingsError as error:  # A device often needs a while after a crash.
            raise CrashedError(*error.findings) from None
        await windows.warm_up(case)
        self._sessions_are_new()
