"""Deciding what each session runs on, and opening the workers for it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from orchestra._base.findings import CrashedError, RefusedError, under
from orchestra._config.candidates import candidates
from orchestra._config.loading import Config
from orchestra._engine.guesses import plan_and_try
from orchestra._engine.run import Run
from orchestra._engine.session import Session, record_strings
from orchestra._engine.settings import Candidate, make_candidate, session_options
from orchestra._engine.tasks import together
from orchestra._engine.written import reserve_runtime_files
from orchestra._judge.simulation import is_simulated, simulation_findings
from orchestra._link.child import Child
from orchestra._protocol.preparer import CheckPresence, Describe, ReadModel
from orchestra._protocol.sessions import Described, Opened, OpenRequest, PluginRef, SessionJob
from orchestra._protocol.worker import Open
from orchestra._providers.discovery import find_plugin
from orchestra._result.session import SessionResult, place
from orchestra.plugin import ABSENT, Finding

NewWorker = Callable[[str | None, Iterable[PluginRef]], Child]

_IMPORT_TIMEOUT_S = 30.0


@dataclass
class _Choice:
    name: str
    remaining: list[Candidate | CrashedError]
    """A broken plugin matters only if its turn comes."""
    requested: dict[str, str | None]
    absences: list[Finding] = field(default_factory=list)

    @property
    def current(self) -> Candidate:
        if isinstance(self.remaining[0], CrashedError):
            raise CrashedError(*under(f"sessions.{self.name}", self.remaining[0].findings))
        return self.remaining[0]


async def describe(run: Run, provider: str, preparer: Child | None = None) -> Described:
    if provider not in run.described:
        try:
            command = Describe(find_plugin(provider))
        except RefusedError as error:
            if error.findings[0].code != "unknown_provider":
                raise
            from orchestra._engine.runtime_names import by_runtime_name

            command = Describe(await by_runtime_name(run, provider, error))
        run.described[provider] = await (preparer or run.preparer).call(command, timeout_s=_IMPORT_TIMEOUT_S)
        run.log.routine_warnings += run.described[provider].info.routine_warnings
    return run.described[provider]


async def choose(
    run: Run, config: Config, new_worker: NewWorker, *, cross_compile: bool = False
) -> list[Session]:
    return await _Chooser(run, config, new_worker, cross_compile).choose()


class _Chooser:
    def __init__(self, run: Run, config: Config, new_worker: NewWorker, cross_compile: bool) -> None:
        self._run = run
        self._config = config
        self._new_worker = new_worker
        self._cross_compile = cross_compile

    async def choose(self) -> list[Session]:
        """Use fresh workers in each round, so that a provider that was passed over leaves no trace."""
        choices = await self._check()
        while True:
            opened = await self._open(choices)
            sessions, refusals = [], []
            for choice in choices:
                try:
                    sessions.append(await self._plan(choice, *opened[choice.name]))
                except RefusedError as error:
                    refusals += under(f"sessions.{choice.name}", self._pass_over(choice, error.findings))
            if len(sessions) == len(choices):
                return sessions
            for worker, _ in opened.values():
                await worker.dismiss()
            if refusals:
                raise RefusedError(*refusals)

    async def _check(self) -> list[_Choice]:
        """Check every stand-in too: a mistake there should not wait for the day it is needed."""
        config, choices, refusals = self._config, [], []
        for name, session in config.sessions.items():
            found: list[Candidate | CrashedError] = []
            for index, option in enumerate(candidates(session)):
                try:
                    described = await describe(self._run, option.provider)
                    found.append(
                        make_candidate(
                            name,
                            option,
                            described,
                            config.base_dir,
                            self._run.secrets,
                            cross_compile=self._cross_compile,
                        )
                    )
                except CrashedError as error:
                    found.append(error)
                except RefusedError as error:
                    prefix = f"sessions.{name}" + (f".if_missing[{index - 1}]" if index else "")
                    refusals += under(prefix, error.findings)
                    break
            device = found[0].request.settings.device if found and isinstance(found[0], Candidate) else None
            choices.append(_Choice(name, found, {"provider": session.provider, "device": device}))
        if refusals:
            raise RefusedError(*refusals)
        return choices

    async def _open(self, choices: list[_Choice]) -> dict[str, tuple[Child, Opened]]:
        isolated, assume = self._config.run.isolation == "process", self._run.assume_present
        groups: dict[tuple[str | None, str], list[_Choice]] = {}
        for choice in choices:
            key = choice.current.config.python, choice.name if isolated else ""
            groups.setdefault(key, []).append(choice)
        found = {}

        async def open_worker(python: str | None, group: list[_Choice]) -> None:
            requests = tuple(choice.current.request for choice in group)
            plugins = [request.plugin for request in requests]
            if python and any(choice.current.config.generate for choice in group):
                plugins.append(find_plugin("cpu"))  # A stage may be left on the CPU.
            worker = self._new_worker(python, plugins)
            try:
                answers = await worker.call(Open(requests))
            except RefusedError as error:
                if not (assume and error.findings[0].code == "no_python"):
                    raise RefusedError(*under(f"sessions.{group[0].name}", error.findings)) from None
                return await open_worker(None, group)
            for choice, opened in zip(group, answers, strict=True):
                found[choice.name] = worker, replace(opened, host=replace(opened.host, assumed=assume))
            return None

        async def read_models() -> None:
            for choice in choices:
                with contextlib.suppress(RefusedError):  # Planning reports it, with everything else.
                    await self._run.preparer.call(ReadModel(choice.current.config.model))

        openers = (partial(open_worker, python, group) for (python, _), group in groups.items())
        await together([partial(read_models), *openers])
        return found

    async def _plan(self, choice: _Choice, worker: Child, opened: Opened) -> Session:
        candidate, planned = await plan_and_try(self._run, choice.current, opened)
        config, request = candidate.config, candidate.request
        if not self._run.assume_present:
            reserve_runtime_files(self._run.receipts, config, request.settings.session_config)
        job = SessionJob(
            plugin=request.plugin,
            plan=planned.plan,
            session_options=session_options(config),
            custom_ops=config.custom_ops,
            program=planned.program,
        )
        result = SessionResult(
            model=config.model,
            model_revision=planned.revision,
            provider=config.provider,
            device=request.settings.device
            or next((d.type for d in planned.plan.translation.chain[0].devices), ""),
            simulated=is_simulated(planned.plan.translation),
            stand_in=bool(choice.absences),
            requested=choice.requested,
            runtime_version=opened.host.runtime_version,
            versions={
                opened.host.runtime_package: opened.host.runtime_version,
                request.plugin.distribution: request.plugin.version,
                **opened.host.facts,
            },
            session_options=dict(job.session_options),
            fixed_dims=dict(planned.plan.settings.fixed_dims),
            concurrency=config.concurrency,
            tensors=planned.tensors,
            generation=planned.generation,
            stream=planned.stream,
        )
        record_strings(result, job)
        findings = [*_announcement(choice.absences, result), *simulation_findings(result)]
        findings += [*opened.findings, *planned.findings]
        return Session(choice.name, candidate, opened, planned, worker, job, result, findings)

    def _pass_over(self, choice: _Choice, findings: tuple[Finding, ...]) -> list[Finding]:
        """Move on to the next stand-in if absence is all that is wrong. Otherwise give the refusal."""
        if any(finding.code != ABSENT for finding in findings) or len(choice.remaining) == 1:
            return [*choice.absences, *findings]
        if self._run.strict:
            note = "--strict refuses the stand-ins that if_missing names."
            return [replace(finding, hint=f"{finding.hint}\n{note}".strip()) for finding in findings]
        choice.absences += findings
        choice.remaining.pop(0)
        return []


async def absence(
    preparer: Child, worker: Child, request: OpenRequest, timeout_s: float
) -> tuple[Opened, Finding | None]:
    """Open a provider's device in `worker`, and say why it is not here, if it is not."""
    (opened,) = await worker.call(Open((request,)), timeout_s=timeout_s)
    findings = await preparer.call(CheckPresence(request, opened), timeout_s=timeout_s)
    return opened, next((finding for finding in findings if finding.code == ABSENT), None)


def _announcement(absences: list[Finding], result: SessionResult) -> list[Finding]:
    if not absences:
        return []
    asked = " ".join(filter(None, result.requested.values()))
    reasons = dict.fromkeys(each.message for each in absences)
    return [
        Finding(
            code="stand_in",
            severity="warning",
            message=f"{asked} is absent: running on {place(result.provider, result.device)} instead "
            "(if_missing). --strict refuses stand-ins.",
            hint="\n".join(reasons),
        )
    ]
