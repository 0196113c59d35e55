"""Making sure that a model is never failed for inputs that Orchestra guessed."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace

from orchestra._base.findings import CrashedError, FindingsError
from orchestra._config.fitted import with_sizes
from orchestra._engine.run import Run
from orchestra._engine.session import Session, description_of
from orchestra._engine.settings import Candidate
from orchestra._protocol.preparer import PlanSession, TryInputs, TrySent
from orchestra._protocol.sessions import Opened, Planned


async def plan_and_try(run: Run, candidate: Candidate, opened: Opened) -> tuple[Candidate, Planned]:
    """Plan a session, and plan it again if the reference needs other sizes than those guessed."""
    description = description_of(candidate, opened)
    planned = await run.preparer.call(PlanSession(description))
    if not (planned.guessed_sizes and run.tries_guesses):
        return candidate, planned
    sizes = {}
    with contextlib.suppress(CrashedError):  # A reference that dies is reported when the outputs are checked.
        sizes = await run.preparer.call(TryInputs(description))
    if sizes:
        candidate = replace(candidate, config=with_sizes(candidate.config, sizes))
        planned = await run.preparer.call(PlanSession(description_of(candidate, opened)))
    return candidate, planned


@contextlib.asynccontextmanager
async def unless_guessed(run: Run, session: Session) -> AsyncIterator[None]:
    """Turn a failed request into a refusal, if the reference also rejects values that were guessed.

    A model with fixed shapes is tried only now, so that it starts no later.
    """
    try:
        yield
    except FindingsError as error:
        if error.verdict == "fail" and not session.job.program:
            with contextlib.suppress(CrashedError):
                await run.preparer.call(TrySent(session.description, session.job.feeds.timed))
        raise
