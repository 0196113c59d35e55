"""`orchestra perf-test`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from orchestra._result.run import Result
    from orchestra.plugin import Finding


class _Unparsed(click.Command):
    """The old tool's options follow rules of their own, so click must not read them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.params["arguments"] = args
        return []


@click.command("perf-test", cls=_Unparsed)
def command(arguments: list[str]) -> int:
    """Take an onnxruntime_perf_test command line."""
    from orchestra._base.findings import RefusedError
    from orchestra._perf_test import flags
    from orchestra._result.verdicts import EXIT_CODES

    try:
        parsed = flags.parse(arguments)
    except RefusedError as error:
        _tell((), error.findings)
        return EXIT_CODES[error.verdict]
    if parsed["h"]:
        click.echo(flags.usage())
        return 0

    from orchestra._engine.observer import Observer
    from orchestra._engine.signals import run_blocking
    from orchestra._perf_test.running import PerfTest
    from orchestra._report.progress import Progress
    from orchestra._store.scratch import scratch_folder

    with scratch_folder() as scratch, contextlib.closing(PerfTest(parsed, scratch)) as test:
        with contextlib.closing(Progress()) as progress:
            run_blocking(partial(test.run, progress if sys.stderr.isatty() else Observer()))
        sys.stdout.writelines(f"{line}\n" for line in test.lines())
        sys.stdout.flush()
        _tell(test.log(), test.findings(), test.result)
    # The old tool has no status for a run that proves nothing.
    return 0 if test.result.verdict == "inconclusive" else test.result.exit_code


def _tell(log: Iterable[str], findings: Iterable[Finding], about: Result | None = None) -> None:
    from orchestra._report import screen
    from orchestra._result.run import Result

    console = screen.make_console(stderr=True)
    for line in log:
        console.print(screen.plain(line))
    if text := screen.findings_text(findings, about or Result()):
        screen.show(text, stderr=True)
