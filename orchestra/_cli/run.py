from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import click

from orchestra._cli import common, lab


@click.command("run")
@click.argument("source", metavar="CONFIG|MODEL")
@common.config_options
@common.strict_option
@common.out_option
@lab.options
@click.option("--resume", is_flag=True, help="Finish the soak in --out, or in a run folder given as CONFIG.")
@common.json_option
def command(source: str, strict: bool, out: Path | None, resume: bool, as_json: bool, **flags: Any) -> int:
    """Measure and judge a config, or a model with no config."""
    from orchestra._commands.command import run_here
    from orchestra._commands.run import Measure
    from orchestra._store.folder import POSTINGS

    if resume and out is None:
        if not Path(source).is_dir():
            raise click.UsageError(
                "--resume needs the run folder: give it in place of the config, or with --out"
            )
        out, source = Path(source), str(Path(source, "config.toml"))
    config = common.load(source, flags)
    where = lab.where(flags)
    work = lab.runner(where, Measure(), out)
    if resume and out and (where or (out / POSTINGS).exists()):
        lab.require_dask()
        from orchestra._lab import resuming

        work = partial(resuming.resume, where, out=out)
    elif resume:
        work = partial(run_here, Measure(), out=out, resume=True)
    result, shown = common.carry_out(work, config, strict=strict)
    return common.show(result, as_json=as_json, shown=shown)
