"""The difference between two states of a dataclass, as JSON, and applying it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from orchestra._base.codec import decode, encode, hints


def difference(before: Any, after: Any) -> dict[str, Any]:
    """Give the fields that differ. A mutable dataclass is compared within, and anything else as a whole."""
    changes = {}
    for field in dataclasses.fields(before):
        old, new = getattr(before, field.name), getattr(after, field.name)
        if old != new:
            within = _is_mutable(old) and _is_mutable(new)
            changes[field.name] = difference(old, new) if within else encode(new)
    return changes


def patch(target: Any, changes: Mapping[str, Any]) -> None:
    """Apply a difference in place. Fields that `target` lacks are skipped."""
    kinds = hints(type(target))
    for name in changes.keys() & kinds.keys():
        if _is_mutable(current := getattr(target, name)) and changes[name] is not None:
            patch(current, changes[name])
        else:
            setattr(target, name, decode(kinds[name], changes[name]))


def _is_mutable(value: Any) -> bool:
    parameters = getattr(value, "__dataclass_params__", None)
    return parameters is not None and not parameters.frozen
