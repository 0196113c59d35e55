"""`verify`: checking a config's outputs, with nothing timed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from orchestra._base.findings import RefusedError
from orchestra._commands.command import Job
from orchestra._commands.explaining import explaining
from orchestra._commands.matrix.cases import CaseCommand
from orchestra._commands.matrix.winner import record_script
from orchestra._commands.studies import plan_accuracy
from orchestra._commands.unused import timing_keys
from orchestra._config.loading import Config
from orchestra._engine import loading, windows
from orchestra._engine.case import Case
from orchestra._engine.run import Run
from orchestra._scenarios import locate as locating
from orchestra.plugin import Finding

if TYPE_CHECKING:
    from orchestra._scenarios.accuracy import AccuracyStudy


@dataclass(frozen=True)
class Verify(CaseCommand):
    NAME = "verify"
    locate: bool = False
    script_in: str | None = None
    """The folder for which the case is also recorded as Python."""

    async def jobs(self, run: Run, configs: Sequence[Config]) -> list[Job]:
        run.note(timing_keys(configs[0], self.NAME))
        return await super().jobs(run, configs)

    async def shares(self, run: Run, job: Job, machines: int) -> list[Job]:
        from orchestra._commands.shares import share_out

        return await share_out(run, job, machines, always=True)

    async def execute(self, run: Run, job: Job) -> None:
        if job.share.place:
            from orchestra._commands.shares import run_later_share

            await run_later_share(run, job, always=True)
            return
        async with Case(run, job.configs[0], job.case_ids[0], matrix_values=job.values) as case:
            await case.choose(timed=False)
            _name_the_unchecked(case)
            await loading.make_inputs(case)
            studies = await plan_accuracy(case, job.share, always=True)
            run.open_folder()
            if self.locate:
                from orchestra._commands.bug_reports import reporting

                async with explaining(case), reporting(case):
                    await _check(case, studies)
                    await locating.locate(case)
            else:
                async with explaining(case):
                    await _check(case, studies)
            if self.script_in:
                await record_script(case, Path(self.script_in))
            await case.close()


async def _check(case: Case, studies: list[AccuracyStudy]) -> None:
    await loading.prepare(case)
    await windows.check_under_load(case, "with every lane busy")
    for study in studies:
        await study.measure(case)


def _name_the_unchecked(case: Case) -> None:
    """Warn of each session that is not checked, and refuse a case in which none is."""
    unchecked = [session for session in case.sessions if session.config.verify is False]
    if len(unchecked) == len(case.sessions):
        message, hint = "is false, so there is nothing to verify", "Remove it, or add --set verify=true."
        raise RefusedError(
            *(
                Finding(code="nothing_to_verify", key=f"{s.key}.verify", message=message, hint=hint)
                for s in unchecked
            )
        )
    for session in unchecked:
        message = "is false, so this session's outputs were not checked"
        case.note(session, [Finding(code="not_verified", severity="warning", key="verify", message=message)])
