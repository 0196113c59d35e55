"""Writing to a terminal. Users' text is never read as markup or as control codes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from orchestra._report.content.findings import remarks
from orchestra._report.document import Remark
from orchestra._result.run import Result
from orchestra.plugin import Finding

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MARKS = {"error": ("error: ", "bold red"), "warning": ("! ", "bold yellow"), "info": ("- ", "dim")}
VERDICT_STYLES = {
    "pass": "green",
    "inconclusive": "yellow",
    "interrupted": "yellow",
    "warn": "yellow",
    "planned": "default",
}


def make_console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text), style)


def remark_text(remark: Remark, label_width: int = 0) -> Text:
    word = (remark.label or remark.verdict).ljust(label_width)
    mark = (f"{word}  ", VERDICT_STYLES.get(remark.verdict, "red"))
    body = "\n  ".join([remark.text, *remark.hint.splitlines()])
    return Text.assemble(
        _MARKS.get(remark.verdict, mark), plain(body, "dim" if remark.verdict == "info" else "")
    )


def findings_text(findings: Iterable[Finding], about: Result) -> Text:
    """Give these findings of a run as its report would, with the errors last."""
    cases = [replace(case, findings=[]) for case in about.cases]
    found = remarks(replace(about, findings=list(findings), cases=cases))
    return Text("\n").join(map(remark_text, sorted(found, key=lambda remark: remark.verdict == "error")))


def finding_text(finding: Finding, source: str = "") -> Text:
    return findings_text([finding], Result(source=source))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Text:
    """Align columns and never cut them short. Only a row's last cell may take several lines."""
    lines = []
    for *cells, last in (header, *rows):
        lead = [cell.replace("\n", " ") for cell in cells]
        for part in last.split("\n"):
            lines.append([plain(cell).plain for cell in (*lead, part)])
            lead = [""] * len(lead)
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(header))]
    texts = [
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in lines
    ]
    return Text("\n").join(Text(text, "" if index else "bold") for index, text in enumerate(texts))
