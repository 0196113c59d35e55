"""Comparing a conversion's outputs with those of its original, which runs on the reference alone."""

from __future__ import annotations

from dataclasses import replace

from orchestra._base.findings import CrashedError
from orchestra._engine import references
from orchestra._engine.case import Case
from orchestra._engine.session import Session
from orchestra._engine.verify_settings import conversion_settings, neighbours
from orchestra._judge.totals import OutputTotals
from orchestra._protocol.answers import Feed, Reference, VerifySettings
from orchestra._protocol.preparer import ConvertInputs, MakeReferences
from orchestra._protocol.verifying import VerifyAnswer
from orchestra._result.outputs import OutputCheck


async def compare_outputs(case: Case, session: Session, original: str) -> dict[str, OutputCheck]:
    """Judge the loaded session's answers to its checked inputs, and record the figures."""
    settings, feeds = conversion_settings(session, original), session.job.feeds.checked
    totals, others = OutputTotals(len(feeds)), neighbours(feeds)
    expected = await _references(case, settings, feeds)
    for index, (feed, reference) in enumerate(zip(feeds, expected, strict=True)):
        if error := await references.record(session, feed, path := f"{feed.path}.answer"):
            reference = Reference(reason=error, rejected=True)
        if reference.path is None:
            unchecked = OutputCheck(verdict="inconclusive", reason=reference.reason)
            totals.add(None, dict.fromkeys(settings.tolerances, unchecked), {})
            continue
        signal = tuple(expected[each] for each in others[index])
        command = VerifyAnswer(settings=settings, path=path, feed=feed, reference=reference, others=signal)
        totals.add(index, await case.run.preparer.call(command), {})
    with case.editing(session) as result:
        assert result.original is not None
        result.original.outputs = totals.outputs()
    return totals.outputs()


async def _references(case: Case, settings: VerifySettings, feeds: tuple[Feed, ...]) -> list[Reference]:
    preparer = case.run.preparer
    paths = [await preparer.call(ConvertInputs(settings, feed.path, always=True)) for feed in feeds]
    command = MakeReferences(
        source=settings.reference_model,
        feeds=tuple(Feed(label=feed.label, path=str(path)) for feed, path in zip(feeds, paths, strict=True)),
        session=settings.session,
        custom_ops=settings.custom_ops,
    )
    try:
        found = await preparer.call(command)
    except CrashedError as error:
        return [Reference(reason=f"the original did not finish: {error.findings[0].message}") for _ in feeds]
    return [replace(reference, inputs=path) for reference, path in zip(found, paths, strict=True)]
