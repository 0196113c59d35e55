"""`profile = true`: a pass in a worker of its own, so that the profiler's cost reaches no figure."""

from __future__ import annotations

import json
import math
from dataclasses import replace
from pathlib import Path

from orchestra._base.findings import FindingsError
from orchestra._engine.case import Case, blamed
from orchestra._engine.context import Context
from orchestra._engine.session import Session
from orchestra._link.child import Child
from orchestra._protocol.answers import Feeds
from orchestra._stats.traces import summarise
from orchestra.plugin import Finding

_MOST_FEEDS = 16


async def profile(case: Case, prefix: str) -> None:
    """For a case whose own workers are closed. `prefix` starts the name of each trace."""
    for session in case.sessions:
        if case.context.run.profile if session.config.profile is None else session.config.profile:
            await session.worker.kill()
            with blamed(session):
                await _profile(case.context, session, f"{prefix}-{session.name}.json")


async def _profile(context: Context, session: Session, name: str) -> None:
    job, request = session.job, session.candidate.request
    switches = {"enable_profiling": True, "profile_file_prefix": str(context.scratch / "trace")}
    job = replace(
        job,
        plan=replace(job.plan, settings=replace(job.plan.settings, concurrency=1)),
        session_options={**job.session_options, **switches},
        feeds=Feeds(timed=job.feeds.timed[:: math.ceil(len(job.feeds.timed) / _MOST_FEEDS)]),
    )
    worker = Child(context, "worker", session.config.python, [request.plugin])
    await worker.do("open", requests=[request])
    await worker.do("load", job=job)
    await worker.do("bind", session=session.name)
    path, requests = await worker.call(list[object], "profile", session=session.name)
    await worker.do("close")
    await worker.kill()
    assert isinstance(requests, int)
    try:
        text = _take(Path(str(path)))
        context.folder.write(name, context.secrets.mask(text))
        events = json.loads(text, strict=False)
    except (OSError, ValueError) as error:
        message = f"the runtime's trace cannot be read: {error}"
        raise FindingsError(Finding(code="profile_failed", key="profile", message=message)) from None
    session.result.profile = summarise(events, name, requests, job.plan.translation.chain[0].name)


def _take(path: Path) -> str:
    text = path.read_text(encoding="utf-8", errors="replace")
    path.unlink()
    return text
