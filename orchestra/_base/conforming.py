"""Whether a value, such as a hook's result or a stored run, is of its annotated type, all the way down."""

from __future__ import annotations

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from orchestra._base.codec import hints

_SCALARS = (str, int, bool, float, type(None))


@functools.cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return typing.get_origin(kind), typing.get_args(kind)


@functools.cache
def _fields(kind: Any) -> list[tuple[str, Any, set[Any]]]:
    """Give each field's name and annotation, and the scalar types of which any value is right."""
    found = []
    for name, hint in hints(kind).items():
        origin, arguments = _parts(hint)
        members = arguments if origin in (typing.Union, types.UnionType) else (hint,)
        found.append((name, hint, {member for member in members if member in _SCALARS}))
    return found


def mismatches(kind: Any, value: object, path: str) -> Iterator[str]:
    """Name each part at fault. Text is quoted only where it is one of a set, since it may be a secret."""
    if kind is Any or (kind is type(value) and kind in _SCALARS):
        return
    origin, arguments = _parts(kind)
    if origin in (typing.Union, types.UnionType):
        if all(any(mismatches(member, value, path)) for member in arguments):
            yield from mismatches(arguments[0], value, path)
    elif origin is Literal:
        if not isinstance(value, str) or value not in arguments:
            yield f"{path} is {value!r}, not one of {', '.join(arguments)}"
    elif not _is(origin or kind, value):
        yield f"{path} is {type(value).__name__}, not {(origin or kind).__name__}"
    elif origin is tuple and isinstance(value, tuple | list):
        members = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        if len(members) != len(value):
            yield f"{path} has {len(value)} items, not {len(members)}"
        for index, (member, item) in enumerate(zip(members, value, strict=False)):
            yield from mismatches(member, item, f"{path}[{index}]")
    elif origin is list and isinstance(value, list):
        for index, item in enumerate(value):
            yield from mismatches(arguments[0], item, f"{path}[{index}]")
    elif origin in (Mapping, dict) and isinstance(value, Mapping):
        for key, item in value.items():
            yield from mismatches(arguments[0], key, f"a key of {path}")
            yield from mismatches(arguments[1], item, f"{path}[{key!r}]")
    elif isinstance(kind, type) and dataclasses.is_dataclass(kind):
        for name, hint, scalars in _fields(kind):
            if type(item := getattr(value, name)) not in scalars:  # This spares most fields a call.
                yield from mismatches(hint, item, f"{path}.{name}")


def _is(kind: Any, value: object) -> bool:
    if kind is Callable:
        return callable(value)
    if kind is float:  # JSON writes a whole number without its point, and NaN or infinity as null.
        return value is None or isinstance(value, int | float)
    # A list is as good as a tuple: both cross between processes as JSON.
    return isinstance(value, (tuple, list) if kind is tuple else kind)
