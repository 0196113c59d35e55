"""Shrinking a failure on the provider, and saving it with a script that shows it."""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

from orchestra._base.findings import FindingsError, StoppedError
from orchestra._commands.matrix.snippet import as_python
from orchestra._commands.matrix.winner import value_source
from orchestra._config.loading import Config
from orchestra._engine.case import Case
from orchestra._engine.run import Run
from orchestra._engine.session import Session
from orchestra._engine.verify_settings import verify_settings
from orchestra._link.child import Child
from orchestra._protocol.answers import Feed
from orchestra._protocol.optests import Limits, Shrink, ShrinkNext, Trial
from orchestra._protocol.worker import Open, ReadRecipe
from orchestra._result.outputs import Location
from orchestra._scenarios.locate import Prober
from orchestra.plugin import Finding

THOROUGH_PROBES = 200
_MOST_NAMED = 5
_OF_THE_PROVIDER = ("load_failed", "request_failed", "crash", "hang")


async def write_report(
    run: Run,
    config: Config,
    session: Session,
    worker: Child,
    trial: Trial,
    saved: str,
    most_probes: int,
    seen: Finding | None = None,
) -> Location:
    """Save under `saved` in the run folder. Nothing here changes a verdict, and `worker` stays open."""
    assert run.folder.path is not None
    prober, plan = Prober(session, worker), session.planned.plan
    job = replace(session.job, plan=replace(session.job.plan, model=replace(plan.model, path="model.onnx")))
    try:
        if not worker.alive:
            await worker.call(Open((session.candidate.request,)))
        recipe = await worker.call(ReadRecipe(job))
        code = as_python("", [(replace(session, job=job), recipe)], value_source(run, config, [session]))
        command = Shrink(
            trial=trial,
            job=replace(session.job, plan=plan),
            scratch=str(run.scratch / "shrinking" / _digest(saved)),
            folder=str(run.folder.path / saved),
            most_probes=most_probes,
            seen=seen,
            confirm=most_probes >= THOROUGH_PROBES,
            session_code=code.partition("\n")[2],  # Its title is that of a matrix's case.
            versions=session.result.versions,
        )
        step = await run.preparer.call(command)
        while step.probe:
            failure = await prober.run(step.probe)
            step = await run.preparer.call(ShrinkNext(failure and run.masked(failure)))
    except StoppedError:
        raise
    except FindingsError as error:
        return Location(reason=error.findings[0].message)
    assert step.location is not None
    folder = saved if step.location.node is not None else None
    return replace(step.location, folder=folder, probes=prober.count, crashes=prober.crashes)


def folder_for(name: str) -> str:
    """Give a folder that no other name has, and that any file system takes."""
    plain = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII)[-80:].strip(".")
    return f"located/{plain}-{_digest(name)[:4]}"


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]


@contextlib.asynccontextmanager
async def reporting(case: Case) -> AsyncIterator[None]:
    """Write a report for whatever fails within: a load, a request, a worker, or an answer once located."""
    try:
        yield
    except FindingsError as error:
        for session in case.sessions:
            own = [each for each in error.findings if each.key in ("", session.key)]
            if any(each.code in _OF_THE_PROVIDER for each in own):
                await _report_error(case, session)
        raise
    for session in case.sessions:
        location = session.result.verify.location
        if location and location.folder:
            await _report_piece(case, session, location.folder)
        elif not location and (session.result.failures or session.result.errors):
            await _report_error(case, session)


async def _report(case: Case, session: Session, model: str, feeds: tuple[Feed, ...], saved: str) -> Location:
    settings, worker = verify_settings(session), case.spare_worker(session)
    limits = Limits(
        tolerance=replace(session.config.checks.tolerance(""), top1=None, kl=None),
        precision=settings.precision,
        arithmetic=settings.arithmetic,
        function_bits=settings.function_bits,
    )
    trial = Trial(model=model, feeds=feeds, limits=limits)
    location = await write_report(case.run, case.config, session, worker, trial, saved, THOROUGH_PROBES)
    await worker.dismiss()
    return location


async def _report_error(case: Case, session: Session) -> None:
    location = Location(reason="the search runs single steps, not generations or streams")
    if not session.job.program:
        saved = folder_for(f"{case.id}-{session.name}".strip("-"))
        model, feeds = session.planned.plan.model.path, session.job.feeds.checked
        location = await _report(case, session, model, feeds, saved)
    with case.editing(session) as result:
        result.verify.location = location
    case.note(session, [finding_for(location)])


async def _report_piece(case: Case, session: Session, folder: str) -> None:
    assert case.run.folder.path is not None
    model = Path(case.run.folder.path, folder, "model.onnx")
    location = await _report(case, session, str(model), (), f"{folder}/smallest")
    case.note(session, [finding_for(location)])


def finding_for(location: Location) -> Finding:
    if not location.folder:
        message = f"no bug report, since nothing was located: {location.reason}"
        return Finding(code="no_bug_report", severity="warning", message=message)
    count = len(location.operators)
    nodes = ", ".join(location.operators) if count <= _MOST_NAMED else f"{count:,} nodes"
    message = f"bug report ({nodes}): {location.folder}/repro.py in the run folder"
    return Finding(code="bug_report", severity="warning", message=message, hint=location.reason)
