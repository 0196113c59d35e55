"""The samples whose answers changed: their CSV file, and thumbnails of the worst."""

from __future__ import annotations

import base64
import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from orchestra._base.text import as_text_cell
from orchestra._result.accuracy import SOURCES, ChangedSample

_THUMBNAIL_PIXELS = (128, 96)


def worst_first(changed: Iterable[ChangedSample]) -> list[ChangedSample]:
    return sorted(changed, key=lambda sample: (-sample.harm, sample.index))


def write_changed(path: Path, changed: Sequence[ChangedSample], *, append: bool) -> None:
    """The mark at the start makes a spreadsheet read it as UTF-8."""
    if not changed:
        return
    with path.open(
        "a" if append else "w", encoding="utf-8-sig", errors="backslashreplace", newline=""
    ) as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        if not file.tell():
            writer.writerow(["sample", "label", "original", "on_cpu", "as_run", "harm"])
        for sample in changed:
            texts = [sample.name, sample.label, *(sample.answers.get(source, "") for source in SOURCES)]
            writer.writerow([*map(as_text_cell, texts), round(sample.harm, 6)])


def thumbnail(path: Path) -> str:
    from orchestra._data.pictures import read_picture

    picture, file = read_picture(path), io.BytesIO()
    picture.thumbnail(_THUMBNAIL_PIXELS)
    picture.info.clear()
    picture.save(file, "JPEG", quality=70)
    return base64.b64encode(file.getvalue()).decode()
