"""Running a command's jobs in a lab."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orchestra._base.findings import RefusedError, refusal
from orchestra._commands.command import Command, Job, Request, numbered
from orchestra._commands.matrix.cases import describe_providers
from orchestra._config.loading import Config
from orchestra._engine.run import Run
from orchestra._engine.settings import Storage
from orchestra._lab import placing
from orchestra._lab.connection import Machine, connect
from orchestra._lab.dispatch import Dispatch, QueuedJob
from orchestra._lab.packing import JobFiles, Sources
from orchestra._protocol import events
from orchestra._result.run import CaseResult, Result
from orchestra._store.folder import EVENTS, POSTINGS, RESULT
from orchestra.plugin import Finding

_BATCHES_FOR_EACH_MACHINE = 3  # Enough that a quick machine can take more, and few enough to start cheaply.
_LEAST_BATCH, _LARGEST_BATCH = 16, 1000


@dataclass(frozen=True)
class Where:
    """What `--lab` and `--on` say."""

    lab: str
    on: Sequence[str] = ()


async def run_in_lab(where: Where, command: Command, request: Request, *, out: Path | None = None) -> Result:
    async def body(run: Run) -> None:
        if not request.configs:
            raise refusal("usage", "both sides are stored runs, so there is nothing to run in the lab")
        command.store(run, request.configs, out)
        run.observer.phase("reaching the lab")
        async with connect(where.lab) as lab:
            machines = await placing.enlist(run, lab, where.on)
            for each in machines:  # So the client needs no plugin of its own.
                run.described |= each.offer.described
            for config in request.configs:
                await _refuse_spelt_secrets(run, config)
            if not lab.access.address.startswith("tls://"):
                message = f"{lab.access.address} has no TLS, so anyone on its network can read what is sent"
                run.note([Finding(code="lab_unencrypted", severity="warning", message=message)])
            named = [each.name for each in machines] if where.on else []
            jobs = await lab_jobs(run, command, request.configs, named)
            if len(jobs) == 1 and not (named or jobs[0].values):
                jobs, machines = await _shared(run, command, jobs[0], machines)
            queued = await _queue(run, command, jobs, machines)
            try:
                await Dispatch(run, lab, machines, named, jobs).carry_out(queued)
            finally:
                command.conclude(run, request.configs, jobs)

    out_was_there = bool(out and out.exists())
    result = await command.begin(request).conduct(body)
    if result.folder and result.verdict == "refused" and not any(map(_was_loaded, result.cases)):
        _discard(Path(result.folder), keep_empty=out_was_there)
        result.folder = None
    return result


async def lab_jobs(run: Run, command: Command, configs: Sequence[Config], named: Sequence[str]) -> list[Job]:
    """Give the command's jobs, once for each machine that `--on` names."""
    jobs = await command.jobs(run, configs)
    if named and command.REPEATS_ON_MACHINES:
        jobs = [replace(job, machine=name) for name in named for job in jobs]
    elif len(named) > 1:
        message = f"`orchestra {command.NAME}` runs on one machine, and --on names {len(named)}"
        raise refusal("usage", message, hint="Run it once for each.")
    return numbered(jobs)


async def _shared(
    run: Run, command: Command, job: Job, machines: list[Machine]
) -> tuple[list[Job], list[Machine]]:
    """Give the shares of a job, and the machines for them. The figures of unlike ones are never pooled."""
    try:
        able = _able(run, command, job, machines)
    except RefusedError:  # It is refused when it is queued.
        return [job], machines
    names = max((placing.peers(each, able) for each in able), key=len)
    if len(names) > 1 and len(shares := await command.shares(run, job, len(names))) > 1:
        return shares, [each for each in able if each.name in names]
    return [job], machines


def _able(run: Run, command: Command, job: Job, machines: Sequence[Machine]) -> list[Machine]:
    sessions = [item for config in job.configs for item in config.sessions.items()]
    return placing.able(machines, sessions, run.strict, compiling=command.CROSS_COMPILES)


async def _refuse_spelt_secrets(run: Run, config: Config) -> None:
    await describe_providers(run, config)
    storage = Storage(run.described, config.base_dir)
    storage.config(config)
    if storage.secrets:
        hint = 'Write { env = "NAME" } in its place, and set that variable where each machine joins.'
        raise refusal("secret_in_config", "the config spells out a secret, which never travels", hint=hint)


async def _queue(run: Run, command: Command, jobs: Sequence[Job], machines: list[Machine]) -> list[QueuedJob]:
    """Find each job's machines and files. A job of one case is refused alone, and any other with the run."""
    sources, queued = Sources(run), []
    for job in jobs:
        allowed = [each for each in machines if job.machine in ("", each.name)]
        try:
            able = _able(run, command, job, allowed)
            for batch in _batches(job, len(able)):
                files = JobFiles(sources)
                packed = await files.pack(command, batch)
                queued.append(QueuedJob(packed=packed, machines=able, files=files))
        except RefusedError as error:
            if job.tests or len(job.names) > 1:
                raise
            case = CaseResult(id=job.case_ids[0], settings=dict(job.values))
            case._note(error.findings, "refused")
            if job.machine:
                case.machine, case.host, case.peers = job.machine, allowed[0].offer.host, [job.machine]
            run.record(events.CaseFinished(case=case.id, result=case))
    return queued


def _batches(job: Job, machines: int) -> Iterator[Job]:
    if not job.tests:
        yield job
        return
    count = _BATCHES_FOR_EACH_MACHINE * machines if machines > 1 else 1
    size = min(max(math.ceil(len(job.tests) / count), _LEAST_BATCH), _LARGEST_BATCH)
    for start in range(0, len(job.tests), size):
        yield replace(job, tests=job.tests[start : start + size])


def _was_loaded(case: CaseResult) -> bool:
    return case.verdict != "refused" or any(session.load_s for session in case.sessions.values())


def _discard(folder: Path, *, keep_empty: bool) -> None:
    """A refused run leaves nothing, though in a lab its folder is made before any machine can refuse it."""
    with contextlib.suppress(OSError):
        for name in ("config.toml", "log.jsonl", EVENTS, POSTINGS, RESULT):
            (folder / name).unlink(missing_ok=True)
        if not keep_empty:
            folder.rmdir()
