"""Watching one session's answers from window to window, and handing over those that have to be judged."""

from __future__ import annotations

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from orchestra._protocol import tensors
from orchestra._protocol.answers import Answer, Watched
from orchestra._protocol.windows import Purpose
from orchestra._worker.load.order import feed_order
from orchestra._worker.session.live import LiveSession, failing_as
from orchestra._worker.watch.sampler import Sampler
from orchestra._worker.watch.sieve import FirstAnswer, Kept, Sieve

# Of a window's time, for all the lanes together, since they share the GIL. Cold caches cost as much again.
_SHARE = 0.015


class Watcher:
    def __init__(self, session: LiveSession, names: tuple[str, ...]) -> None:
        self._lanes, feeds = session.lanes, session.job.feeds
        self._check_only = bool(feeds.check_only)
        first, scales = session.lanes[0], []
        with failing_as("request_failed", "the outputs could not be read"):
            for index, slot in enumerate(first.check_only or first.slots):
                session.phase("checking outputs", limit="request")
                scales.append(FirstAnswer(index, first.submit(slot.outputs).result(), names))
        self._unjudged = [Kept(0, yardstick.feed, yardstick.outputs) for yardstick in scales]
        self._sieves: defaultdict[Purpose, Sieve] = defaultdict(Sieve)
        self._checked: Counter[Purpose] = Counter()
        self._stall_s = 0.0
        self._samplers = []
        for index, lane in enumerate(session.lanes):
            # Times that are recorded for the check's own inputs only show that the lane is alive.
            turns = [(slot.request, lane.samples[0][1].append) for slot in lane.check_only] or lane.turns()
            slots, order = lane.check_only or lane.slots, feed_order(feeds.check_only or feeds.timed, index)
            self._samplers.append(Sampler(index, turns, slots, scales, order, lane.poisoned))

    @contextlib.contextmanager
    def watching(self, purpose: Purpose) -> Iterator[None]:
        """Have the lanes check their answers for the length of one window."""
        if self._check_only and purpose != "check":
            yield
            return
        share = math.inf if purpose == "check" else _SHARE / len(self._lanes)
        for lane, sampler in zip(self._lanes, self._samplers, strict=True):
            lane.watched_turns = sampler.turns(self._sieves[purpose], share)
        try:
            yield
        finally:
            for lane, sampler in zip(self._lanes, self._samplers, strict=True):
                self._checked[purpose] += sampler.checked
                if purpose == "timed":
                    self._stall_s = max(self._stall_s, sampler.stall_s)
                lane.watched_turns, sampler.checked, sampler.stall_s = None, 0, 0.0

    def collect(self, folder: Path) -> list[Watched]:
        """Write out what has been kept since the last time."""
        found = []
        for purpose, sieve in self._sieves.items():
            answers = tuple(
                Answer(
                    lane=kept.lane, feed=kept.feed, path=str(tensors.save_by_content(folder, kept.outputs))
                )
                for kept in (*self._unjudged, *sieve.kept())
            )
            checked = self._checked.pop(purpose, 0)
            found.append(Watched(purpose=purpose, checked=checked, answers=answers, stall_s=self._stall_s))
            self._unjudged, self._stall_s = [], 0.0
        self._sieves.clear()
        return found
