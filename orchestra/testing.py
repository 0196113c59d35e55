"""For a plugin's own tests: hosts that need no hardware, and the check of the contract."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from orchestra._config.loading import parse_override
from orchestra._engine.signals import run_blocking
from orchestra._kit.checking import check
from orchestra._kit.hosts import assumed_hosts
from orchestra._kit.verdicts import render

__all__ = ["assumed_hosts", "check_plugin"]


def check_plugin(name: str, *, overrides: Mapping[str, Any] | None = None, models: bool = True) -> str:
    """Do what `orchestra plugin check` does, and give its report, which names whatever was skipped.

    `overrides` maps the keys of `--set` to values. Raises `AssertionError`, with the report, if a rule is
    broken, and `orchestra.RefusedError` if the plugin is not installed or an override is wrong.
    """
    paths = [(parse_override(f"{key}=0")[0], value) for key, value in (overrides or {}).items()]
    checked = run_blocking(partial(check, name, paths, models))
    if checked.verdict == "interrupted":
        raise KeyboardInterrupt
    if checked.verdict != "pass":
        raise AssertionError(f"the plugin breaks the contract\n{render(checked).plain}")
    return render(checked).plain
