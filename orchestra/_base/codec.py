"""Dataclasses to JSON values and back. The worker uses this, so it cannot be pydantic."""

from __future__ import annotations

import dataclasses
import functools
import json
import math
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

T = TypeVar("T")


_PLAIN = frozenset({str, int, bool, type(None)})
_ARRAYS = (list, tuple)
_NESTED = (list, dict)


@functools.cache
def _field_names(kind: Any) -> tuple[str, ...] | None:
    return tuple(field.name for field in dataclasses.fields(kind)) if dataclasses.is_dataclass(kind) else None


def _fields(value: Any, names: tuple[str, ...]) -> dict[str, Any]:
    own = getattr(value, "__dict__", {})
    if tuple(own) == names:  # It nearly always is, and a copy is five times as quick.
        return dict(own)
    return {name: getattr(value, name) for name in names}


def _as_table(value: Any) -> Any:
    if (names := _field_names(cast(Any, type(value)))) is not None:
        return _fields(value, names)
    return dict(value) if isinstance(value, Mapping) else str(value)


_STRICT = json.JSONEncoder(default=_as_table, allow_nan=False, check_circular=False)


def to_json(value: Any) -> str:
    """Give the text of `encode(value)`, in half the time. A type that JSON lacks becomes its `str`."""
    try:
        return _STRICT.encode(value)
    except ValueError:  # It holds NaN or infinity.
        return json.dumps(encode(value), default=str)


def encode(value: Any) -> Any:
    """Give plain JSON values. JSON has no NaN or infinity, so those become null."""
    kind: Any = type(value)
    if kind in _PLAIN:
        return value
    if isinstance(value, _ARRAYS):
        return [item if type(item) in _PLAIN else encode(item) for item in value] if value else []
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if (names := _field_names(kind)) is not None:
        table = _fields(value, names)
    elif kind is dict or isinstance(value, Mapping):
        table = dict(value)
    else:
        return value
    for key, item in table.items():
        if type(item) not in _PLAIN:  # Most are, and this spares a call for each.
            table[key] = encode(item)
    return table


def decode(kind: type[T], data: Any) -> T:
    """Rebuild a value from its annotation. Fields that the dataclass lacks are skipped."""
    return cast(T, _decode(kind, data))


hints: Callable[[Any], dict[str, Any]] = functools.cache(typing.get_type_hints)


def _decode(kind: Any, data: Any) -> Any:
    if not isinstance(data, _NESTED):
        return data
    container, inner = _shape(kind)
    if isinstance(data, list):
        return container([_decode(inner, item) for item in data]) if container in _ARRAYS else data
    if container is dict:
        return {key: _decode(inner, item) for key, item in data.items()}
    if container is None or container in _ARRAYS:
        return data
    fields = {
        name: _decode(inner[name], item) if isinstance(item, _NESTED) else item
        for name, item in data.items()
        if name in inner
    }
    return container(**fields)


@functools.cache
def _shape(kind: Any) -> tuple[Any, Any]:
    """Give the class that holds a value of this annotation, and the annotation of its items or fields."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return _shape(arguments[0])  # Our unions are `X | None` or hold only scalars.
    if origin in _ARRAYS:
        return origin, arguments[0]
    if origin in (dict, Mapping):
        return dict, arguments[1]
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind, hints(kind)
    return None, None
