"""Commands that have a job for each case of a config."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from orchestra._base.findings import CrashedError, RefusedError
from orchestra._commands.command import Command, Job
from orchestra._config.candidates import candidates
from orchestra._config.loading import Config
from orchestra._config.matrix import case_id
from orchestra._engine.chooser import describe
from orchestra._engine.run import Run
from orchestra._engine.settings import Storage
from orchestra._judge.ranking import checked_only_against_themselves


class CaseCommand(Command):
    """A command with a job for each case of the matrix, or one job if there is no matrix."""

    async def jobs(self, run: Run, configs: Sequence[Config]) -> list[Job]:
        [config] = configs
        if config.matrix is None:
            return [Job(configs=(config,))]
        await describe_providers(run, config)
        storage = Storage(run.described, config.base_dir)
        stored = storage.config(config).matrix  # Its values hold no secret, so they can name the cases.
        assert stored is not None
        for secret in storage.secrets:
            run.secrets.add(secret)
        jobs = []
        for case in config.matrix.cases:
            values = stored.settings(case)
            own = replace(config, sessions=case.sessions, matrix=None)
            jobs.append(Job(configs=(own,), names=(case_id(values),), values=values))
        return jobs

    def conclude(self, run: Run, configs: Sequence[Config], jobs: Sequence[Job]) -> None:
        if jobs and jobs[0].share.count > 1:
            from orchestra._commands.shares import join_shares

            join_shares(run, jobs)
        run.note(checked_only_against_themselves([case.result for case in run.state.cases.values()]))
        super().conclude(run, configs, jobs)


async def describe_providers(run: Run, config: Config) -> None:
    """Learn every provider's secret options, which must be known before the config is stored or sent."""
    tables = [case.sessions for case in config.matrix.cases] if config.matrix else [config.sessions]
    sessions = (session for table in tables for session in table.values())
    for provider in dict.fromkeys(each.provider for session in sessions for each in candidates(session)):
        with contextlib.suppress(RefusedError, CrashedError):  # Its own cases report it.
            await describe(run, provider)
