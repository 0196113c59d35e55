from __future__ import annotations

from pathlib import Path

import click

from orchestra._cli import common


@click.group("plugin")
def command() -> None:
    """Start a provider plugin, or test one against the contract."""


@command.command("new")
@click.argument("name")
@common.json_option
def new(name: str, as_json: bool) -> int:
    """Write an installable plugin, with a config and tests, in ./orchestra-NAME."""
    from orchestra._kit.scaffold import write_scaffold
    from orchestra._records.result import Result

    folder, files = write_scaffold(name, Path())
    if as_json:
        where = str(folder.absolute())
        common.print_json({"format": Result().format, "verdict": "pass", "folder": where, "files": files})
    else:
        steps = [f"python -m pip install -e ./{folder}", f"orchestra plugin check {name}"]
        click.echo("\n  ".join([f"Wrote {folder}:", *files]))
        click.echo("\n  ".join(["\nNext, in the environment where Orchestra is installed:", *steps]))
    return 0
