"""`profile = true`: a pass in a worker of its own, so that the profiler's cost reaches no figure."""

from __future__ import annotations

import json
import math
from dataclasses import replace
from pathlib import Path

from orchestra._base.findings import refusal
from orchestra._engine.case import Case
from orchestra._engine.session import Session, blamed
from orchestra._protocol.answers import Feeds, first_samples
from orchestra._protocol.worker import Bind, Close, Load, Open, Profile
from orchestra._stats.traces import summarise

_MOST_FEEDS = 16


async def profile(case: Case, prefix: str) -> None:
    """Profile a case whose own workers are closed. `prefix` starts the name of each trace."""
    for session in case.sessions:
        if case.settings.profile if session.config.profile is None else session.config.profile:
            with blamed(session):
                await _profile(case, session, f"{prefix}-{session.name}.json")


async def _profile(case: Case, session: Session, name: str) -> None:
    job, request = session.job, session.candidate.request
    switches = {"enable_profiling": True, "profile_file_prefix": str(case.new_folder() / "trace")}
    feeds = first_samples(job.feeds.timed)
    job = replace(
        job,
        plan=replace(job.plan, settings=replace(job.plan.settings, concurrency=1)),
        session_options={**job.session_options, **switches},
        feeds=Feeds(timed=feeds[:: math.ceil(len(feeds) / _MOST_FEEDS)]),
    )
    worker = case.spare_worker(session)
    await worker.call(Open((request,)))
    for part in session.parts:
        await worker.call(Load(part.job))
    await worker.call(Load(job))
    await worker.call(Bind(session.name))
    path, requests = await worker.call(Profile(session.name))
    await worker.call(Close())
    await worker.kill()
    try:
        text = Path(path).read_text(encoding="utf-8", errors="replace")
        case.run.folder.write(name, case.run.secrets.mask_text(text))
        events = json.loads(text, strict=False)
    except (OSError, ValueError) as error:
        message = f"the runtime's trace cannot be read: {error}"
        hint = "The temporary folder may be full. TMPDIR moves it."
        raise refusal("profile_failed", message, key="profile", hint=hint) from None
    with case.editing(session) as result:
        result.profile = summarise(events, name, requests, job.plan.translation.chain[0].name)
