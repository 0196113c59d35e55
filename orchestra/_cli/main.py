"""The `orchestra` command. Commands import their work late, so that `--help` is quick."""

from __future__ import annotations

import gc
import importlib
import os
import sys
from builtins import ExceptionGroup
from typing import Any

import click

from orchestra._cli import (
    adapt,
    common,
    compare,
    compile,
    faults,
    init,
    lab,
    perf_test,
    plan,
    plugin,
    providers,
    report,
    run,
    schema,
    streams,
    targets,
    verify,
)
from orchestra._link.launch import start_early

_BY_JOB = {
    "Check and measure a model": (run, verify, compare, report),
    "Get a model onto a device": (targets, adapt, compile),
    "Set up": (providers, init, plan, schema, lab),
    "Develop a provider": (plugin, perf_test),
}
_WITH_CHILDREN = ("run", "plan", "verify", "compare", "adapt", "compile", "targets", "perf-test")
_OBJECTS_BETWEEN_COLLECTIONS = 10_000  # With Python's 700, a tenth of a short run goes on collecting.


class _Group(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        name_width = max(map(len, self.commands))
        for job, modules in _BY_JOB.items():
            commands = [module.command for module in modules]
            with formatter.section(job):
                formatter.write_dl(
                    [(each.name.ljust(name_width), each.get_short_help_str(limit=200)) for each in commands]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (EOFError, BrokenPipeError) as error:
            # Click would take the first for Ctrl-C, and exit 1 for the second. Neither comes from the user.
            raise ExceptionGroup("a pipe or file ended early", [error]) from None


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="orchestra-ort")
def cli() -> None:
    """Is this ONNX model fit to ship on this execution provider?

    Start with: orchestra run model.onnx

    Exit status: 0 pass, 1 fail, 2 refused, 3 crashed, 4 inconclusive, 130 interrupted.
    """


for modules in _BY_JOB.values():
    for module in modules:
        cli.add_command(module.command)


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    stdout = streams.guard()
    # Or pydantic reads every installed package's metadata, here and in the preparer, for plugins of its own.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    try:
        if len(sys.argv) > 2 and sys.argv[1] in _WITH_CHILDREN and not {"--help", "--lab"} & {*sys.argv}:
            start_early()
            _import_engine()
        status = _status()
    except KeyboardInterrupt:
        status = 130
    except Exception as error:
        sys.stdout.flush()
        status = faults.report(error, as_json="--json" in sys.argv and not stdout.used)
    if lost := streams.lost_output():
        print(f"error: {lost}", file=sys.stderr)
        status = 3 if status == 3 else 2
    gc.freeze()  # Or Python spends a tenth of a short run collecting what exit frees anyway.
    sys.exit(status)


def _import_engine() -> None:
    gc.disable()
    importlib.import_module("orchestra._commands.run")
    gc.freeze()  # What is imported stays, so no collection need look at it.
    gc.enable()


def _status() -> int:
    from orchestra._base.findings import FindingsError, refusal

    as_json = "--json" in sys.argv
    try:
        return int(cli.main(prog_name="orchestra", standalone_mode=False, windows_expand_args=False) or 0)
    except click.Abort:
        return 130
    except click.ClickException as error:
        if as_json:
            return common.show_refusal(refusal("usage", error.format_message()), as_json=True)
        error.show()
        return 2
    except FindingsError as error:
        return common.show_refusal(error, as_json=as_json)
