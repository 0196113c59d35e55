"""The flags of `verify` that are for a suite: a folder, `builtin:onnx` or `builtin:operators`."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestra._cli import common

if TYPE_CHECKING:
    from orchestra._commands.command import Command
    from orchestra._config.loading import Config

_MOST_TESTS = 100_000
_FLAGS = ("known", "baseline", "only", "tests")


def options(command: common.F) -> common.F:
    file = click.Path(dir_okay=False, path_type=Path)
    declared = [
        click.option("--known", type=file, help="With a suite: ids or globs that are expected to fail."),
        click.option(
            "--baseline", metavar="RUN", help="With a suite: fail only on what got worse since RUN."
        ),
        click.option("--only", multiple=True, metavar="GLOBS", help="With a suite: operators or ids to run."),
        click.option(
            "--tests", type=click.IntRange(1, _MOST_TESTS), metavar="N", help="How many to generate."
        ),
        click.option("--seed", type=click.IntRange(0), metavar="S", help="The seed that generates them."),
    ]
    for option in reversed(declared):
        command = option(command)
    return command


def _is_suite(model: str) -> bool:
    from orchestra._config.tables import is_export
    from orchestra._protocol.conformance import BUILTIN_SUITES

    return model in BUILTIN_SUITES or (os.path.isdir(model) and not is_export(model))  # noqa: PTH112 - never raises


def load(source: str, flags: dict[str, Any]) -> Config:
    """Load a config or a model as any command does, or else a suite."""
    from orchestra._config import loading

    if flags["seed"] is not None:
        flags = {**flags, "sets": (*flags["sets"], f"run.seed={flags['seed']}")}
    if source.startswith("builtin:") or not _is_suite(source):
        return common.load(source, flags)
    root = Path(source).resolve()
    tables = {"sessions": {"model": {"model": str(root)}}}
    return loading.from_dict(tables, Path.cwd(), source, root.name or "cases", common.overrides(flags))


def command_for(config: Config, flags: dict[str, Any], *, locate: bool) -> tuple[Command, Config] | None:
    """Give None if the config is not that of a suite."""
    from orchestra._base.findings import refusal

    model = next(iter(config.sessions.values())).model
    if len(config.sessions) > 1 or not _is_suite(model):
        for name in _FLAGS:
            if flags[name]:
                raise refusal(
                    "usage", f"--{name} takes effect only with a folder or a built-in suite of tests"
                )
        return None

    from orchestra._commands.conformance.files import Known, read_known
    from orchestra._commands.conformance.nights import read_baseline
    from orchestra._commands.conformance.tree import VerifyTests
    from orchestra._protocol.conformance import BUILTIN_SUITES, OPERATORS_SUITE

    if config.matrix:
        raise refusal("usage", "a suite of tests cannot have a matrix", key="matrix")
    if flags["tests"] and model != OPERATORS_SUITE:
        raise refusal("usage", f"--tests takes effect only with {OPERATORS_SUITE}")
    known = read_known(flags["known"]) if flags["known"] else Known()
    command = VerifyTests(
        known=known,
        baseline=read_baseline(flags["baseline"]) if flags["baseline"] else None,
        suite=model if model in BUILTIN_SUITES else "",
        only=tuple(glob.strip() for text in flags["only"] for glob in text.split(",")),
        count=flags["tests"],
        locate=locate,
    )
    return command, replace(config, warnings=(*config.warnings, *known.warnings))
