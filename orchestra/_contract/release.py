"""The rule for the open hooks: each gives back what it took, and nothing that an outer one holds."""

from __future__ import annotations

import contextlib
import gc
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar, get_args

import psutil

from orchestra._base.findings import CrashedError, errors
from orchestra._contract.scenarios import baseline
from orchestra._protocol.channel import Channel
from orchestra._protocol.contract import Examined, Trial
from orchestra._providers.provider import RaisedError, load_provider
from orchestra.plugin import ABSENT, Finding, Host, Memory, Plan, SessionResources, Settings

T = TypeVar("T")

_SETTLE_S = 0.2  # For a thread or a process that was told to stop, but not waited for.
_PROVIDER = "orchestra_open_provider"


def open_and_leave(trial: Trial, channel: Channel) -> Examined:
    opener = _Opener(trial, channel)
    # A driver may keep what it takes on first use, so only what is left a second time is a leak.
    for opener.counts_leaks in (False, True):
        opener.open_all()
    return Examined(findings=list(opener.findings))


class _Opener:
    def __init__(self, trial: Trial, channel: Channel) -> None:
        self.findings: dict[Finding, None] = {}
        self.counts_leaks = False
        self._provider = load_provider(trial.plugin)
        self._base = baseline(trial)
        self._channel = channel
        self._opened: set[str] = set()
        self._absent = False

    def open_all(self) -> None:
        settings = self._base.settings
        with self._scope(_PROVIDER, partial(self._provider.open_provider, settings=settings)) as setup:
            if setup is None:
                return
            self._absent = bool(setup.absent)
            os.environ.update(setup.environment)
            for memory in get_args(Memory):
                with contextlib.suppress(CrashedError):  # From a pure hook, whose own rules report it.
                    self._open_session(
                        replace(settings, memory=memory), replace(self._base.host, facts=setup.facts)
                    )

    def _open_session(self, settings: Settings, host: Host) -> None:
        provider, model = self._provider, self._base.model
        if any(finding.code != ABSENT for finding in errors(provider.validate(settings, model, host))):
            return
        translation = provider.translate(settings, model, host)
        plan = Plan(settings=settings, model=model, host=host, translation=translation)
        with self._scope("orchestra_open_session", partial(provider.open_session, plan=plan)) as resources:
            if resources is None:
                return
            tensor = model.inputs[0]
            placement = provider.plan_allocation(settings, (tensor, *model.outputs), host).inputs[tensor.name]
            if placement.plugin_buffer:
                enter = partial(provider.open_buffer, tensor=tensor, placement=placement, resources=resources)
                with self._scope("orchestra_open_buffer", enter, settings.memory):
                    pass
            self._use(resources)

    def _use(self, resources: SessionResources) -> None:
        """As teardown does: after the buffers have gone, and not on the thread that opened the session."""
        for name in ("wait", "memory_used_bytes"):
            if call := getattr(resources, name):
                with ThreadPoolExecutor(1) as lane:
                    error = lane.submit(call).exception()
                if error:
                    message = (
                        f"SessionResources.{name} raised {type(error).__name__} in an open session: {error}"
                    )
                    hint = "It must work from any thread until the context is left. Clean up after the yield."
                    finding = Finding(code="release", message=message, hint=hint)
                    # With no driver here, the call may have failed for want of one.
                    self._note(replace(finding, severity="warning") if self._absent else finding)

    @contextlib.contextmanager
    def _scope(
        self, hook: str, enter: Callable[[contextlib.ExitStack], T], variant: str = ""
    ) -> Iterator[T | None]:
        self._channel.phase(f"calling {hook}")
        before, stack, value = _held(), contextlib.ExitStack(), None
        try:
            value = enter(stack)
            self._opened.add(hook + variant)
        except RaisedError as error:
            self._note(self._unopened(hook, error.findings[0], again=hook + variant in self._opened))
        except CrashedError as error:
            self._note(replace(error.findings[0], code="types"))
        try:
            yield value
        finally:
            opened, value = value is not None, None
            self._channel.phase(f"leaving {hook}")
            try:
                stack.close()
            except CrashedError as error:
                self._note(replace(error.findings[0], code="release"))
            if opened:
                self._compare(hook, before)

    def _unopened(self, hook: str, cause: Finding, *, again: bool) -> Finding:
        if again:
            hint = "It opened the first time. Leaving it must not release what it needs to open again."
            return replace(cause, code="release", hint=hint)
        if hook == _PROVIDER:
            hint = "For a provider that is not here, yield ProviderSetup(absent=..., hint=...)."
            return replace(cause, code="types", hint=f"{cause.hint}\n{hint}".strip())
        message = f"{hook} does not open on an assumed host, so only the models can exercise it"
        return Finding(code="release", severity="info", message=message, hint=cause.message)

    def _compare(self, hook: str, before: Counter[str]) -> None:
        if _held() == before:
            return
        gc.collect()
        time.sleep(_SETTLE_S)
        after = _held()
        if self.counts_leaks and (left := after - before):
            message = f"{hook} leaves behind {', '.join(sorted(left))}"
            self._note(Finding(code="release", message=message, hint="Release it after the yield."))
        # Threads and processes may end by themselves, but a file is closed by someone.
        if hook != _PROVIDER and (taken := [each for each in before - after if each.startswith("the file")]):
            message = f"{hook} closes {', '.join(sorted(taken))}, which was open before it"
            hint = "Contexts are left in reverse order, and other sessions may still need it."
            self._note(Finding(code="release", message=message, hint=hint))

    def _note(self, finding: Finding) -> None:
        self.findings[finding] = None


def _held() -> Counter[str]:
    process = psutil.Process()
    held = Counter("a thread" for _ in threading.enumerate())
    with contextlib.suppress(psutil.Error):
        held.update(f"the file {file.path}" for file in process.open_files())
        held.update("a process" for _ in process.children())
    return held
