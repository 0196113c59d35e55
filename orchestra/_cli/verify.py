from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from orchestra._cli import common


@click.command("verify")
@click.argument("source", metavar="CONFIG|MODEL|DIR")
@common.config_options
@common.strict_option
@common.out_option
@common.json_option
def command(source: str, strict: bool, out: Path | None, as_json: bool, **flags: Any) -> int:
    """Check outputs only, timing nothing."""
    config = common.load(source, flags)
    return common.run_config(config, as_json=as_json, command="verify", strict=strict, out=out)
