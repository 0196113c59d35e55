from __future__ import annotations

from functools import partial
from pathlib import Path

import click

from orchestra._cli import common


@click.command("providers")
@click.option("--python", metavar="PATH", help="Look in another interpreter or virtual environment.")
@common.json_option
def command(python: str | None, as_json: bool) -> int:
    """List providers and devices, and how to get the missing ones."""
    from orchestra._base.codec import encode
    from orchestra._commands.providers import survey
    from orchestra._config.tables import resolved
    from orchestra._engine.signals import run_blocking
    from orchestra._report import providers, screen

    python = resolved({"python": python}, Path.cwd())["python"]
    result, statuses = run_blocking(partial(survey, python))
    if result.verdict != "pass":
        return common.show(result, as_json=as_json)
    if as_json:
        common.print_json({"format": result.format, "host": result.host, "providers": encode(statuses)})
    else:
        screen.show(providers.render(statuses))
    return 0
