"""Having a case's gauges read while it is under load."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import anyio

from orchestra._base.findings import FindingsError
from orchestra._engine.run import Run
from orchestra._engine.session import Session
from orchestra._protocol.answers import Feeds
from orchestra._protocol.command import Command
from orchestra._protocol.gauges import CloseGauges, OpenGauges, ReadGauges, Readings
from orchestra._protocol.windows import Window
from orchestra._result.gauges import GaugeResult, merged

_PERIOD_S = 0.9  # Drivers advise about a second, since a reading may hold up their work for a moment.
_SOON_S = 0.2
_SHARE_OF_SHORT_WINDOW = 0.7
_TIMEOUT_S = 20.0


class Gauges:
    def __init__(self, run: Run, case: str) -> None:
        self._run = run
        self._case = case
        self._opened_in = 0
        """The preparer's process. They are lost with it."""
        self._any = True
        self._unrecorded: dict[str, GaugeResult] = {}

    def take(self) -> dict[str, GaugeResult]:
        """Give the readings since the last time. What no tick takes came after the load, and is dropped."""
        taken, self._unrecorded = self._unrecorded, {}
        return taken

    async def watch(self, sessions: Sequence[Session], window: Window, ended: anyio.Event) -> None:
        """Read until the window has `ended`. A run of a few requests ends before anything is opened."""
        self._unrecorded = {}
        began, brief = anyio.current_time(), window.requests is not None
        first_s = _SOON_S if brief else min(_PERIOD_S, _SHARE_OF_SHORT_WINDOW * (window.duration_s or 0))
        if not self._is_open:
            if not self._any or (brief and await _is_set_by(ended, began + _SOON_S)):
                return
            jobs = tuple(replace(session.job, feeds=Feeds()) for session in sessions)
            await self._call(OpenGauges(self._case, jobs))
        if window.purpose != "timed":
            return
        await self._call(ReadGauges(self._case))  # It only sets the totals from which rates are counted.
        due = max(began + first_s, anyio.current_time() + first_s / 2)
        while self._any and not await _is_set_by(ended, due):
            self._unrecorded = merged(await self._call(ReadGauges(self._case)), self._unrecorded)
            due = anyio.current_time() + _PERIOD_S

    async def close(self) -> None:
        if self._is_open:
            self._opened_in = 0
            with contextlib.suppress(FindingsError):  # The figures are in, whatever becomes of it.
                await self._run.preparer.call(CloseGauges(self._case), timeout_s=_TIMEOUT_S)

    @property
    def _is_open(self) -> bool:
        return self._run.preparer.alive and self._run.preparer.pid == self._opened_in

    async def _call(self, command: Command[Readings]) -> dict[str, GaugeResult]:
        if not self._any:
            return {}
        try:
            readings = await self._run.preparer.call(command, timeout_s=_TIMEOUT_S)
        except FindingsError as error:
            self._any = False
            lost = (
                replace(
                    f, code="gauge_failed", severity="warning", message=f"the gauges were lost: {f.message}"
                )
                for f in error.findings
            )
            self._run.note(lost, case=self._case)
            return {}
        self._any, self._opened_in = readings.working > 0, self._run.preparer.pid
        self._run.note(readings.findings, case=self._case)
        return readings.gauges


async def _is_set_by(event: anyio.Event, deadline: float) -> bool:
    with anyio.CancelScope(deadline=deadline):
        await event.wait()
    return event.is_set()
