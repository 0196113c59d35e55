"""`--resume` of a lab's run: collecting what its machines have, and finishing a soak that had stopped."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestra._base.codec import decode
from orchestra._base.findings import RefusedError, refusal
from orchestra._commands.command import Request
from orchestra._commands.run import Measure
from orchestra._config import loading
from orchestra._engine.run import Run
from orchestra._lab import machine as remote
from orchestra._lab import placing
from orchestra._lab.client import Where, lab_jobs
from orchestra._lab.connection import LostError, Machine, connect
from orchestra._lab.dispatch import Dispatch, SentJobs
from orchestra._lab.merging import Merger, SentJob
from orchestra._protocol import events
from orchestra._result.run import Result
from orchestra._store import reader
from orchestra._store.folder import POSTINGS
from orchestra._store.journal import read_run


async def resume(where: Where | None, request: Request, *, out: Path) -> Result:
    command = Measure()

    async def body(run: Run) -> None:
        if where and where.on:
            raise refusal("usage", "--resume takes no --on, since the run has its machines already")
        earlier, record = _read(out, request)
        left = [sent for sent in record.jobs if not sent.collected]
        async with connect(where.lab if where else record.lab) as lab:
            names = list(dict.fromkeys(sent.machine for sent in left))
            machines = {each.name: each for each in await placing.enlist(run, lab, names)}
            for sent in left:
                run.described |= machines[sent.machine].offer.described
                if not await machines[sent.machine].call(remote.has, sent.job):
                    sent.collected = True  # It never began there, or has been deleted.
            if not (left := [sent for sent in left if not sent.collected]):
                raise refusal("nothing_left", f"there is nothing of this run on {', '.join(names)}")
            _take_over(run, out, earlier)
            jobs = await lab_jobs(run, command, request.configs, record.on)
            dispatch = Dispatch(run, lab, [*machines.values()], record.on, jobs)
            dispatch.sent_jobs = record.jobs
            try:
                await dispatch.side_by_side(partial(_finish, dispatch, machines[p.machine], p) for p in left)
            finally:
                command.conclude(run, request.configs, jobs)

    return await command.begin(request).conduct(body)


def _read(folder: Path, request: Request) -> tuple[Result, SentJobs]:
    if reader.in_use(folder):
        raise refusal("folder_in_use", f"{folder} is in use by a run that is still going")
    earlier = read_run(folder)
    if not (folder / POSTINGS).exists():
        raise refusal("not_a_soak", f"{folder} holds no `orchestra run` in a lab", hint="Leave out --lab.")
    with reader.reading(folder / POSTINGS):
        record = decode(SentJobs, json.loads((folder / POSTINGS).read_bytes()))
    if all(sent.collected for sent in record.jobs):
        raise refusal("nothing_left", f"the lab has nothing more of the run in {folder}")
    try:
        stored = loading.load(folder / "config.toml")
    except RefusedError as error:
        raise refusal("config_changed", f"cannot read the stored config: {error}") from None
    if stored != request.configs[0]:
        hint = f"The machines carry on with that one: orchestra run {folder} --resume"
        raise refusal("config_changed", "this differs from the config that the run began with", hint=hint)
    return earlier, record


def _take_over(run: Run, folder: Path, earlier: Result) -> None:
    """Start from the cases as they stand. Each that a machine still has is then replayed from its start."""
    run.folder.reopen(folder)
    run.record(events.Started(replace(run.state.result, source=earlier.source, started=earlier.started)))
    for case in earlier.cases:
        run.record(events.CaseFinished(case=case.id, result=case))


async def _finish(dispatch: Dispatch, machine: Machine, sent: SentJob) -> None:
    run, merger = dispatch.run, Merger(dispatch.run, sent)
    try:
        if sent.lasting and not await machine.call(remote.is_running, sent.job):
            await dispatch.follow(machine, merger, with_outcome=False)
            if merger.resumable:
                await machine.call(remote.let_go, sent.job)
                waiting = partial(run.observer.phase, f"{machine.name}: waiting for its turn")
                async with machine.turn(lambda: not run.stopping, waiting) as ticket:
                    await dispatch.see_through(machine, merger, ticket)
                return
        await dispatch.see_through(machine, merger)
    except LostError as error:
        dispatch.lost(merger, None, error)
