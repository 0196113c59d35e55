"""Rewrite the option table in each docs/providers/NAME.md from its plugin: `python docs/generate.py`."""

from __future__ import annotations

import re
import sys
from importlib.metadata import distribution
from pathlib import Path

from orchestra.plugin import Option

PAGES = Path(__file__).parent / "providers"

_MARKED = re.compile(r"<!-- options -->.*?<!-- /options -->", re.DOTALL)
_VALUES = {
    "bool": "boolean",
    "int": "whole number",
    "size": 'size, as in `"2GB"`',
    "string": "text",
    "path": "path",
    "list": "list",
    "any": "",
}


def bundled_options() -> dict[str, tuple[Option, ...]]:
    entries = distribution("orchestra-ort").entry_points.select(group="orchestra.providers")
    describers = {entry.name: getattr(entry.load(), "orchestra_describe_provider", None) for entry in entries}
    return {name: describe().options for name, describe in describers.items() if describe}


def rewritten(page: str, options: tuple[Option, ...]) -> str:
    marked = f"<!-- options -->\n{_table(options)}\n<!-- /options -->"
    text, count = _MARKED.subn(lambda _: marked, page)
    if count != 1:
        raise ValueError("it needs one <!-- options --> line, and one <!-- /options --> line after it")
    return text


def _table(options: tuple[Option, ...]) -> str:
    if not options:
        return "This provider has no options."
    rows = ["| Option | Value | Default | Meaning |", "|---|---|---|---|"]
    for option in options:
        names = ", ".join(f"`{name}`" for name in (option.name, *option.aliases))
        cells = (names, _values(option), option.default, option.help)
        rows.append("| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(rows)


def _values(option: Option) -> str:
    choices = ", ".join(f"`{choice}`" for choice in option.choices)
    parts = [f"list of {choices}" if choices and option.type == "list" else choices or _VALUES[option.type]]
    if option.minimum is not None:
        parts.append(f"at least {option.minimum}")
    if option.maximum is not None:
        parts.append(f"at most {option.maximum}")
    if option.secret:
        parts.append("secret")
    return ", ".join(filter(None, parts))


def main() -> int:
    status = 0
    for name, options in bundled_options().items():
        path = PAGES / f"{name}.md"
        try:
            page = path.read_text(encoding="utf-8")
            if (text := rewritten(page, options)) != page:
                path.write_text(text, encoding="utf-8", newline="\n")
        except (OSError, ValueError) as error:
            print(f"error: {path}: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
