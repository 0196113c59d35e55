"""Trying a failed session again with other settings, in a worker of its own."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from orchestra._base.findings import FindingsError, StoppedError
from orchestra._engine import references
from orchestra._engine.case import Case
from orchestra._engine.layers import LayerRunner
from orchestra._engine.session import Session
from orchestra._engine.verify_settings import neighbours, verify_settings
from orchestra._link.transcript import transcript
from orchestra._protocol.answers import Reference
from orchestra._protocol.sessions import Loaded, SessionJob
from orchestra._protocol.verifying import VerifyAnswer
from orchestra._protocol.worker import Load, Open, Record, Unload
from orchestra.plugin import CPU_PROVIDER, LogLine

DISABLED_PASSES = "optimization.disable_specified_optimizers"
_CHANGED_BY = re.compile(r"GraphTransformer (\w+) modified: 1")
_RULES = """
    EliminateIdentity EliminateSlice EliminateDropout UnsqueezeElimination ExpandElimination CastElimination
    PreShapeNodeElimination NoopElimination FuseReluClip GemmSumFusion GemmTransposeFusion NotWhereFusion
    ConvAddFusion ConvMulFusion ConvBNFusion MatmulBNFusion Pad_Fusion ClipQuantRewrite ReluQuantRewrite
    LabelEncoderFusion DivMulFusion
"""  # The log names only the pass that applies all of these.
_WRITES_FILES = ("optimized_model_filepath", "enable_profiling")
_MOST_FEEDS = 8


class Retrier:
    def __init__(self, case: Case, session: Session) -> None:
        self.worker = case.spare_worker(session)
        self._case, self._session = case, session
        self._feeds = session.job.feeds.checked[:_MOST_FEEDS]
        self._references: list[Reference] = []
        self._log: list[LogLine] = []
        self._fails_again: bool | None = None

    async def cures(self, *, level: str = "", entries: Mapping[str, str] | None = None) -> bool:
        """Tell whether the outputs are right with these settings, and wrong here without them."""
        options = {"graph_optimization_level": level} if level else {}
        if self._fails_again is False or not await self._is_right(self._job(options, entries), []):
            return False
        if self._fails_again is None:  # A fault that takes load or time to show would seem cured by anything.
            self._fails_again = not await self._is_right(self._job({"log_severity_level": 1}), self._log)
        return self._fails_again

    async def faulty_pass(self) -> str:
        """Give a pass without which the outputs are right, by halving those that changed the graph."""
        ran = dict.fromkeys(found[1] for line in self._log if (found := _CHANGED_BY.search(line.text)))
        suspects = [rule for name in ran for rule in (_RULES.split() if "RuleBased" in name else [name])]
        while len(suspects) > 1:  # The later half first, since an early pass may only prepare the ground.
            early, late = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
            suspects = late if await self.cures(entries=self.without_passes(late)) else early
        return suspects[0] if suspects and await self.cures(entries=self.without_passes(suspects)) else ""

    def without_passes(self, names: Sequence[str]) -> dict[str, str]:
        already = self._session.planned.plan.translation.session_config.get(DISABLED_PASSES)
        return {DISABLED_PASSES: ";".join(filter(None, [already, *names]))}

    async def nodes_with(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """Count each provider's nodes with these dimensions fixed."""
        job = self._job({})
        settings = replace(job.plan.settings, fixed_dims={**job.plan.settings.fixed_dims, **sizes})
        loaded = await self._load(replace(job, plan=replace(job.plan, settings=settings)), [])
        return (loaded.nodes if loaded else None) or {}

    def _job(self, options: Mapping[str, object], entries: Mapping[str, str] | None = None) -> SessionJob:
        """Give the model as it was before any compiling, with nothing that writes over the user's files."""
        job, plan = self._session.job, self._session.planned.plan
        kept = {key: value for key, value in job.session_options.items() if key not in _WRITES_FILES}
        config = {**plan.translation.session_config, **(entries or {})}
        config.pop("ep.context_enable", None)
        # The layer check translates the settings afresh.
        settings = replace(plan.settings, session_config={**plan.settings.session_config, **(entries or {})})
        plan = replace(plan, settings=settings, translation=replace(plan.translation, session_config=config))
        return replace(job, plan=plan, session_options={**kept, **options})

    async def _load(self, job: SessionJob, log: list[LogLine]) -> Loaded | None:
        try:
            if self.worker.alive:
                await self.worker.call(Unload())
            else:
                await self.worker.call(Open((self._session.candidate.request,)))
            async with transcript(self.worker, self._case.run.secrets, log, logged=False):
                return await self.worker.call(Load(job))
        except StoppedError:
            raise
        except FindingsError:
            return None

    async def _is_right(self, job: SessionJob, log: list[LogLine]) -> bool:
        loaded = await self._load(job, log)
        if loaded is None or self._moved_to_cpu(loaded):
            return False
        try:
            async with transcript(self.worker, self._case.run.secrets, [], logged=False):
                return await self._answers_are_right(job)
        except StoppedError:
            raise
        except FindingsError:
            return False

    def _moved_to_cpu(self, loaded: Loaded) -> bool:
        """Taking the faulty node off the device is no cure."""
        if self._session.planned.plan.translation.chain[0].name == CPU_PROVIDER:
            return False
        return loaded.nodes is None or bool(
            loaded.cpu_operators.keys() - self._session.result.cpu_operators.keys()
        )

    async def _answers_are_right(self, job: SessionJob) -> bool:
        run, session, folder = self._case.run, self._session, self._case.new_folder()
        settings, path = verify_settings(session), str(folder / "answer")
        self._references = self._references or await references.computed(run, session, self._feeds)
        verdicts = set()
        for feed, reference, near in zip(self._feeds, self._references, neighbours(self._feeds), strict=True):
            await self.worker.call(Record(job.name, feed, path))
            others = tuple(self._references[each] for each in near)
            command = VerifyAnswer(
                settings=settings, path=path, feed=feed, reference=reference, others=others
            )
            verdicts |= {check.verdict for check in (await run.preparer.call(command)).values()}
            if "fail" in verdicts:
                return False
        if not (session.result.verify.layer_check and session.result.verify.layer_check.verdict == "fail"):
            return "pass" in verdicts
        changed = replace(session, job=job, planned=replace(session.planned, plan=job.plan))
        layers = LayerRunner(run, changed, settings, folder, self.worker, saves_evidence=False)
        await layers.prove(self._feeds[-1], path)
        return layers.result.verdict == "pass"
