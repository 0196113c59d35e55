from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import Any

import click

from orchestra._cli import common, lab


def _share(_context: click.Context, _parameter: click.Parameter, text: str) -> float:
    from orchestra._base.units import NUMBER

    if not (match := re.fullmatch(rf"\s*({NUMBER})\s*%\s*|0", text)):
        raise click.BadParameter(f"{text!r} is not a percentage: write it with its sign, as in 5%")
    return float(match[1] or 0) / 100


def _seconds(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    from orchestra._config.values import positive_seconds

    try:
        return None if text is None else positive_seconds(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command("compare")
@click.argument("a")
@click.argument("b")
@click.option(
    "--max-slowdown",
    default="5%",
    show_default=True,
    callback=_share,
    metavar="PERCENT",
    help="How much higher B's median latency may be than A's.",
)
@click.option(
    "--max-duration",
    "max_duration_s",
    default="100s",
    show_default=True,
    callback=_seconds,
    metavar="TIME",
    help="Start no round that would end later than this.",
)
@click.option("--duration", "round_s", callback=_seconds, metavar="TIME", help="For each side, in a round.")
@click.option(
    "--requests", "round_requests", type=click.IntRange(1, 2**31), metavar="N", help="In place of --duration."
)
@click.option("--provider", metavar="NAME", help="The provider, on both sides.")
@click.option("--device", metavar="NAME", help="Its device, on both sides.")
@click.option("--dim", multiple=True, metavar="NAME=N", help="Fix a dimension; N,M,... rotates.")
@click.option("--set", "sets", multiple=True, metavar="KEY=VALUE", help="Set a key, on both sides.")
@common.strict_option
@common.out_option
@lab.options
@common.json_option
def command(a: str, b: str, as_json: bool, **options: Any) -> int:
    """Is B slower than A? Each is a config, a model or a run folder."""
    from orchestra._commands.compare.rounds import Request, compare
    from orchestra._commands.compare.sides import Stored, read_stored
    from orchestra._config.tables import is_export

    if options["round_s"] and options["round_requests"]:
        raise click.UsageError("give --duration or --requests, not both")
    flags = {name: options.pop(name) for name in ("provider", "device", "dim", "sets")}
    first, second = (
        read_stored(source)
        if (Path(source).is_dir() and not is_export(source)) or source.endswith(".json")
        else common.load(source, {"duration": None, "requests": None, **flags})
        for source in (a, b)
    )
    where = lab.where(options)
    request = Request(**options)
    stored = [isinstance(side, Stored) for side in (first, second)]
    if all(stored) and any([*flags.values(), request.round_s, request.round_requests]):
        raise click.UsageError(
            "both sides are stored runs, so a flag that changes a run has nothing to change"
        )
    work = partial(compare, first, second, request)
    if where:
        from orchestra._lab import commands

        work = partial(commands.compare, where, first, second, request)
    result, shown = common.watch(work)
    return common.show(result, as_json=as_json, shown=shown)
