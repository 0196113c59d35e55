"""Driving the lanes of several sessions together, and reporting as they go."""

from __future__ import annotations

import itertools
import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent import futures
from functools import partial

from orchestra._measure.histogram import Histogram
from orchestra._records.jobs import SessionTick, Tick, Window
from orchestra._worker.lanes import Halt, Lane

# Each tick takes the GIL from the lanes for a moment; a crash loses at most this much.
_TICK_S = 0.5


class _Load:
    """One session's lanes, for the length of one window."""

    def __init__(self, lanes: list[Lane], window: Window, halt: Halt, gate: threading.Barrier) -> None:
        # Lanes share one iterator, so the session sends exactly the number asked for.
        tickets: Iterable[object] = itertools.repeat(None, *([window.requests] if window.requests else []))

        def run(lane: Lane) -> float:
            gate.wait()
            lane.send_back_to_back(tickets, halt)
            return time.perf_counter()

        self.running = {lane: lane.submit(partial(run, lane)) for lane in lanes}
        self.reported_until = 0.0
        self._progressed_at: dict[Lane, float] = {}

    def tick(self) -> SessionTick:
        ends = [future.result() for future in self.running.values() if future.done()]
        now = time.perf_counter()
        until = max(ends) if len(ends) == len(self.running) else now
        histograms: defaultdict[str, Histogram] = defaultdict(Histogram)
        errors: Counter[str] = Counter()
        for lane, future in self.running.items():
            batches, failed = lane.drain()
            for label, batch in batches:
                histograms[label].add(batch)
            errors += failed
            if batches or failed or future.done():
                self._progressed_at[lane] = now
            self._progressed_at.setdefault(lane, self.reported_until)
        elapsed_s, self.reported_until = until - self.reported_until, until
        return SessionTick(
            latencies={label: histogram.to_json() for label, histogram in histograms.items()},
            errors=dict(errors),
            elapsed_s=elapsed_s,
            stalled_s=now - min(self._progressed_at.values()),
        )


def drive(
    lanes: Mapping[str, list[Lane]], window: Window, halt: Halt, report: Callable[[Tick], None]
) -> None:
    starts: list[float] = []
    gate = threading.Barrier(sum(map(len, lanes.values())) + 1, lambda: starts.append(time.perf_counter()))
    loads = {name: _Load(group, window, halt, gate) for name, group in lanes.items()}
    running = {future for load in loads.values() for future in load.running.values()}
    cpu_s = time.process_time()
    gate.wait()
    ticked = starts[0]
    deadline = ticked + (math.inf if window.duration_s is None else window.duration_s)
    for load in loads.values():
        load.reported_until = ticked

    while running:
        now = time.perf_counter()
        wake = ticked + _TICK_S if halt.now else min(ticked + _TICK_S, deadline)
        running = futures.wait(running, max(0.0, wake - now)).not_done
        now = time.perf_counter()
        if now >= deadline and not halt.now:
            halt.now = True
            if running:
                continue
        sessions = {name: load.tick() for name, load in loads.items()}
        cpu_now_s = time.process_time()
        report(Tick(sessions=sessions, elapsed_s=now - ticked, cpu_s=cpu_now_s - cpu_s))
        ticked, cpu_s = now, cpu_now_s
