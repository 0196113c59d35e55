"""Faults in a config, gathered so that all are reported at once."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pydantic import ValidationError

from orchestra._base.findings import suggest
from orchestra._base.secrets import mask_after_name
from orchestra._base.units import NUMBER

KeyPath = tuple[str | int, ...]


class Problem(NamedTuple):
    path: KeyPath
    message: str
    hint: str = ""
    code: str = "bad_value"

    def under(self, *prefix: str | int) -> Problem:
        return self._replace(path=(*prefix, *self.path))


class ProblemsError(ValueError):
    """This carries several problems out of one validator."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("; ".join(f"{dotted(each.path)}: {each.message}" for each in self.problems))


def unknown_key(name: str, valid: Iterable[str]) -> Problem:
    return Problem((name,), f'unknown key "{name}"', suggest(name, valid, "Valid keys"), "unknown_key")


def dotted(path: KeyPath) -> str:
    """Spell a path as a TOML key, with list positions in brackets."""
    text = ""
    for part in path:
        if isinstance(part, int):
            text += f"[{part}]"
        else:
            text += "." + (part if re.fullmatch(r"[\w-]+", part) else json.dumps(part, ensure_ascii=False))
    return text.removeprefix(".")


def shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "a list"
    if isinstance(value, str) and "=" in value:  # It may be a table that did not parse.
        value = mask_after_name(value)
    # Arguments that are not UTF-8 arrive as surrogates, which pydantic cannot put in an error.
    text = json.dumps(value, ensure_ascii=False, default=str).encode(errors="backslashreplace").decode()
    return text if len(text) <= 60 else text[:57] + "..."


_EXPECTED = {
    "int_type": "a whole number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "bool_type": "true or false",
    "string_type": "text in quotes",
    "list_type": "a list",
    "dict_type": "a table",
    "model_type": "a table",
    "greater_than_equal": "at least {ge}",
    "less_than_equal": "at most {le}",
}
_UNQUOTED = {"int_type": r"-?[0-9]+", "float_type": rf"-?{NUMBER}", "bool_type": "true|false"}
_MESSAGES = {
    "missing": "this key is required",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
    "too_long": "has more than the limit of {max_length} items",
}


def problems_of(error: ValidationError) -> Iterator[Problem]:
    for line in error.errors():
        context, kind, path = line.get("ctx", {}), line["type"], line["loc"]
        cause = context.get("error")
        if isinstance(cause, ProblemsError):
            yield from (problem.under(*path) for problem in cause.problems)
        elif cause is not None:
            message, _, hint = str(cause).partition("\n")
            yield Problem(path, message, hint)
        elif kind in _EXPECTED:
            given = line["input"]
            quoted = isinstance(given, str) and kind in _UNQUOTED and re.fullmatch(_UNQUOTED[kind], given)
            message = f"must be {_EXPECTED[kind].format(**context)}, not {shown(given)}"
            yield Problem(path, message, "Remove the quotes." if quoted else "")
        else:
            message = _MESSAGES[kind].format(**context) if kind in _MESSAGES else line["msg"]
            yield Problem(path, message, code="missing_key" if kind == "missing" else "bad_value")
