"""Running a provider's compiler, and learning from its log why it left nodes or failed."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from orchestra._base.findings import FindingsError, errors
from orchestra._engine import placement
from orchestra._engine.case import Case
from orchestra._engine.session import Session, record_strings
from orchestra._judge.placement import reasons_in_words
from orchestra._link.transcript import transcript
from orchestra._protocol.preparer import ListCompiledNodes, PlanSession, Seal
from orchestra._protocol.sessions import context_entries
from orchestra._protocol.targets import ExplainCompile
from orchestra._protocol.worker import Close, Compile, Open
from orchestra.plugin import Explanation, LogLine, Reason


class Compiler:
    """Each compile has a worker of its own, so that neither its memory nor its caches reach the figures."""

    def __init__(self, case: Case, session: Session, *, embed: bool) -> None:
        self._case = case
        self._session = session
        self._embed = embed
        self._plan = session.job.plan

    async def compile(self, path: Path) -> tuple[float, tuple[Reason, ...]]:
        """Give the seconds that it took and, if no load will tell, why nodes are left on the CPU."""
        log: list[LogLine] = []
        try:
            seconds = await self._run(path, log)
        except FindingsError as error:
            if error.verdict != "fail":
                raise
            raise await self._explained(error, log) from None
        if not self._plan.settings.cross_compile:
            return seconds, ()
        explanation = await self._explain(str(path), log)
        if failures := errors(explanation.findings):
            raise FindingsError(*failures)
        return seconds, await self._reasons(str(path), explanation)

    async def _run(self, path: Path, log: list[LogLine], *, verbose: bool = False) -> float:
        case, session = self._case, self._session
        request = session.candidate.request
        entries = {**request.settings.session_config, **context_entries(str(path), embed=self._embed)}
        settings = replace(request.settings, purpose="compile", session_config=entries)
        request = replace(request, settings=settings)
        worker, preparer = case.spare_worker(session), case.run.preparer
        try:
            (opened,) = await worker.call(Open((request,)))
            description = replace(session.description, request=request, opened=opened)
            planned = await preparer.call(PlanSession(description))
            planned = planned.parts.get(session.part, planned)
            job, self._plan = replace(session.job, plan=planned.plan), planned.plan
            if verbose:
                job = replace(job, session_options={**job.session_options, "log_severity_level": 0})
            else:
                with case.editing(session) as result:
                    record_strings(result, job)  # A failed compile reports these.
            async with transcript(worker, case.run.secrets, log, logged=not verbose):
                seconds = await worker.call(Compile(job, str(path), self._embed))
            await worker.call(Close())
        finally:
            await worker.kill()
        await preparer.call(Seal(str(path), job.plan.model, job.plan.translation, planned.precision))
        return seconds

    async def _explain(self, model: str, log: list[LogLine]) -> Explanation:
        preparer = self._case.run.preparer
        assignment = await preparer.call(ListCompiledNodes(model, self._plan.translation.chain[0].name))
        nodes = tuple(node for entry in assignment for node in entry)
        return await preparer.call(ExplainCompile(self._session.job.plugin, self._plan, nodes, tuple(log)))

    async def _reasons(self, model: str, explanation: Explanation) -> tuple[Reason, ...]:
        """Compile again at the most verbose level, if the plugin asks for that."""
        if not explanation.wants_verbose_log:
            return explanation.reasons
        self._case.run.observer.phase(f"{self._session.name}: asking why nodes are left on the CPU")
        log: list[LogLine] = []
        try:
            await self._run(self._case.new_folder() / "verbose_ctx.onnx", log, verbose=True)
        except FindingsError as error:  # Its log may hold the reasons all the same.
            if error.verdict == "interrupted":
                raise
        return (*(await self._explain(model, log)).reasons, *explanation.reasons)

    async def _explained(self, error: FindingsError, log: list[LogLine]) -> FindingsError:
        original = self._plan.model.path
        explanation = await self._explain(original, log)
        findings = list(error.findings)
        if not (explanation.reasons or explanation.findings):
            findings = placement.quoting(self._case, findings, log)
        reasons = dict.fromkeys(await self._reasons(original, explanation))
        with self._case.editing(self._session) as result:
            result.left_on_cpu = [placement.left_node(reason.node, reason) for reason in reasons]
        hint = "\n".join([findings[0].hint, *reasons_in_words(self._session.result)]).strip()
        return FindingsError(*explanation.findings, replace(findings[0], hint=hint), *findings[1:])
