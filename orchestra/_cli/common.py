"""What the commands that take a config share: their flags, and showing a result."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from orchestra._base.json_text import json_pieces
from orchestra._cli import faults, streams

if TYPE_CHECKING:
    from orchestra._base.findings import FindingsError
    from orchestra._commands.command import Request
    from orchestra._config.loading import Config
    from orchestra._engine.observer import Observer
    from orchestra._engine.signals import Interrupt
    from orchestra._result.run import Result
    from orchestra.plugin import Finding

F = TypeVar("F", bound=Callable[..., Any])

_VERBOSE = "orchestra.verbose"

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document on stdout.")
strict_option = click.option("--strict", is_flag=True, help="Refuse the stand-ins that if_missing names.")
out_option = click.option(
    "--out", type=click.Path(path_type=Path), metavar="DIR", help="The run folder; it must be new or empty."
)


def _remember_verbose(context: click.Context, _parameter: click.Parameter, given: bool) -> None:
    context.meta[_VERBOSE] = given


verbose_option = click.option(
    "--verbose",
    "-v",
    is_flag=True,
    expose_value=False,
    callback=_remember_verbose,
    help="Also show each step, assumed inputs, load times, intervals and gauges.",
)


def _is_verbose() -> bool:
    context = click.get_current_context(silent=True)
    return bool(context and context.meta.get(_VERBOSE))


def config_options(command: F) -> F:
    """Add the flags that override the config. The command passes them on to `load`."""
    options = [
        click.option("--provider", metavar="NAME", help="The provider, for every session."),
        click.option("--device", metavar="NAME", help="Its device, for every session."),
        click.option(
            "--data", multiple=True, metavar="PATH", help="Real inputs, such as a folder of pictures."
        ),
        click.option("--against", metavar="MODEL", help="The original that the model was converted from."),
        click.option("--dim", multiple=True, metavar="NAME=N", help="Fix a dimension; N,M,... rotates."),
        click.option("--duration", metavar="TIME", help='How long to measure, such as "30s".'),
        click.option("--requests", type=int, metavar="N", help="How many requests to measure, per session."),
        click.option("--set", "sets", multiple=True, metavar="KEY=VALUE", help="Set any key of the config."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def overrides(flags: dict[str, Any]) -> list[tuple[tuple[str, ...], Any]]:
    from orchestra._config.loading import parse_override

    if flags["duration"] is not None and flags["requests"] is not None:
        raise click.UsageError("give --duration or --requests, not both")
    paths = {
        "provider": ("provider",),
        "device": ("device",),
        "against": ("verify", "against"),
        "duration": ("run", "duration"),
        "requests": ("run", "requests"),
        "seed": ("run", "seed"),
        "tests": ("run", "tests"),
    }
    found: list[tuple[tuple[str, ...], Any]] = [
        (path, flags[name]) for name, path in paths.items() if flags.get(name) is not None
    ]
    if flags.get("only"):
        found.append((("run", "only"), [glob.strip() for text in flags["only"] for glob in text.split(",")]))
    if flags.get("data"):
        found.append((("data",), list(flags["data"])))
    return [*found, *map(_dimension, flags["dim"]), *map(parse_override, flags["sets"])]


def _dimension(text: str) -> tuple[tuple[str, ...], Any]:
    name, _, value = text.rpartition("=")
    with contextlib.suppress(ValueError):
        sizes = [int(size) for size in value.strip("[] ").split(",")]
        if name:
            return ("dims", name.strip()), sizes if len(sizes) > 1 or "[" in value else sizes[0]
    raise click.UsageError(f"--dim takes NAME=N or NAME=N,M,..., not {text!r}")


def load(source: str, flags: dict[str, Any]) -> Config:
    from orchestra._base.findings import RefusedError
    from orchestra._config import loading

    try:
        return loading.load(source, overrides(flags))
    except RefusedError as error:
        error.source = source
        raise


def carry_out(
    command: Callable[[Request], Awaitable[Result]], config: Config, *, strict: bool
) -> tuple[Result, list[Finding]]:
    """Do a command that takes one config, as `watch` does."""
    from orchestra._commands.command import Request

    return watch(lambda observer, interrupt: command(Request((config,), observer, interrupt, strict)))


def watch(start: Callable[[Observer, Interrupt], Awaitable[Result]]) -> tuple[Result, list[Finding]]:
    """Run with progress on stderr. Also give the findings that were shown on the way."""
    from orchestra._engine.signals import run_blocking
    from orchestra._report.progress import Progress

    with contextlib.closing(Progress(verbose=_is_verbose())) as progress:
        return run_blocking(lambda interrupt: start(progress, interrupt)), progress.shown


def show(result: Result, *, as_json: bool, shown: Collection[Finding] = (), junit: Path | None = None) -> int:
    """Report a result, and give the exit status. Whatever fails here changes the stored verdict too."""
    from orchestra._base.findings import refusal
    from orchestra._report import formats
    from orchestra._store.folder import amend

    try:
        if junit:
            _write_junit(result, junit)
        if as_json:
            print_json(result.to_dict())
        formats.show(result, shown, terse=not _is_verbose(), stderr=as_json or result.verdict == "refused")
    except Exception as error:
        amend(result, faults.as_error(error))
        raise
    if lost := streams.lost_output():
        amend(result, refusal("write_failed", lost))
    return result.exit_code


def _write_junit(result: Result, path: Path) -> None:
    from orchestra._base.findings import RefusedError
    from orchestra._report.saving import write_report
    from orchestra._store.folder import amend

    try:
        write_report(result, "junit", path)
    except RefusedError as error:
        amend(result, error)


def show_refusal(error: FindingsError, *, as_json: bool) -> int:
    from orchestra._result.run import Result

    return show(
        Result(verdict=error.verdict, findings=list(error.findings), source=error.source), as_json=as_json
    )


def print_json(document: dict[str, Any]) -> None:
    click.echo("".join(json_pieces(document, indent=2)))
