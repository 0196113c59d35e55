"""Running test cases one after another, in a worker that stays open."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from pathlib import Path

from orchestra._records.channel import Channel
from orchestra._records.findings import CrashedError, FindingsError, errors
from orchestra._records.jobs import CPU_PROVIDER, Loaded, SessionJob
from orchestra._records.suite import Ran
from orchestra._worker.answers import collect
from orchestra._worker.session import LiveSession


def run_cases(jobs: Iterable[SessionJob], channel: Channel) -> None:
    """A case is reported once its session is gone, so that a crash in teardown is its own."""
    # Closing a session collects garbage, and walking every imported module takes longer than a case.
    gc.collect()
    gc.freeze()
    for job in jobs:
        session = LiveSession(job, channel)
        ran = _run(session)
        session.close()
        channel.send("item", value=ran)


def _run(session: LiveSession) -> Ran:
    loaded = None
    try:
        loaded = session.load()
        if errors(loaded.findings) or _took_nothing(session.job, loaded):
            return Ran(loaded=loaded)
        bound = session.bind()
    except CrashedError:
        raise
    except FindingsError as error:
        return Ran(loaded=loaded, findings=error.findings)
    answers = collect(session, Path(session.job.feeds.timed[0].path).parent, fresh=True)
    return Ran(loaded=loaded, tensors=bound.tensors[0], answers=tuple(answers), findings=bound.findings)


def _took_nothing(job: SessionJob, loaded: Loaded) -> bool:
    provider = job.plan.translation.chain[0].name
    return provider != CPU_PROVIDER and loaded.nodes is not None and not loaded.nodes[provider]
