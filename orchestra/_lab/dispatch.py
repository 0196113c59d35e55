"""Giving each job to a machine whose turn has come, and following it there to its end."""

from __future__ import annotations

import json
import uuid
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath, PureWindowsPath

import anyio

from orchestra._base.codec import encode
from orchestra._base.findings import FindingsError, StoppedError
from orchestra._commands.command import Job
from orchestra._engine.run import Run
from orchestra._engine.tasks import together
from orchestra._lab import machine as remote
from orchestra._lab import placing, transfer
from orchestra._lab.connection import Lab, LostError, Machine
from orchestra._lab.merging import Merger, SentJob
from orchestra._lab.messages import News, PackedJob
from orchestra._lab.packing import JobFiles
from orchestra._protocol import events
from orchestra._result.soak import RESUME_HINT
from orchestra._store.folder import POSTINGS
from orchestra.plugin import Finding

_MOST_TRIES = 2  # A model that kills machines must not get through the whole lab.
_WIND_DOWN_S = 3.2
_POLL_S = 0.1
_COLLECT_HINT = "`orchestra run FOLDER --resume` collects what the machine has."


@dataclass(kw_only=True, eq=False)
class QueuedJob:
    """A job that waits for one of `machines`."""

    packed: PackedJob
    machines: list[Machine]
    files: JobFiles
    losses: list[Finding] = field(default_factory=list)
    tries: int = 0

    @property
    def job(self) -> Job:
        return self.packed.job

    def narrow_to(self, cases: Iterable[str]) -> None:
        """Drop the tests that are not among `cases`."""
        wanted = set(cases)
        tests = tuple(test for test in self.job.tests if self.job.case_id(test.id) in wanted)
        self.packed = replace(self.packed, job=replace(self.job, tests=tests))


@dataclass(frozen=True, kw_only=True)
class SentJobs:
    """What a run folder holds for `--resume`."""

    lab: str
    on: list[str]
    """The machines that `--on` named."""
    jobs: list[SentJob]


