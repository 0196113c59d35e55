"""Giving each job to a machine whose turn has come, and following it there to its end."""

from __future__ import annotations

import json
import uuid
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import anyio

from orchestra._base.codec import encode
from orchestra._base.findings import FindingsError, StoppedError
from orchestra._engine.run import Run
from orchestra._engine.tasks import together
from orchestra._lab import machine as remote
from orchestra._lab import transfer
from orchestra._lab.connection import Lab, LostError, Machine
from orchestra._lab.merging import Merger, SentJob
from orchestra._lab.messages import Job, News
from orchestra._result.soak import RESUME_HINT
from orchestra._store.folder import POSTINGS
from orchestra.plugin import Finding

_MOST_TRIES = 2  # A model that kills machines must not get through the whole lab.
_WIND_DOWN_S = 3.2
_POLL_S = 0.1
_COLLECT_HINT = "`orchestra run FOLDER --resume` collects what the machine has."


@dataclass(kw_only=True, eq=False)
class Order:
    """A job that waits for one of `machines`."""

    job: Job
    machines: list[Machine]
    cases: dict[str, dict[str, Any]]
    """The settings of each case that it is to give."""
    sources: dict[str, Path]
    """By hash."""
    spellings: dict[str, str]
    new_merger: Callable[[Run, SentJob], Merger] = Merger
    losses: list[Finding] = field(default_factory=list)
    tries: int = 0


