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
@click.option("--resume", is_flag=True, help="Finish the soak in --out, or in a run folder given as CONFIG.")
@common.json_option
def command(source: str, strict: bool, out: Path | None, resume: bool, as_json: bool, **flags: Any) -> int:
    """Measure and judge a config, or a model with no config."""
    if resume and out is None:
        if not Path(source).is_dir():
            raise click.UsageError(
                "--resume needs the run folder: give it in place of the config, or with --out"
            )
        out, source = Path(source), str(Path(source, "config.toml"))
    return common.run_config(
        common.load(source, flags), as_json=as_json, strict=strict, out=out, resume=resume
    )
