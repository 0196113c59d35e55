from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from orchestra._cli import common
from orchestra._report import formats

if TYPE_CHECKING:
    from orchestra._result.run import Result


@click.command("report")
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "--format",
    "name",
    type=click.Choice(formats.NAMES, case_sensitive=False),
    help="By default, what the extension of --out implies, or terminal.",
)
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Write there, not to stdout.")
@common.json_option
def command(run: Path, name: str | None, out: Path | None, as_json: bool) -> int:
    """Show a stored run, finished or not. RUN is a run folder or a JSON result.

    The exit status is 0 when the report was written, whatever the run's verdict.
    """
    from orchestra._base.findings import refusal
    from orchestra._report.saving import check_report, write_report
    from orchestra._store.journal import read_run

    if as_json and (out or name not in (None, "json")):
        raise click.UsageError("--json prints JSON on stdout, so it takes no --out and no other --format")
    name = "json" if as_json else name or _guess(out)
    if out:
        check_report(out, name, run)
    result = read_run(run)
    try:
        if out:
            write_report(result, name, out)
        else:
            _print(result, name)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # Reading a result checks its outline only, so a field of the wrong type first shows here.
        message = f"cannot make a report of {run}, which may be damaged: {type(error).__name__}: {error}"
        raise refusal("bad_result", message) from None
    return 0


def _guess(out: Path | None) -> str:
    if out is None:
        return "terminal"
    if name := formats.BY_EXTENSION.get(out.suffix.lower()):
        return name
    known = ", ".join(formats.BY_EXTENSION)
    raise click.UsageError(f"cannot tell the format from {str(out)!r}: give --format, or end it in {known}")


def _print(result: Result, name: str) -> None:
    if name == "terminal":
        formats.show(result)
    else:  # As bytes, since a redirected stream on Windows is not UTF-8.
        click.echo(formats.render(result, name), nl=False)
