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


def styled(
    result: Result, shown: Collection[Finding] = (), *, terse: bool = False, width: int | None = None
) -> Text:
    """Give the result in colour, with tables fitted to `width`. `shown` are on the screen already."""
    document = outline(result, brief=True, terse=terse, shown=shown)
    body = [*document.summary, *(block for section in document.sections for block in section.blocks)]
    paragraphs = [
        _lines(document.winner),
        _lines(Remarks([*document.stand_ins, *document.warnings.items])),
        [],
    ]
    for block in body:
        if not _is_footnote(block):
            paragraphs.append([])
        paragraphs[-1] += _lines(block, width)
    if document.left_out:
        paragraphs[-1].append(plain(document.left_out, "dim"))
    paragraphs += [
        _lines(document.conclusions),
        _lines(document.errors),
        [*_lines(document.judgements), _verdict(document)],
    ]
    return Text("\n\n").join(Text("\n").join(lines) for lines in paragraphs if lines)


def _is_footnote(block: Block) -> bool:
    if isinstance(block, Remarks):
        return all(remark.verdict == "info" for remark in block.items)
    return not isinstance(block, Table)


def _lines(block: Block, width: int | None = None) -> list[Text]:
    """Charts are left out: their figures are in the tables."""
    if isinstance(block, Table):
        grid = table(block.header, ([str(cell) for cell in row] for row in block.rows), width)
        return [plain(block.caption, "bold"), grid] if block.caption else [grid]
    if isinstance(block, Remarks):
        label_width = max((len(remark.label) for remark in block.items), default=0)
        return [remark_text(remark, label_width) for remark in block.items]
    if isinstance(block, Notes):
        return [plain(line) for line in block.lines]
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
