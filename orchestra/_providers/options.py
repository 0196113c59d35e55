"""Checking a session's `options` and `device` against what a plugin describes."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orchestra._base.findings import suggest
from orchestra._base.units import parse_size
from orchestra.plugin import Finding, Option, ProviderInfo

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_HARDWARE = ("CPU", "GPU", "NPU")  # One letter apart, but never a misspelling of each other.
_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "size": 'a size, such as "2GB" or a number of bytes',
    "string": "text",
    "path": "a path",
    "list": 'a list, such as ["a", "b"]',
    "any": "a value",
}


def check_options(
    info: ProviderInfo, options: Mapping[str, Any], base_dir: str
) -> tuple[dict[str, Any], list[Finding]]:
    """Give the valid options, converted and under their main names, and an error for each other one."""
    table = {name: option for option in info.options for name in (option.name, *option.aliases)}
    checked: dict[str, Any] = {}
    spellings: dict[str, str] = {}
    findings = []
    for name, value in options.items():
        option = table.get(name)
        if option is None:
            findings.append(_unknown(info, name, table))
        elif spellings.setdefault(option.name, name) != name:
            findings.append(
                Finding(
                    code="duplicate_option",
                    key=f"options.{name}",
                    message=f'"{name}" and "{spellings[option.name]}" are two spellings of one option',
                    hint=f'Keep one of them, preferably "{option.name}".',
                )
            )
        else:
            try:
                checked[option.name] = _restrict(option, _convert(option, value, base_dir))
            except ValueError:
                findings.append(_invalid(option, name, value))
    return checked, findings


def check_device(info: ProviderInfo, device: str | None) -> tuple[str, list[Finding]]:
    """Give the device with its kind spelt as the plugin spells it. The plugin checks any suffix."""
    if not info.devices:
        return device or "", []
    if device is None or not device.strip():
        return info.devices[0], []
    text = device.strip()
    kinds = {kind.lower(): kind for kind in info.devices}
    if text.lower() in kinds:
        return kinds[text.lower()], []
    match = re.fullmatch(r"([^.:]+)([.:].+)", text)
    if match and match[1].lower() in kinds:
        return kinds[match[1].lower()] + match[2], []
    hint = suggest(text, info.devices)
    if text.upper() in _HARDWARE:
        hint = f"It has: {', '.join(info.devices)}. Set provider to one that drives that device."
    return device, [
        Finding(
            code="unknown_device",
            key="device",
            message=f'{info.runtime_name} has no device named "{device}"',
            hint=hint,
        )
    ]


def option_text(value: Any) -> str:
    """Write a checked option as the runtime takes it."""
    if isinstance(value, bool):
        return "1" if value else "0"
    if isinstance(value, Mapping):
        return json.dumps(dict(value), ensure_ascii=False, default=str)
    if isinstance(value, list | tuple):
        return ",".join(option_text(item) for item in value)
    return str(value)


def _convert(option: Option, value: Any, base_dir: str) -> Any:
    """Raise ValueError for a value that is not of the option's type."""
    if option.type == "any":
        return value
    if option.type == "list":
        if isinstance(value, list | tuple):
            return [_scalar_text(item) for item in value]
        return [item.strip() for item in _scalar_text(value).split(",") if item.strip()]
    if option.type == "bool" and (word := str(value).strip().lower()) in _BOOLEANS:
        return _BOOLEANS[word]
    if option.type == "int":
        return int(_scalar_text(value))
    if option.type == "size":
        return parse_size(_scalar_text(value))
    if option.type == "string":
        return _scalar_text(value)
    if option.type == "path" and isinstance(value, str) and value.strip() and "\0" not in value:
        # Path.expanduser raises for an unknown user, where this leaves the name as it is.
        return str(Path(base_dir, os.path.expanduser(value)).absolute())  # noqa: PTH111
    raise ValueError


def _scalar_text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError
    return str(value)


def _restrict(option: Option, value: Any) -> Any:
    """Raise ValueError for a value outside the option's choices or range."""
    if option.type == "list":
        return [_choose(option, item) for item in value]
    if option.type in ("int", "size"):
        _choose(option, str(value))
        if option.minimum is not None and value < option.minimum:
            raise ValueError
        if option.maximum is not None and value > option.maximum:
            raise ValueError
    return _choose(option, value) if isinstance(value, str) else value


def _choose(option: Option, text: str) -> str:
    if not option.choices:
        return text
    lowered = [choice.lower() for choice in option.choices]
    return option.choices[lowered.index(text.strip().lower())]


def _invalid(option: Option, name: str, value: Any) -> Finding:
    expected = f"one of {', '.join(option.choices)}" if option.choices else _EXPECTED[option.type]
    if option.minimum is not None:
        expected += f", at least {option.minimum}"
    if option.maximum is not None:
        expected += f", at most {option.maximum}"
    given = "the value given" if option.secret else json.dumps(value, ensure_ascii=False, default=str)
    return Finding(
        code="bad_option",
        key=f"options.{name}",
        message=f"{given} is not valid here",
        hint=f"Give {expected}.",
    )


def _unknown(info: ProviderInfo, name: str, table: Mapping[str, Option]) -> Finding:
    hint = f"{suggest(name, table)}\nAn option newer than the plugin goes in raw_options, unchecked."
    return Finding(
        code="unknown_option",
        key=f"options.{name}",
        message=f'{info.runtime_name} has no option named "{name}"',
        hint=hint if table else "It has none. Is provider set to the one that you mean?",
    )
