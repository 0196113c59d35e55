"""One plugin, behind a plugin manager of its own. Whatever it raises is reported under its name."""

from __future__ import annotations

import contextlib
import functools
import json
import pkgutil
import traceback
from collections.abc import Iterator
from typing import Any, TypeVar

import pluggy

from orchestra import hookspecs
from orchestra._providers.options import option_text
from orchestra._records.codec import encode
from orchestra._records.findings import CrashedError
from orchestra._records.jobs import PluginRef
from orchestra.plugin import (
    Allocation,
    Buffer,
    ChainEntry,
    Finding,
    Host,
    ModelInfo,
    Placement,
    Plan,
    ProviderInfo,
    ProviderSetup,
    SessionFacts,
    SessionResources,
    Settings,
    Tensor,
    Translation,
)

T = TypeVar("T")
Stack = contextlib.ExitStack


class Provider:
    def __init__(self, ref: PluginRef) -> None:
        self.ref = ref
        self._manager = pluggy.PluginManager("orchestra")
        self._manager.add_hookspecs(hookspecs)
        with self._guard("while it was being loaded"):
            self._manager.register(pkgutil.resolve_name(ref.target), ref.name)
            self._manager.check_pending()
        info = self._call("orchestra_describe_provider", ProviderInfo)
        if info is None:
            raise self._fault("has no orchestra_describe_provider hook")
        self.info = info

    def open_provider(self, stack: Stack, settings: Settings) -> ProviderSetup:
        return (
            self._enter(stack, "orchestra_open_provider", ProviderSetup, settings=settings) or ProviderSetup()
        )

    def validate(self, settings: Settings, model: ModelInfo, host: Host) -> list[Finding]:
        return self._findings("orchestra_validate", settings=settings, model=model, host=host)

    def translate(self, settings: Settings, model: ModelInfo, host: Host) -> Translation:
        hook = "orchestra_translate_options"
        translation = self._call(hook, Translation, settings=settings, model=model, host=host)
        if translation is None:
            options = {name: option_text(value) for name, value in settings.options.items()}
            return Translation(chain=(ChainEntry(name=self.info.runtime_name, options=options),))
        if not translation.chain:
            raise self._fault(f"gave an empty chain from {hook}")
        tables = [translation.session_config, translation.run_config, *(e.options for e in translation.chain)]
        for key, value in (item for table in tables for item in table.items()):
            if not isinstance(value, str):
                raise self._fault(f"gave {type(value).__name__} for {key} from {hook}; it must be a string")
        return translation

    def open_session(self, stack: Stack, plan: Plan) -> SessionResources:
        return self._enter(stack, "orchestra_open_session", SessionResources, plan=plan) or SessionResources()

    def validate_session(self, plan: Plan, facts: SessionFacts) -> list[Finding]:
        return self._findings("orchestra_validate_session", plan=plan, facts=facts)

    def plan_allocation(self, settings: Settings, tensors: tuple[Tensor, ...], host: Host) -> Allocation:
        hook = "orchestra_plan_allocation"
        allocation = self._call(hook, Allocation, settings=settings, tensors=tensors, host=host)
        if allocation is None:
            return Allocation.uniform(tensors, settings.memory)
        for tensor in tensors:
            placement = (allocation.inputs if tensor.role == "input" else allocation.outputs).get(tensor.name)
            if not isinstance(placement, Placement):
                raise self._fault(f'gave no Placement for the {tensor.role} "{tensor.name}" from {hook}')
            if tensor.role == "output" and placement.preallocate and not tensor.static:
                shape = json.dumps(encode(tensor.shape))
                raise self._fault(f'pre-allocates "{tensor.name}", whose size is not known: {shape}')
        return allocation

    def open_buffer(
        self, stack: Stack, tensor: Tensor, placement: Placement, resources: SessionResources
    ) -> Buffer:
        hook = "orchestra_open_buffer"
        buffer = self._enter(stack, hook, Buffer, tensor=tensor, placement=placement, resources=resources)
        if buffer is None:
            raise self._fault(f'set plugin_buffer for "{tensor.name}" but gave nothing from {hook}')
        return buffer

    def _call(self, hook: str, kind: type[T], **arguments: Any) -> T | None:
        with self._guard(f"in {hook}"):
            value = getattr(self._manager.hook, hook)(**arguments)
        return None if value is None else self._expect(hook, kind, value)

    def _findings(self, hook: str, **arguments: Any) -> list[Finding]:
        with self._guard(f"in {hook}"):
            found = list(getattr(self._manager.hook, hook)(**arguments) or ())
        return [self._expect(hook, Finding, finding) for finding in found]

    def _enter(self, stack: Stack, hook: str, kind: type[T], **arguments: Any) -> T | None:
        with self._guard(f"in {hook}"):
            manager = getattr(self._manager.hook, hook)(**arguments)
            if manager is None:
                return None
            value = self._expect(hook, contextlib.AbstractContextManager, manager).__enter__()  # type: ignore[type-abstract]

        def leave() -> None:
            with self._guard(f"while leaving {hook}"):
                manager.__exit__(None, None, None)

        stack.callback(leave)
        return None if value is None else self._expect(hook, kind, value)

    def _expect(self, hook: str, kind: type[T], value: object) -> T:
        if not isinstance(value, kind):
            raise self._fault(f"gave {type(value).__name__} from {hook}, which must give {kind.__name__}")
        return value

    @contextlib.contextmanager
    def _guard(self, where: str) -> Iterator[None]:
        try:
            yield
        except CrashedError:
            raise
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            raise self._fault(f"raised {type(error).__name__} {where}: {error}") from None

    def _fault(self, what: str) -> CrashedError:
        owner = f" ({self.ref.distribution} {self.ref.version})" if self.ref.distribution else ""
        return CrashedError(
            Finding(code="plugin_error", message=f'the plugin "{self.ref.name}"{owner} {what}')
        )


load_provider = functools.cache(Provider)
