"""Bringing a case's sessions from chosen to loaded and checked."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestra._base.findings import FindingsError, under
from orchestra._engine import first_requests, placement
from orchestra._engine.case import Case
from orchestra._engine.checker import Checker
from orchestra._engine.compiled import use_compiled
from orchestra._engine.footprint import Footprint
from orchestra._engine.guesses import unless_guessed
from orchestra._engine.model_files import files_of
from orchestra._engine.session import Session, blamed, record_loaded
from orchestra._protocol.preparer import WriteFeeds
from orchestra._protocol.worker import Bind, Load, Open, ReadCodeSize
from orchestra._result.session import ShapeResult
from orchestra.plugin import ABSENT, Finding


async def make_inputs(case: Case, *, one_sample: bool = False) -> None:
    for session in case.sessions:
        folder = case.new_folder() / folder_name(case.id, session.name)
        command = WriteFeeds(
            session=session.description, seed=case.settings.seed, folder=str(folder), one_sample=one_sample
        )
        with blamed(session):
            digest = await case.run.model_files.identify(session.planned)
            session.job = replace(session.job, feeds=await case.run.preparer.call(command))
        with case.editing(session) as result:
            result.model_sha256 = digest
            result.model_bytes = sum(Path(file).stat().st_size for file in files_of(session.planned))
        if session.config.verify is not False:
            case.checkers[session.name] = _checker(case, session, folder)


def _checker(case: Case, session: Session, folder: Path) -> Checker:
    worker = partial(case.spare_worker, session)
    if not session.job.program:
        return Checker(case.run, case.id, session, folder, worker)
    from orchestra._engine.trace_checker import TraceChecker

    return TraceChecker(case.run, case.id, session, folder, worker)


async def prepare(case: Case, *, bind: bool = True) -> None:
    """Do everything before the timed window but the warm-up. Nothing overlaps, since loading is timed."""
    for checker in case.checkers.values():
        await checker.compute_references()
    for session in case.models:
        if session.config.compile:
            with blamed(session):
                await use_compiled(case, session)
    await load(case, bind=bind)
    for checker in case.checkers.values():
        await checker.record_references({session.name: session for session in case.sessions})
    await case.check("from the start")
    for checker in case.checkers.values():
        await checker.try_other_inputs()


async def load(case: Case, *, bind: bool = True) -> None:
    """Create the sessions. Without `bind`, they are sent no request."""
    await case.check_models()
    try:
        for session in case.models:
            with blamed(session):
                await _load(case, session, bind=bind)
    except FindingsError:
        await case.check_models()  # A model that is half written does not load.
        raise
    await case.check_models()
    sending = case.sessions if bind else []
    for session in sending:
        with blamed(session):
            if session.job.program:  # Its buffers are those that an application would have.
                await _bind(case, session)
            elif case.is_fresh(session.worker):
                await first_requests.send(case, session)
    for worker, group in case.by_worker.items():
        if case.is_fresh(worker):
            case.footprints[worker] = Footprint(worker, group, await worker.call(ReadCodeSize()))
    for session in sending:
        if not session.job.program:
            with blamed(session):
                await _bind(case, session)
    if (peak := case.peak_rss_bytes()) > case.result.memory.peak_rss_bytes:
        with case.editing_case() as result:
            result.memory.peak_rss_bytes = peak


async def reopen(case: Case) -> None:
    """Start the workers again, after they have been killed."""
    for worker, group in case.by_worker.items():
        answers = await worker.call(Open(tuple(session.candidate.request for session in group)))
        for session, opened in zip(group, answers, strict=True):
            if opened.absence or opened.host.devices != session.opened.host.devices:
                changed = Finding(code=ABSENT, message="the runtime no longer lists the same devices")
                raise FindingsError(*under(session.key, [opened.absence or changed]))


async def _load(case: Case, session: Session, *, bind: bool) -> None:
    job = placement.job_to_load(case, session) if bind else session.job
    async with placement.listening(case, session, session.worker) as log:
        loaded = await session.worker.call(Load(job))
    with case.editing(session) as result:
        record_loaded(result, loaded)
    await placement.after_load(case, session, loaded.assignment, log, loaded.findings)
    with case.editing(session) as result:
        result.load_s = result.load_s or loaded.load_s
        if result.compile:
            result.compile.warm_load_s = result.load_s


async def _bind(case: Case, session: Session) -> None:
    async with unless_guessed(case.run, session), placement.listening(case, session, session.worker) as log:
        bound = await session.worker.call(Bind(session.name))
    for each in session.models:
        await placement.after_requests(case, each, log)
    shapes: dict[str, ShapeResult] = {}
    for feed, tensors in zip(session.job.feeds.timed, bound.tensors, strict=True):
        first_s, kept = bound.first_by_shape_s.get(feed.label), session.kept_bytes.get(feed.label)
        shape = ShapeResult(label=feed.label, tensors=tensors, first_request_s=first_s, kept_bytes=kept)
        shapes.setdefault(feed.label, shape)
    with case.editing(session) as result:
        result.first_request_s = result.first_request_s or bound.first_request_s
        result.tensors, result.copies_in_request = bound.tensors[0], bound.copies_in_request
        if len(shapes) > 1 and not result.by_shape:
            result.by_shape = list(shapes.values())
    case.note(session, bound.findings)


def folder_name(case: str, session: str) -> str:
    return re.sub(r"[^\w.=,-]+", "_", f"{case}-{session}" if case else session)[-120:]
