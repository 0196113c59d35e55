"""Writing to a terminal. Users' text is never read as markup or as control codes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from orchestra._report.content.findings import remarks
from orchestra._report.document import Remark
from orchestra._result.run import Result
from orchestra.plugin import Finding

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_WORD = re.compile(r"[^ ]+")
_GAP = "  "
_HANG = "    "
_NARROWEST_LAST_COLUMN = 24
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


def terminal_width(*, stderr: bool = False) -> int | None:
    """Give None for a pipe or a file, whose lines stay whole for programs to search."""
    console = make_console(stderr=stderr)
    return console.width if console.is_terminal else None


def show(text: Text, *, stderr: bool = False) -> None:
    make_console(stderr=stderr).print(wrapped(text, terminal_width(stderr=stderr)))


def wrapped(text: Text, width: int | None) -> Text:
    """Break long lines at spaces, and indent what follows. A long word, such as a path, stays whole."""
    if width is None:
        return text
    lines = []
    for line in text.split("\n", allow_blank=True):
        indent = max(2, len(line.plain) - len(line.plain.lstrip(" ")))
        first, *others = line.divide(_breaks(line.plain, width, indent))
        lines += [first, *(Text(" " * indent) + part for part in others)]
    for line in lines:
        line.rstrip()
    return Text("\n").join(lines)


def _breaks(line: str, width: int, indent: int) -> list[int]:
    breaks, start, room = [], 0, width
    for word in list(_WORD.finditer(line))[1:]:
        if cell_len(line[start : word.end()]) > room:
            start, room = word.start(), width - indent
            breaks.append(start)
    return breaks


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


def table(header: Sequence[str], rows: Iterable[Sequence[str]], width: int | None = None) -> Text:
    """Align columns and never cut them short. Only a row's last cell may take several lines.

    Columns that do not fit in `width` go below, with the first one repeated.
    """
    cells = [
        [*(plain(cell.replace("\n", " ")).plain for cell in lead), plain(last).plain]
        for *lead, last in (header, *rows)
    ]
    parts = ([[row[column] for column in columns] for row in cells] for columns in _fitting(cells, width))
    return Text("\n\n").join(_grid(part, width) for part in parts)


def _widths(cells: Sequence[Sequence[str]]) -> list[int]:
    columns = zip(*cells, strict=True)
    return [max(cell_len(line) for cell in column for line in cell.split("\n")) for column in columns]


def _fitting(cells: Sequence[Sequence[str]], width: int | None) -> list[list[int]]:
    widths = _widths(cells)
    widths[-1] = min(widths[-1], _NARROWEST_LAST_COLUMN)  # It can be wrapped.
    parts = [[0]]
    for column in range(1, len(widths)):
        needed = sum(widths[each] + len(_GAP) for each in parts[-1]) + widths[column]
        if width and needed > width and len(parts[-1]) > 1:
            parts.append([0])
        parts[-1].append(column)
    return parts


def _grid(cells: Sequence[Sequence[str]], width: int | None) -> Text:
    widths = _widths(cells)[:-1]
    lines = []
    for number, (*first, last) in enumerate(cells):
        lead = "".join(set_cell_size(cell, size) + _GAP for cell, size in zip(first, widths, strict=True))
        indent = cell_len(lead)
        for line in last.split("\n"):
            breaks = _breaks(line, width - indent, len(_HANG)) if width else []
            for start, end in pairwise([0, *breaks, len(line)]):
                part = _HANG + line[start:end] if start else line[:end]
                lines.append(Text((lead + part).rstrip(), "" if number else "bold"))
                lead = " " * indent
    return Text("\n").join(lines)
