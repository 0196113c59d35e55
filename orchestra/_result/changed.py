"""The CSV file of the samples whose answers changed."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from orchestra._base.text import as_text_cell
from orchestra._result.accuracy import SOURCES, ChangedSample

MOST_SHOWN = 24
"""How many of the worst a result holds."""

_HEADER = ("sample", "label", "original", "on_cpu", "as_run", "harm")
_ENCODING = "utf-8-sig"  # The mark at the start makes a spreadsheet read it as UTF-8.
_HARM_DIGITS = 6


def worst_first(changed: Iterable[ChangedSample]) -> list[ChangedSample]:
    return sorted(changed, key=lambda sample: _rank(_row(sample)))


def write_changed(path: Path, changed: Sequence[ChangedSample], *, append: bool) -> None:
    if changed:
        _write(path, map(_row, changed), "a" if append else "w")


def join_changed(parts: Sequence[Path], whole: Path) -> None:
    """Replace several files with one, which may be among them."""
    rows: list[list[Any]] = []
    for part in parts:
        with part.open(encoding=_ENCODING, newline="") as file:
            rows += [row for row in csv.reader(file, quoting=csv.QUOTE_NONNUMERIC) if _is_whole(row)]
    _write(whole, sorted(rows, key=_rank), "w")
    for part in set(parts) - {whole}:
        part.unlink()


def _row(sample: ChangedSample) -> list[Any]:
    texts = [sample.name, sample.label, *(sample.answers.get(source, "") for source in SOURCES)]
    return [*map(as_text_cell, texts), round(float(sample.harm), _HARM_DIGITS)]


def _is_whole(row: Sequence[Any]) -> bool:
    """Neither the header is, nor a last line that was cut off."""
    return len(row) == len(_HEADER) and isinstance(row[-1], float)


def _rank(row: Sequence[Any]) -> tuple[float, str]:
    return -row[-1], row[0]


def _write(path: Path, rows: Iterable[Sequence[Any]], mode: str) -> None:
    with path.open(mode, encoding=_ENCODING, errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        if not file.tell():
            writer.writerow(_HEADER)
        writer.writerows(rows)
