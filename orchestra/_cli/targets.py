from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from orchestra._cli import common, lab


@click.command("targets")
@click.argument("source", metavar="CONFIG|MODEL")
@click.option(
    "--for",
    "wanted",
    multiple=True,
    metavar="PROVIDER[:CHIP],...",
    help="The chips to compile for. By default, the current ones of every plugin.",
)
@click.option("--dim", multiple=True, metavar="NAME=N", help="Fix a dimension.")
@click.option("--set", "sets", multiple=True, metavar="KEY=VALUE", help="Set any key of the config.")
@common.out_option
@lab.options
@common.verbose_option
@common.json_option
def command(source: str, wanted: tuple[str, ...], out: Path | None, as_json: bool, **flags: Any) -> int:
    """Compile for chips that are not here, and say how much of the model each takes."""
    from orchestra._commands.targets import Targets

    names = tuple(filter(None, (name.strip() for text in wanted for name in text.split(","))))
    if wanted and not names:
        raise click.UsageError("--for takes PROVIDER or PROVIDER:CHIP, such as qnn:SM8650")
    config = common.load(source, dict.fromkeys(("provider", "device", "duration", "requests")) | flags)
    work = lab.runner(lab.where(flags), Targets(names), out)
    result, shown = common.carry_out(work, config, strict=False)
    return common.show(result, as_json=as_json, shown=shown)
