from __future__ import annotations

from functools import partial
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
    from orchestra._result.run import Result

    folder, files = write_scaffold(name, Path())
    if as_json:
        where = str(folder.absolute())
        common.print_json({"format": Result().format, "verdict": "pass", "folder": where, "files": files})
    else:
        steps = [f"python -m pip install -e ./{folder}", f"orchestra plugin check {name}"]
        click.echo("\n  ".join([f"Wrote {folder}:", *files]))
        click.echo("\n  ".join(["\nNext, in the environment where Orchestra is installed:", *steps]))
    return 0


@command.command("check")
@click.argument("name")
@click.option("--device", metavar="NAME", help="Run the models on this device only.")
@click.option(
    "--set", "sets", multiple=True, metavar="KEY=VALUE", help="Set library, python or options.NAME."
)
@click.option("--no-models", is_flag=True, help="Run no model, even if the hardware is here.")
@common.json_option
def check(name: str, device: str | None, sets: tuple[str, ...], no_models: bool, as_json: bool) -> int:
    """Test an installed plugin against the contract. With its hardware, also verify small models."""
    from orchestra._base.codec import encode
    from orchestra._config.loading import parse_override
    from orchestra._engine.signals import run_blocking
    from orchestra._kit import checking, verdicts
    from orchestra._report import screen
    from orchestra._result.verdicts import EXIT_CODES

    overrides = [*map(parse_override, sets)]
    if device:
        overrides.append((("device",), device))
    checked = run_blocking(partial(checking.check, name, overrides, not no_models))
    if as_json:
        common.print_json(encode(checked))
    screen.show(verdicts.render(checked), stderr=as_json)
    return EXIT_CODES[checked.verdict]