class Dispatch:
    def __init__(self, run: Run, lab: Lab, peers: Callable[[Machine], list[str]], total: int) -> None:
        self.run = run
        self.lab = lab
        self.postings: list[SentJob] = []
        self._peers = peers
        self._total = total
        self._waiting: list[Order] = []
        self._out: list[Order] = []
        self._told: list[Exception] = []
        self._changed = anyio.Event()

    async def carry_out(self, orders: Sequence[Order]) -> None:
        self._waiting = list(orders)
        machines = dict.fromkeys(each for order in orders for each in order.machines)
        await self.side_by_side(partial(self._keep_busy, each) for each in machines)

    async def side_by_side(self, calls: Iterable[Callable[[], Awaitable[None]]]) -> None:
        """When the run is stopped, allow the machines a moment to stop too, and to hand in what they have."""

        async def watch() -> None:
            while not self.run.stopping:
                await anyio.sleep(_POLL_S)
            scope.deadline = anyio.current_time() + _WIND_DOWN_S
            self._wake()

        async def work() -> None:
            await together(calls)
            scope.cancel()

        try:
            with anyio.CancelScope(shield=True) as scope:
                await together([watch, work])
        finally:
            self.save()

    def save(self) -> None:
        if self.run.state.result.command == "run":
            document = {
                "lab": self.lab.access.source,
                "cases": self._total,
                "postings": encode(self.postings),
            }
            self.run.folder.write(POSTINGS, json.dumps(document))

    def _wake(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    def _next_for(self, machine: Machine) -> Order | None:
        """Prefer a job that few others can take."""
        mine = (order for order in self._waiting if machine in order.machines)
        return None if self.run.stopping else min(mine, key=lambda order: len(order.machines), default=None)

    async def _keep_busy(self, machine: Machine) -> None:
        def waiting() -> None:
            self.run.observer.phase(f"{machine.name}: waiting for its turn")

        try:
            while not self.run.stopping:
                if self._next_for(machine):
                    async with machine.turn(lambda: bool(self._next_for(machine)), waiting) as ticket:
                        if ticket and (order := self._next_for(machine)):
                            await self._try(machine, ticket, order)
                elif any(machine in order.machines for order in self._out):  # It may come back.
                    await self._changed.wait()
                else:
                    return
        except (LostError, FindingsError) as error:
            self._retire(machine, error)

    def _retire(self, machine: Machine, error: Exception) -> None:
        finding = Finding(code=_code(error), message=str(error))
        if all(order.machines != [machine] for order in self._waiting) and error not in self._told:
            self.run.note([replace(finding, severity="warning")])
        for order in [*self._waiting, *self._out]:
            order.machines = [each for each in order.machines if each is not machine]
        for order in [order for order in self._waiting if not order.machines]:
            self._waiting.remove(order)
            self._give_up(machine, order, replace(finding, message=f"not run, since {error}"))
        self._wake()

    def _give_up(self, machine: Machine, order: Order, finding: Finding) -> None:
        self.run.open_folder()
        posting = self._posting(machine, order)
        order.new_merger(self.run, replace(posting, losses=[])).fail([*order.losses, finding], "crashed")

    def _posting(self, machine: Machine, order: Order) -> SentJob:
        job, offer = uuid.uuid4().hex[:12], machine.offer
        folder = (PureWindowsPath if offer.host["system"] == "Windows" else PurePosixPath)(
            offer.jobs_folder, job
        )
        return SentJob(
            job=job,
            machine=machine.name,
            host=offer.host,
            peers=self._peers(machine),
            spellings={str(folder / name): spelling for name, spelling in order.spellings.items()},
            cases=order.cases,
            lasting=order.job.lasting,
            losses=list(order.losses),
        )

    async def _try(self, machine: Machine, ticket: str, order: Order) -> None:
        self._waiting.remove(order)
        self._out.append(order)
        merger = order.new_merger(self.run, self._posting(machine, order))
        try:
            try:
                await transfer.send(self.run, machine, ticket, order.sources)
            except LostError:  # Nothing has run, so the model is not to blame.
                self._waiting.insert(0, order)
                raise
            order.tries += 1
            if order.job.part.values:
                self.run.observer.phase(
                    f"{machine.name}: case {order.job.part.number} of {self._total}: {order.job.part.id}"
                )
            self.postings.append(merger.posting)
            if (
                order.job.command == "run"
            ):  # Or a client that died now would leave work that nobody could collect.
                self.run.open_folder()
            self.save()
            await self.see_through(machine, merger, ticket, order)
        except StoppedError:
            pass
        except FindingsError as error:
            merger.fail(error.findings, error.verdict)
        finally:
            self._out.remove(order)
            self._wake()

    async def see_through(
        self, machine: Machine, merger: Merger, ticket: str | None = None, order: Order | None = None
    ) -> None:
        """Follow a job to its end, and collect it. With a `ticket`, start it first."""
        job = merger.posting.job
        try:
            if ticket and not await machine.call(remote.start, ticket, job, order and order.job):
                raise transfer.restarted(machine)
            news = await self.follow(machine, merger)
            if news.running:
                return
            left_to_stop = merger.ended and not ticket  # Its client had gone.
            if not (self.run.stopping or merger.complete or left_to_stop):
                what = (
                    f"Orchestra failed on {machine.name}"
                    if news.output
                    else f"the machine {machine.name} stopped"
                )
                self.lost(merger, order, LostError(what), news.output)
                merger.ended, merger.cut_short = True, False  # That has been said once.
            await self._collect(machine, merger)
        except LostError as error:
            if order:
                order.machines = [each for each in order.machines if each is not machine]
            self.lost(merger, order, error)
            raise

    async def follow(self, machine: Machine, merger: Merger, *, with_outcome: bool = True) -> News:
        """Merge a job's journal until the job is over, or is a soak that is left to run."""
        run, posting = self.run, merger.posting
        while True:
            if posting.lasting and run.stopping and run.interrupt.signal != "SIGINT":
                message = f"the soak carries on, on {machine.name}"
                run.note([Finding(code="soak_left", severity="warning", message=message, hint=_COLLECT_HINT)])
                return News(running=True)
            news: News = await machine.call(remote.news, posting.job, merger.offset, run.stopping)
            merger.take_lines(news.lines)
            self._show(machine, merger, news)
            if not news.running:
                if news.outcome and with_outcome:
                    merger.take_outcome(news.outcome)
                return news

    def _show(self, machine: Machine, merger: Merger, news: News) -> None:
        states, observer = self.run.state.cases, self.run.observer
        if news.phase:
            observer.phase(f"{machine.name}: {merger.respelt(news.phase)}")
        if self._total > 1 and not merger.posting.lasting:
            finished = sum(case.finished and not case.result.alone for case in states.values())
            observer.progress(finished / self._total)
        elif news.done is not None and merger.cases:
            observer.progress(news.done, states[next(reversed(merger.cases))].ledger)

    async def _collect(self, machine: Machine, merger: Merger) -> None:
        posting = merger.posting
        try:
            await transfer.collect(machine, merger)
        except (FindingsError, OSError) as error:
            message = f"not every file came back from {machine.name}: {error}"
            merger.note([Finding(code="files_lost", message=message)], "fail")
        posting.collected = not (merger.resumable or self.run.folder.failure)
        self.run.folder.sync()
        self.save()
        await machine.call(remote.forget if posting.collected else remote.let_go, posting.job)

    def lost(self, merger: Merger, order: Order | None, error: LostError, output: str = "") -> None:
        """Say that a job was cut off, and queue it again unless that would be pointless or unsafe."""
        run, posting = self.run, merger.posting
        if error in self._told:
            return
        self._told.append(error)
        run.open_folder()
        if not (left := merger.left()):
            if not posting.collected:
                message = f"its log, evidence and profiles may not have come back, since {error}"
                merger.note([Finding(code="files_lost", severity="warning", message=message)], "pass")
            return
        if error.scheduler:
            hint = _COLLECT_HINT if run.state.result.command == "run" else ""
            merger.fail([Finding(code=_code(error), message=str(error), hint=hint)], "crashed")
            return
        loss = merger.loss(str(error))
        if output or posting.lasting:
            loss = replace(loss, hint=output or f"{loss.hint}\n{RESUME_HINT}")
        run.announce(replace(loss, hint=""))
        if order and order.machines and order.tries < _MOST_TRIES and not posting.lasting:
            order.losses += [loss, *merger.faults_so_far()]
            order.cases = {case: order.cases[case] for case in left}
            merger.fail([loss], "inconclusive")  # It stands until the next try begins.
            self.postings.remove(posting)
            self._waiting.insert(0, order)
        else:
            merger.fail([replace(loss, severity="error")], "crashed")


def _code(error: Exception) -> str:
    return "lab_lost" if isinstance(error, LostError) and error.scheduler else "machine_lost"
