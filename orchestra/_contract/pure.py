"""The rules for the pure hooks."""

from __future__ import annotations

import copy
import hashlib
import json
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, TypeVar

from orchestra._base.codec import encode
from orchestra._base.findings import CrashedError, errors
from orchestra._contract.effects import watching
from orchestra._contract.scenarios import UNKNOWN_OPTION, Scenario, scenarios
from orchestra._protocol.channel import Channel
from orchestra._protocol.contract import Examined, Trial
from orchestra._providers.options import check_options
from orchestra._providers.provider import PlacementError, Provider, load_provider
from orchestra._providers.shapes import resolve
from orchestra.plugin import (
    ABSENT,
    CPU_PROVIDER,
    Finding,
    LogLine,
    Node,
    Plan,
    SessionFacts,
    SessionResources,
)

T = TypeVar("T")

_KEEP_PURE = "Do that in orchestra_open_provider, and pass on what it finds in ProviderSetup.facts."


def examine(trial: Trial, channel: Channel) -> Examined:
    examiner = _Examiner(trial, channel)
    cases = list(scenarios(trial, examiner.provider.info))
    # The second pass is backwards, so that state carried from one call to the next shows.
    outcomes = [examiner.plan(scenario) for scenario in cases]
    for scenario in reversed(cases):
        examiner.plan(scenario)
    examiner.check_options(cases, outcomes)
    return examiner.finish()


class _Examiner:
    def __init__(self, trial: Trial, channel: Channel) -> None:
        self._channel = channel
        self._examined = Examined()
        self._findings: dict[tuple[str, str], Finding] = {}
        self._refusals: dict[str, str] = {}
        self._allocated = False
        self.provider = load_provider(trial.plugin)
        if "onnxruntime" in sys.modules:
            hint = "Import it inside the open hooks: its environment must be set before it loads."
            self._note("pure", "importing the plugin imports onnxruntime", hint)
        self._ask("orchestra_describe_provider", "a second call", lambda: Provider(trial.plugin).info)
        self._record("orchestra_describe_provider", "a second call", self.provider.info)

    def plan(self, scenario: Scenario) -> object:
        """Call the hooks as planning does. Give all that they said, or None if one of them broke."""
        provider, label = self.provider, scenario.label
        settings, model, host = scenario.settings, scenario.model, scenario.host
        findings = self._ask("orchestra_validate", label, provider.validate, settings, model, host)
        if findings is None:
            return None
        if refused := [finding for finding in errors(findings) if finding.code != ABSENT]:
            self._refusals[label] = f"{refused[0].key}: {refused[0].message}".removeprefix(": ")
            return findings
        translation = self._ask(
            "orchestra_translate_options", label, provider.translate, settings, model, host
        )
        allocation = None
        tensors = resolve([*model.inputs, *model.outputs], model.feeds[0])
        if all(tensor.bindable for tensor in tensors):
            self._allocated |= not all(tensor.static for tensor in tensors)
            hook = "orchestra_plan_allocation"
            allocation = self._ask(hook, label, provider.plan_allocation, settings, tensors, host)
        if allocation:
            for placement in allocation.inputs.values():
                if placement.memory not in ("host", *self._examined.memories):
                    self._examined.memories.append(placement.memory)
        if translation is None:
            return None
        plan = Plan(settings=settings, model=model, host=host, translation=translation)
        options = {entry.name: entry.options for entry in translation.chain}
        for nodes in (None, dict.fromkeys(options, 1)):
            facts = SessionFacts(providers=tuple(options), options=options, nodes=nodes)
            case = label if nodes else f"{label}, nodes unknown"
            self._ask("orchestra_validate_session", case, provider.validate_session, plan, facts)
        owners = (*options, CPU_PROVIDER)
        placed = tuple(
            Node(name=name, operator="Mul", provider=each) for each in owners for name in ("", "a")
        )
        log, hook = (LogLine(level="warning", text="a warning"),), "orchestra_explain_placement"
        if not provider.implements("orchestra_open_session"):  # Otherwise it may need what that holds.
            self._ask(hook, label, provider.explain_placement, plan, placed, log, SessionResources())
        return findings, translation, allocation

    def check_options(self, cases: list[Scenario], outcomes: list[object]) -> None:
        info, base = self.provider.info, cases[0]
        if not check_options(info, {UNKNOWN_OPTION: 1}, base.settings.base_dir)[1]:
            self._note("options", f'the unknown option "{UNKNOWN_OPTION}" is accepted')
        for option in info.options:
            tried = [pair for pair in zip(cases, outcomes, strict=True) if pair[0].option == option]
            if not tried:
                self._note("options", f'no value is valid for "{option.name}"', "Check its type and limits.")
            elif any(outcome is None for _, outcome in tried) or base.label in self._refusals:
                continue
            elif option.type == "any" and tried[0][0].label not in self._refusals:
                hint = 'Orchestra cannot check the type "any". Refuse what is unknown in orchestra_validate.'
                self._note("options", f"{tried[0][0].label} is accepted", hint)
            elif all(outcome == outcomes[0] for _, outcome in tried):
                message = f'"{option.name}" changes nothing for a small static model'
                hint = "If no open hook reads it, and no other model needs it, it is ignored in silence."
                self._note("options", message, hint, "warning")

    def finish(self) -> Examined:
        if not self._allocated and self._refusals:
            dynamic = (why for label, why in self._refusals.items() if "dynamic" in label)
            reason = next(dynamic, next(iter(self._refusals.values())))
            self._examined.unchecked["allocation"] = f"the plugin refuses every dynamic model ({reason})"
        return replace(self._examined, findings=list(self._findings.values()))

    def _ask(self, hook: str, label: str, call: Callable[..., T], *arguments: Any) -> T | None:
        self._channel.phase(f"calling {hook}")
        given, answer = copy.deepcopy(arguments), None
        with watching() as effects:
            try:
                answer = call(*given)
            except CrashedError as error:
                rule = "allocation" if isinstance(error, PlacementError) else "types"
                for finding in error.findings:
                    self._note(rule, finding.message, f"{finding.hint}\nSeen with {label}.".strip())
        if effects:
            self._note("pure", f"{hook} {effects[0]}", _KEEP_PURE)
        if given != arguments:
            self._note("pure", f"{hook} changes its arguments", "Work on a copy.")
        self._record(hook, label, answer)
        return answer

    def _record(self, hook: str, label: str, answer: object) -> None:
        digest = hashlib.sha256(json.dumps(encode(answer), sort_keys=True).encode()).hexdigest()
        if self._examined.answers.setdefault(f"{hook}, with {label}", digest) != digest:
            hint = f"Use only the arguments: no clock, counter or random number.\nSeen with {label}."
            self._note("repeatable", f"{hook} gives different results for the same arguments", hint)

    def _note(
        self, rule: str, message: str, hint: str = "", severity: Literal["error", "warning"] = "error"
    ) -> None:
        finding = Finding(code=rule, message=message, hint=hint, severity=severity)
        self._findings.setdefault((rule, message), finding)
