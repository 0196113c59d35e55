from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from orchestra._cli import common


@click.command("run")
@click.argument("source", metavar="CONFIG|MODEL")
@common.config_options
@common.strict_option
@common.out_option
@common.json_option
def command(source: str, strict: bool, out: Path | None, as_json: bool, **flags: Any) -> int:
    """Measure and judge a config, or a model with no config."""
    return common.run_config(common.load(source, flags), as_json=as_json, strict=strict, out=out)
