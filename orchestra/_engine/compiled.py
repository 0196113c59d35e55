"""Swapping a session's model for a compiled one, and handing that to the user."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import anyio

from orchestra._base.codec import encode
from orchestra._base.digests import file_digest
from orchestra._base.findings import refusal
from orchestra._engine import placement
from orchestra._engine.case import Case
from orchestra._engine.session import Session, record_strings
from orchestra._protocol.preparer import PlanCompiled
from orchestra._result.session import CompileResult
from orchestra._store.compile_cache import Entry
from orchestra._store.destinations import check_file
from orchestra.plugin import Finding

T = TypeVar("T")


async def use_compiled(case: Case, session: Session) -> None:
    embed = session.config.compile == "embedded"
    model_sha256 = await case.run.model_files.identify(session.planned)
    entry = Entry(await _in_thread(partial(_cache_key, session, model_sha256, embed=embed)))
    case.run.observer.phase(f"{session.name}: looking in the compile cache")
    async with entry.locked():
        cold_load_s = await _in_thread(entry.cold_load_s)
        cached = cold_load_s is not None
        if cold_load_s is None:
            if entry.folder.exists():
                message = f"the files in {entry.folder} had changed, so the model was compiled again"
                case.note(session, [Finding(code="cache_damaged", severity="warning", message=message)])
            from orchestra._engine.compiler import Compiler

            compiler = Compiler(case, session, embed=embed)
            cold_load_s, reasons = await compiler.compile(entry.staging / entry.model.name)
            await case.check_models()  # The cache must not hold another model under this one's key.
            await _in_thread(partial(entry.commit, cold_load_s, reasons))
    plan = await case.run.preparer.call(PlanCompiled(session.job.plugin, session.job.plan, str(entry.model)))
    session.job, case.compiled[session.name] = replace(session.job, plan=plan), entry
    with case.editing(session) as result:
        result.compile = CompileResult(
            path=str(entry.model), cached=cached, cold_load_s=cold_load_s, size_bytes=entry.size_bytes()
        )
        record_strings(result, session.job)


async def compile_unchecked(case: Case, session: Session) -> None:
    """Compile without loading the result. Only its placement can be judged."""
    await use_compiled(case, session)
    with case.editing(session) as result:
        result.verify.required = bool(session.config.verify)  # `--unchecked` waives only the default check.
        result.verify.verdict = "inconclusive" if result.verify.required else "skipped"
        result.verify.reason = "the compiled model was not loaded"
    await placement.judge_unloaded(case, session, case.compiled[session.name].reasons())


def _cache_key(session: Session, model_sha256: str, *, embed: bool) -> str:
    plan = session.job.plan
    chain = plan.translation.chain
    texts = [text for entry in chain for text in entry.options.values()]
    texts.append(session.job.custom_ops or "")
    facts = {
        "model": model_sha256,
        "files": [file_digest(text) for text in texts if os.path.isfile(text)],  # noqa: PTH113 - never raises
        "chain": [(e.name, e.options, [(d.type, d.vendor, d.metadata) for d in e.devices]) for e in chain],
        "device": plan.settings.device,
        "session": [plan.translation.session_config, session.job.session_options],
        "shapes": [plan.settings.fixed_dims, sorted({json.dumps(shapes) for shapes in plan.model.feeds})],
        "versions": [session.result.versions, plan.host.system, plan.host.machine],
        "embed": embed,
        "unchecked": plan.settings.cross_compile,  # Only such an entry holds reasons.
    }
    return hashlib.sha256(json.dumps(encode(facts), sort_keys=True).encode()).hexdigest()[:24]


async def _in_thread(work: Callable[[], T]) -> T:
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)


def target_path(out: Path, session: str) -> Path:
    return out.absolute() / f"{session.replace(':', '_')}_ctx.onnx"


def check_targets(out: Path, sessions: Iterable[str]) -> None:
    """Refuse a target that is taken before compiling, which may take an hour."""
    for name in sessions:
        check_file(target_path(out, name), None)


def export(case: Case, session: Session, out: Path) -> None:
    target = target_path(out, session.name)
    try:
        case.compiled[session.name].export(target)
    except OSError as error:
        message = f"cannot write {error.filename}: {error.strerror}"
        hint = "The compiled model is in the cache, so trying again is quick."
        raise refusal("write_failed", message, hint=hint) from None
    with case.editing(session) as result:
        assert result.compile is not None
        result.compile.path = str(target)
