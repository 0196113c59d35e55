"""The flags of `verify` that are for a suite: a folder, `builtin:onnx` or `builtin:operators`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestra._cli import common

if TYPE_CHECKING:
    from orchestra._commands.command import Command
    from orchestra._config.loading import Config

_FLAGS = ("known", "baseline")


def options(command: common.F) -> common.F:
    file = click.Path(dir_okay=False, path_type=Path)
    declared = [
        click.option("--known", type=file, help="With a suite: ids or globs that are expected to fail."),
        click.option(
            "--baseline", metavar="RUN", help="With a suite: fail only on what got worse since RUN."
        ),
        click.option("--only", multiple=True, metavar="GLOBS", help="With a suite: operators or ids to run."),
        click.option("--tests", type=int, metavar="N", help="How many to generate."),
        click.option("--seed", type=click.IntRange(0), metavar="S", help="The seed that generates them."),
    ]
    for option in reversed(declared):
        command = option(command)
    return command


def load(source: str, flags: dict[str, Any]) -> Config:
    """Load a config or a model as any command does, or else a suite."""
    from orchestra._config import loading
    from orchestra._config.tables import is_suite

    if source.startswith("builtin:") or not is_suite(source):
        return common.load(source, flags)
    root = Path(source).resolve()
    tables = {"sessions": {"model": {"model": str(root)}}}
    return loading.from_dict(tables, Path.cwd(), source, root.name or "cases", common.overrides(flags))


def command_for(config: Config, flags: dict[str, Any], *, locate: bool) -> tuple[Command, Config] | None:
    """Give None if the config is not that of a suite."""
    from orchestra._base.findings import refusal
    from orchestra._config.tables import is_suite

    model = next(iter(config.sessions.values())).model
    if len(config.sessions) > 1 or not is_suite(model):
        for name in _FLAGS:
            if flags[name]:
                raise refusal(
                    "usage", f"--{name} takes effect only with a folder or a built-in suite of tests"
                )
        return None

    from orchestra._commands.conformance.files import Known, read_known
    from orchestra._commands.conformance.nights import read_baseline
    from orchestra._commands.conformance.tree import VerifyTests
    from orchestra._protocol.conformance import BUILTIN_SUITES

    if config.matrix:
        raise refusal("usage", "a suite of tests cannot have a matrix", key="matrix")
    known = read_known(flags["known"]) if flags["known"] else Known()
    command = VerifyTests(
        known=known,
        baseline=read_baseline(flags["baseline"]) if flags["baseline"] else None,
        suite=model if model in BUILTIN_SUITES else "",
        locate=locate,
    )
    return command, replace(config, warnings=(*config.warnings, *known.warnings))
