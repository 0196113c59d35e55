"""Checking a plugin against the contract. Its code runs only in child processes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestra._base.findings import CrashedError, FindingsError, RefusedError, refusal
from orchestra._config import loading
from orchestra._config.overrides import Override
from orchestra._config.schema import RunConfig, SessionConfig
from orchestra._config.tables import provider_name
from orchestra._engine.chooser import absence, describe
from orchestra._engine.run import Run
from orchestra._engine.settings import make_candidate
from orchestra._engine.signals import Interrupt
from orchestra._engine.tasks import together
from orchestra._kit.hosts import assumed_hosts
from orchestra._kit.models import run_models
from orchestra._kit.verdicts import Checked, RuleResult
from orchestra._link.child import NO_PROCESS
from orchestra._protocol.contract import Examine, Examined, OpenAndLeave, Trial
from orchestra._protocol.sessions import Described, OpenRequest
from orchestra._result.run import Result
from orchestra.plugin import ABSENT, Finding, Memory

SESSION_KEYS = ("device", "library", "python", "options", "raw_options", "session_config", "run_config")

_HOOK_TIMEOUT_S = 60.0
_PURE_RULES = ("types", "pure", "repeatable", "options", "allocation")


async def check(name: str, overrides: Sequence[Override], models: bool, interrupt: Interrupt) -> Checked:
    """Raises `RefusedError` for an unknown plugin or a bad override. A fault of the plugin is a verdict."""
    checked = Checked(provider=provider_name(name))
    session = _session(checked.provider, overrides)

    async def body(run: Run) -> None:
        nonlocal checked
        try:
            await _Check(run, checked, session).run(models)
        finally:
            checked = run.masked(checked)

    result = await Run(Result(command="plugin check"), RunConfig(), interrupt=interrupt).conduct(body)
    if result.verdict not in ("pass", "interrupted"):
        raise (RefusedError if result.verdict == "refused" else CrashedError)(*result.findings)
    failed = any(rule.verdict == "fail" for rule in checked.rules.values())
    return replace(checked, verdict="fail" if failed else result.verdict)


def _session(provider: str, overrides: Sequence[Override]) -> SessionConfig:
    for path, _ in overrides:
        if path[0] not in SESSION_KEYS:
            hint = f"It takes: {', '.join(SESSION_KEYS)}."
            raise refusal("usage", f"the check has no use for {'.'.join(path)}", hint=hint)
    tables = {"sessions": {"check": {"model": "builtin:encoder", "provider": provider}}}
    return loading.from_dict(tables, Path.cwd(), "", "check", overrides).sessions["check"]


class _Check:
    def __init__(self, run: Run, checked: Checked, session: SessionConfig) -> None:
        self._run = run
        self._checked = checked
        self._rules = checked.rules
        self._session = session
        self._preparer = run.preparer

    async def run(self, models: bool) -> None:
        described = await self._load()
        if described is None:
            for rule in self._rules.values():
                rule.skip("the plugin does not load")
            return
        run = self._run
        request = make_candidate("check", self._session, described, str(Path.cwd()), run.secrets).request
        trial = Trial(plugin=request.plugin, settings=request.settings, hosts=assumed_hosts())
        memories = await self._examine(trial)
        if self._rules["types"].verdict == "fail":
            self._rules["release"].skip("opening a session needs the hooks that failed")
        else:
            with _failing(self._rules["release"]):
                self._merge(
                    await self._preparer.call(OpenAndLeave(trial), timeout_s=_HOOK_TIMEOUT_S), "release"
                )
        rule = self._rules["models"]
        if not models:
            rule.skip("not asked for")
        elif any(each.verdict == "fail" for each in self._rules.values()):
            rule.skip("the failures above come first")
        else:
            with _failing(rule):
                if devices := await self._present(request, described):
                    await run_models(run, self._session, devices, memories, rule)

    async def _load(self) -> Described | None:
        try:
            described = await describe(self._run, self._checked.provider)
        except (CrashedError, RefusedError) as error:
            if error.findings[0].code == NO_PROCESS:
                raise
            if error.findings[0].code == "unknown_provider":
                hint = f"{error.findings[0].hint}\nInstall yours first: python -m pip install -e FOLDER"
                raise RefusedError(replace(error.findings[0], key="", hint=hint)) from None
            self._rules["loads"].add(replace(finding, key="") for finding in error.findings)
            return None
        self._checked.plugin = f"{described.plugin.distribution} {described.plugin.version}"
        self._rules["loads"].add()
        return described

    async def _examine(self, trial: Trial) -> list[Memory]:
        """In two processes, since the order of a set, for one, changes only between them."""
        twin = self._run.new_preparer()
        memories = []
        with _failing(self._rules["types"]):
            first, second = await together(
                partial(child.call, Examine(trial), timeout_s=_HOOK_TIMEOUT_S)
                for child in (self._preparer, twin)
            )
            self._merge(first, *_PURE_RULES)
            differing = (call for call, digest in first.answers.items() if second.answers.get(call) != digest)
            if self._rules["repeatable"].verdict == "pass" and (call := next(differing, None)):
                message = f"{call}, gives another result in another process"
                hint = "Use only the arguments, and sort a set before making text or a tuple of it."
                self._rules["repeatable"].add([Finding(code="repeatable", message=message, hint=hint)])
            memories = first.memories
        await twin.kill()
        await self._preparer.kill()  # The open hooks start afresh, as they do in a worker.
        return memories

    def _merge(self, examined: Examined, *rules: str) -> None:
        for name in rules:
            self._rules[name].add()
        for finding in examined.findings:
            self._rules[finding.code].add([finding])
        for name, reason in examined.unchecked.items():
            self._rules[name].skip(reason)

    async def _present(self, request: OpenRequest, described: Described) -> list[str]:
        """The devices that are here. The others are noted, with the reason."""
        chosen = self._session.device or not described.info.devices
        present, absent = [], dict[tuple[str, str], list[str]]()
        for device in (request.settings.device,) if chosen else described.info.devices:
            worker = self._run.new_worker(self._session.python, [request.plugin])
            asked = replace(request, settings=replace(request.settings, device=device))
            _, missing = await absence(self._preparer, worker, asked, _HOOK_TIMEOUT_S)
            await worker.dismiss()
            if missing:
                absent.setdefault((missing.message, missing.hint), []).append(device or "the device")
            else:
                present.append(device)
        rule = self._rules["models"]
        rule.findings += [
            Finding(code=ABSENT, severity="info", message=f"not on {', '.join(names)}: {why}", hint=hint)
            for (why, hint), names in absent.items()
        ]
        if not present:
            rule.skip("no model was run, since the provider or its hardware is not here")
        return present


@contextlib.contextmanager
def _failing(rule: RuleResult) -> Iterator[None]:
    """A process that dies or hangs fails the rule that it was working on."""
    try:
        yield
    except FindingsError as error:
        if error.verdict in ("refused", "interrupted") or error.findings[0].code == NO_PROCESS:
            raise
        rule.add(error.findings)
