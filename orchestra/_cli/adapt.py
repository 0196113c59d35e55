from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestra._cli import common

if TYPE_CHECKING:
    from orchestra._result.run import Result

_DEFAULT_DROP = "1%"
_REPORTS = {"report.html": "html", "report.md": "markdown"}


@click.command("adapt")
@click.argument("source", metavar="MODEL|CONFIG")
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="A new folder.")
@click.option(
    "--max-drop", metavar="SHARE", help=f"The accuracy that it may lose. {_DEFAULT_DROP} by default."
)
@common.config_options
@common.verbose_option
@common.json_option
def command(source: str, out: Path, max_drop: str | None, as_json: bool, **flags: Any) -> int:
    """Write the smallest conversion that a device takes, and verify it there."""
    from orchestra._commands.adapt.command import Adapt
    from orchestra._commands.command import run_here
    from orchestra._config.verification import parse_share

    try:
        limit = parse_share(max_drop or _DEFAULT_DROP)
    except ValueError:
        raise click.UsageError(f'--max-drop takes a percentage such as "2%", not {max_drop!r}') from None
    config = common.load(source, flags)
    if max_drop and not any(session.data for session in config.sessions.values()):
        raise click.UsageError("--max-drop takes effect only with --data")
    result, shown = common.carry_out(partial(run_here, Adapt(str(out), limit)), config, strict=True)
    _write_reports(result, out)
    return common.show(result, as_json=as_json, shown=shown)


def _write_reports(result: Result, out: Path) -> None:
    from orchestra._base.findings import RefusedError
    from orchestra._report.saving import write_report
    from orchestra._store.folder import amend

    if not (result.adaptation and result.adaptation.model):
        return  # The run folder has them, and DIR stays free for another try.
    try:
        for name, kind in _REPORTS.items():
            write_report(result, kind, out / name)
    except RefusedError as error:
        amend(result, error)
