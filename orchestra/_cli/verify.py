from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestra._cli import common, lab, suites

if TYPE_CHECKING:
    from orchestra._config.loading import Config
    from orchestra._result.run import Result
    from orchestra.plugin import Finding

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("verify")
@click.argument("source", metavar="CONFIG|MODEL|DIR|SUITE")
@common.config_options
@click.option("--locate", is_flag=True, help="Find the node at fault, and write a bug report.")
@suites.options
@click.option("--junit", type=_FILE, help="Also write the result there, as JUnit XML.")
@common.strict_option
@common.out_option
@lab.options
@common.verbose_option
@common.json_option
def command(
    source: str,
    locate: bool,
    junit: Path | None,
    strict: bool,
    out: Path | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Check outputs only, timing nothing. DIR holds ONNX tests or models.

    SUITE is builtin:onnx or builtin:operators.
    """
    from orchestra._base.findings import RefusedError
    from orchestra._result.run import Result

    if junit:
        from orchestra._report.saving import check_report

        check_report(junit, "junit", out)
    try:
        config = suites.load(source, flags)
        result, shown = _verify(config, flags, locate=locate, strict=strict, out=out)
    except RefusedError as error:
        result = Result(command="verify", source=source, verdict=error.verdict, findings=list(error.findings))
        shown = []
    return common.show(result, as_json=as_json, shown=shown, junit=junit)


def _verify(
    config: Config, flags: dict[str, Any], *, locate: bool, strict: bool, out: Path | None
) -> tuple[Result, list[Finding]]:
    from orchestra._commands.verify import Verify

    work, config = suites.command_for(config, flags, locate=locate) or (Verify(locate), config)
    return common.carry_out(lab.runner(lab.where(flags), work, out), config, strict=strict)
