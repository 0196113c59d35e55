from __future__ import annotations

import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import util
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestra._cli import common

if TYPE_CHECKING:
    from orchestra._commands.command import Command, Request
    from orchestra._lab.client import Where
    from orchestra._result.run import Result

_NAME = re.compile(r"\w[\w.-]{0,39}")
_FOLDER = click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))


def options(command: common.F) -> common.F:
    """Add `--lab` and `--on`. The command passes them on to `where`."""
    on = click.option("--on", metavar="NAME,...|all", help="With --lab: run every case on each of these.")
    lab = click.option(
        "--lab", metavar="DIR", help="Run in this lab, or on the Dask cluster at this address."
    )
    return lab(on(command))


def where(flags: dict[str, Any]) -> Where | None:
    lab, on = flags.pop("lab"), flags.pop("on")
    names = list(dict.fromkeys(filter(None, map(str.strip, (on or "").split(",")))))
    if on is not None and not (lab and names):
        raise click.UsageError("--on takes the names of machines, or all, and needs --lab")
    if lab is None:
        return None
    require_dask()
    from orchestra._lab.client import Where

    return Where(lab, names)


def runner(where: Where | None, command: Command, out: Path | None) -> Callable[[Request], Awaitable[Result]]:
    """Give a function of a `Request` that runs the command: in the lab if there is one, or else here."""
    if where:
        from orchestra._lab.client import run_in_lab

        return partial(run_in_lab, where, command, out=out)
    from orchestra._commands.command import run_here

    return partial(run_here, command, out=out)


def require_dask() -> None:
    from orchestra._base.findings import refusal

    if not (util.find_spec("distributed") and util.find_spec("cryptography")):
        hint = 'python -m pip install "orchestra-ort[lab]"'
        raise refusal("no_dask", "a lab needs Orchestra's lab extra, which is not installed", hint=hint)


@click.group("lab")
def command() -> None:
    """Share several machines, so that one command runs on them all."""
    require_dask()


def _say(text: str) -> None:
    from orchestra._report.document import printable

    click.echo(f"{time.strftime('%H:%M:%S')} {printable(text)}")


@command.command("start")
@_FOLDER
@click.option("--listen", metavar="HOST[:PORT]", help="This machine's address. At first, loopback.")
def start(folder: Path, listen: str | None) -> int:
    """Run a lab's scheduler, making DIR if it is new."""
    from orchestra._engine.signals import run_blocking
    from orchestra._lab import serving

    run_blocking(partial(serving.start, folder, listen, _say))
    return 0


@command.command("join")
@_FOLDER
@click.option("--name", required=True, help="What the lab calls this machine.")
@click.option("--python", multiple=True, metavar="PROVIDER=PATH", help="A provider's interpreter here.")
@click.option("--library", multiple=True, metavar="PROVIDER=PATH", help="A provider's library here.")
@click.option("--listen", metavar="HOST[:PORT]", help="Where the scheduler reaches this machine.")
def join(
    folder: Path, name: str, python: tuple[str, ...], library: tuple[str, ...], listen: str | None
) -> int:
    """Offer this machine. Every member of the lab can then run code on it."""
    from orchestra._engine.signals import run_blocking
    from orchestra._lab import serving
    from orchestra._lab.messages import OwnPaths

    if not _NAME.fullmatch(name) or name.lower() == "all":
        message = 'use up to 40 letters, digits, ".", "-" and "_", and not "all"'
        raise click.BadParameter(message, param_hint="--name")
    own = OwnPaths(_by_provider("python", python), _by_provider("library", library))
    run_blocking(partial(serving.join, folder, name, own, listen, _say))
    return 0


def _by_provider(key: str, texts: tuple[str, ...]) -> dict[str, str]:
    import shutil

    from orchestra._config.tables import provider_name, resolved
    from orchestra._providers.discovery import find_plugin

    paths: dict[str, str] = {}
    for text in texts:
        provider, _, given = text.partition("=")
        if not given.strip():
            raise click.BadParameter(f"it takes PROVIDER=PATH, not {text!r}", param_hint=f"--{key}")
        provider, path = find_plugin(provider_name(provider)).name, resolved({key: given}, Path.cwd())[key]
        if not (Path(path).is_file() or shutil.which(path)):
            raise click.BadParameter(f"there is no file at {path}", param_hint=f"--{key}")
        if paths.setdefault(provider, path) != path:
            raise click.BadParameter(f"{provider} is given twice", param_hint=f"--{key}")
    return paths


@command.command("status")
@click.argument("lab", metavar="DIR")
@common.json_option
def status(lab: str, as_json: bool) -> int:
    """List the machines, their devices, and what each is doing."""
    import anyio

    from orchestra._base.codec import encode
    from orchestra._lab.status import survey
    from orchestra._report import screen
    from orchestra._report.content.machines import described
    from orchestra._result.run import FORMAT

    address, machines = anyio.run(survey, lab)
    if as_json:
        common.print_json({"format": FORMAT, "address": address, "machines": encode(machines)})
    elif machines:
        rows = [
            [
                each.name,
                ", ".join(each.devices),
                described(each.host),
                ": ".join(filter(None, [each.state, each.detail])),
            ]
            for each in machines
        ]
        screen.show(screen.table(["machine", "devices", "host", "state"], rows, screen.terminal_width()))
    else:
        click.echo(f"No machine has joined the lab at {address}.")
    return 0
