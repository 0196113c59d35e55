"""`plan`: what would reach the runtime, with no session created."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestra._commands.command import Job
from orchestra._commands.matrix.cases import CaseCommand
from orchestra._config.loading import Config
from orchestra._engine.case import Case
from orchestra._engine.run import Run


@dataclass(frozen=True)
class Plan(CaseCommand):
    NAME = "plan"
    assume_present: bool = False

    def store(self, run: Run, configs: Sequence[Config], out: Path | None) -> None:
        """A plan has no run folder."""

    async def execute(self, run: Run, job: Job) -> None:
        run.assume_present = self.assume_present
        run.tries_guesses = False  # That would create a session.
        async with Case(run, job.configs[0], job.case_ids[0], matrix_values=job.values, judged=False) as case:
            await case.choose(timed=False)
            await case.close()
