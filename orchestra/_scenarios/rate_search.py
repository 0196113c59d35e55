"""`rate = "search"`: the highest rate at which a session meets its thresholds."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import replace

from orchestra._base.findings import StoppedError, errors
from orchestra._engine import windows
from orchestra._engine.case import Case
from orchestra._engine.session import Session
from orchestra._judge.conclusion import capacity_per_s, judge_load
from orchestra._judge.thresholds import Threshold, parse_threshold
from orchestra._protocol.events import StartedOver
from orchestra._protocol.windows import Tick, Window
from orchestra._result.session import PacingResult, RateTrial, SessionResult
from orchestra._scenarios.measure import measure, samples_wanted
from orchestra._stats.tally import Tally
from orchestra.plugin import Finding

_AUTO_TRIAL_S = 3.0
_PRECISION = 0.03
_LOWEST_SHARE = 1 / 40  # Of the capacity. Below it, a request hardly ever queues, so slower cannot help.
_CONFIRMATIONS = 5
_STEP_DOWN = 0.93
_NOT_OF_LOAD = ("load", "first_request", "peak_memory")


async def search(case: Case, session: Session) -> None:
    """Bisect between nothing and the back-to-back throughput, then measure at the rate found.

    The figures come from that last window and not from a trial, which was picked for having passed.
    """
    if session.result.simulated:
        message = "no rate is searched for, since a simulator's says nothing of the device's"
        case.note(session, [Finding(code="no_rate", severity="warning", key="rate", message=message)])
        return
    capacity = (await _trial(case, session, None)).throughput_per_s or 0.0
    low, high = 0.0, capacity
    while high - low > _PRECISION * high and high > _LOWEST_SHARE * capacity:
        rate = _rounded((low + high) / 2)
        # A hiccup of the host fails a trial far more often than luck passes one.
        if await _passes(case, session, rate) or (
            (low > 0 or high == capacity) and await _passes(case, session, rate)
        ):
            low = rate
        else:
            high = rate
    rate = low or high
    for attempt in range(_CONFIRMATIONS if low else 1):
        rate = _rounded(rate * _STEP_DOWN**attempt) or 1.0
        case.run.record(StartedOver(case=case.id, session=session.name, rate_per_s=rate))
        await measure(case, _window(case, session, rate))
        if _record(case, session, case.ledger.tallies[session.name]):
            with _editing(case, session) as pacing:
                pacing.highest_rate_per_s = rate
            return
    what = f"trials passed up to {low:g}/s, but no rate held again" if low else "no rate met the thresholds"
    message = f"{what}; the figures are for the last one tried, {rate:.4g}/s"
    case.note(session, [Finding(code="no_rate", key="rate", message=message)])


@contextlib.contextmanager
def _editing(case: Case, session: Session) -> Iterator[PacingResult]:
    with case.editing(session) as result:
        assert result.pacing is not None
        yield result.pacing


def _rounded(rate: float) -> float:
    return float(f"{rate:.3g}")


def _window(case: Case, session: Session, rate: float | None) -> Window:
    run = case.settings
    name = "finding the capacity" if rate is None else f"measuring at {rate:g}/s"
    wanted = samples_wanted(session)
    if rate is None:
        return Window(name=name, duration_s=1.0)
    if run.requests:
        return Window(name=name, requests=max(run.requests, wanted))
    duration_s = _AUTO_TRIAL_S if run.duration == "auto" else run.duration
    return Window(name=name, duration_s=max(duration_s, 1.05 * max(wanted, 100) / rate))


async def _trial(case: Case, session: Session, rate: float | None) -> Tally:
    with _editing(case, session) as pacing:
        pacing.rate_per_s = rate
    tally = Tally(batched=False)

    def on_tick(tick: Tick) -> None:
        for name, part in tick.sessions.items():
            if name == session.name:
                tally.add(part)
            case.note_failures(name, "during the search", part.errors)

    window = replace(_window(case, session, rate), paces=windows.paces(case))
    await windows.drive(case, window, on_tick)
    return tally


async def _passes(case: Case, session: Session, rate: float) -> bool:
    return _record(case, session, await _trial(case, session, rate))


def _limits_rate(threshold: Threshold) -> bool:
    """No lower rate could meet the others, so they are judged only at the rate found."""
    of_load = threshold.metric not in _NOT_OF_LOAD and not threshold.of_device
    return of_load and threshold.operator not in (">", ">=")


def _record(case: Case, session: Session, tally: Tally) -> bool:
    if case.run.stopping:
        raise StoppedError
    pacing = session.result.pacing
    assert pacing is not None
    figures: SessionResult = replace(copy.deepcopy(session.result), failures={})
    figures.require = [text for text in figures.require if _limits_rate(parse_threshold(text))]
    tally.fill(figures)
    findings = judge_load(figures, case.result.memory.peak_rss_bytes)
    # A short trial may end before its backlog shows.
    sustainable = (pacing.rate_per_s or 0.0) < (capacity_per_s(figures) or 0.0)
    passed = sustainable and not errors(findings) and all(t.verdict == "pass" for t in figures.thresholds)
    trial = RateTrial(
        rate_per_s=pacing.rate_per_s or 0.0,
        passed=passed,
        requests=figures.requests,
        dropped=figures.dropped,
        latency_s=figures.latency_s,
    )
    with _editing(case, session) as draft:
        draft.trials.append(trial)
    return passed
