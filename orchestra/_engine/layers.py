"""Running a session's layer check, in a worker of its own so that it reaches no figure."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import get_args

from orchestra._base.findings import FindingsError, StoppedError
from orchestra._engine.run import Run
from orchestra._engine.session import Session
from orchestra._link.child import Child
from orchestra._protocol.answers import Feed, VerifySettings
from orchestra._protocol.layers import ExposeLayers, Exposure, ForgetLayers, VerifyLayers
from orchestra._protocol.worker import Load, Open, Record, Unload
from orchestra._result.outputs import LayerCheck
from orchestra.plugin import CPU_PROVIDER, Approximation

# The runtime's own fused kernels, to which any provider may leave a node. Its quantised Softmax is a table,
# and it narrows 16-bit activations to 8 bits for a product with quantised weights.
CPU_KERNELS = (
    Approximation(operator="Softmax", error=2**-8, when="8-bit"),
    Approximation(operator="MatMul", error=2**-6, when="16-bit"),
    Approximation(operator="Gemm", error=2**-6, when="16-bit"),
)


class LayerRunner:
    def __init__(
        self,
        run: Run,
        session: Session,
        settings: VerifySettings,
        folder: Path,
        worker: Child,
        *,
        saves_evidence: bool = True,
    ) -> None:
        self.result = LayerCheck(verdict="pass", same_outputs=True)
        """Over the inputs so far."""
        self._run = run
        self._session = session
        on_cpu = session.job.plan.translation.chain[0].name == CPU_PROVIDER
        known = [each for each in CPU_KERNELS if on_cpu or each.operator in session.result.cpu_operators]
        self._settings = replace(settings, approximations=(*settings.approximations, *known))
        self._folder = folder
        self._worker = worker
        self._saves_evidence = saves_evidence
        self._loaded = False
        # Exposing a tensor can undo a fusion, so each way is tried until the outputs are the session's own.
        self._exposures: list[Exposure] = ["integers"]
        if session.planned.precision == "quantised":
            self._exposures = list(get_args(Exposure))

    @property
    def can_prove(self) -> bool:
        """Tell whether another input could still be proved right."""
        return self.result.verdict == "pass" and self.result.same_outputs

    async def prove(self, feed: Feed, answer: str) -> str | None:
        """Check the layers for one input. Give the file of the outputs that they make, if they are right."""
        proved = f"{feed.path}.proved"
        while True:
            check = await self._check(feed, answer, proved)
            self._add(check)
            if check.same_outputs or self.result.verdict == "fail" or len(self._exposures) == 1:
                return proved if self.can_prove else None
            self._exposures.pop(0)
            self._loaded = False

    def _add(self, check: LayerCheck) -> None:
        earlier = self.result
        if self._exposures[0] == "few":  # Its long layers have wide limits, so it only ties the two runs.
            tied = check.verdict == "pass" and check.same_outputs
            self.result = replace(earlier, same_outputs=tied, fewer_cuts=check.layers if tied else None)
        elif check.layers or not earlier.layers:
            self.result = replace(
                check,
                inputs=earlier.inputs + check.inputs
                if earlier.same_outputs
                else max(earlier.inputs, check.inputs),
                steps=_largest(earlier.steps, check.steps),
                share=_largest(earlier.share, check.share),
            )
        else:
            self.result = replace(earlier, same_outputs=False)

    async def _check(self, feed: Feed, answer: str, proved: str) -> LayerCheck:
        exposed, run_folder = f"{feed.path}.exposed", self._run.folder.path if self._saves_evidence else None
        saved = Path("evidence", self._folder.name, "layer")
        try:
            if not self._loaded:
                await self._load()
            await self._worker.call(Record(self._session.name, feed, exposed))
            evidence = str(run_folder / saved) if run_folder and self._exposures[0] != "few" else None
            command = VerifyLayers(
                feed=feed, exposed=exposed, answer=answer, proved=proved, evidence=evidence
            )
            check = await self._run.preparer.call(command)
        except StoppedError:
            raise
        except FindingsError as error:
            return LayerCheck(verdict="inconclusive", reason=error.findings[0].message)
        finally:
            Path(exposed).unlink(missing_ok=True)
        return replace(check, folder=saved.as_posix() if check.verdict == "fail" and evidence else None)

    async def _load(self) -> None:
        session, worker = self._session, self._worker
        command = ExposeLayers(
            settings=self._settings,
            job=replace(session.job, plan=session.planned.plan),  # The model as it was before any compiling.
            scratch=mkdtemp(dir=self._folder),
            exposure=self._exposures[0],
        )
        job = await self._run.preparer.call(command)
        if worker.alive:
            await worker.call(Unload())
        else:
            await worker.call(Open((session.candidate.request,)))
        await worker.call(Load(job))
        self._loaded = True

    async def close(self) -> None:
        await self._worker.dismiss()
        await self._run.preparer.call(ForgetLayers())


def _largest(*figures: float | None) -> float | None:
    return max((each for each in figures if each is not None), default=None)
