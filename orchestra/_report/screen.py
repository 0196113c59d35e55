"""Writing to a terminal. Users' text is never read as markup or as control codes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from orchestra._base.findings import describe
from orchestra.plugin import Finding

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MARKS = {"error": ("error: ", "bold red"), "warning": ("! ", "bold yellow"), "info": ("- ", "dim")}
VERDICT_STYLES = {"pass": "green", "inconclusive": "yellow", "interrupted": "yellow", "warn": "yellow"}


def make_console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text), style)


def finding_text(finding: Finding, source: str = "") -> Text:
    mark, style = _MARKS[finding.severity]
    body = describe(finding, source if finding.severity == "error" and finding.key else "")
    return Text.assemble((mark, style), plain(body, "dim" if finding.severity == "info" else ""))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Text:
    """Aligned columns that are never cut short, however narrow the terminal is."""
    lines = [[plain(cell.replace("\n", " ")).plain for cell in row] for row in (header, *rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(header))]
    texts = [
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in lines
    ]
    return Text("\n").join(Text(text, "" if index else "bold") for index, text in enumerate(texts))
