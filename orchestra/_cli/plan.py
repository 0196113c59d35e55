from __future__ import annotations

from functools import partial
from typing import Any

import click

from orchestra._cli import common


@click.command("plan")
@click.argument("source", metavar="CONFIG|MODEL")
@common.config_options
@common.strict_option
@click.option("--assume-present", is_flag=True, help="Plan for a provider or device that is not here.")
@common.verbose_option
@common.json_option
def command(source: str, strict: bool, assume_present: bool, as_json: bool, **flags: Any) -> int:
    """Show what would reach the runtime, creating no session."""
    from orchestra._commands.command import run_here
    from orchestra._commands.plan import Plan

    config = common.load(source, flags)
    result, shown = common.carry_out(partial(run_here, Plan(assume_present)), config, strict=strict)
    return common.show(result, as_json=as_json, shown=shown)
