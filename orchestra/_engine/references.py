"""Getting the answers that a session should give: from the CPU provider, or from another session."""

from __future__ import annotations

from dataclasses import replace

from orchestra._base.findings import CrashedError, FindingsError, StoppedError
from orchestra._engine.run import Run
from orchestra._engine.session import Session
from orchestra._protocol.answers import Feed, Reference, VerifySettings
from orchestra._protocol.preparer import ConvertInputs, MakeReferences
from orchestra._protocol.verifying import ReferenceFromRuns
from orchestra._protocol.worker import Record


async def computed(run: Run, session: Session, feeds: tuple[Feed, ...]) -> list[Reference]:
    config = session.config
    command = MakeReferences(
        source=config.model, feeds=feeds, session=session.name, custom_ops=config.custom_ops
    )
    try:
        return await run.preparer.call(command)
    except CrashedError as error:
        return [Reference(reason=f"the reference did not finish: {error.findings[0].message}") for _ in feeds]


async def from_session(run: Run, other: Session, settings: VerifySettings, feed: Feed) -> Reference:
    """`other` must be loaded."""
    own_feeds = other.job.feeds.checked
    own = next((each for each in own_feeds if each.label == feed.label), own_feeds[0])
    tables = other.config.inputs | other.config.checks.inputs
    given = tuple(name for name, table in tables.items() if table.value is not None or table.file)
    converted = await run.preparer.call(ConvertInputs(settings, feed.path, own_feed=own.path, given=given))
    paths = [f"{feed.path}.reference", f"{feed.path}.again"]
    for path in paths:
        if error := await record(other, Feed(label=feed.label, path=converted or feed.path), path):
            return Reference(reason=f"in session {other.name}, {error}", rejected=True)
    command = ReferenceFromRuns(
        session=other.name, first=paths[0], second=paths[1], precision=settings.precision
    )
    return replace(await run.preparer.call(command), inputs=converted)


async def record(session: Session, feed: Feed, path: str) -> str:
    """Save a session's answer, and say why there is none, or nothing."""
    try:
        await session.worker.call(Record(session.name, feed, path))
    except (CrashedError, StoppedError):
        raise
    except FindingsError as error:
        return error.findings[0].message
    return ""
