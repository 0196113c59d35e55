"""A result as GitHub-flavoured Markdown, for a pull request or a job's summary."""

from __future__ import annotations

import re

from orchestra._report.content.outline import outline
from orchestra._report.document import Block, Notes, Remark, Remarks, Table, TableRow, VerdictCell, printable
from orchestra._result.run import Result

_INLINE = re.compile(r"[\\`*\[\]<>|&$~#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LIST_MARKER = re.compile(r"^(\d*)([-+.)])(?=\s|-|$)")


def render(result: Result) -> str:
    document = outline(result)
    parts = [f"# {document.verdict.upper()}: {_text(document.title)}", _text(document.meaning)]
    parts += [f"> **Stand-in:** {_said(remark)}" for remark in document.stand_ins]
    parts += map(_block, document.head)
    for section in document.sections:
        if blocks := list(filter(None, map(_block, section.blocks))):
            parts += [f"## {section.title}", *blocks]
    return "\n\n".join(parts) + "\n"


def _block(block: Block) -> str:
    """Charts are left out: their figures are in the tables."""
    if isinstance(block, Table):
        lines = [_row(block.header), "|" + "---|" * len(block.header), *map(_row, block.rows)]
        caption = f"### {_text(block.caption)}\n\n" if block.caption else ""
        return caption + "\n".join(lines)
    if isinstance(block, Remarks):
        return "\n".join(map(_remark, block.items))
    if isinstance(block, Notes):
        return "\n".join("- " + _LIST_MARKER.sub(r"\1\\\2", _text(line)) for line in block.lines)
    return ""


def _remark(remark: Remark) -> str:
    return f"- **{_text(remark.label or remark.verdict)}** {_said(remark)}"


def _said(remark: Remark) -> str:
    return "<br>".join(map(_text, filter(None, [remark.text, remark.hint])))


def _row(cells: TableRow) -> str:
    texts = (f"**{_text(cell.name)}**" if isinstance(cell, VerdictCell) else _text(cell) for cell in cells)
    return f"| {' | '.join(texts)} |"


def _text(text: str) -> str:
    return _INLINE.sub(r"\\\g<0>", printable(text).strip()).replace("\n", "<br>")
