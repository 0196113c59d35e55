"""Checking one session's outputs against its reference, as often as the case asks."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from orchestra._base.findings import CrashedError, under
from orchestra._base.units import format_duration
from orchestra._config.verification import other_session
from orchestra._engine import references
from orchestra._engine.other_inputs import OtherInputs, uninformative_in
from orchestra._engine.run import Run
from orchestra._engine.session import Session
from orchestra._engine.verify_settings import (
    is_own_reference,
    neighbours,
    starts_with_layers,
    verify_settings,
    wants_layers,
)
from orchestra._judge.layer_check import layers_could_decide, unless_too_loose, wrong_layer
from orchestra._judge.totals import OutputTotals
from orchestra._link.child import Child
from orchestra._protocol.answers import Answer, Feed, Reference, Uninformative, input_changed
from orchestra._protocol.preparer import SaveEvidence
from orchestra._protocol.verifying import (
    FindOverflow,
    VerifyAnswer,
)
from orchestra._protocol.worker import Collect, CollectWatched
from orchestra._result.outputs import FIRST_ANSWERS, OWN_REFERENCE, OutputCheck, VerifyResult
from orchestra._result.verdicts import worst
from orchestra.plugin import Finding

if TYPE_CHECKING:
    from orchestra._engine.layers import LayerRunner

_LAYER_INPUTS = 4
_LARGE_NODES = 200
_NOT_YET = "the run ended before any output was checked"
_OVERFLOW_FEEDS = 8


class Checker:
    def __init__(
        self, run: Run, case: str, session: Session, folder: Path, worker: Callable[[], Child]
    ) -> None:
        """`worker` gives one for the layer check."""
        self._run = run
        self._case = case
        self._session = session
        self._folder = folder
        self.settings = verify_settings(session)
        self._other: Session | None = None
        self._totals = OutputTotals(len(session.job.feeds.checked))
        self._neighbours = neighbours(session.job.feeds.checked)
        self._references: list[Reference] = []
        self._one_input: set[str] = set()
        """The uninformative outputs that lack nothing but a second input."""
        self._last_compared: dict[int, str] = {}
        self._worker = worker
        self._layers: LayerRunner | None = None
        self._may_check_layers = wants_layers(session, self.settings)
        """Only the first answers are checked by layer. Later ones are held against what that proved."""
        self._layers_checked: set[int] = set()
        with self._editing() as result:
            result.synthetic_inputs, result.precision = session.planned.synthetic, self.settings.precision
            outputs = session.planned.plan.model.outputs
            result.left_out = [
                tensor.name for tensor in outputs if tensor.name not in self.settings.tolerances
            ]
            result.verdict, result.reason = "inconclusive", _NOT_YET

    @contextlib.contextmanager
    def _editing(self) -> Iterator[VerifyResult]:
        with self._run.editing(self._session.result, self._case, self._session.name) as result:
            yield result.verify

    async def compute_references(self) -> None:
        if not (other_session(self._session.config.checks.against) or is_own_reference(self._session)):
            await self._take_references()

    async def record_references(self, sessions: Mapping[str, Session]) -> None:
        """Take the references from the session that `against` names, or from this one. It must be loaded."""
        if name := other_session(self._session.config.checks.against):
            self._other = sessions[name]
            self.settings = verify_settings(self._session, self._other)
            await self._take_references()
        elif is_own_reference(self._session):
            self._other = self._session
            await self._take_references()

    async def _references_for(self, feeds: tuple[Feed, ...]) -> list[Reference]:
        if self._other is None:
            return await references.computed(self._run, self._session, feeds)
        return [await references.from_session(self._run, self._other, self.settings, feed) for feed in feeds]

    async def _take_references(self) -> None:
        feeds = self._session.job.feeds.checked
        self._references = found = await self._references_for(feeds)
        uninformative = await self._find_uninformative()
        self._totals.uninformative, self._one_input = (
            dict(uninformative.reasons),
            set(uninformative.one_input),
        )
        source = "recorded outputs" if any(each.recorded for each in found) else OWN_REFERENCE
        with self._editing() as result:
            result.reference = source
            if self._other is self._session:
                result.reference = FIRST_ANSWERS
            elif self._other:
                result.reference, result.against = f"session {self._other.name}", self._other.name
            result.different_inputs = uninformative.different_inputs or len(feeds)
            result.precision, result.rejected = self.settings.precision, any(each.rejected for each in found)
        if self.settings.precision in ("fp16", "quantised") and not self._session.job.program:
            await self._note_overflow(feeds[:_OVERFLOW_FEEDS])

    async def _note_overflow(self, feeds: tuple[Feed, ...]) -> None:
        if all(each.path and not each.reason for each in self._references):  # Or it may kill the preparer.
            with contextlib.suppress(CrashedError):
                found = await self._run.preparer.call(FindOverflow(settings=self.settings, feeds=feeds))
                self._run.note(under(self._session.key, found), case=self._case)

    async def _find_uninformative(self) -> Uninformative:
        return await uninformative_in(
            self._run, self._session, self.settings, self._session.job.feeds.checked, self._references
        )

    async def try_other_inputs(self) -> None:
        """Judge the answers to the probes, and to inputs that make each uninformative output move."""
        if self._session.job.plan.translation.replays_buffers or self._session.job.program:
            return
        await OtherInputs(
            run=self._run,
            case=self._case,
            session=self._session,
            settings=self.settings,
            references=[self._references[each] for each in (0, *self._neighbours[0][:2])],
            uninformative=self._totals.uninformative,
            one_input=self._one_input,
            references_for=self._references_for,
            compare=self._compare,
            record=self._record_other,
        ).try_all()
        if self._session.result.verify.outputs:
            self._store_totals()

    async def _record_other(
        self, checks: dict[str, OutputCheck], feed: Feed, reference: Reference, path: str
    ) -> None:
        with self._editing() as result:
            result.checked += 1
            result.different_inputs += 1
        layers = self._session.result.verify.layer_check
        if layers and layers.verdict == "pass" and not self.settings.against:
            for check in checks.values():
                if check.verdict == "pass":  # It adds to what the layers proved, and loosens no limit.
                    check.rms_limit = None
        await self._record(None, checks, f"from the start ({feed.label})", feed, reference, path)

    async def check(self, when: str, *, fresh: bool = True) -> Counter[str]:
        """Judge each lane's answers, and give the errors of the requests that failed."""
        if not fresh:
            await self.check_watched(when)
        answers = await self._session.worker.call(Collect(self._session.name, str(self._folder), fresh))
        given = [answer for answer in answers if not answer.error]
        self._note_changed_inputs(given)
        await self._judge_each((answer, when) for answer in given)
        if self._may_check_layers and self._layers:
            await self._layers.close()
        self._may_check_layers = False
        if fresh:  # What a window left may have been counted as it came.
            with self._editing() as result:
                result.checked += sum(self._references[answer.feed].path is not None for answer in given)
        return Counter(answer.error for answer in answers if answer.error)

    def outputs_to_watch(self) -> tuple[str, ...]:
        """Give the outputs that a window's answers can be wrong in, unless one has been wrong already."""
        result = self._session.result.verify
        if result.verdict == "fail" or any(reference.path is None for reference in self._references):
            return ()
        unstable = {name for reference in self._references for name in reference.unstable}
        return tuple(name for name in result.outputs if name not in unstable)

    async def check_watched(self, when: str) -> None:
        """Judge the answers that the lanes kept from their windows, and count those that they stand for."""
        found = await self._session.worker.call(CollectWatched(self._session.name, str(self._folder)))
        await self._judge_each(
            (answer, "in the warm-up" if watched.purpose == "warm-up" else when)
            for watched in found
            for answer in watched.answers
        )
        with self._editing() as result:
            result.checked += sum(watched.checked for watched in found)
            result.checked_in_window += sum(each.checked for each in found if each.purpose == "timed")
        if stall_s := max((watched.stall_s for watched in found), default=0.0):
            message = f"a lane stood still for {format_duration(stall_s)} in a check of its outputs"
            hint = "No latency shows that. A copy to or from the device may have stalled."
            stalled = Finding(code="check_stalled", severity="warning", message=message, hint=hint)
            self._run.note(under(self._session.key, [stalled]), case=self._case)

    async def _judge_each(self, answers: Iterable[tuple[Answer, str]]) -> None:
        paths = set()
        for answer, when in answers:
            paths.add(answer.path)
            if self._last_compared.get(answer.feed) != answer.path:
                await self._judge(answer, when)
                self._last_compared[answer.feed] = answer.path
        for path in paths:
            Path(path).unlink(missing_ok=True)

    async def _compare(
        self, path: str, feed: Feed, reference: Reference, others: Iterable[Reference]
    ) -> dict[str, OutputCheck]:
        command = VerifyAnswer(
            settings=self.settings, path=path, feed=feed, reference=reference, others=tuple(others)
        )
        return await self._run.preparer.call(command)

    async def _judge(self, answer: Answer, when: str) -> None:
        if len(self._layers_checked) < _LAYER_INPUTS and await self._layers_come_first(answer):
            await self._check_layers(answer)
        checks = await self._compare_answer(answer)
        if layers_could_decide(self.settings, checks) and await self._check_layers(answer):
            checks = await self._compare_answer(answer)
        layers = self._session.result.verify.layer_check
        shown_right = bool(layers and layers.verdict == "pass" and layers.same_outputs)
        # Answers to other inputs, and a conversion's distance from its original, rest on the same layers.
        if not shown_right or (answer.feed in self._layers_checked and not self.settings.against):
            checks = {name: unless_too_loose(self.settings, check, layers) for name, check in checks.items()}
        await self._record_answer(answer, checks, when)

    async def _layers_come_first(self, answer: Answer) -> bool:
        """A large float model that has drifted is decided sooner by its layers than by its noise."""
        if self._layers or starts_with_layers(self._session):
            return True
        reference, settings = self._references[answer.feed], self.settings
        nodes = sum(self._session.planned.plan.model.operators.values())
        if not (self._may_check_layers and reference.path) or nodes < _LARGE_NODES:
            return False
        if settings.against or settings.precision != "fp32" or reference.unstable or reference.recorded:
            return False
        from orchestra._protocol.layers import HasDrifted

        return await self._run.preparer.call(HasDrifted(answer=answer.path, reference=reference.path))

    async def _compare_answer(self, answer: Answer) -> dict[str, OutputCheck]:
        feed, reference = self._session.job.feeds.checked[answer.feed], self._references[answer.feed]
        others = (self._references[each] for each in self._neighbours[answer.feed])
        return await self._compare(answer.path, feed, reference, others)

    async def _check_layers(self, answer: Answer) -> bool:
        """Check the layers for an answer's inputs, if that could show more. Tell whether they are right."""
        reference = self._references[answer.feed]
        if not self._may_check_layers or answer.feed in self._layers_checked or not reference.path:
            return False
        if self._layers is None:
            from orchestra._engine.layers import LayerRunner

            self._layers = LayerRunner(self._run, self._session, self.settings, self._folder, self._worker())
        elif not self._layers.can_prove:
            return False
        self._layers_checked.add(answer.feed)
        proved = await self._layers.prove(self._session.job.feeds.checked[answer.feed], answer.path)
        self._references[answer.feed] = replace(reference, proved=proved)
        with self._editing() as result:
            result.layer_check = self._layers.result
        return proved is not None

    async def _record_answer(self, answer: Answer, checks: dict[str, OutputCheck], when: str) -> None:
        session, reference = self._session, self._references[answer.feed]
        feed = session.job.feeds.checked[answer.feed]
        places = [feed.label, f"lane {answer.lane}" if session.config.concurrency > 1 else ""]
        if where := ", ".join(filter(None, places)):
            when = f"{when} ({where})"
        await self._record(answer.feed, checks, when, feed, reference, answer.path)

    async def _record(
        self,
        index: int | None,
        checks: dict[str, OutputCheck],
        when: str,
        feed: Feed,
        reference: Reference,
        path: str,
    ) -> None:
        for check in checks.values():
            if check.verdict == "fail":
                check.reason = f"was wrong {when}: {check.reason}"
        earlier = self._session.result.verify
        had_evidence = earlier.evidence is not None
        self._totals.add(index, checks, earlier.outputs)
        self._store_totals()
        if not had_evidence and any(
            check.verdict == "fail" for check in self._session.result.verify.outputs.values()
        ):
            self._run.folder.sync()
            await self._save_evidence(feed.path, reference, path)

    def _note_changed_inputs(self, answers: Iterable[Answer]) -> None:
        if changed := {name for answer in answers for name in answer.changed_inputs}:
            with self._editing() as result:
                result.changed_inputs = sorted(changed.union(result.changed_inputs))
                result.verdict, result.reason = "fail", input_changed(result.changed_inputs)[0].message

    def _store_totals(self) -> None:
        with self._editing() as result:
            result.outputs = self._totals.outputs()
            if result.outputs and not result.changed_inputs:
                result.verdict = worst(check.verdict for check in result.outputs.values())
                result.reason = next(c.reason for c in result.outputs.values() if c.verdict == result.verdict)
                if result.verdict != "fail" and result.layer_check and result.layer_check.verdict == "fail":
                    result.verdict, result.reason = "fail", wrong_layer(result.layer_check).message

    async def _save_evidence(self, inputs: str, reference: Reference, actual: str) -> None:
        if (run_folder := self._run.folder.path) is None or reference.path is None:
            return
        evidence = Path("evidence", self._folder.name)
        await self._write_evidence(inputs, reference.path, actual, run_folder / evidence)
        with self._editing() as result:
            result.evidence = evidence.as_posix()

    async def _write_evidence(self, inputs: str, expected: str, actual: str, folder: Path) -> None:
        source = self._session.config.model
        command = SaveEvidence(
            source=source, inputs=inputs, expected=expected, actual=actual, folder=str(folder)
        )
        await self._run.preparer.call(command)
