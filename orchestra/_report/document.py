"""What a report says, apart from how it is written. All text here is plain: each format escapes it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from orchestra._base import findings

_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


Mark = findings.Verdict | Literal["skipped", "known", "planned", "warn", "error", "warning", "info"]
"""A verdict or a severity, as a report shows it."""


@dataclass(frozen=True)
class VerdictCell:
    """A table cell that a format may colour."""

    name: str

    def __str__(self) -> str:
        return self.name


Cell = str | VerdictCell
TableRow = Sequence[Cell]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[TableRow]
    caption: str = ""

    def __bool__(self) -> bool:
        return bool(self.rows)

    def without_empty_columns(self) -> Table:
        kept = [i for i in range(len(self.header)) if any(row[i] not in ("", "-") for row in self.rows)]
        return Table(
            [self.header[i] for i in kept], [[row[i] for i in kept] for row in self.rows], self.caption
        )


@dataclass(frozen=True)
class Remark:
    verdict: Mark
    """A verdict, or a finding's severity."""
    text: str
    hint: str = ""
    label: str = ""
    """The word to show in place of the verdict, which still gives the colour."""


@dataclass(frozen=True)
class Remarks:
    items: Sequence[Remark]

    def __bool__(self) -> bool:
        return bool(self.items)


@dataclass(frozen=True)
class Notes:
    lines: Sequence[str]

    def __bool__(self) -> bool:
        return bool(self.lines)


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[tuple[float, float | None]]
    """A point with no value breaks the line."""
    style: str = "line"
    """`line`, `dots` (a line with its points shown), `area`, `crosses` or `limit`."""


@dataclass(frozen=True, kw_only=True)
class ChartAxis:
    title: str
    unit: str = ""
    """A metric's, `percentile` (the value is 1 over the share of requests beyond it) or none."""
    log: bool = False


@dataclass(frozen=True, kw_only=True)
class Chart:
    title: str
    x: ChartAxis
    y: ChartAxis
    series: Sequence[Series]
    marks: Sequence[tuple[float, str]] = ()
    """Labelled vertical lines."""


@dataclass(frozen=True)
class Charts:
    items: Sequence[Chart]

    def __bool__(self) -> bool:
        return bool(self.items)


@dataclass(frozen=True, kw_only=True)
class StripPart:
    group: str
    weight: float
    text: str
    leads: bool
    """Whether it belongs to the group that the reader cares for."""


@dataclass(frozen=True)
class Strip:
    """Parts that follow each other, drawn in a lane for each group."""

    title: str
    parts: Sequence[StripPart]


@dataclass(frozen=True)
class Picture:
    jpeg: str
    """In base 64."""
    caption: str


@dataclass(frozen=True)
class Gallery:
    items: Sequence[Picture]

    def __bool__(self) -> bool:
        return bool(self.items)


Block = Table | Remarks | Notes | Charts | Strip | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, kw_only=True)
class Document:
    """What the terminal, Markdown and HTML show. A format chooses only the order and the look."""

    title: str
    verdict: Mark
    caveat: str
    """What must be read with the verdict. It is part of `meaning` too."""
    meaning: str
    folder: str | None
    stand_ins: Sequence[Remark]
    errors: Remarks
    warnings: Remarks
    judgements: Remarks
    winner: Notes
    """The best case of a matrix."""
    conclusions: Notes
    """What else a study found."""
    left_out: str
    """What a terse screen lacks, and where it is."""
    summary: Sequence[Block]
    sections: Sequence[Section]

    @property
    def head(self) -> list[Block]:
        """What a page shows under its verdict and before its sections."""
        blocks = [self.winner, self.conclusions, self.errors, self.judgements, self.warnings, *self.summary]
        return [block for block in blocks if block]


def section(title: str, *blocks: Block) -> Section:
    return Section(title, [block for block in blocks if block])


def printable(text: str) -> str:
    """Spell out control characters, and those that reorder the text around them. Line feeds stay."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
