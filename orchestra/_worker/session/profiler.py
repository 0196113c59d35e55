"""Requests for the runtime's profiler to record."""

from __future__ import annotations

import time

from orchestra._worker.session.live import LiveSession, failing_as

_REQUESTS = 20
_LONGEST_S = 3.0


def profile(live: LiveSession) -> tuple[str, int]:
    """The trace's path, and how many requests were sent. Every shape is sent equally often."""
    lane, sent = live.lanes[0], 0
    deadline = time.perf_counter() + _LONGEST_S
    with failing_as("profile_failed", "profiling failed"):
        while not sent or (sent < _REQUESTS and time.perf_counter() < deadline):
            for slot in lane.slots:
                live.phase("profiling", limit="request")
                lane.submit(slot.request).result()
                sent += 1
        return live.runner.session.end_profiling(), sent