class Dispatch:
    def __init__(
        self, run: Run, lab: Lab, machines: Sequence[Machine], named: Sequence[str], jobs: Sequence[Job]
    ) -> None:
        self.run = run
        self.lab = lab
        self.sent_jobs: list[SentJob] = []
        self._machines = machines
        self._named = list(named)
        self._case_ids = [case for job in jobs for case in job.case_ids]
        self._job_count = len(jobs)
        self._counts_cases = len(jobs) > 1 or any(job.tests for job in jobs)
        self._shared = any(job.share.count > 1 for job in jobs)
        self._done: dict[str, float] = {}
        """How far each share has got."""
        self._waiting: list[QueuedJob] = []
        self._out: list[QueuedJob] = []
        self._told: list[Exception] = []
        self._changed = anyio.Event()

    async def carry_out(self, queue: Sequence[QueuedJob]) -> None:
        self._waiting = list(queue)
        machines = dict.fromkeys(each for queued in queue for each in queued.machines)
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
            self._put_in_order()

    def _put_in_order(self) -> None:
        """Give the cases the order that they would have had on one machine."""
        states, ids = self.run.state.cases, []
        for case in filter(states.__contains__, self._case_ids):
            found = [session.interference for session in states[case].result.sessions.values()]
            ids += [case, *(each.alone_case for each in found if each)]
        self.run.record(events.CasesOrdered(tuple(ids)))

    @property
    def _resumable(self) -> bool:
        """Shares are joined when their client stops, and no figure can be added after that."""
        return self.run.state.result.command == "run" and not self._shared

    def save(self) -> None:
        if self._resumable:
            document = SentJobs(lab=self.lab.access.source, on=self._named, jobs=self.sent_jobs)
            self.run.folder.write(POSTINGS, json.dumps(encode(document)))

    def _wake(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    def _next_for(self, machine: Machine) -> QueuedJob | None:
        """Prefer a job that few others can take."""
        if self.run.stopping:
            return None
        mine = (queued for queued in self._waiting if machine in queued.machines)
        return min(mine, key=lambda queued: len(queued.machines), default=None)

    async def _keep_busy(self, machine: Machine) -> None:
        def waiting() -> None:
            self.run.observer.milestone(f"{machine.name}: waiting for its turn")

        try:
            while not self.run.stopping:
                if self._next_for(machine):
                    async with machine.turn(lambda: bool(self._next_for(machine)), waiting) as ticket:
                        if ticket and (queued := self._next_for(machine)):
                            await self._try(machine, ticket, queued)
                elif any(machine in queued.machines for queued in self._out):  # It may come back.
                    await self._changed.wait()
                else:
                    return
        except (LostError, FindingsError) as error:
            self._retire(machine, error)

    def _retire(self, machine: Machine, error: Exception) -> None:
        finding = Finding(code=_code(error), message=str(error))
        if all(queued.machines != [machine] for queued in self._waiting) and error not in self._told:
            self.run.note([replace(finding, severity="warning")])
        for queued in [*self._waiting, *self._out]:
            queued.machines = [each for each in queued.machines if each is not machine]
        for queued in [queued for queued in self._waiting if not queued.machines]:
            self._waiting.remove(queued)
            self._give_up(machine, queued, replace(finding, message=f"not run, since {error}"))
        self._wake()

    def _give_up(self, machine: Machine, queued: QueuedJob, finding: Finding) -> None:
        self.run.open_folder()
        sent = replace(self._as_sent(machine, queued), losses=[])
        Merger(self.run, sent).fail([*queued.losses, finding], "crashed")

    def _as_sent(self, machine: Machine, queued: QueuedJob) -> SentJob:
        name, offer, job = uuid.uuid4().hex[:12], machine.offer, queued.job
        path_type = PureWindowsPath if offer.host["system"] == "Windows" else PurePosixPath
        folder = path_type(offer.jobs_folder, name)
        return SentJob(
            job=name,
            machine=machine.name,
            host=offer.host,
            peers=[machine.name] if self._named else placing.peers(machine, self._machines),
            spellings={str(folder / file): spelling for file, spelling in queued.files.spellings.items()},
            cases={case: dict(job.values) for case in job.case_ids},
            separable=bool(job.tests),
            lasting=job.lasting,
            losses=list(queued.losses),
        )

    async def _try(self, machine: Machine, ticket: str, queued: QueuedJob) -> None:
        self._waiting.remove(queued)
        self._out.append(queued)
        merger = Merger(self.run, self._as_sent(machine, queued))
        try:
            try:
                await transfer.send(self.run, machine, ticket, queued.files.by_digest)
            except LostError:  # Nothing has run, so the model is not to blame.
                self._waiting.insert(0, queued)
                raise
            queued.tries += 1
            if queued.job.values:
                position = f"case {queued.job.number or 1} of {self._job_count}"
                self.run.observer.milestone(f"{machine.name}: {position}: {queued.job.case_ids[0]}")
            self.sent_jobs.append(merger.sent)
            if self._resumable:  # Or a client that died now would leave work that nobody could collect.
                self.run.open_folder()
            self.save()
            await self.see_through(machine, merger, ticket, queued)
        except StoppedError:
            pass
        except FindingsError as error:
            merger.fail(error.findings, error.verdict)
        finally:
            self._out.remove(queued)
            self._wake()

    async def see_through(
        self, machine: Machine, merger: Merger, ticket: str | None = None, queued: QueuedJob | None = None
    ) -> None:
        """Follow a job to its end, and collect it. With a `ticket`, start it first."""
        job = merger.sent.job
        try:
            if ticket and not await machine.call(remote.start, ticket, job, queued and queued.packed):
                raise transfer.restarted(machine)
            news = await self.follow(machine, merger)
            if news.running:
                return
            left_to_stop = merger.ended and not ticket  # Its client had gone.
            if not (self.run.stopping or merger.complete or left_to_stop):
                what = f"the machine {machine.name} stopped"
                if news.output:
                    what = f"Orchestra failed on {machine.name}"
                self.lost(merger, queued, LostError(what), news.output)
                merger.ended, merger.cut_short = True, False  # That has been said once.
            await self._collect(machine, merger)
        except LostError as error:
            if queued:
                queued.machines = [each for each in queued.machines if each is not machine]
            self.lost(merger, queued, error)
            raise

    async def follow(self, machine: Machine, merger: Merger, *, with_outcome: bool = True) -> News:
        """Merge a job's journal until the job is over, or is a soak that is left to run."""
        run, sent = self.run, merger.sent
        while True:
            if sent.lasting and run.stopping and run.interrupt.signal != "SIGINT":
                message = f"the soak carries on, on {machine.name}"
                run.note([Finding(code="soak_left", severity="warning", message=message, hint=_COLLECT_HINT)])
                return News(running=True)
            news: News = await machine.call(remote.news, sent.job, merger.offset, run.stopping)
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
        if self._shared:
            self._done[next(iter(merger.sent.cases))] = news.done or 0.0
            observer.progress(sum(self._done.values()) / self._job_count)
        elif self._counts_cases and not merger.sent.lasting:
            finished = sum(case.finished and not case.result.alone for case in states.values())
            observer.progress(finished / len(self._case_ids))
        elif news.done is not None and merger.cases:
            observer.progress(news.done, states[next(reversed(merger.cases))].ledger)

    async def _collect(self, machine: Machine, merger: Merger) -> None:
        sent = merger.sent
        try:
            await transfer.collect(machine, merger)
        except (FindingsError, OSError) as error:
            message = f"not every file came back from {machine.name}: {error}"
            merger.note([Finding(code="files_lost", message=message)], "fail")
        sent.collected = not (merger.resumable or self.run.folder.failure)
        self.run.folder.sync()
        self.save()
        await machine.call(remote.forget if sent.collected else remote.let_go, sent.job)

    def lost(self, merger: Merger, queued: QueuedJob | None, error: LostError, output: str = "") -> None:
        """Say that a job was cut off, and queue it again unless that would be pointless or unsafe."""
        run, sent = self.run, merger.sent
        if error in self._told:
            return
        self._told.append(error)
        run.open_folder()
        if not (left := merger.left()):
            if not sent.collected:
                message = f"its log, evidence and profiles may not have come back, since {error}"
                merger.note([Finding(code="files_lost", severity="warning", message=message)], "pass")
            return
        if error.scheduler:
            hint = _COLLECT_HINT if self._resumable else ""
            merger.fail([Finding(code=_code(error), message=str(error), hint=hint)], "crashed")
            return
        loss = merger.loss(str(error))
        if output or sent.lasting:
            loss = replace(loss, hint=output or f"{loss.hint}\n{RESUME_HINT}")
        run.announce(replace(loss, hint=""))
        if queued and queued.machines and queued.tries < _MOST_TRIES and not sent.lasting:
            queued.losses += [loss, *merger.faults_so_far()]
            queued.narrow_to(left)
            merger.fail([loss], "inconclusive")  # It stands until the next try begins.
            self.sent_jobs.remove(sent)
            self._waiting.insert(0, queued)
        else:
            merger.fail([replace(loss, severity="error")], "crashed")


def _code(error: Exception) -> str:
    return "lab_lost" if isinstance(error, LostError) and error.scheduler else "machine_lost"
