from __future__ import annotations

import re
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
@click.option("--data", multiple=True, metavar="PATH", help="Real inputs, on both sides.")
@click.option("--dim", multiple=True, metavar="NAME=N", help="Fix a dimension; N,M,... rotates.")
@click.option("--set", "sets", multiple=True, metavar="KEY=VALUE", help="Set a key, on both sides.")
@common.strict_option
@common.out_option
@lab.options
@common.verbose_option
@common.json_option
def command(a: str, b: str, as_json: bool, **options: Any) -> int:
    """Is B slower than A? Each is a config, a model or a run folder.

    Of two runs of tests: what broke in B?
    """
    from orchestra._commands.command import Request
    from orchestra._commands.compare.rounds import LABELS, Compare
    from orchestra._commands.compare.sides import read_stored
    from orchestra._config.tables import is_export

    if options["round_s"] and options["round_requests"]:
        raise click.UsageError("give --duration or --requests, not both")
    flags = {name: options.pop(name) for name in ("provider", "device", "data", "dim", "sets")}
    if _ran_tests(a):
        if any([*flags.values(), options["round_s"], options["round_requests"], lab.where(options)]):
            raise click.UsageError("both sides are stored runs of tests, so nothing is run")
        return _compare_tests(a, b, options["out"], as_json=as_json)
    stored, configs = {}, []
    for label, source in zip(LABELS, (a, b), strict=True):
        if (Path(source).is_dir() and not is_export(source)) or source.endswith(".json"):
            stored[label] = read_stored(source)
        else:
            configs.append(common.load(source, {"duration": None, "requests": None, **flags}))
    where, out, strict = lab.where(options), options.pop("out"), options.pop("strict")
    if not configs and any([*flags.values(), options["round_s"], options["round_requests"]]):
        raise click.UsageError(
            "both sides are stored runs, so a flag that changes a run has nothing to change"
        )
    work = lab.runner(where, Compare(stored=stored, **options), out)
    result, shown = common.watch(
        lambda observer, interrupt: work(Request(tuple(configs), observer, interrupt, strict))
    )
    return common.show(result, as_json=as_json, shown=shown)


def _ran_tests(source: str) -> bool:
    from orchestra._store.journal import read_run

    path = Path(source)
    is_run = path.suffix == ".json" or (path / "events.jsonl").is_file() or (path / "result.json").is_file()
    return is_run and any(case.outcome for case in read_run(path).cases)


def _compare_tests(a: str, b: str, out: Path | None, *, as_json: bool) -> int:
    from orchestra._commands.command import Request
    from orchestra._commands.conformance.nights import compare_nights

    result, shown = common.watch(
        lambda observer, stop: compare_nights(Request((), observer, stop), a, b, out)
    )
    return common.show(result, as_json=as_json, shown=shown)
