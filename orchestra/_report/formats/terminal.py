"""A document on the screen: warnings first, then the figures, and the verdict last, beside the prompt."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from pathlib import Path

from rich.text import Text

from orchestra._report.content.outline import outline
from orchestra._report.document import Block, Document, Notes, Remarks, Table
from orchestra._report.screen import VERDICT_STYLES, plain, remark_text, table
from orchestra._result.run import Result
from orchestra.plugin import Finding


def render(result: Result) -> str:
    return styled(result).plain + "\n"


def styled(result: Result, shown: Collection[Finding] = ()) -> Text:
    """Give the result in colour. `shown` are findings that are on the screen already."""
    document = outline(result, brief=True, shown=shown)
    paragraphs = [
        _lines(Remarks([*document.stand_ins, *document.warnings.items])),
        *map(_lines, document.summary),
        [plain(line) for line in document.conclusions.lines],
        *(_lines(block) for section in document.sections for block in section.blocks),
        _lines(document.errors),
        [*_lines(document.judgements), _verdict(document)],
    ]
    return Text("\n\n").join(Text("\n").join(lines) for lines in paragraphs if lines)


def _lines(block: Block) -> list[Text]:
    """Charts are left out: their figures are in the tables."""
    if isinstance(block, Table):
        grid = table(block.header, ([str(cell) for cell in row] for row in block.rows))
        return [plain(block.caption, "bold"), grid] if block.caption else [grid]
    if isinstance(block, Remarks):
        width = max((len(remark.label) for remark in block.items), default=0)
        return [remark_text(remark, width) for remark in block.items]
    if isinstance(block, Notes):
        return [plain(line, "dim") for line in block.lines]
    return []


def _verdict(document: Document) -> Text:
    where = f"  saved in {_short(document.folder)}" if document.folder else ""
    style = "bold " + VERDICT_STYLES.get(document.verdict, "red")
    caveat = plain(f", {document.caveat}" if document.caveat else "", VERDICT_STYLES["inconclusive"])
    return Text.assemble((document.verdict.upper(), style), caveat, plain(where))


def _short(path: str) -> str:
    with contextlib.suppress(ValueError, OSError):
        return str(Path(path).relative_to(Path.cwd()))
    return path
