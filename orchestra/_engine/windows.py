"""Running a window of load on the workers of a case."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from orchestra._base.codec import decode
from orchestra._base.findings import CrashedError
from orchestra._config.schema import RequestCount, RunConfig
from orchestra._engine.context import Context, together
from orchestra._engine.session import Session
from orchestra._link.child import Child
from orchestra._protocol.windows import Tick, Window

_LONGEST_AUTO_WARMUP_S = 1.0


def timed_window(run: RunConfig) -> Window:
    if run.requests:
        return Window(name="measuring", requests=run.requests)
    return Window(name="measuring", duration_s=run.max_duration if run.duration == "auto" else run.duration)


def warmup_window(run: RunConfig) -> Window | None:
    window = partial(Window, name="warming up")
    if isinstance(run.warmup, RequestCount):
        return window(requests=run.warmup.requests) if run.warmup.requests else None
    if run.warmup != "auto":
        return window(duration_s=run.warmup) if run.warmup else None
    timed = timed_window(run)
    if timed.duration_s is not None:
        return window(duration_s=min(_LONGEST_AUTO_WARMUP_S, timed.duration_s / 10))
    return window(duration_s=_LONGEST_AUTO_WARMUP_S, requests=max(1, (timed.requests or 0) // 10))


def by_worker(sessions: Sequence[Session]) -> dict[Child, list[Session]]:
    groups: dict[Child, list[Session]] = {}
    for session in sessions:
        groups.setdefault(session.worker, []).append(session)
    return groups


async def drive(
    context: Context, sessions: Sequence[Session], window: Window, on_tick: Callable[[Tick], object]
) -> None:
    """Start every session together, and kill a worker in which a request hangs."""
    allowed_s, groups = context.run.request_timeout, by_worker(sessions)

    def on_event(worker: Child, event: dict[str, Any]) -> None:
        tick = decode(Tick, event["tick"])
        share = 1 / len(groups)  # Workers tick side by side, so their times must not add up.
        on_tick(replace(tick, elapsed_s=tick.elapsed_s * share, suspended_s=tick.suspended_s * share))
        # Python threads keep running through a native hang, so ticks alone prove nothing.
        for name, session in tick.sessions.items():
            if session.stalled_s >= allowed_s:
                raise worker.hang(allowed_s, "run.request_timeout", name)

    async def run(worker: Child, group: list[Session]) -> None:
        names = [session.name for session in group]
        try:
            await worker.do("drive", window=window, sessions=names, on_event=partial(on_event, worker))
        except CrashedError:
            await worker.kill()
            raise

    await together(partial(run, *group) for group in groups.items())
