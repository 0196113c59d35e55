from __future__ import annotations

from functools import partial

import click

from orchestra._cli import common


@click.command("providers")
@click.option("--python", metavar="PATH", help="Look in another interpreter's ONNX Runtime.")
@common.json_option
def command(python: str | None, as_json: bool) -> int:
    """List providers and devices, and how to get the missing ones."""
    from orchestra._records.codec import encode
    from orchestra._report import providers, screen
    from orchestra._supervise.supervisor import run_blocking
    from orchestra._supervise.survey import survey

    result, statuses = run_blocking(partial(survey, python))
    if result.verdict != "pass":
        return common.show(result, as_json=as_json)
    if as_json:
        common.print_json({"format": result.format, "host": result.host, "providers": encode(statuses)})
    else:
        screen.make_console().print(providers.render(statuses))
    return 0
