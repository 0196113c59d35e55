"""Dataclasses to JSON values and back. The worker uses this, so it cannot be pydantic."""

from __future__ import annotations

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

T = TypeVar("T")


_PLAIN = frozenset({str, int, bool, type(None)})


@functools.cache
def _field_names(kind: Any) -> tuple[str, ...] | None:
    return tuple(field.name for field in dataclasses.fields(kind)) if dataclasses.is_dataclass(kind) else None


def encode(value: Any) -> Any:
    """Give plain JSON values. JSON has no NaN or infinity, so those become null."""
    if type(value) in _PLAIN:
        return value
    if (names := _field_names(cast(Any, type(value)))) is not None:
        return {name: encode(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def decode(kind: type[T], data: Any) -> T:
    """Rebuild a value from its annotation. Fields that the dataclass lacks are skipped."""
    return cast(T, _decode(kind, data))


hints: Callable[[Any], dict[str, Any]] = functools.cache(typing.get_type_hints)


def _decode(kind: Any, data: Any) -> Any:
    if not isinstance(data, (list, dict)):
        return data
    origin: Any = getattr(kind, "__origin__", type(kind))
    arguments: tuple[Any, ...] = getattr(kind, "__args__", ())
    if origin in (typing.Union, types.UnionType):
        return _decode(arguments[0], data)  # Our unions are `X | None` or hold only scalars.
    if isinstance(data, list):
        return origin(_decode(arguments[0], item) for item in data) if origin in (tuple, list) else data
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        kinds = hints(kind)
        return kind(**{name: _decode(kinds[name], item) for name, item in data.items() if name in kinds})
    if origin in (dict, Mapping):
        return {key: _decode(arguments[1], item) for key, item in data.items()}
    return data
