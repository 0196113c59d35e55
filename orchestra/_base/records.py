"""`dataclass` for the many small classes that every process imports, at a third of the cost.

The standard one compiles up to six methods for each class, which came to a fifth of a short run. Here only
`__init__` is compiled, and the others are shared. So `frozen` is enforced by mypy, and not at run time.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

__all__ = ["dataclass"]


def _compared(record: Any) -> tuple[Any, ...]:
    return tuple(getattr(record, field.name) for field in dataclasses.fields(record) if field.compare)


def _equals(record: Any, other: Any) -> Any:
    return _compared(record) == _compared(other) if type(record) is type(other) else NotImplemented


def _hash(record: Any) -> int:
    return hash(_compared(record))


def _repr(record: Any) -> str:
    shown = (f"{f.name}={getattr(record, f.name)!r}" for f in dataclasses.fields(record) if f.repr)
    return f"{type(record).__qualname__}({', '.join(shown)})"


def _record(kind: Any = None, /, *, frozen: bool = False, kw_only: bool = False) -> Any:
    if kind is None:
        return functools.partial(_record, frozen=frozen, kw_only=kw_only)
    kind.__doc__ = kind.__doc__ or " "  # Or one is made from its signature.
    kind.__eq__, kind.__hash__, kind.__repr__ = _equals, _hash if frozen else None, _repr
    return dataclasses.dataclass(kind, eq=False, repr=False, kw_only=kw_only)


if TYPE_CHECKING:
    from dataclasses import dataclass
else:
    dataclass = _record
