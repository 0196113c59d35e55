from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestra._cli import common, lab

if TYPE_CHECKING:
    from orchestra._config.loading import Config
    from orchestra._lab.client import Where
    from orchestra._result.run import Result
    from orchestra.plugin import Finding

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("verify")
@click.argument("source", metavar="CONFIG|MODEL|DIR")
@common.config_options
@click.option("--locate", is_flag=True, help="Find the first node whose output is wrong, and save it.")
@click.option("--known", type=_FILE, help="With DIR: case ids or globs that are expected to fail.")
@click.option("--junit", type=_FILE, help="Also write the result there, as JUnit XML.")
@common.strict_option
@common.out_option
@lab.options
@common.json_option
def command(
    source: str,
    locate: bool,
    known: Path | None,
    junit: Path | None,
    strict: bool,
    out: Path | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Check outputs only, timing nothing. DIR is a tree of ONNX test cases."""
    from orchestra._base.findings import RefusedError
    from orchestra._result.run import Result

    if junit:
        from orchestra._report.saving import check_report

        check_report(junit, "junit", out)
    try:
        config = _load(source, flags)
        result, shown = _verify(config, lab.where(flags), locate=locate, known=known, strict=strict, out=out)
    except RefusedError as error:
        result = Result(command="verify", source=source, verdict=error.verdict, findings=list(error.findings))
        shown = []
    return common.show(result, as_json=as_json, shown=shown, junit=junit)


def _is_folder(path: str) -> bool:
    from orchestra._config.tables import is_export

    return os.path.isdir(path) and not is_export(path)  # noqa: PTH112 - never raises


def _load(source: str, flags: dict[str, Any]) -> Config:
    from orchestra._config import loading

    if not _is_folder(source):
        return common.load(source, flags)
    root = Path(source).resolve()
    tables = {"sessions": {"model": {"model": str(root)}}}
    return loading.from_dict(tables, Path.cwd(), source, root.name or "cases", common.overrides(flags))


def _verify(
    config: Config, where: Where | None, *, locate: bool, known: Path | None, strict: bool, out: Path | None
) -> tuple[Result, list[Finding]]:
    from orchestra._base.findings import refusal

    if len(config.sessions) == 1 and all(_is_folder(each.model) for each in config.sessions.values()):
        from orchestra._commands.conformance.files import Known, read_known
        from orchestra._commands.conformance.tree import VerifyTests, with_test_defaults

        if config.matrix:
            raise refusal("usage", "a folder of test cases cannot have a matrix", key="matrix")
        if locate:
            hint = "For one case: orchestra verify CASE/model.onnx --set data=CASE --locate"
            raise refusal("usage", "--locate takes a model or a config, not a folder", hint=hint)
        listed = read_known(known) if known else Known()
        config = with_test_defaults(replace(config, warnings=(*config.warnings, *listed.warnings)))
        return common.carry_out(lab.runner(where, VerifyTests(listed), out), config, strict=strict)

    from orchestra._commands.verify import Verify

    if known:
        raise refusal("usage", "--known takes effect only with a folder of test cases")
    return common.carry_out(lab.runner(where, Verify(locate), out), config, strict=strict)
