from __future__ import annotations

from pathlib import Path

import click

from orchestra._cli import common


@click.command("report")
@click.argument("run", type=click.Path(path_type=Path))
@common.json_option
def command(run: Path, as_json: bool) -> int:
    """Show a stored run, finished or not."""
    from orchestra._measure.replay import read_run

    common.show(read_run(run), as_json=as_json)
    return 0
