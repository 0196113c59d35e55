"""Mistakes in how a plugin declares itself. pluggy would pass over most of them in silence."""

from __future__ import annotations

import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pluggy

from orchestra import hookspecs, plugin
from orchestra._base.findings import nearest, suggest

Mistake = tuple[str, str]
"""What the plugin does, and the remedy."""

HOOKS = {
    name: tuple(inspect.signature(spec).parameters)
    for name, spec in vars(hookspecs).items()
    if name.startswith("orchestra_")
}
UPGRADE = "Upgrade orchestra-ort, or install an older release of the plugin."

_NEAR_A_HOOK = 0.88


def hook_mistakes(manager: pluggy.PluginManager, target: object) -> Iterator[Mistake]:
    if inspect.isclass(target) or inspect.isroutine(target):
        yield "has an entry point that names a class or a function", "Name a module, or an instance."
        return
    owners: dict[str, str] = {}
    for name in dir(target):
        if not inspect.isroutine(inspect.getattr_static(target, name, None)):
            continue
        marks = manager.parse_hookimpl_opts(target, name)
        if marks is None:
            yield from _unmarked(name)
            continue
        hook = marks.get("specname") or name
        if hook not in HOOKS:
            if not marks.get("optionalhook"):
                yield _unknown(hook)
            continue
        wraps = marks.get("wrapper") or marks.get("hookwrapper")
        if not wraps and owners.setdefault(hook, name) != name:
            yield f"implements {hook} twice, as {owners[hook]} and {name}", "Keep one: only one would answer."
        yield from _signature(hook, getattr(target, name))


def _unmarked(name: str) -> Iterator[Mistake]:
    hook = None if name.startswith("_") else nearest(name, HOOKS, _NEAR_A_HOOK)
    if hook:
        rename = "" if hook == name else f", and name it {hook}"
        yield f"has {name} without @hookimpl, so it would never be called", f"Add orchestra.plugin's{rename}."


def _unknown(hook: str) -> Mistake:
    # Without the prefix that they share, every name would seem near to every other.
    short = {name.removeprefix("orchestra_"): name for name in HOOKS}
    match = nearest(hook, HOOKS, _NEAR_A_HOOK) or short.get(
        nearest(hook.removeprefix("orchestra_"), short) or ""
    )
    newer = f"The hooks are {', '.join(HOOKS)}.\nIf it is a newer one: {UPGRADE}"
    return f"implements {hook}, which is not a hook", f'Did you mean "{match}"?' if match else newer


def _signature(hook: str, function: Callable[..., Any]) -> Iterator[Mistake]:
    for layer in (function, inspect.unwrap(function)):
        if inspect.iscoroutinefunction(layer) or inspect.isasyncgenfunction(layer):
            yield f"makes {hook} async", "Hooks are never awaited. Write it with a plain def."
            break
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            stars = "*" if parameter.kind == parameter.VAR_POSITIONAL else "**"
            yield f"gives {hook} {stars}{name}, which would stay empty", "Name each argument that it wants."
        elif name not in HOOKS[hook]:
            yield f'gives {hook} the unknown argument "{name}"', suggest(name, HOOKS[hook], "It may take")
        elif parameter.kind == parameter.KEYWORD_ONLY:
            yield f'makes "{name}" keyword-only in {hook}, so it would not be passed', "Remove the *."
        elif parameter.default is not parameter.empty:
            yield f'gives "{name}" a default in {hook}, so it would not be passed', "Remove the default."


def table_mistakes(info: plugin.ProviderInfo) -> Iterator[Mistake]:
    names = Counter(name for option in info.options for name in (option.name, *option.aliases))
    for name, count in names.items():
        if count > 1:
            yield f'claims the option name "{name}" twice', "Give each name and alias to one option."
    for code, count in Counter(kind.code for kind in info.findings).items():
        if count > 1:
            yield f'declares the finding "{code}" twice', "Give each code one FindingKind."


def missing_api(error: BaseException) -> Mistake | None:
    """Explain an error that comes from using a name or a field that `orchestra.plugin` lacks."""
    text = str(error)
    if isinstance(error, ImportError | AttributeError) and (
        found := re.search(
            r"cannot import name '(\w+)' from 'orchestra\.plugin'"
            r"|module 'orchestra\.plugin' has no attribute '(\w+)'",
            text,
        )
    ):
        return _lacking("orchestra.plugin", found[1] or found[2], plugin.__all__)
    found = re.match(
        r"(\w+)\.__init__\(\) got an unexpected keyword argument '(\w+)'"
        r"|'(\w+)' object has no attribute '(\w+)'",
        text,
    )
    if found and isinstance(error, TypeError | AttributeError):
        owner = found[1] or found[3]
        fields: Mapping[str, object] = getattr(getattr(plugin, owner, None), "__dataclass_fields__", {})
        if fields and owner in plugin.__all__:
            return _lacking(owner, found[2] or found[4], list(fields))
    return None


def _lacking(owner: str, name: str, known: list[str]) -> Mistake:
    if match := nearest(name, known, 0.8):
        return f'uses "{name}", which {owner} does not have', f'Did you mean "{match}"? If not: {UPGRADE}'
    return f'needs a newer Orchestra: {owner} has no "{name}" in this one', UPGRADE
