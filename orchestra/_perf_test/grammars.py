"""The old tool's values. Each parser raises ValueError, worded for the user."""

from __future__ import annotations

import re
from collections.abc import Callable

from orchestra._base.findings import suggest
from orchestra._base.secrets import MASK, mask_after_name, named_as_secret
from orchestra._config.values import MAX_INTEGER, MAX_SIZE

ShapeGroups = dict[str, list[list[int]]]

_SWITCH = dict.fromkeys(("1", "t", "true", "y", "yes"), True)
_SWITCH |= dict.fromkeys(("0", "f", "false", "n", "no"), False)


def switch(text: str) -> bool:
    if text.lower() not in _SWITCH:
        raise ValueError(f'"{text}" is neither true nor false')
    return _SWITCH[text.lower()]


def integer(least: int, greatest: int = MAX_INTEGER) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[+-]?[0-9]{1,30}", text.strip()):
            raise ValueError(f'"{text}" is not a whole number')
        if not least <= (number := int(text)) <= greatest:
            bound = f"at least {least}" if number < least else f"at most {greatest}"
            raise ValueError(f"must be {bound}, not {number}")
        return number

    return parse


def choice(*words: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in words:
            raise ValueError(f'"{text}" is not a valid choice\n{suggest(text, words, "Choices")}')
        return text

    return parse


def filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def optimization(text: str) -> int:
    level = min(integer(0)(text), 99)
    if 3 < level < 99:
        raise ValueError(f"{level} is not a level\nGive 0, 1, 2, 3 or 99.")
    return level


def pairs(text: str) -> list[tuple[str, str]]:
    """Read `key|value` entries between spaces. A value may be empty, or hold more bars."""
    found: list[tuple[str, str]] = []
    for word in text.split():
        key, bar, value = word.partition("|")
        if not (key and bar):
            shown = MASK if found and named_as_secret(found[-1][0]) else mask_after_name(word)
            raise ValueError(
                f'"{shown}" is not key|value\nSpaces separate entries, so no value can hold one.'
            )
        found.append((key, value))
    return found


def entries(text: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in pairs(text):
        if key in found:
            raise ValueError(f'"{key}" is given twice')
        found[key] = value
    return found


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(";") if name.strip()]


def indices(text: str) -> list[int]:
    return [integer(0)(name) for name in names(text)]


def sizes(text: str) -> dict[str, int]:
    """Read `NAME:N` entries between spaces. A later size for a name wins."""
    found = {}
    for word in filled(text).split():
        name, colon, size = word.partition(":")
        if not (name and colon):
            raise ValueError(f'"{word}" is not NAME:N')
        found[name] = integer(1, MAX_SIZE)(size)
    return found


def shapes(text: str) -> ShapeGroups:
    """Read `a:[1,16][1,32] b:[1,16][1,32]`, which gives each input its shape in each group."""
    found: ShapeGroups = {}
    rest = filled(text).strip()
    while rest:
        match = re.match(r"([^\s:]+):((?:\[[^\[\]]*\])+)(?:\s+|\Z)", rest)
        if not match:
            raise ValueError(f'cannot read "{rest}"\nWrite "a:[1,16][1,32] b:[1,16][1,32]".')
        if match[1] in found:
            raise ValueError(f'"{match[1]}" is given twice')
        groups = match[2][1:-1].split("][")
        found[match[1]] = [[integer(1, MAX_SIZE)(size) for size in group.split(",")] for group in groups]
        rest = rest[match.end() :]
    if len({len(groups) for groups in found.values()}) > 1:
        counts = ", ".join(f"{name} has {len(groups)}" for name, groups in found.items())
        raise ValueError(f"every input needs the same number of shapes, but {counts}")
    return found
