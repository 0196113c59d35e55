"""`--resume` of a lab's run: collecting what its machines have, and finishing a soak that had stopped."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from orchestra._base.codec import decode
from orchestra._base.findings import RefusedError, refusal
from orchestra._commands.request import Request
from orchestra._config import loading
from orchestra._engine.run import Run
from orchestra._lab import machine as remote
from orchestra._lab import placing, ranking
from orchestra._lab.commands import Where, variants
from orchestra._lab.connection import LostError, Machine, connect
from orchestra._lab.dispatch import Dispatch
from orchestra._lab.merging import Merger, SentJob
from orchestra._protocol import events
from orchestra._result.run import Result
from orchestra._store import reader
from orchestra._store.folder import POSTINGS
from orchestra._store.journal import read_run


@dataclass(frozen=True)
class _Sent:
    lab: str
    cases: int
    postings: list[SentJob]


async def resume(where: Where | None, request: Request, *, out: Path) -> Result:
    async def body(run: Run) -> None:
        if where and where.on:
            raise refusal("usage", "--resume takes no --on, since the run has its machines already")
        earlier, sent = _read(out, request)
        left = [posting for posting in sent.postings if not posting.collected]
        async with connect(where.lab if where else sent.lab) as lab:
            names = list(dict.fromkeys(posting.machine for posting in left))
            machines = {each.name: each for each in await placing.enlist(run, lab, names)}
            for posting in left:
                run.described |= machines[posting.machine].offer.described
                if not await machines[posting.machine].call(remote.has, posting.job):
                    posting.collected = True  # It never began there, or has been deleted.
            if not (left := [posting for posting in left if not posting.collected]):
                raise refusal("nothing_left", f"there is nothing of this run on {', '.join(names)}")
            _take_over(run, out, earlier)
            dispatch = Dispatch(run, lab, lambda machine: [machine.name], sent.cases)
            dispatch.postings = sent.postings
            try:
                await dispatch.side_by_side(partial(_finish, dispatch, machines[p.machine], p) for p in left)
            finally:
                ranking.conclude(run, request.config, _configs(request, run), sent.postings, sent.cases)

    return await request.begin("run").conduct(body)


def _read(folder: Path, request: Request) -> tuple[Result, _Sent]:
    if reader.in_use(folder):
        raise refusal("folder_in_use", f"{folder} is in use by a run that is still going")
    earlier = read_run(folder)
    if not (folder / POSTINGS).exists():
        raise refusal("not_a_soak", f"{folder} holds no `orchestra run` in a lab", hint="Leave out --lab.")
    with reader.reading(folder / POSTINGS):
        sent = decode(_Sent, json.loads((folder / POSTINGS).read_bytes()))
    if all(posting.collected for posting in sent.postings):
        raise refusal("nothing_left", f"the lab has nothing more of the run in {folder}")
    try:
        stored = loading.load(folder / "config.toml")
    except RefusedError as error:
        raise refusal("config_changed", f"cannot read the stored config: {error}") from None
    if stored != request.config:
        hint = f"The machines carry on with that one: orchestra run {folder} --resume"
        raise refusal("config_changed", "this differs from the config that the run began with", hint=hint)
    return earlier, sent


def _take_over(run: Run, folder: Path, earlier: Result) -> None:
    """Start from the cases as they stand. Each that a machine still has is then replayed from its start."""
    run.folder.reopen(folder)
    run.record(events.Started(replace(run.state.result, source=earlier.source, started=earlier.started)))
    for case in earlier.cases:
        run.record(events.CaseFinished(case=case.id, result=case))


async def _finish(dispatch: Dispatch, machine: Machine, posting: SentJob) -> None:
    run, merger = dispatch.run, Merger(dispatch.run, posting)
    try:
        if posting.lasting and not await machine.call(remote.is_running, posting.job):
            await dispatch.follow(machine, merger, with_outcome=False)
            if merger.resumable:
                await machine.call(remote.let_go, posting.job)
                waiting = partial(run.observer.phase, f"{machine.name}: waiting for its turn")
                async with machine.turn(lambda: not run.stopping, waiting) as ticket:
                    await dispatch.see_through(machine, merger, ticket)
                return
        await dispatch.see_through(machine, merger)
    except LostError as error:
        dispatch.lost(merger, None, error)


def _configs(request: Request, run: Run) -> dict[str, loading.Config]:
    cases = [state.result for state in run.state.cases.values() if not state.result.alone]
    return {
        case.id: v.config for v in variants(request.config) for case in cases if case.settings == v.values
    }
