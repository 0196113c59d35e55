from __future__ import annotations

from functools import partial
from typing import Any

import click

from orchestra._cli import common
from orchestra._system import system


@click.command("init")
@click.argument("model")
@common.config_options
def command(model: str, **flags: Any) -> int:
    """Print a config for a model, with the inputs that were inferred."""
    from orchestra._commands.init import draft
    from orchestra._config.tables import names_model
    from orchestra._engine.signals import run_blocking
    from orchestra._report import screen

    if not names_model(model):
        raise click.UsageError(f"{model!r} is not a model: give a .onnx or .ort file, builtin:NAME or hf:...")
    result, text = run_blocking(partial(draft, common.load(model, flags)))
    drafted = result.verdict in ("pass", "inconclusive")  # The draft is where a doubt gets settled.
    if drafted:
        if not system.shell_keeps_bytes:
            text = "".join(map(_escaped, text))
        click.echo(text.encode(), nl=False)  # TOML is UTF-8, whatever the console is.
    if told := [finding for finding in result.findings if finding.severity != "info"]:
        screen.show(screen.findings_text(told, result), stderr=True)
    if drafted:
        return 0
    # Nothing is judged here, so a failure must not read as a regression.
    return 2 if result.verdict == "fail" else result.exit_code


def _escaped(letter: str) -> str:
    """Give it in ASCII, which any code page keeps. Other letters stand only in strings and comments."""
    if letter.isascii():
        return letter
    return f"\\u{ord(letter):04X}" if ord(letter) <= 0xFFFF else f"\\U{ord(letter):08X}"
