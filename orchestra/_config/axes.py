"""The keys of `[matrix]`: what each one sets, and in which sessions."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestra._config.overrides import Overrides
from orchestra._config.problems import Problem, shown, unknown_key
from orchestra._config.schema import InputConfig, RunConfig, SessionConfig
from orchestra._config.tables import ENTRY_TABLES, is_table, resolved

AxisKeys = tuple[str, ...]


@dataclass(frozen=True)
class Axis:
    key: str
    session: str | None
    """It is None when the axis is for every session."""
    path: AxisKeys
    """It lies within a session, and is empty when each value is a table of session keys."""
    written: tuple[Any, ...]
    values: tuple[Any, ...]
    """They are as written, but with absolute paths."""

    @property
    def tables(self) -> list[dict[str, Any]]:
        return [nested(self.path, value) for value in self.values]

    @property
    def paths(self) -> set[AxisKeys]:
        """Give every key that some value sets."""
        return {path for table in self.tables for path, _ in leaves(table)}


def nested(path: AxisKeys, value: Any) -> Any:
    return {path[0]: nested(path[1:], value)} if path else value


def at(path: AxisKeys, table: Any) -> Any:
    return at(path[1:], table[path[0]]) if path else table


def leaves(table: dict[str, Any]) -> Iterator[tuple[AxisKeys, Any]]:
    for key, value in table.items():
        if is_table(value):
            yield from (((key, *path), leaf) for path, leaf in leaves(value))
        else:
            yield (key,), value


def read_axes(
    written: dict[str, Any], over: dict[str, Any], names: Collection[str], base: Path, problems: list[Problem]
) -> list[Axis]:
    """Read the matrix's lists. `over` is from the command line, and replaces those that it names."""
    axes: dict[tuple[str | None, AxisKeys], Axis] = {}
    for table, folder in ((written, base), (over, Path.cwd())):
        seen = set()
        for parts, values in leaves(table):
            found = _axis(".".join(parts), values, names, folder)
            if isinstance(found, Problem):
                problems.append(found._replace(path=("matrix", ".".join(parts))))
                continue
            target = found.session, found.path
            if target in seen:
                problems.append(_overlap(found, axes[target]))
            seen.add(target)
            axes[target] = found
    setters: dict[tuple[str | None, AxisKeys], Axis] = {}
    for axis in axes.values():
        for path in sorted(axis.paths):
            if (other := setters.setdefault((axis.session, path), axis)) is not axis:
                problems.append(_overlap(axis, other))
    return list(axes.values())


def _overlap(axis: Axis, other: Axis) -> Problem:
    return Problem(("matrix", axis.key), f'sets what "{other.key}" sets', "Keep one of the two.", "conflict")


def _axis(key: str, values: Any, names: Collection[str], base: Path) -> Axis | Problem:
    fields = SessionConfig.model_fields
    session, rest = _scope(key, names)
    path = _path(rest)
    if path and (path[0] == "run" or path[0] in RunConfig.model_fields.keys() - fields.keys()):
        return Problem((), "only a session's keys can vary", "Every case shares [run].", "unknown_key")
    if path and path[0] not in fields:
        return unknown_key(path[0], [*fields, *(() if session else names)])
    if not isinstance(values, list):
        return Problem((), f"must be a list, not {shown(values)}", "List the values to try, as in [1, 2, 4].")
    if not values:
        return Problem((), "must not be empty")
    if not path and not all(isinstance(value, dict) for value in values):
        return Problem((), "must be a list of tables", f'To vary one key, write "{key}.threads" = [1, 2].')
    if path[:1] and path[0] in ENTRY_TABLES:  # They hold no path, and `resolved` would move their keys.
        tables = [nested(path, v) if path[1:] else resolved(nested(path, v), base) for v in values]
    else:
        tables = [resolved(nested(path, value), base, names) for value in values]
    return Axis(key, session, path, tuple(values), tuple(at(path, table) for table in tables))


def _scope(key: str, names: Collection[str]) -> tuple[str | None, str]:
    fields = SessionConfig.model_fields
    for name in sorted(names, key=len, reverse=True):
        for prefix in (f"sessions.{name}", name):
            if f"{key}.".startswith(f"{prefix}."):
                rest = key[len(prefix) + 1 :]
                if prefix not in fields or rest.partition(".")[0] in fields:
                    return name, rest
    return None, "" if key == "defaults" else key.removeprefix("defaults.")


def _path(key: str) -> AxisKeys:
    """Split a key into its parts. The names of entries, dimensions and inputs may hold dots."""
    head, dot, tail = key.partition(".")
    if dot and head in (*ENTRY_TABLES, "dims"):
        return head, tail
    if dot and head == "inputs":
        name, _, last = tail.rpartition(".")
        return (head, name, last) if name and last in InputConfig.model_fields else (head, tail)
    return tuple(key.split(".")) if key else ()


def without_overridden(
    axes: list[Axis], over: Overrides, names: Collection[str], errors: list[Problem], warnings: list[Problem]
) -> list[Axis]:
    """Drop each axis that an override sets in full, and refuse one that it sets in part."""
    everywhere = {path for path, _ in leaves(over.every_session)}
    given = {name: everywhere | {path for path, _ in leaves(over.sessions.get(name, {}))} for name in names}
    kept = []
    for axis in axes:
        paths = axis.paths
        varied = [axis.session] if axis.session else names
        settled = [
            any(path[: len(other)] == other[: len(path)] for other in given[name])
            for name in varied
            for path in paths
        ]
        if settled and all(settled):
            message = "is not varied, because the command line sets it"
            warnings.append(Problem(("matrix", axis.key), message, code="override_dropped"))
            continue
        if any(settled):
            message = "the command line sets a part of what this varies"
            hint = f"Set all of it, or replace the list: --set 'matrix.{axis.key}=[...]'"
            errors.append(Problem(("matrix", axis.key), message, hint, "conflict"))
        kept.append(axis)
    return kept
