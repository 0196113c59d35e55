"""Files that the options name. The provider aborts the process over one that it cannot read."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from orchestra.plugin import Finding, cache_in_use
from orchestra_vitisai.options import Given

_COMPILER_CHOICES = {
    "optimize_level": (1, 2, 3),
    "preferred_data_storage": ("auto", "vectorized", "unvectorized"),
}


def check(options: Mapping[str, Given]) -> Iterator[Finding]:
    for name in ("config_file", "xclbin", "external_ep_library"):
        if name not in options:
            continue
        given = options[name]
        try:
            if not stat.S_ISREG(Path(given.text).stat().st_mode):  # Opening a pipe would wait for ever.
                raise ValueError("it is not a regular file")
            with Path(given.text).open("rb") as file:
                content = file.read(-1 if name == "config_file" else 1)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            yield _bad(given, f"cannot read {given.text}: {reason}", "Correct the path.")
            continue
        if not content:
            yield _bad(given, f"{given.text} is empty", "Copy it again from where it came.")
        elif name == "config_file":
            yield from _check_config(given, content, options)
    if "cache_dir" in options:
        yield from _check_folder(options["cache_dir"])
        yield from cache_in_use(options["cache_dir"].key, options["cache_dir"].text)


def _check_config(given: Given, content: bytes, options: Mapping[str, Given]) -> Iterator[Finding]:
    try:
        config = json.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        yield _bad(given, f"{given.text} is not valid JSON: {error}", "Correct it, and save it as UTF-8.")
        return
    if not isinstance(config, dict):
        yield _bad(given, f"{given.text} does not hold a JSON object", "It must start with {.")
        return
    for name, value in _members(config):
        if name in _COMPILER_CHOICES and value not in _COMPILER_CHOICES[name]:
            yield Finding(
                code="unknown_value",
                severity="warning",
                key=given.key,
                message=f"{given.text} sets {name} to {json.dumps(value)}, which AMD does not document",
                hint=f"Use one of {', '.join(map(str, _COMPILER_CHOICES[name]))}.",
            )
    if "xclbin" in options and config.get("xclbin") not in (None, "", options["xclbin"].text):
        yield Finding(
            code="conflicting_options",
            key=options["xclbin"].key,
            message=f"{given.text} names another xclbin, which the provider would use instead",
            hint="Keep one of the two.",
        )


def _members(config: dict[str, object]) -> Iterator[tuple[str, object]]:
    """Give the members of `vaiml_config`, which stands at the top or in a pass."""
    passes = config.get("passes")
    holders: list[object] = [config]
    if isinstance(passes, list):
        holders += passes
    for holder in holders:
        if isinstance(holder, dict) and isinstance(section := holder.get("vaiml_config"), dict):
            yield from section.items()


def _check_folder(given: Given) -> Iterator[Finding]:
    path = Path(given.text).absolute()
    nearest = next((folder for folder in (path, *path.parents) if os.path.lexists(folder)), path)
    if not os.path.isdir(nearest):  # noqa: PTH112 - never raises
        yield _bad(given, f"{nearest} is not a folder", "Name a folder; it need not exist yet.")
    elif nearest != path and not os.access(nearest, os.W_OK):
        yield _bad(given, f"cannot make a folder in {nearest}", "Name a folder that you may write to.")


def _bad(given: Given, message: str, hint: str) -> Finding:
    return Finding(code="bad_file", key=given.key, message=message, hint=hint)
