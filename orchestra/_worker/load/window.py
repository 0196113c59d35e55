"""Driving the lanes of several sessions together, and reporting as they go."""

from __future__ import annotations

import itertools
import math
import threading
import time
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent import futures
from functools import partial
from pathlib import Path

from orchestra._base.findings import FindingsError
from orchestra._protocol import pulse, spool
from orchestra._protocol.windows import SUSPEND_S, SessionTick, Tick, Window
from orchestra._stats.histogram import Histogram
from orchestra._worker.load.lanes import Lane, drain
from orchestra._worker.load.pacing import Halt, Schedule
from orchestra.plugin import Finding

# Each tick takes the GIL from the lanes for a moment; a crash loses at most this much.
_TICK_S = 0.5


class _Load:
    """One session's lanes, for the length of one window."""

    def __init__(
        self, name: str, lanes: list[Lane], window: Window, halt: Halt, gate: threading.Barrier
    ) -> None:
        self.schedule = schedule = Schedule(window.paces[name], window) if name in window.paces else None
        # Lanes share one iterator, so the session sends exactly the number asked for.
        tickets = itertools.repeat(None, window.requests) if window.requests else itertools.repeat(None)

        def run(lane: Lane) -> float:
            gate.wait()
            if schedule is None:
                lane.send_back_to_back(tickets, halt)
                return time.perf_counter()
            lane.send_on_schedule(schedule, halt)
            if window.duration_s is not None and schedule.taken != window.requests:
                lane.waiting = True  # The quiet after the last arrival is part of the window.
                schedule.wait_for(window.duration_s, halt)
                lane.waiting = False
            return time.perf_counter()

        self._dropped = {lane: lane.dropped for lane in lanes}
        self.running = {lane: lane.submit(partial(run, lane)) for lane in lanes}
        self._keep = partial(_spool, Path(window.spool), halt) if window.spool else None
        self._reported_until = 0.0
        self._progressed_at: dict[Lane, float] = {}
        self._suspects: dict[Lane, tuple[float, float]] = {}

    def start(self, now: float) -> None:
        self._reported_until = now
        self._progressed_at = dict.fromkeys(self.running, now)
        if self.schedule:
            self.schedule.origin = now

    def skip(self, suspended_s: float) -> None:
        """Leave a suspend out of the window, and the requests that spanned it out of the latencies."""
        self._reported_until += suspended_s
        if self.schedule:
            self.schedule.origin += suspended_s
        for lane in self.running:
            self._progressed_at[lane] += suspended_s
            self._dropped[lane] = lane.dropped
            self._suspects[lane] = suspended_s / 2, time.perf_counter() + _TICK_S / 2

    def tick(self) -> SessionTick:
        ends = [future.result() for future in self.running.values() if future.done()]
        now = time.perf_counter()
        ended = len(ends) == len(self.running)
        until = max(*ends, self._reported_until) if ended else now
        latencies: defaultdict[str, Histogram] = defaultdict(Histogram)
        parts: defaultdict[str, Histogram] = defaultdict(Histogram)
        errors: Counter[str] = Counter()
        dropped = 0
        for lane, future in self.running.items():
            failed = lane.take_errors()
            errors += failed
            dropped_so_far = lane.dropped
            dropped, self._dropped[lane] = dropped + dropped_so_far - self._dropped[lane], dropped_so_far
            longest_s, suspect_until = self._suspects.get(lane, (math.inf, 0.0))
            counted = _count(lane.samples, latencies, longest_s, self._keep) + _count(
                lane.parts.items(), parts, longest_s
            )
            if counted or failed or lane.waiting or future.done():
                self._progressed_at[lane] = now
                if now > suspect_until:
                    self._suspects.pop(lane, None)
        elapsed_s, self._reported_until = until - self._reported_until, until
        return SessionTick(
            latencies={label: histogram.to_json() for label, histogram in latencies.items()},
            parts={name: histogram.to_json() for name, histogram in parts.items()},
            errors=dict(errors),
            dropped=dropped,
            elapsed_s=elapsed_s,
            stalled_s=now - min(self._progressed_at.values()),
            behind_s=self.schedule.behind_s(min(ends)) if ended and self.schedule else 0.0,
        )


def _count(
    recorded: Iterable[tuple[str, array[float]]],
    into: Mapping[str, Histogram],
    longest_s: float,
    keep: Callable[[str, Sequence[float]], None] | None = None,
) -> int:
    count = 0
    for name, samples in recorded:
        for batch in drain(samples):
            counted = batch if longest_s == math.inf else [s for s in batch if s < longest_s]
            into[name].add(counted)
            if keep:
                keep(name, counted)
            count += len(batch)
    return count


def _spool(path: Path, halt: Halt, label: str, latencies_s: Sequence[float]) -> None:
    try:
        spool.append(path, label, latencies_s)
    except OSError as error:
        halt.stop(time.perf_counter())
        message = f"cannot keep the samples in {path}: {error.strerror}"
        hint = "They take four bytes a request. TMPDIR moves them."
        raise FindingsError(Finding(code="write_failed", message=message, hint=hint)) from None


def drive(
    lanes: Mapping[str, list[Lane]], window: Window, halt: Halt, report: Callable[[Tick], None]
) -> None:
    ticked = 0.0

    def start() -> None:
        nonlocal ticked
        ticked = time.perf_counter()
        for load in loads:
            load.start(ticked)

    gate = threading.Barrier(sum(map(len, lanes.values())) + 1, start)
    loads = [_Load(name, group, window, halt, gate) for name, group in lanes.items()]
    running = {future for load in loads for future in load.running.values()}
    cpu_s, suspended_s = time.process_time(), 0.0
    gate.wait()
    deadline = ticked + (math.inf if window.duration_s is None else window.duration_s)

    while running:
        awake_s, before = pulse.read(window.pulse), time.perf_counter()
        wait_s = max(0.0, min(ticked + _TICK_S, math.inf if halt.now else deadline) - before)
        running = futures.wait(running, wait_s).not_done
        now = time.perf_counter()
        if (late_s := now - before - wait_s) > SUSPEND_S:
            late_s = min(late_s, pulse.frozen_s(window.pulse, awake_s, now - before))
        if late_s > SUSPEND_S:
            ticked, deadline, suspended_s = ticked + late_s, deadline + late_s, suspended_s + late_s
            for load in loads:
                load.skip(late_s)
        if now >= deadline and not halt.now:
            halt.stop(deadline)
            if running:
                continue
        sessions = {name: load.tick() for name, load in zip(lanes, loads, strict=True)}
        cpu_now_s = time.process_time()
        report(
            Tick(sessions=sessions, elapsed_s=now - ticked, cpu_s=cpu_now_s - cpu_s, suspended_s=suspended_s)
        )
        ticked, cpu_s, suspended_s = now, cpu_now_s, 0.0
