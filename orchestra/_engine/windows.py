"""Running a window of load on the workers of a case."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import anyio

from orchestra._base.findings import CrashedError
from orchestra._config.schema import RequestCount, RunConfig
from orchestra._engine.case import Case
from orchestra._engine.crowding import crowding
from orchestra._engine.session import Session
from orchestra._engine.tasks import together
from orchestra._link.child import Child
from orchestra._protocol.windows import Pace, Tick, Window
from orchestra._protocol.worker import Drive, MeasureLoopCost, PrepareToDrive

_LONGEST_AUTO_WARMUP_S = 1.0
_LEAST_MAX_WAIT_S = 2.0
_WAIT_REQUESTS = 20
_LONGEST_CHECK_S = 1.0
_CHECK_REQUESTS_A_LANE = 64


def timed_window(run: RunConfig) -> Window:
    if run.requests:
        return Window(name="measuring", requests=run.requests)
    return Window(name="measuring", duration_s=run.max_duration if run.duration == "auto" else run.duration)


def warmup_window(run: RunConfig) -> Window | None:
    window = partial(Window, name="warming up", purpose="warm-up")
    if isinstance(run.warmup, RequestCount):
        return window(requests=run.warmup.requests) if run.warmup.requests else None
    if run.warmup != "auto":
        return window(duration_s=run.warmup) if run.warmup else None
    timed = timed_window(run)
    if timed.duration_s is not None:
        return window(duration_s=min(_LONGEST_AUTO_WARMUP_S, timed.duration_s / 10))
    return window(duration_s=_LONGEST_AUTO_WARMUP_S, requests=max(1, (timed.requests or 0) // 10))


async def warm_up(case: Case) -> None:
    def on_tick(tick: Tick) -> None:
        for session in case.sessions:
            if part := tick.sessions.get(session.name):
                case.note_failures(session.name, "in the warm-up", part.errors)
                for histogram in part.latencies.values():
                    session.warm_request_s = histogram["sum_s"] / max(1, sum(histogram["counts"]))
        case.guard_memory()

    for session in case.sessions:
        cost_s = await session.worker.call(MeasureLoopCost())
        with case.editing(session) as result:
            result.loop_cost_s = cost_s
            result.worker, result.isolation = case.workers.index(session.worker), case.settings.isolation
    case.note_on_case(crowding(case))
    if window := warmup_window(case.settings):
        await drive(case, window, on_tick)


async def check_under_load(case: Case, when: str, *, sent: int | None = None) -> None:
    """Check the answers that no timed window gave, with every lane of the case busy.

    `sent` counts the timed requests since the last time, and is None when nothing is timed.
    """
    checked = [
        s for s in case.sessions if s.name in case.checkers and case.checkers[s.name].outputs_to_watch()
    ]
    if sent is None:
        wanted = bool(checked) and sum(session.config.concurrency for session in case.sessions) > 1
    else:
        wanted = any(session.job.feeds.check_only for session in checked)
    if not wanted:
        return

    def on_tick(tick: Tick) -> None:
        for name, part in tick.sessions.items():
            case.note_failures(name, "while outputs were being checked", part.errors)
        case.guard_memory()

    least = _CHECK_REQUESTS_A_LANE * max(session.config.concurrency for session in case.sessions)
    requests = max(least, (sent or 0) // 10)
    window = Window(name="checking outputs", purpose="check", duration_s=_LONGEST_CHECK_S, requests=requests)
    await drive(case, window, on_tick)
    for checker in case.checkers.values():
        await checker.check_watched(when)


async def check_after_window(case: Case) -> None:
    await case.check("in the timed window", fresh=False)
    await case.check("after the timed window")
    sent = max(tally.sent for tally in case.ledger.tallies.values())
    await check_under_load(case, "under load, after the timed window", sent=sent)


def paces(case: Case) -> dict[str, Pace]:
    """Give the arrivals of each session that has a rate, and record how long they may wait."""
    found = {}
    for session in case.sessions:
        if (pacing := session.result.pacing) and pacing.rate_per_s:
            request_s = session.warm_request_s or session.result.first_request_s or 0.0
            max_wait_s = session.config.max_wait or max(_LEAST_MAX_WAIT_S, _WAIT_REQUESTS * request_s)
            with case.editing(session) as result:
                result.pacing = replace(pacing, max_wait_s=max_wait_s)
            found[session.name] = Pace(
                rate_per_s=pacing.rate_per_s,
                arrivals=pacing.arrivals,
                max_wait_s=max_wait_s,
                seed=f"{case.settings.seed} {session.name}",
                offset_s=case.ledger.tallies[session.name].elapsed_s,
            )
    return found


async def drive(
    case: Case, window: Window, on_tick: Callable[[Tick], object], *, only: Session | None = None
) -> None:
    """Start every session together, or `only` one, and kill a worker in which a request hangs."""
    allowed_s, groups = case.settings.request_timeout, {only.worker: [only]} if only else case.by_worker
    watched = {name: checker.outputs_to_watch() for name, checker in case.checkers.items()}
    window = replace(window, watched={name: outputs for name, outputs in watched.items() if outputs})
    window = replace(window, pulse=str(case.run.pulse))

    def take(worker: Child, tick: Tick) -> None:
        share = 1 / len(groups)  # Workers tick side by side, so their times must not add up.
        if window.purpose != "check":
            case.footprints[worker].sample()
        tick = replace(tick, gauges=case.gauges.take())
        on_tick(replace(tick, elapsed_s=tick.elapsed_s * share, suspended_s=tick.suspended_s * share))
        # Python threads keep running through a native hang, so ticks alone prove nothing.
        for name, session in tick.sessions.items():
            if session.stalled_s >= allowed_s:
                raise worker.hang(allowed_s, "run.request_timeout", name)

    async def run(worker: Child, group: list[Session]) -> None:
        names = tuple(session.name for session in group)
        try:
            await worker.stream(Drive(window, names), partial(take, worker))
        except CrashedError:
            await worker.kill()
            raise

    async def run_all() -> None:
        await together(partial(run, *group) for group in groups.items())
        ended.set()

    async def watch() -> None:
        await case.gauges.watch(case.sessions, window, ended)

    for worker, group in groups.items():
        if not case.footprints[worker].has_had_load:
            await worker.call(PrepareToDrive(window, tuple(session.name for session in group)))
        case.footprints[worker].start_window()
    ended = anyio.Event()
    await together([run_all, watch])
