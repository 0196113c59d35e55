"""The `orchestra` command. Commands import their work late, so that `--help` is quick."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import sys

import click

from orchestra._cli import (
    common,
    compare,
    compile,
    init,
    perf_test,
    plan,
    plugin,
    providers,
    report,
    run,
    schema,
    verify,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="orchestra-ort")
def cli() -> None:
    """Is this ONNX model fit to ship on this execution provider?

    Exit status: 0 pass, 1 fail, 2 refused, 3 crashed, 4 inconclusive, 130 interrupted.
    """


for module in (run, plan, init, verify, compare, compile, report, perf_test, providers, plugin, schema):
    cli.add_command(module.command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    status = _status()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # The terminal is gone. Python would try again at exit, and change the status.
            with contextlib.suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()  # Or Python spends a tenth of a short run collecting what exit frees anyway.
    sys.exit(status)


def _status() -> int:
    from orchestra._base.findings import FindingsError, refusal

    as_json = "--json" in sys.argv
    try:
        return int(cli.main(prog_name="orchestra", standalone_mode=False) or 0)
    except click.Abort:
        return 130
    except click.ClickException as error:
        if as_json:
            return common.show_refusal(refusal("usage", error.format_message()), as_json=True)
        error.show()
        return 2
    except FindingsError as error:
        return common.show_refusal(error, as_json=as_json)
