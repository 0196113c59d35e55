from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from orchestra._cli import common


@click.command("compile")
@click.argument("source", metavar="CONFIG|MODEL")
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="Where to write.")
@click.option("--embed", is_flag=True, help="Keep the compiled code inside the model's file.")
@click.option(
    "--unchecked", is_flag=True, help="Do not load the result, so that the device need not be here."
)
@common.config_options
@common.strict_option
@common.verbose_option
@common.json_option
def command(
    source: str, out: Path, embed: bool, unchecked: bool, strict: bool, as_json: bool, **flags: Any
) -> int:
    """Write DIR/SESSION_ctx.onnx for each session, once it has loaded and verified."""
    from orchestra._commands.command import run_here
    from orchestra._commands.compile import Compile

    config = common.load(source, flags)
    sessions = {
        name: session.model_copy(update={"compile": "embedded" if embed else session.compile or True})
        for name, session in config.sessions.items()
    }
    config = replace(config, sessions=sessions)
    result, shown = common.carry_out(partial(run_here, Compile(str(out), unchecked)), config, strict=strict)
    return common.show(result, as_json=as_json, shown=shown)
