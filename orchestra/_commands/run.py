"""`run`: measuring and judging each case of a config."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from orchestra._base.findings import refusal
from orchestra._commands.command import Job
from orchestra._commands.explaining import explaining
from orchestra._commands.matrix.cases import CaseCommand
from orchestra._commands.matrix.company import run_each_alone, short_company
from orchestra._commands.studies import plan_accuracy
from orchestra._config.loading import Config
from orchestra._engine import loading, windows
from orchestra._engine.case import Case
from orchestra._engine.run import Run
from orchestra._scenarios.measure import measure
from orchestra._scenarios.profile import profile
from orchestra._scenarios.rate_search import search


@dataclass(frozen=True)
class Measure(CaseCommand):
    NAME = "run"

    async def jobs(self, run: Run, configs: Sequence[Config]) -> list[Job]:
        [config] = configs
        jobs = await super().jobs(run, configs)
        if config.run.interference and not config.matrix:
            jobs = [replace(job, names=("together",)) for job in jobs]
        return [replace(job, lasting=bool(config.soak)) for job in jobs]

    async def shares(self, run: Run, job: Job, machines: int) -> list[Job]:
        from orchestra._commands.shares import share_out

        if job.lasting or job.configs[0].run.interference:
            return [job]
        return await share_out(run, job, machines, always=False)

    async def execute(self, run: Run, job: Job) -> None:
        if job.share.place:
            from orchestra._commands.shares import run_later_share

            await run_later_share(run, job, always=False)
            return
        [config], [case_id] = job.configs, job.case_ids
        await _run_case(run, job, config, case_id)
        together = run.judged(case_id)
        if together.verdict in ("refused", "crashed"):
            return
        run.note(short_company(together, compared=config.run.interference), case=case_id)
        if config.run.interference:
            await run_each_alone(run, job, partial(_run_case, run, job, alone=True))

    def conclude(self, run: Run, configs: Sequence[Config], jobs: Sequence[Job]) -> None:
        super().conclude(run, configs, jobs)
        if configs[0].matrix:
            from orchestra._commands.matrix.winner import choose_winners

            choose_winners(run, configs[0], jobs)


async def _run_case(run: Run, job: Job, config: Config, case_id: str, *, alone: bool = False) -> None:
    async with Case(run, config, case_id, matrix_values=job.values, alone=alone) as case:
        resumed = None
        if job.resumed:
            from orchestra._scenarios.soak.record import read_earlier

            resumed = job.resumed, read_earlier(job.resumed)
        await case.choose(timed=True)
        await loading.make_inputs(case)
        if config.soak:
            from orchestra._scenarios.soak.loop import soak

            async with explaining(case):
                await soak(case, resumed)
        elif resumed:
            raise refusal("config_changed", "the config has no [soak] table, so it cannot resume one")
        else:
            async with explaining(case):
                await _measure(case, job)
        if job.values and not alone:
            from orchestra._commands.matrix.winner import record_script

            await record_script(case)
        await case.close()
        await profile(case, f"profile-{job.number}" if job.number else "profile")


async def _measure(case: Case, job: Job) -> None:
    studies = await plan_accuracy(case, job.share)
    case.run.open_folder()
    await loading.prepare(case)
    await windows.warm_up(case)
    if searching := next((session for session in case.sessions if session.config.rate == "search"), None):
        await search(case, searching)
    else:
        await measure(case)
    await windows.check_after_window(case)
    for study in studies:  # Last, so that it neither heats the device nor adds to the memory.
        await study.measure(case)
