"""Checking a session on inputs that it is not timed on, where the usual ones prove too little."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from orchestra._base.findings import under
from orchestra._engine import references
from orchestra._engine.run import Run
from orchestra._engine.session import Session
from orchestra._protocol.answers import Feed, Reference, Tolerance, Uninformative, VerifySettings
from orchestra._protocol.verifying import (
    FALLBACK_INPUTS,
    FindUninformative,
    Probe,
    WriteFallbackInputs,
    WriteProbes,
)
from orchestra._result.outputs import OutputCheck
from orchestra._result.verdicts import worst
from orchestra.plugin import Finding

Checks = dict[str, OutputCheck]


async def uninformative_in(
    run: Run,
    session: Session,
    settings: VerifySettings,
    feeds: Sequence[Feed],
    references: Sequence[Reference],
) -> Uninformative:
    config = session.config
    from_files = config.data or any(table.file for table in (config.inputs | config.checks.inputs).values())
    one_drawn = session.planned.synthetic and config.checks.samples == 1
    command = FindUninformative(
        settings=settings,
        feeds=tuple(feeds),
        references=tuple(references),
        can_vary=session.result.verify.required and bool(from_files or one_drawn),
    )
    return await run.preparer.call(command)


@dataclass(kw_only=True)
class OtherInputs:
    """It removes from `uninformative` each output that it settles."""

    run: Run
    case: str
    session: Session
    settings: VerifySettings
    references: Sequence[Reference]
    """Those of the first set of inputs, and of a few like it."""
    uninformative: dict[str, str]
    one_input: set[str]
    """The uninformative outputs that lack nothing but a second input."""
    references_for: Callable[[tuple[Feed, ...]], Awaitable[list[Reference]]]
    compare: Callable[[str, Feed, Reference, Sequence[Reference]], Awaitable[Checks]]
    record: Callable[[Checks, Feed, Reference, str], Awaitable[None]]

    async def try_all(self) -> None:
        session = self.session
        await self._try_probes()
        for numbers in ((0,), tuple(range(1, FALLBACK_INPUTS))):  # The first is usually enough.
            if not self._needs_other_inputs():
                return
            like = session.job.feeds.checked[0]
            command = WriteFallbackInputs(session=session.description, like=like, numbers=numbers)
            feeds = tuple(await self.run.preparer.call(command))
            for feed, reference in zip(feeds, await self.references_for(feeds), strict=True):
                if self._needs_other_inputs() and not reference.rejected:
                    await self._try(feed, reference)

    async def _try_probes(self) -> None:
        session, first = self.session, self.references[0]
        if not first.path or first.unstable or session.result.verify.verdict == "fail":
            return
        command = WriteProbes(session=session.description, like=session.job.feeds.checked[0])
        if probes := await self.run.preparer.call(command):
            found = await self.references_for(tuple(probe.feed for probe in probes))
            for probe, reference in zip(probes, found, strict=True):
                if reference.path:
                    await self._try_probe(probe, reference)

    async def _try_probe(self, probe: Probe, reference: Reference) -> None:
        feed, path = probe.feed, f"{probe.feed.path}.answer"
        limits_hold = probe.ordinary or self._limits_hold_for_any_input()
        if error := await references.record(self.session, feed, path):
            if limits_hold:
                failed = Finding(code="request_failed", message=f"with {feed.label}, {error}")
                self.run.note(under(self.session.key, [failed]), case=self.case)
            return
        checks = await self.compare(path, feed, reference, self.references)
        verdict = worst(check.verdict for check in checks.values())
        # Nothing says that the model is meant for a probe, so one that cannot be judged proves nothing.
        if verdict == "pass" or (verdict == "fail" and limits_hold):
            await self.record(checks, feed, reference, path)
            if self.uninformative:
                self._settle(await self._moved(feed, self.references[0], reference))

    def _needs_other_inputs(self) -> bool:
        return bool(self.uninformative) and self.session.result.verify.verdict != "fail"

    async def _try(self, feed: Feed, reference: Reference) -> None:
        moved = await self._moved(feed, self.references[0], reference)
        if reference.path and not moved:
            return
        if await references.record(self.session, feed, path := f"{feed.path}.answer"):
            return
        checks = await self.compare(path, feed, reference, self.references[:1])
        right = all(check.verdict == "pass" for check in checks.values())
        if self.one_input and any((each.min_top1, each.max_kl) != (None, None) for each in checks.values()):
            right = False  # Those limits hold over the user's data, and say nothing of this answer.
        wrong = {name for name, check in checks.items() if check.verdict == "fail"}
        if not right and not (wrong and self._limits_hold_for_any_input()):
            # The answer cannot be judged. All that one real input lacks is proof that it is not repeated.
            repeated = await self._repeated(feed, path)
            if repeated.isdisjoint(wrong & moved):
                self._settle(self.one_input - repeated)
                return
        await self.record(checks, feed, reference, path)
        self._settle(moved)

    def _limits_hold_for_any_input(self) -> bool:
        """Other inputs may overflow fp16, or leave the range that a conversion or a limit was made for."""
        settings = self.settings
        if settings.precision in ("fp16", "quantised"):
            return False
        given = settings.against or any(each != Tolerance() for each in settings.tolerances.values())
        return not (given and self.one_input)

    async def _moved(self, feed: Feed, first: Reference, other: Reference) -> set[str]:
        """Give the uninformative outputs that differ between the first feed and this one."""
        if not (first.path and other.path):
            return set()
        alike = await uninformative_in(
            self.run, self.session, self.settings, (self.session.job.feeds.checked[0], feed), (first, other)
        )
        return self.uninformative.keys() - alike.reasons.keys()

    async def _repeated(self, feed: Feed, answer: str) -> set[str]:
        """Give the outputs with one input for which the provider's `answer` to `feed` is its first again."""
        first = self.session.job.feeds.checked[0]
        if not self.one_input or await references.record(self.session, first, path := f"{first.path}.answer"):
            return set(self.one_input)
        return self.one_input - await self._moved(feed, Reference(path=path), Reference(path=answer))

    def _settle(self, names: set[str]) -> None:
        for name in names:
            self.uninformative.pop(name, None)
        self.one_input -= names
