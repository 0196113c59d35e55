"""One plugin, behind a plugin manager of its own. Whatever it raises is reported under its name."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import pkgutil
import traceback
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import pluggy

from orchestra import hookspecs
from orchestra._base.catalogue import as_declared
from orchestra._base.codec import encode
from orchestra._base.conforming import mismatches
from orchestra._base.findings import CrashedError
from orchestra._protocol.sessions import PluginRef
from orchestra._providers.options import option_text
from orchestra._providers.signatures import Mistake, hook_mistakes, missing_api, table_mistakes
from orchestra.plugin import (
    Allocation,
    Buffer,
    ChainEntry,
    Chip,
    Explanation,
    Finding,
    Gauge,
    Host,
    LogLine,
    ModelFormats,
    ModelInfo,
    Node,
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


class RaisedError(CrashedError):
    """The plugin's own code raised, as opposed to giving a wrong answer."""


class PlacementError(CrashedError):
    """The plugin placed tensors in a way that cannot work."""


class Provider:
    def __init__(self, ref: PluginRef) -> None:
        self.ref = ref
        self._manager = pluggy.PluginManager("orchestra")
        self._manager.add_hookspecs(hookspecs)
        with self._guard("while it was being loaded"):
            target = pkgutil.resolve_name(ref.target)
            self._refuse(hook_mistakes(self._manager, target))
            self._manager.register(target, ref.name)
        hook = "orchestra_describe_provider"
        info = self._call(hook, ProviderInfo)
        if info is None:
            what = f"gave None from {hook}" if self.implements(hook) else f"has no {hook} hook"
            raise self._fault(what, f"Every plugin must give a ProviderInfo from it; see {ref.target}.")
        self._refuse(table_mistakes(info))
        self.info = info

    def implements(self, hook: str) -> bool:
        return bool(getattr(self._manager.hook, hook).get_hookimpls())

    def list_chips(self) -> tuple[Chip, ...]:
        hook = "orchestra_list_chips"
        with self._guard(f"in {hook}"):
            chips = tuple(getattr(self._manager.hook, hook)() or ())
        return tuple(self._expect(hook, Chip, chip) for chip in chips)

    def describe_formats(self, settings: Settings) -> ModelFormats | None:
        return self._call("orchestra_describe_formats", ModelFormats, settings=settings)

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
        return translation

    def open_session(self, stack: Stack, plan: Plan) -> SessionResources:
        return self._enter(stack, "orchestra_open_session", SessionResources, plan=plan) or SessionResources()

    def validate_session(self, plan: Plan, facts: SessionFacts) -> list[Finding]:
        return self._findings("orchestra_validate_session", plan=plan, facts=facts)

    def explain_placement(
        self, plan: Plan, nodes: tuple[Node, ...], log: tuple[LogLine, ...], resources: SessionResources
    ) -> Explanation:
        arguments = {"plan": plan, "nodes": nodes, "log": log, "resources": resources}
        explanation = self._call("orchestra_explain_placement", Explanation, **arguments) or Explanation()
        return replace(explanation, findings=tuple(as_declared(explanation.findings, self.info.findings)))

    def plan_allocation(self, settings: Settings, tensors: tuple[Tensor, ...], host: Host) -> Allocation:
        hook = "orchestra_plan_allocation"
        allocation = self._call(hook, Allocation, settings=settings, tensors=tensors, host=host)
        if allocation is None:
            return Allocation.uniform(tensors, settings.memory)
        if problem := next(self._misplaced(allocation, tensors), None):
            raise self._fault(
                f"{problem}, in {hook}", "Allocation.uniform keeps these rules.", PlacementError
            )
        return allocation

    def open_buffer(
        self, stack: Stack, tensor: Tensor, placement: Placement, resources: SessionResources
    ) -> Buffer:
        hook = "orchestra_open_buffer"
        buffer = self._enter(stack, hook, Buffer, tensor=tensor, placement=placement, resources=resources)
        if buffer is None:
            raise self._fault(f'set plugin_buffer for "{tensor.name}" but gave nothing from {hook}')
        return buffer

    def open_gauges(self, stack: Stack, plan: Plan) -> list[Gauge]:
        hook = "orchestra_open_gauges"
        return [self._expect(hook, Gauge, gauge) for gauge in self._enter(stack, hook, list, plan=plan) or []]

    def _misplaced(self, allocation: Allocation, tensors: tuple[Tensor, ...]) -> Iterator[str]:
        for role, placements in (("input", allocation.inputs), ("output", allocation.outputs)):
            given = {tensor.name: tensor for tensor in tensors if tensor.role == role}
            for name in sorted(placements.keys() - given.keys()):
                yield f'places "{name}", which is no {role} of the model'
            for name, tensor in given.items():
                placement = placements.get(name)
                if placement is None:
                    yield f'gave no Placement for the {role} "{name}"'
                elif role == "output" and placement.preallocate and not tensor.static:
                    shape = json.dumps(encode(tensor.shape))
                    yield f'pre-allocates "{name}", whose size is not known: {shape}'
                elif placement.plugin_buffer and not self.implements("orchestra_open_buffer"):
                    yield f'has no orchestra_open_buffer hook, but sets plugin_buffer for "{name}"'

    def _call(self, hook: str, kind: type[T], **arguments: Any) -> T | None:
        with self._guard(f"in {hook}"):
            value = getattr(self._manager.hook, hook)(**arguments)
        return None if value is None else self._expect(hook, kind, value)

    def _findings(self, hook: str, **arguments: Any) -> list[Finding]:
        with self._guard(f"in {hook}"):
            given = getattr(self._manager.hook, hook)(**arguments)
            if given is None:
                return []
            if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
                raise self._fault(
                    f"gave {type(given).__name__} from {hook}, which must give a list of Finding"
                )
            found = list(given)
        return as_declared((self._expect(hook, Finding, finding) for finding in found), self.info.findings)

    def _enter(self, stack: Stack, hook: str, kind: type[T], **arguments: Any) -> T | None:
        with self._guard(f"in {hook}"):
            manager = getattr(self._manager.hook, hook)(**arguments)
            if manager is None:
                return None
            if not isinstance(manager, contextlib.AbstractContextManager):
                what = f"gave {type(manager).__name__} from {hook}, which must give a context manager"
                action = "Put" if inspect.isgenerator(manager) else f"Yield the {kind.__name__}, and put"
                raise self._fault(what, f"{action} @contextlib.contextmanager under @hookimpl.")
            value = manager.__enter__()

        def leave() -> None:
            with self._guard(f"while leaving {hook}"):
                manager.__exit__(None, None, None)

        stack.callback(leave)
        return None if value is None else self._expect(hook, kind, value)

    def _expect(self, hook: str, kind: type[T], value: object) -> T:
        if not isinstance(value, kind):
            raise self._fault(f"gave {type(value).__name__} from {hook}, which must give {kind.__name__}")
        if mismatch := next(mismatches(kind, value, kind.__name__), None):
            raise self._fault(f"gave a wrong type from {hook}: {mismatch}")
        return value

    @contextlib.contextmanager
    def _guard(self, where: str) -> Iterator[None]:
        try:
            yield
        except CrashedError:
            raise
        except BaseException as error:  # Ctrl-C never reaches a child, so even that is the plugin's doing.
            traceback.print_exc()
            what, hint = missing_api(error) or (f"raised {type(error).__name__} {where}: {error}", "")
            raise self._fault(what, f"{hint}\n{_raised_at(error)}".strip(), RaisedError) from None

    def _refuse(self, mistakes: Iterable[Mistake]) -> None:
        if findings := [finding for each in mistakes for finding in self._fault(*each).findings]:
            raise CrashedError(*findings)

    def _fault(self, what: str, hint: str = "", kind: type[CrashedError] = CrashedError) -> CrashedError:
        return kind(Finding(code="plugin_error", message=f"{named(self.ref)} {what}", hint=hint))


def named(ref: PluginRef) -> str:
    return f'the plugin "{ref.name}"' + (f" ({ref.distribution} {ref.version})" if ref.distribution else "")


def _raised_at(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename[:1] != "<"]
    return f"Raised at {frames[-1].filename}:{frames[-1].lineno}." if frames else ""


load_provider = functools.cache(Provider)
