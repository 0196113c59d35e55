from __future__ import annotations

import os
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
@common.verbose_option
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
    if not resume:
        _refuse_unfinished_soak(Path(source), "config_is_folder")
        _refuse_unfinished_soak(out, "out_exists")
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


def _refuse_unfinished_soak(folder: Path | None, code: str) -> None:
    """The usual advice, to name another folder, would throw away the time soaked."""
    from orchestra._base.findings import refusal
    from orchestra._store.folder import CHECKPOINT

    if folder is None or not os.path.isfile(folder / CHECKPOINT):  # noqa: PTH113 - it never raises.
        return
    from orchestra._result.soak import RESUME_HINT
    from orchestra._store import reader

    saved = reader.read_checkpoint(folder)
    if not (saved and any(case.soak and case.soak.unfinished for case in saved[0].cases)):
        return
    if reader.in_use(folder):
        raise refusal("folder_in_use", f"{folder} is in use by a soak that is still going")
    hint = f"{RESUME_HINT} To start again, give --out a new folder."
    raise refusal(code, f"{folder} holds a soak that has not run its full time", hint=hint)
