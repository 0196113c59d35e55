"""Tracing growth to a session, by running each alone in turn in the workers that have just been soaked."""

from __future__ import annotations

from dataclasses import replace

from orchestra._base.findings import CrashedError, StoppedError
from orchestra._engine import monitor, windows
from orchestra._engine.case import Case
from orchestra._engine.session import Session
from orchestra._judge.leaks import LEAST_POINTS, judge_leaks
from orchestra._protocol.windows import Tick, Window
from orchestra._result.soak import Point
from orchestra._stats.ticks import TickSum
from orchestra.plugin import Finding

_POINTS = LEAST_POINTS + 4
_SHARE_OF_SOAK = 1 / 3
_LONGEST_TURN_S = 300.0


async def trace_growth(case: Case) -> None:
    soak = case.result.soak
    assert soak is not None
    if len(case.sessions) < 2 or soak.recreates or not any(each.grew for each in judge_leaks(soak).values()):
        return
    message = "the workers grew, so each session now runs alone for a while, to find the cause"
    case.run.announce(Finding(code="tracing_growth", severity="info", message=message))
    turn_s, turns = min(soak.duration_s * _SHARE_OF_SOAK, _LONGEST_TURN_S), {}
    for session in case.sessions:
        turns[session.name] = await _turn(case, session, turn_s)
    with case.editing_case() as result:
        assert result.soak is not None
        result.soak.alone = turns


async def _turn(case: Case, session: Session, turn_s: float) -> list[Point]:
    points: list[Point] = []
    ticks = TickSum([session.name])
    tally, when = ticks.tallies[session.name], f"while {session.name} ran alone"
    window = Window(name="running alone", purpose="warm-up", duration_s=turn_s / _POINTS)
    pace = windows.paces(case).get(session.name)

    def on_tick(tick: Tick) -> None:
        ticks.add(tick)
        case.note_failures(session.name, when, tick.sessions[session.name].errors)

    while len(points) < _POINTS and _has_memory_left(case):
        paces = {session.name: replace(pace, offset_s=tally.elapsed_s)} if pace else {}
        await windows.drive(case, replace(window, paces=paces), on_tick, only=session)
        if case.run.stopping:
            raise StoppedError
        usage = await monitor.usage(case.workers)
        points.append(Point(t_s=tally.elapsed_s, requests=tally.sent - tally.dropped, usage=usage))
    await case.check(when, fresh=False)
    return points


def _has_memory_left(case: Case) -> bool:
    """Running out in time that the user did not ask for must not count as a crash."""
    try:
        case.guard_memory()
    except CrashedError:
        return False
    return True
