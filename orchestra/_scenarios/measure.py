"""The timed window of an ordinary run: for a time, for a count, or until the median is stable."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from orchestra._base.units import format_duration
from orchestra._engine import windows
from orchestra._engine.case import Case
from orchestra._engine.monitor import HostLoad
from orchestra._engine.session import Session
from orchestra._judge import limits
from orchestra._judge.thresholds import parse_threshold
from orchestra._protocol.windows import Tick, Window
from orchestra._stats.tally import Tally
from orchestra.plugin import Finding

_STABLE_SHARE = 0.02
_LEAST_AUTO_S = 3.0
_BUSY_CORES = 0.3
_BUSY_SHARE = 0.1
_LEAST_LOAD_WINDOW_S = 0.5  # The system counts CPU time in hundredths of a second.


async def measure(case: Case, window: Window | None = None) -> None:
    run, tallies = case.run, case.ledger.tallies
    until_stable = window is None and case.settings.until_stable
    window = window or windows.timed_window(case.settings)
    needed = {session.name: samples_wanted(session) for session in case.sessions}
    timed = replace(window, paces=windows.paces(case))
    ending = False

    def on_tick(tick: Tick) -> None:
        nonlocal ending
        case.add_tick(tick)
        run.observer.progress(_done(timed, tallies), case.ledger)
        if until_stable and not ending and not _unsettled(tallies, needed):
            ending = True
            for worker in case.workers:
                run.family.tasks.start_soon(partial(worker.stop_window, abort=False))

    load = HostLoad([worker.pid for worker in case.workers])
    await windows.drive(case, timed, on_tick)
    cores, others = load.others()
    if case.result.window_s > _LEAST_LOAD_WINDOW_S and others > max(_BUSY_CORES, _BUSY_SHARE * cores):
        message = f"the host was busy: other work took {others:.1f} of its {cores} cores"
        hint = "These figures may be slow."
        case.note_on_case([Finding(code="host_busy", severity="warning", message=message, hint=hint)])
    if until_stable and not ending and not run.stopping:
        _warn_of_unstable(case)


def _warn_of_unstable(case: Case) -> None:
    tallies, cap = case.ledger.tallies, format_duration(case.settings.max_duration)
    message = f"the median had not settled to within {_STABLE_SHARE:.0%} by run.max_duration, {cap}"
    for session in case.sessions:
        if session.name in _unsettled(tallies, dict.fromkeys(tallies, 0)):
            case.note(session, [Finding(code="unstable", severity="warning", message=message)])


def samples_wanted(session: Session) -> int:
    return limits.samples_wanted(map(parse_threshold, session.config.require), len(session.result.by_shape))


def _unsettled(tallies: Mapping[str, Tally], needed: Mapping[str, int]) -> list[str]:
    def settled(name: str, tally: Tally) -> bool:
        if tally.elapsed_s < _LEAST_AUTO_S or tally.all.count < needed[name]:
            return False
        bounds = tally.percentile_interval(50)
        return bounds is not None and bounds[1] / bounds[0] <= (1 + _STABLE_SHARE) ** 2

    return [name for name, tally in tallies.items() if not settled(name, tally)]


def _done(window: Window, tallies: Mapping[str, Tally]) -> float:
    if window.requests:
        return min(tally.sent for tally in tallies.values()) / window.requests
    return min(1.0, max(tally.elapsed_s for tally in tallies.values()) / (window.duration_s or 1))
