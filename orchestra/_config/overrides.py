"""Values from the command line, which beat the file's."""

from __future__ import annotations

import datetime
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomllib

from orchestra._base.findings import refusal, suggest
from orchestra._base.secrets import mask_after_name
from orchestra._config.problems import Problem, unknown_key
from orchestra._config.requirements import merge_session
from orchestra._config.schema import InputConfig, RunConfig, SessionConfig
from orchestra._config.tables import merge, plain, resolved
from orchestra._config.verification import ToleranceConfig

Override = tuple[tuple[str, ...], Any]

_NAMED: dict[str, Collection[str]] = {
    "dims": ("min", "max", "count"),
    "inputs": InputConfig.model_fields,
    "outputs": ToleranceConfig.model_fields,
    "state": (),
}
"""The tables whose keys are a model's own names, with the keys that may follow a name."""


@dataclass
class Overrides:
    """This holds the overrides, sorted by what they apply to."""

    run: dict[str, Any] = field(default_factory=dict)
    soak: dict[str, Any] = field(default_factory=dict)
    matrix: dict[str, Any] = field(default_factory=dict)
    every_session: dict[str, Any] = field(default_factory=dict)
    sessions: dict[str, dict[str, Any]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)


def parse_override(text: str) -> Override:
    """Read KEY=VALUE. The key is a TOML key; the value is TOML, or else plain text."""
    if re.search("[\ud800-\udfff]", text):
        raise refusal(
            "bad_override",
            f"{mask_after_name(text)!a} is not UTF-8 text",
            hint="A config can hold no other kind.",
        )
    for position in (index for index, character in enumerate(text) if character == "="):
        node: Any = None if "\n" in text[:position] else _toml(f"{text[:position]} = 0")
        path: list[str] = []
        while isinstance(node, dict) and node:
            [(key, node)] = node.items()
            path.append(key)
        if path and node == 0:
            return tuple(path), _value(text[position + 1 :].strip())
    # Exporters write names, such as "input:0", that TOML would want in quotes.
    key, equals, value = text.partition("=")
    parts = tuple(part.strip() for part in key.split("."))
    if equals and all(parts) and _NAMED.keys() & set(parts[:-1]) and not re.search("[\"'\n]", key):
        return parts, _value(value.strip())
    raise refusal(
        "bad_override", f"{mask_after_name(text)!r} is not KEY=VALUE", hint="For example: dims.batch=4"
    )


def _toml(text: str) -> dict[str, Any] | None:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        return None


def _value(text: str) -> Any:
    # Inside a list, "1#2" cannot pass for 1 and a comment.
    parsed = _toml(f"value = [{text}]")
    if not parsed or len(parsed) != 1 or len(parsed["value"]) != 1:
        return text
    return text if isinstance(parsed["value"][0], datetime.date | datetime.time) else parsed["value"][0]


def sort_overrides(overrides: Sequence[Override], names: Collection[str]) -> Overrides:
    keys, result = SessionConfig.model_fields, Overrides()
    overrides = [(_with_whole_name(path, value, names), plain(value)) for path, value in overrides]
    last = dict(overrides)
    for path, value in overrides:
        adds_up = isinstance(value, Mapping) or (path[-1] == "require" and path[0] != "matrix")
        if not adds_up and value is not last[path] and value != last[path]:
            message = "is given more than once on the command line, and only the last is used"
            hint = f"To rotate through sizes, list them: --dim {path[-1]}=1,8" if path[0] == "dims" else ""
            result.warnings.append(Problem(path, message, hint, "override_dropped"))
        for key in reversed(path):
            value = {key: value}
        for head, body in value.items():
            is_table = isinstance(body, dict)
            if head in ("run", "soak", "matrix", "defaults", "sessions") and not is_table:
                result.problems.append(Problem((head,), "is a table", f"Set one key: {head}.KEY=VALUE."))
            elif head in ("run", "soak"):
                getattr(result, head).update(body)
            elif head == "matrix":
                result.matrix = merge(result.matrix, body)
            elif head == "defaults":
                result.every_session = _apply(result.every_session, body, names)
            elif head == "sessions":
                for name, table in body.items():
                    _set_session(result, names, name, table)
            elif head in names and (head not in keys or (is_table and body.keys() <= keys.keys())):
                _set_session(result, names, head, body)
            elif head in keys:
                result.every_session = _apply(result.every_session, {head: body}, names)
            elif head in RunConfig.model_fields:
                hint = f'Did you mean "run.{head}"?'
                result.problems.append(unknown_key(head, ())._replace(hint=hint))
            else:
                result.problems.append(
                    unknown_key(head, ["run", "soak", "matrix", "defaults", "sessions", *names, *keys])
                )
    return result


def _with_whole_name(path: tuple[str, ...], value: Any, sessions: Collection[str]) -> tuple[str, ...]:
    """Put together again a name, such as "input.1", that was split at its dots."""
    at = 0
    if path[0] == "sessions":
        at = 2
    elif path[0] == "defaults" or (path[0] in sessions and {*path[1:2]} <= SessionConfig.model_fields.keys()):
        at = 1
    if path[at : at + 1] in (("verify",), ("stream",)):
        at += 1
    table, parts = "".join(path[at : at + 1]), path[at + 1 :]
    if table not in _NAMED or len(parts) < 2:
        return path
    keys = _NAMED[table]
    if isinstance(value, Mapping):
        all_name = bool(value) and all(key in keys for key in value)
    elif table == "inputs" and parts[1] == "value" and parts[-1] not in keys:
        return path  # It sets one entry of a map.
    else:
        # An input takes only a table, so its last part is a key even when that is misspelt.
        takes_plain = table in ("dims", "state") or (table == "outputs" and isinstance(value, bool))
        all_name = takes_plain and parts[-1] not in keys
    end = len(parts) if all_name else -1
    return (*path[: at + 1], ".".join(parts[:end]), *parts[end:])


def _apply(table: dict[str, Any], over: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    return merge_session(table, resolved(over, Path.cwd(), names))


def _set_session(result: Overrides, names: Collection[str], name: str, table: Any) -> None:
    if name not in names:
        message, hint = f'there is no session named "{name}"', suggest(name, names, "Sessions")
        result.problems.append(Problem(("sessions", name), message, hint, "unknown_key"))
    elif not isinstance(table, dict):
        result.problems.append(Problem(("sessions", name), "is a table", f"Set one key: {name}.KEY=VALUE."))
    else:
        result.sessions[name] = _apply(result.sessions.get(name, {}), table, names)
