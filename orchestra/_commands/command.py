"""What a command is: the jobs that it makes, how one is run, and what follows from their results."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from orchestra._base.findings import RefusedError, refusal
from orchestra._config.loading import Config
from orchestra._engine.observer import Observer
from orchestra._engine.run import Run
from orchestra._engine.signals import Interrupt
from orchestra._protocol.conformance import CaseFiles
from orchestra._result.accuracy import Share
from orchestra._result.run import Result
from orchestra.plugin import Finding


@dataclass(frozen=True)
class Request:
    """The configs that a command is given, and who is watching. Only a comparison has other than one."""

    configs: tuple[Config, ...]
    observer: Observer | None = None
    interrupt: Interrupt | None = None
    strict: bool = False


@dataclass(frozen=True, kw_only=True)
class Job:
    """A piece of a run that one machine can do by itself."""

    configs: tuple[Config, ...]
    """None of them has a matrix."""
    names: tuple[str, ...] = ("",)
    """Of the cases that it must give, unless it has `tests`."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """Its value for each key of the matrix."""
    tests: tuple[CaseFiles, ...] = ()
    """Cases that stand alone, so a lab may share them out. Their paths start from the session's `model`."""
    share: Share = field(default_factory=Share)
    """Which of its samples it judges."""
    machine: str = ""
    """Set when the same job runs on several machines, whose cases then need different ids."""
    number: int = 0
    """Set when the run has several jobs, whose files then need different names."""
    lasting: bool = False
    """In a lab, it carries on when its client has gone."""
    resumed: Path | None = None
    """The run folder whose soak it carries on."""

    def case_id(self, name: str) -> str:
        # The machine comes last, since a long id gives its end to the names of its files.
        return " on ".join(filter(None, [name, self.machine]))

    @property
    def case_ids(self) -> list[str]:
        names = [test.id for test in self.tests] or self.names
        return [self.case_id(name) for name in names]


class Command(ABC):
    """A subclass is a dataclass of the command's options, which must be JSON to reach a lab's machine.

    `jobs` and `conclude` run where the user is. `execute` runs there or on a machine, and cannot tell which.
    """

    NAME: ClassVar[str]
    REPEATS_ON_MACHINES: ClassVar[bool] = True
    """Whether one run can hold its cases once for each of several machines."""
    SHOWS_PHASES: ClassVar[bool] = True
    """Whether the children's phases are shown as progress."""
    CROSS_COMPILES: ClassVar[bool] = False
    """Whether a machine needs only a provider's compiler, and not its device."""

    def begin(self, request: Request) -> Run:
        [config] = request.configs
        start = Result(command=self.NAME, source=config.source, findings=list(config.warnings))
        return Run(start, config.run, request.observer, request.interrupt, strict=request.strict)

    def store(self, run: Run, configs: Sequence[Config], out: Path | None) -> None:
        [config] = configs
        run.store_in(out, config.name, {"config.toml": config})

    @abstractmethod
    async def jobs(self, run: Run, configs: Sequence[Config]) -> list[Job]:
        """Split the work, or refuse it."""

    async def shares(self, run: Run, job: Job, machines: int) -> list[Job]:
        """Split a run's only job among this many like machines, if that gives the same result."""
        return [job]

    @abstractmethod
    async def execute(self, run: Run, job: Job) -> None:
        """Run one job, and record its cases."""

    def conclude(self, run: Run, configs: Sequence[Config], jobs: Sequence[Job]) -> None:
        """Record what follows from all the cases. It reads only results, and is called however they ended."""
        wanted = [case for job in jobs for case in job.case_ids]
        missed = sum(case not in run.state.cases for case in wanted)
        if not (missed and run.folder.path):
            return
        if any(job.tests for job in jobs):
            message = f"{missed:,} of {len(wanted):,} test cases were not run"
            finding = Finding(code="cases_not_run", severity="warning", message=message)
        else:
            message = f"{missed} of the {len(wanted)} cases did not run"
            finding = Finding(code="cases_left", severity="warning", message=message)
        run.note([finding], "inconclusive")


async def run_here(
    command: Command, request: Request, *, out: Path | None = None, resume: bool = False
) -> Result:
    """Run a command's jobs on this machine, one by one. With `resume`, carry on with the soak in `out`."""

    async def body(run: Run) -> None:
        if not resume:
            command.store(run, request.configs, out)
        elif any(config.matrix for config in request.configs):
            raise not_for_a_matrix("resumed")
        jobs = numbered(await command.jobs(run, request.configs))
        try:
            for job in jobs:
                if job.values:
                    run.observer.milestone(f"case {job.number or 1} of {len(jobs)}: {job.case_ids[0]}")
                await command.execute(run, replace(job, resumed=out if resume else None))
                if run.stopping:
                    break
        finally:
            command.conclude(run, request.configs, jobs)

    return await command.begin(request).conduct(body, show_phases=command.SHOWS_PHASES)


def numbered(jobs: Sequence[Job]) -> list[Job]:
    if len(jobs) == 1:
        return list(jobs)
    return [replace(job, number=number) for number, job in enumerate(jobs, 1)]


def not_for_a_matrix(done: str) -> RefusedError:
    hint = "Run it, then use its best.toml."
    return refusal("conflict", f"a matrix cannot be {done}", key="matrix", hint=hint)
