"""`compile`: writing each session's compiled model, once it has loaded and verified."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestra._commands.command import Command, Job, not_for_a_matrix
from orchestra._commands.explaining import explaining
from orchestra._commands.unused import timing_keys
from orchestra._config.loading import Config
from orchestra._engine import compiled, loading
from orchestra._engine.case import Case
from orchestra._engine.run import Run
from orchestra._engine.session import Session, blamed
from orchestra.plugin import Finding

_UNCHECKED = Finding(
    code="unchecked",
    severity="warning",
    message="the compiled model is unchecked: it has not been loaded, and its outputs have not been verified",
    hint="On the device, verify it against a session of the original.",
)


@dataclass(frozen=True)
class Compile(Command):
    NAME = "compile"
    folder: str
    unchecked: bool = False

    async def jobs(self, run: Run, configs: Sequence[Config]) -> list[Job]:
        [config] = configs
        run.note(timing_keys(config, self.NAME))
        if config.matrix:
            raise not_for_a_matrix("compiled")
        compiled.check_targets(Path(self.folder), config.sessions)
        return [Job(configs=(config,))]

    async def execute(self, run: Run, job: Job) -> None:
        out = Path(self.folder)
        async with Case(run, job.configs[0]) as case:
            await case.choose(timed=False, cross_compile=self.unchecked)
            compiled.check_targets(out, (session.name for session in _to_compile(case)))
            await loading.make_inputs(case)
            run.open_folder()
            if self.unchecked:
                await compile_unchecked(case)
                for session in case.sessions:
                    case.note(session, [_UNCHECKED])
            else:
                async with explaining(case):
                    await loading.prepare(case)
            # A finding can leave it in doubt too, such as one on where the model ran.
            verdicts: list[str] = [run.state.result.verdict, case.result.verdict]
            verdicts += [session.result.verify.verdict for session in case.sessions]
            if self.unchecked or set(verdicts) <= {"pass", "skipped"}:
                for session in _to_compile(case):
                    compiled.export(case, session, out)
            await case.close()


def _to_compile(case: Case) -> list[Session]:
    """Leave out a generation's stages that stay on the CPU."""
    return [each for each in case.models if each.config.provider == (each.owner or each).config.provider]


async def compile_unchecked(case: Case) -> None:
    for session in _to_compile(case):
        with blamed(session):
            await compiled.compile_unchecked(case, session)
