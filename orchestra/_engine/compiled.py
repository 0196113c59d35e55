"""Swapping a session's model for a compiled one, and handing that to the user."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import anyio

from orchestra._base.findings import FindingsError, RefusedError
from orchestra._engine.context import Context
from orchestra._engine.session import Session, dump, record_strings
from orchestra._link.child import Child
from orchestra._protocol.sessions import Opened, Planned, context_entries
from orchestra._result.session import CompileResult
from orchestra._store.compile_cache import Entry, cache_key
from orchestra.plugin import Finding, Plan

T = TypeVar("T")


async def use_compiled(context: Context, preparer: Child, session: Session) -> tuple[Entry, list[Finding]]:
    embed = session.config.compile == "embedded"
    entry = Entry(await _in_thread(partial(cache_key, session, embed=embed)))
    findings = []
    context.observer.phase(f"{session.name}: looking in the compile cache")
    async with entry.locked():
        cold_load_s = await _in_thread(entry.cold_load_s)
        cached = cold_load_s is not None
        if cold_load_s is None:
            if entry.folder.exists():
                message = f"the files in {entry.folder} had changed, so the model was compiled again"
                findings.append(Finding(code="cache_damaged", severity="warning", message=message))
            cold_load_s = await _compile(context, preparer, session, entry.staging / entry.model.name, embed)
            await _in_thread(partial(entry.commit, cold_load_s))
    plan = await preparer.call(
        Plan, "plan_compiled", plugin=session.job.plugin, plan=session.job.plan, path=str(entry.model)
    )
    session.job = replace(session.job, plan=plan)
    session.result.compile = CompileResult(path=str(entry.model), cached=cached, cold_load_s=cold_load_s)
    record_strings(session.result, session.job)
    return entry, findings


async def _compile(context: Context, preparer: Child, session: Session, path: Path, embed: bool) -> float:
    """In a worker of its own, so that neither its memory nor its warm caches reach the figures."""
    request = session.candidate.request
    entries = {**request.settings.session_config, **context_entries(str(path), embed=embed)}
    request = replace(request, settings=replace(request.settings, purpose="compile", session_config=entries))
    worker = Child(context, "worker", session.config.python, [request.plugin])
    (opened,) = await worker.call(list[Opened], "open", requests=[request])
    planned = await preparer.call(
        Planned, "plan", config=dump(session.config), request=request, opened=opened
    )
    job = replace(session.job, plan=planned.plan)
    record_strings(session.result, job)  # What a failed compile reports.
    seconds = await worker.call(float, "compile", job=job, path=str(path), embed=embed)
    await worker.do("close")
    await worker.kill()
    await preparer.do("seal", path=str(path), translation=job.plan.translation, precision=planned.precision)
    return seconds


async def _in_thread(work: Callable[[], T]) -> T:
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)


def target_path(out: Path, session: str) -> Path:
    return out.absolute() / f"{session}_ctx.onnx"


def check_targets(out: Path, sessions: Iterable[str]) -> None:
    """Before compiling, which may take an hour."""
    taken = [path for name in sessions if (path := target_path(out, name)).exists()]
    if taken := [out] if out.is_file() else taken:
        hint = "Remove it, or give --out another folder."
        raise RefusedError(
            *(Finding(code="out_exists", message=f"{p} already exists", hint=hint) for p in taken)
        )


def export(entry: Entry, session: Session, out: Path) -> None:
    assert session.result.compile is not None
    target = target_path(out, session.name)
    try:
        entry.export(target)
    except OSError as error:
        message = f"cannot write {error.filename}: {error.strerror}"
        hint = "The compiled model is in the cache, so trying again is quick."
        raise FindingsError(Finding(code="write_failed", message=message, hint=hint)) from None
    session.result.compile.path = str(target)
