from __future__ import annotations

import click

from orchestra._cli import common


@click.command("schema")
@click.option("--json", is_flag=True, expose_value=False, help="It is JSON either way.")
def command() -> None:
    """Print the config's JSON Schema, for editors."""
    from orchestra._config.json_schema import json_schema

    common.print_json(json_schema())
