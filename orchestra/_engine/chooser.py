"""Deciding what each session runs on, and opening the workers for it."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field, replace
from functools import partial

from orchestra._base.findings import CrashedError, FindingsError, RefusedError, under
from orchestra._config.candidates import candidates
from orchestra._config.loading import Config
from orchestra._engine.context import Context, together
from orchestra._engine.session import Session, dump, record_strings
from orchestra._engine.settings import Candidate, make_candidate, session_options
from orchestra._link.child import Child
from orchestra._protocol.sessions import Described, Opened, Planned, SessionJob
from orchestra._providers.discovery import find_plugin
from orchestra._result.session import SessionResult, place
from orchestra.plugin import ABSENT, Finding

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


class Chooser:
    def __init__(
        self, context: Context, preparer: Child, *, strict: bool = False, assume: bool = False
    ) -> None:
        self.described: dict[str, Described] = {}
        self._context = context
        self._preparer = preparer
        self._strict = strict
        self._assume = assume

    async def describe(self, provider: str) -> Described:
        if provider not in self.described:
            plugin = find_plugin(provider)
            self.described[provider] = await self._preparer.call(
                Described, "describe", plugin=plugin, timeout_s=_IMPORT_TIMEOUT_S
            )
        return self.described[provider]

    async def choose(self, config: Config) -> list[Session]:
        """Each round has fresh workers, so that a provider that was passed over leaves no trace in them."""
        choices = await self._check(config)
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
                await close_worker(worker)
            if refusals:
                raise RefusedError(*refusals)

    async def _check(self, config: Config) -> list[_Choice]:
        """Check every stand-in too: a mistake there should not wait for the day it is needed."""
        choices, refusals = [], []
        for name, session in config.sessions.items():
            found: list[Candidate | CrashedError] = []
            for index, option in enumerate(candidates(session)):
                try:
                    described = await self.describe(option.provider)
                    found.append(
                        make_candidate(name, option, described, config.base_dir, self._context.secrets)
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
        groups: dict[str | None, list[_Choice]] = {}
        for choice in choices:
            groups.setdefault(choice.current.config.python, []).append(choice)
        found = {}

        async def open_worker(python: str | None, group: list[_Choice]) -> None:
            requests = [choice.current.request for choice in group]
            worker = Child(self._context, "worker", python, [request.plugin for request in requests])
            try:
                answers = await worker.call(list[Opened], "open", requests=requests)
            except RefusedError as error:
                if not (self._assume and error.findings[0].code == "no_python"):
                    raise RefusedError(*under(f"sessions.{group[0].name}", error.findings)) from None
                return await open_worker(None, group)
            for choice, opened in zip(group, answers, strict=True):
                found[choice.name] = worker, replace(opened, host=replace(opened.host, assumed=self._assume))
            return None

        async def read_models() -> None:
            for choice in choices:
                with contextlib.suppress(RefusedError):  # Planning reports it, with everything else.
                    await self._preparer.do("read", source=choice.current.config.model)

        await together([partial(read_models), *(partial(open_worker, *group) for group in groups.items())])
        return found

    async def _plan(self, choice: _Choice, worker: Child, opened: Opened) -> Session:
        candidate = choice.current
        config, request = candidate.config, candidate.request
        planned = await self._preparer.call(
            Planned, "plan", config=dump(config), request=request, opened=opened
        )
        job = SessionJob(
            plugin=request.plugin,
            plan=planned.plan,
            session_options=session_options(config),
            custom_ops=config.custom_ops,
        )
        result = SessionResult(
            model=config.model,
            provider=config.provider,
            device=request.settings.device
            or next((d.type for d in planned.plan.translation.chain[0].devices), ""),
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
        )
        record_strings(result, job)
        findings = [*_announcement(choice.absences, result), *planned.findings]
        return Session(choice.name, candidate, opened, planned, worker, job, result, findings)

    def _pass_over(self, choice: _Choice, findings: tuple[Finding, ...]) -> list[Finding]:
        """Move on to the next stand-in if absence is all that is wrong. Otherwise give the refusal."""
        if any(finding.code != ABSENT for finding in findings) or len(choice.remaining) == 1:
            return [*choice.absences, *findings]
        if self._strict:
            note = "--strict refuses the stand-ins that if_missing names."
            return [replace(finding, hint=f"{finding.hint}\n{note}".strip()) for finding in findings]
        choice.absences += findings
        choice.remaining.pop(0)
        return []


async def close_worker(worker: Child) -> None:
    """Let plugins release what they hold. Only for a worker whose run is already lost."""
    if worker.alive:
        with contextlib.suppress(FindingsError):
            await worker.do("close", timeout_s=10.0)
    await worker.kill()


def _announcement(absences: list[Finding], result: SessionResult) -> list[Finding]:
    if not absences:
        return []
    asked = " ".join(filter(None, result.requested.values()))
    reasons = dict.fromkeys(absence.message for absence in absences)
    return [
        Finding(
            code="stand_in",
            severity="warning",
            message=f"{asked} is absent: running on {place(result.provider, result.device)} instead "
            "(if_missing). --strict refuses stand-ins.",
            hint="\n".join(reasons),
        )
    ]
